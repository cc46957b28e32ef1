//! What becomes of the files and commits that a step leaves.

use serde_json::json;

use crate::support::{agent, only, out, project, seen_inside};
use crate::workspaces::in_each_setting;

#[test]
fn ordinary_git_works_inside() {
    in_each_setting(|project| {
        let seen = seen_inside(
            &project,
            "git status --short; echo two >> notes.txt; git diff; git add -A; git commit -qm Mine; git status; git diff --stat main",
        );
        assert!(
            seen.starts_with("diff --git")
                && seen.contains("working tree clean")
                && seen.contains("notes.txt | 1 +"),
            "{seen}"
        );
    });
}

#[test]
fn the_captured_tree_is_the_one_that_git_add_would_make() {
    let work = r#"rm gone.txt; mv old new; rm swap; mkdir swap; echo x > swap/in; rm -r dir; echo x > dir
        chmod +x notes.txt; ln -s new/a.txt link; ln notes.txt hard; mkdir empty; mkfifo pipe
        echo x > 'sp ace"é\'; echo x > ':(top)magic'; echo x > "$(printf 'new\nline')"; echo x > "$(printf 'raw\377')"
        echo '*.tmp' >> .gitignore; echo x > late.tmp; echo x > built.log; echo more >> tracked.log
        printf 'a\r\n' > dos.txt; touch -r same.txt /tmp/when; echo b > same.txt; touch -r /tmp/when same.txt"#;
    in_each_setting(|project| {
        for path in ["gone.txt", "old/a.txt", "swap", "dir/b.txt", "same.txt", "tracked.log"] {
            project.write(path, "a\n");
        }
        project.commit().write(".gitignore", "*.log\n").write(".gitattributes", "*.txt text\n");
        project.pipeline(only(work)).run().exits(0);
        let captured = project.git(&["rev-parse", &format!("{}~^{{tree}}", project.branch())]);
        let by_hand = work.replace("/tmp/when", "~/when");
        assert_eq!(
            project.sh(&format!("{by_hand}\ngit add -A; git add --renormalize .; git write-tree")),
            captured
        );
    });
}

#[test]
fn nothing_that_a_step_leaves_reaches_the_next_user_of_its_checkout() {
    in_each_setting(|project| {
        project.write(".gitignore", "build\n").write("lib/a.txt", "a\n");
        let listing =
            "find . -path ./.git -prune -o -path ./.wave -prune -o -printf '%p %m\\n' | sort; cat notes.txt";
        let before = seen_inside(&project, listing);
        let mess = "mkdir -p build/locked lib/.git empty; touch build/locked/x; chmod 0 build/locked; mkfifo lib/pipe
                    git update-index --skip-worktree notes.txt; echo two > notes.txt; chmod 400 lib/a.txt; chmod 500 lib";
        project
            .pipeline(json!([agent("a", mess, json!({"persona": "auditor"}))]))
            .run()
            .exits(1)
            .says("`notes.txt` is outside");
        assert_eq!(seen_inside(&project, listing), before);
    });
}

#[test]
fn an_agents_commits_are_kept_and_the_rest_is_committed_on_top() {
    let project = project();
    project.write(".gitignore", "*.log\n");
    let code = "echo a > a; git add a; git commit -qm First; echo x > x.log; git add -f x.log; git commit -qm Second; git gc -q; echo c > c";
    project.pipeline(only(code)).run().exits(0);
    let log = project.git(&["log", "--format=%s by %an", &format!("main..{}~", project.branch())]);
    assert_eq!(log, "a: the request by Test User\nSecond by Test User\nFirst by Test User");
    assert_eq!(project.changed(), ["a", "c", "x.log"]);
}

#[test]
fn commits_that_hide_a_refused_change_rewrite_history_or_name_another_are_not_kept() {
    let project = project();
    let hide = "mkdir .husky; echo x > .husky/hook; git add -A; git commit -qm Plant; git rm -rq .husky; echo two > notes.txt; git commit -qam Hide";
    for code in [
        hide,
        "echo two > notes.txt; git commit -qa --amend -m Rewritten",
        "echo two > notes.txt; rm -rf .git/*",
        "echo two > notes.txt; git commit -qam Forged --author 'Other <other@example.invalid>'",
        "echo two > notes.txt; GIT_COMMITTER_NAME=Other git commit -qam Forged",
    ] {
        project.pipeline(only(code)).run().exits(0);
        assert_eq!(
            project.git(&["log", "--format=%s", &format!("main..{}~", project.branch())]),
            "a: the request"
        );
        assert_eq!(project.changed(), ["notes.txt"]);
    }
}

#[test]
fn a_nested_repository_is_captured_as_plain_files() {
    let project = project();
    project.pipeline(only("git init -q tool; echo x > tool/main.c")).run().exits(0);
    assert_eq!(project.changed(), ["tool/main.c"]);
}

#[test]
fn a_submodule_stays_as_it_is() {
    let project = project();
    project.sh("mkdir vendor; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor");
    project.pipeline(only("echo x > vendor/new")).run().exits(1).says("inside a submodule");
    project.pipeline(only("echo x > new")).run().exits(0);
    assert_eq!(project.changed(), ["new"]);
}

#[test]
fn a_file_that_the_user_stores_through_a_filter_is_never_committed_without_it() {
    let project = project();
    project.write(".gitattributes", "*.sec filter=rot\n").git(&[
        "config",
        "filter.rot.clean",
        "tr a-z n-za-m",
    ]);
    project
        .pipeline(only("echo plain > a.sec; git add -A; git commit -qm Add"))
        .run()
        .exits(1)
        .says("through a git filter");
    assert_eq!(project.changed(), [""; 0]);
    project.pipeline(only("echo plain > a.txt")).run().exits(0);

    project.sh("mkdir -p ~/.config/git .git/info; echo '*.own filter=rot' > ~/.config/git/attributes; echo 'keys/** filter=rot' > .git/info/attributes");
    for code in ["echo plain > a.own", "mkdir keys; echo plain > keys/a"] {
        project.pipeline(only(code)).run().exits(1).says("through a git filter");
    }
    project.pipeline(only("echo plain > a.txt")).run().exits(0);
}

#[test]
fn a_reused_checkout_follows_new_attributes() {
    let project = project();
    assert_eq!(seen_inside(&project, "cat notes.txt"), "one\n");
    project.write(".gitattributes", "*.txt eol=crlf\n");
    assert_eq!(seen_inside(&project, "cat notes.txt"), "one\r\n");
}

#[test]
fn work_that_is_left_behind_is_named() {
    let project = project();
    let aside = "git switch -qc side; touch a; git add a; git commit -qm A; git switch -q -";
    project.pipeline(only(&format!("{aside}; git merge -q side"))).run().exits(0).never_says("not kept");
    let code = format!("{}; echo two > notes.txt; git stash -q", aside.replace("-qm A", "-qm B"));
    project.pipeline(only(&code)).run().exits(0).says("not kept: `side`, `stash`");

    let mounts = [("notes.txt", "/notes"), (".wave/pipelines", "/deep/er")];
    let mounts = mounts.map(|(source, target)| json!({"source": source, "target": target}));
    let keys = json!({"workspace": {"mount": mounts}, "output_artifacts": out("report.md")});
    let run = |code| project.pipeline(json!([agent("a", code, keys.clone())])).run().exits(0);
    run("echo two > notes; touch report.md; mkdir -p .wave/output; touch .wave/output/x")
        .never_says("not kept");
    run("touch deep/astray").says("not kept: `deep/astray`");
}

#[test]
fn no_extended_attribute_passes_from_one_step_to_the_next() {
    let project = project();
    let python = |code| format!("python3 -c 'import os, sys; {code}' . lib .wave/output .wave/output/a");
    let set = python(r#"[os.setxattr(path, "user.note", b"x") for path in sys.argv[1:]]"#);
    let get =
        python(r#"sys.exit([path for path in sys.argv[1:] if "user.note" in os.listxattr(path)] or 0)"#);
    project.write("lib/a", "").pipeline(json!([
        {"id": "a", "script": "touch .wave/output/a"},
        {"id": "b", "dependencies": ["a"], "script": set},
        {"id": "c", "dependencies": ["b"], "script": get},
    ]));
    project.run().exits(0);
}
