//! Dependencies between lanes.

use serde_json::json;

use crate::coordination::{due, wave};
use crate::support::project;
use crate::wave_closure::{WAVE, attempts, reviewer, set_up, worker};

#[test]
fn two_lanes_block_and_unblock_each_other() {
    let project = project();
    let needs_api = "if [ -e api.txt ]; then cat api.txt > app.txt; else SAY=unfinished; \
        wave dep post --owner-lane api --owner-wave 0 --required --id the-api --artifact api.txt --summary 'Publish the API'; fi";
    let gives_api =
        format!("echo v1 > api.txt; ID={}; [ -z \"$ID\" ] || wave dep resolve --id $ID", due("request"));
    let api = [worker("A1", "api.txt", &gives_api), reviewer("true", "").replace("qa.md", "api-qa.md")];
    project.write("docs/api/plans/waves/wave-0.md", &format!("# Wave 0 - API\n{}", api.concat()));
    set_up(&project, json!({}), &[worker("A1", "app.txt", needs_api), reviewer("true", "")]);
    let post = |more: &str| {
        wave(&project, &format!("dep post --requester-lane api --requester-wave 0 --owner-wave 0 {more}"))
    };
    post("--owner-lane mian --summary Typo").exits(2).says("has no wave 0");
    wave(&project, "dep post --lane api --wave 0 --owner-lane main --owner-wave 7 --summary Typo")
        .exits(2)
        .says("has no wave 7");
    post("--owner-lane main --summary 'If you like'").exits(0);

    project.wave(&["launch"]).exits(43).says("dependency-open").says("wave dep resolve --id the-api");
    assert_eq!(attempts(&project), "A1");
    post("--owner-lane main --required --id the-name --summary 'Choose a name'").exits(0);
    project.wave(&["launch", "--lane", "api"]).exits(43).says("dependency-open").says("the-name");
    wave(&project, "dep show --lane main").says("the-api (resolved)").says("the-name (open)");
    project.wave(&["launch"]).exits(43).says("dependency-assignment-unresolved");

    wave(&project, "dep resolve --lane main --id the-name --agent A1 --detail Done").exits(0);
    // What was asked for is done, but in no tree that this lane could start from.
    project.wave(&["launch"]).exits(43).says("dependency-not-landed");

    project.wave(&["launch", "--lane", "api"]).exits(0);
    assert_eq!(wave(&project, "dep show --json").json()["records"][1]["hasLanded"], true);
    project.replays();
    project.wave(&["launch"]).exits(0);
    assert_eq!(project.read("app.txt"), "v1\n");
    project.replays();
}

#[test]
fn landing_a_run_by_hand_delivers_what_that_run_resolved() {
    let project = project();
    let a1 =
        "echo a > a.txt; wave dep show | grep -F '(open)' | cut -d' ' -f2 | xargs -n1 wave dep resolve --id";
    let parts = [worker("A1", "a.txt", a1), reviewer("true", "")];
    project.write("docs/app/plans/waves/wave-0.md", &format!("# Wave 0 - App\n{}", parts.concat()));
    // The user's own ignored file is in the way, so the wave closes and does not land.
    project.write(".git/info/exclude", "/qa.md/\n").write("qa.md/mine", "mine");
    set_up(&project, json!({}), &parts);
    let post = "dep post --lane app --wave 0 --owner-lane main --owner-wave 0 --required --artifact a.txt --summary Need";
    let close = || {
        wave(&project, post).exits(0);
        project.wave(&["launch"]).exits(1).says("closed, but");
        project.status()["run_id"].take()
    };
    let first = close();
    project.write(WAVE, &project.read(WAVE).replace("echo a >", "echo later >")).commit();
    close();
    project.sh("rm -r qa.md");

    let landed = || {
        let listing = wave(&project, "dep show --json").json();
        json!([listing["records"][0]["hasLanded"], listing["records"][1]["hasLanded"]])
    };
    wave(&project, &format!("land {first}")).exits(0);
    assert_eq!(landed(), json!([false, false]));
    project.git(&["reset", "-q", "--hard", "@{1}"]);
    project.wave(&["land"]).exits(0);
    assert_eq!(landed(), json!([true, true]));
}
