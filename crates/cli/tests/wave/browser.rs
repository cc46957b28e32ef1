//! `wave serve`, in Chromium.

use serde_json::json;
use wavelock_testkit::browser::Browser;

use crate::support::{agent, out, project, tested_by};
use crate::web_api::Served;

const SCRIPT: &str = "<script>window.ran=1</script><img src=x onerror=window.ran=1>";

#[test]
fn a_person_follows_a_run_and_answers_its_gates() {
    let project = project();
    let make = format!(
        "echo '{SCRIPT}' | tee notes.txt .wave/output/plan.md; SAY='{SCRIPT}'
        printf '\\n**bold** [link](javascript:window.ran=1)' >> .wave/output/plan.md
        if grep -q '^> more' $PROMPT; then echo {} > more.txt; fi",
        "long".repeat(100)
    );
    let make = agent("make", &make, json!({"output_artifacts": out(".wave/output/plan.md")}));
    let gate = json!({"id": "ship", "dependencies": ["make"], "gate": {"type": "approval", "message": "Ship {{ input }}?"}});
    project.pipeline(json!([make, gate]));
    let (served, browser) = (Served::new(&project), Browser::start());
    let home = served.url.split('?').next().unwrap();
    let is_harmless = || {
        let injected = "window.ran ?? document.querySelector('main script, main img, [href^=javascript]')";
        assert_eq!(browser.evaluate(injected), json!(null));
    };

    browser.open(home);
    browser.sees("h1", "needs the token");
    browser.open(&served.url);
    browser.sees("main", "Nothing waits for you");
    assert_eq!(browser.evaluate("[location.href, document.cookie]"), json!([home, ""]));

    // Even markup that did get into a page could run nothing.
    browser.evaluate(
        "document.head.append(Object.assign(document.createElement('script'), {text: 'window.ran=1'}))",
    );
    is_harmless();

    // The inbox learns of the gate by itself, and the keyboard leads there.
    project.wave(&["run", "p", SCRIPT]).exits(43);
    browser.sees(".ask", SCRIPT);
    is_harmless();
    browser.press("j\n");
    for place in ["h1", "#request", "#changes .add"] {
        browser.sees(place, SCRIPT);
    }

    browser.sees(".prose pre", SCRIPT);
    browser.sees(".prose strong", "bold");
    is_harmless();

    // The work changes behind this page, which then cannot approve, even with its buttons put back.
    project.wave(&["send-back", "--note", "more"]).exits(0);
    project.wave(&["resume"]).exits(43);
    browser.sees("#stale", "out of date");
    assert_eq!(browser.evaluate("document.querySelector('.approve button').matches(':disabled')"), true);
    browser.evaluate(
        "document.querySelector('fieldset').disabled = false, document.querySelector('.approve').submit()",
    );
    browser.sees("h1", "nothing was recorded");
    assert_eq!(project.events("answered").len(), 1);

    // The run's page follows the run without being loaded again.
    browser.click("main .button");
    browser.sees(".graph .asks", "ship");
    browser.evaluate("window.same = true");
    let run = served.latest();
    let digest = &served.get(&format!("{run}/gate"))["digest"];
    project.wave(&["cancel"]).exits(0);
    browser.sees("h1", "cancelled");
    served.post(&format!("{run}/answer"), json!({"digest": digest, "answer": "approve"})).is(409);
    assert_eq!(browser.evaluate("window.same"), true);
    browser.click("#resume button");

    browser.emulate(375, 700, "dark");
    browser.click(".ask .button");
    browser.sees("#since", "more.txt");
    assert_eq!(browser.evaluate("document.documentElement.scrollWidth"), 375);
    browser.click(".jump");
    browser.click(".approve button");
    browser.sees("h1", "completed");
    assert_eq!(project.result("notes.txt"), SCRIPT);

    browser.emulate(1280, 900, "light");
    browser.click(".graph a");
    browser.sees(".attempts blockquote", SCRIPT);
    is_harmless();

    // A run is followed while it works, and rejected with the keyboard alone.
    project.pipeline(
        json!([{"id": "nap", "script": "sleep 600"}, {"id": "ship", "gate": {"type": "approval"}}]),
    );
    project.wave(&["run", "p", "another", "--detach"]).exits(0);
    browser.open(&format!("{home}{}", &served.latest()[1..]));
    browser.sees(".graph .busy", "nap");
    browser.click(".ask .button");
    browser.sees("h1", "Approve the work so far?");
    browser.press("a\t\t\t\n\tnot wanted\t\n");
    browser.sees("h1", "rejected");
    browser.sees("#notes", "not wanted");

    // A question, a limit, a gate's choices and a held change are each dealt with by a form.
    let ask = "[ -e a.txt ] || wave feedback ask --question 'Which colour?'; echo a > a.txt";
    let held = "mkdir -p .github/workflows; echo 'on: push' > .github/workflows/ci.yml";
    let choices = json!([{"key": "y", "label": "Go"}, {"key": "r", "label": "Redo", "target": "ask"}]);
    let passes = vec![tested_by("true")["contract"].clone(); 8];
    project.write("wave.yaml", "runtime: {cost: {budget_ceiling: 0.2}}").pipeline(json!([
        agent("ask", ask, json!({"handover": {"contracts": passes}})),
        {"id": "pick", "dependencies": ["ask"],
            "gate": {"type": "approval", "message": "Which way? Mind the gap.", "choices": choices}},
        agent("late", held, json!({"dependencies": ["pick"], "write": [".github/workflows/ci.yml"]})),
    ]));
    project.run().exits(43);
    browser.open(home);
    browser.click(".question textarea");
    browser.press("blue\t\n");
    browser.click("#resume input");
    browser.sees("#board", "blue");
    browser.press("9\n");
    browser.click(".ask a.button");
    browser.sees("#more", "Mind the gap.");
    assert_eq!(browser.evaluate("document.querySelector('h1').textContent"), "Which way?");
    browser.sees("#checks summary", "2 earlier checks passed");
    browser.click("button[value=r]");
    browser.click(".ask a.button");
    browser.sees("#since", "You sent it back to ask");
    browser.click("button[value=y]");
    browser.click(".ask a.button");
    browser.sees("h1", "May the held changes be published?");
    browser.sees(".held", "ci.yml");
    browser.click(".approve button");
    browser.sees("h1", "completed");
    assert_eq!(project.result(".github/workflows/ci.yml"), "on: push");
}
