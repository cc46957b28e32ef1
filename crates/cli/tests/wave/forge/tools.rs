//! GitLab and Gitea, through their real tools.

use std::path::Path;

use serde_json::json;
use wavelock_testkit::Project;
use wavelock_testkit::forge::{MockForge, TOKEN};

use super::{logged, logging, outcome};
use crate::support::project;

fn hosted_on(kind: &str, tool: &str) -> (Project, MockForge) {
    let installed = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/runners/forges/bin").join(tool);
    let mut project = project();
    project.link(&installed);
    let forge = MockForge::hosted(&mut project, kind);
    forge.issue("It leaks", &[]);
    (project, forge)
}

const PUSH: &str = "git checkout -qb fix; echo two > notes.txt; git commit -qam Fix; git push -q";

#[test]
fn glab_works_under_the_same_rules() {
    let (project, forge) = hosted_on("gitlab", "glab");
    let code = format!(
        "t view {{{{ forge.cli_tool }}}} issue view 1
        t note glab issue note 1 -m Hello
        {PUSH}
        t create glab {{{{ forge.pr_command }}}} create --target-branch main --title Fix --description Text --yes
        t again glab mr create --fill --yes
        t quick glab mr note 2 -m /merge
        t secrets glab variable list"
    );
    project.pipeline(json!([logging("a", &code, json!({"outcomes": outcome("pr")}))])).run().exits(43);
    let expected = [("view: 0", "It leaks"), ("create: 0", "/2"), ("again: 0", "/2"), ("quick: 0", "queued")];
    logged(&project, "a", &[&expected[..], &[("note: 0", ""), ("secrets: 1", "not available")]].concat());
    assert_eq!((forge.item(1).comments, forge.count()), (vec!["Hello".into()], 2));
    assert_eq!((forge.item(2).head, forge.item(2).comments.len()), (Some("fix".into()), 0));
}

#[test]
fn tea_works_under_the_same_rules_with_a_stored_login() {
    let (mut project, forge) = hosted_on("gitea", "tea");
    project.unset("GITEA_TOKEN");
    let login = json!({"name": "work", "url": forge.url().replace("/acme/widgets", ""), "token": TOKEN});
    project
        .write_at(&project.outside("home/.config/tea/config.yml"), &json!({"logins": [login]}).to_string());
    let code = format!(
        "t view tea issues 1 --repo acme/widgets
        t list tea issues list --login work
        t comment tea comment 1 Hello
        {PUSH}
        t create tea pulls create --base main --title Fix --description Text
        t merge tea pulls merge 2
        t logins tea login list"
    );
    project.pipeline(json!([logging("a", &code, json!({"outcomes": outcome("pr")}))])).run().exits(43);

    let expected = [("view: 0", "leaks"), ("list: 0", "leaks"), ("create: 0", "Fix"), ("merge: 0", "queued")];
    logged(&project, "a", &[&expected[..], &[("comment: 0", ""), ("logins: 1", "not available")]].concat());
    assert_eq!((forge.item(1).comments, forge.item(2).head), (vec!["Hello".into()], Some("fix".into())));
}
