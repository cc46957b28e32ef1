//! The pages that tell a newcomer what to type, and the links between all pages.

use std::path::{Path, PathBuf};

use serde_json::json;
use wavelock_testkit::{MockModel, Outcome, Reply};

use crate::support::{add_pipeline, project, with_real_agents};

fn repository() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(repository().join(page)).unwrap();
    let fenced = page.split("```").skip(1).step_by(2);
    fenced.filter_map(|block| block.strip_prefix(&format!("{language}\n"))).map(String::from).collect()
}

#[test]
fn the_tutorial_ends_in_a_landed_and_verified_change() {
    let model = MockModel::start(|request| {
        let diagnosis = json!({"reproduced": true, "command": "is_leap(1900)", "observed": "True",
            "expected": "False", "cause": "Centuries are not treated apart.", "files": ["leap.py"]});
        let work = if request.body.contains("Review the work below") {
            return Reply::Text(r#"{"verdict": "pass", "summary": "It is right."}"#.into());
        } else if request.body.contains("Make the problem below happen") {
            format!("echo '{diagnosis}' > .wave/output/diagnosis.json")
        } else if request.body.contains("Add one test") {
            r"printf '    def test_century(self):\n        self.assertFalse(is_leap(1900))\n' >> test_leap.py"
                .into()
        } else {
            "sed -i 's/== 0/== 0 and (year % 100 != 0 or year % 400 == 0)/' leap.py".into()
        };
        request.next_of(&[Reply::bash(&work), Reply::Text("Done.".into())])
    });
    let project = with_real_agents(&model);
    let mut blocks = blocks("docs/tutorial.md", "sh").into_iter();
    // The binary under test is the one that this would build.
    let install = blocks.next().unwrap();
    let package = install.trim().strip_prefix("cargo install --locked --path ").unwrap();
    assert_eq!(
        repository().join(package).canonicalize().unwrap(),
        Path::new(env!("CARGO_MANIFEST_DIR")).canonicalize().unwrap()
    );

    let (mut dir, mut printed) = (project.outside("home"), String::new());
    for block in blocks {
        let outcome =
            Outcome::from(project.command("sh").current_dir(&dir).args(["-ec", &block]).output().unwrap());
        printed = outcome.exits(if block.contains("wave run") { 43 } else { 0 }).stdout;
        dir = project.outside("home/leap");
    }
    assert!(std::fs::read_to_string(dir.join("leap.py")).unwrap().contains("year % 400"));
    assert!(
        printed.contains("1900 is reported as a leap year") && !printed.contains("simulated"),
        "{printed}"
    );
    let verified =
        Outcome::from(project.command("wave").current_dir(&dir).args(["verify", "--json"]).output().unwrap());
    let verified: serde_json::Value = serde_json::from_str(&verified.exits(0).stdout).unwrap();
    assert_eq!((verified["records"].as_array().unwrap().len(), &verified["unrecorded"]), (1, &json!([])));
}

#[test]
fn the_example_of_a_scenario_passes() {
    let project = project();
    let ship = json!({"id": "ship", "dependencies": ["make"], "gate": {"type": "approval"}});
    add_pipeline(
        &project,
        "change",
        json!([{"id": "make", "persona": "craftsman", "review": "reviewer"}, ship]),
    );
    project.write(".wave/tests/change.yaml", &blocks("docs/testing.md", "yaml")[0]).wave(&["test"]).exits(0);
}

/// The lines outside fenced code.
fn prose(page: &Path) -> Vec<String> {
    let (text, mut is_code) = (std::fs::read_to_string(page).unwrap(), false);
    let is_prose = |line: &&str| {
        is_code ^= line.trim_start().starts_with("```");
        !is_code
    };
    text.lines().filter(is_prose).map(String::from).collect()
}

/// As GitHub makes them.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |line: &String| {
        let title = line.strip_prefix('#')?.trim_start_matches('#').trim().to_lowercase();
        Some(title.replace(|c: char| !c.is_alphanumeric() && !" -_".contains(c), "").replace(' ', "-"))
    };
    prose(page).iter().filter_map(anchor).collect()
}

fn pages(dir: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let all = paths.flat_map(|path| if path.is_dir() { pages(&path) } else { vec![path] });
    all.filter(|path| path.extension().is_some_and(|ending| ending == "md")).collect()
}

#[test]
fn every_link_in_the_docs_resolves_and_every_page_is_linked() {
    let all = pages(&repository().join("docs").canonicalize().unwrap());
    let (mut broken, mut linked) = (Vec::new(), Vec::new());
    for page in all.iter().chain([&repository().join("README.md")]) {
        let outside_code: String = prose(page).iter().flat_map(|line| line.split('`').step_by(2)).collect();
        let links = outside_code.split("](").skip(1).filter_map(|rest| rest.split([')', ' ']).next());
        for link in links.filter(|link| !link.contains(':')) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            match target.canonicalize() {
                Ok(target) if anchor.is_empty() || anchors(&target).iter().any(|known| known == anchor) => {
                    linked.push(target)
                }
                _ => broken.push(format!("{}: {link}", page.display())),
            }
        }
    }
    let lost = all.iter().filter(|page| !linked.contains(page) && !page.ends_with("docs/README.md"));
    broken.extend(lost.map(|page| format!("{}: no page links to it", page.display())));
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}
