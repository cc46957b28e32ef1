//! Content that git keeps outside the repository: submodules, LFS, and what a partial clone leaves out.

use std::net::TcpListener;

use serde_json::json;
use wavelock_testkit::Project;

use crate::forge::{hosted, logged, logging};
use crate::support::{agent, only, project, seen_inside};

/// `vendor/lib`, which has the submodule `inner`.
pub(super) fn add_submodules(project: &Project) {
    project.sh("git config --global protocol.file.allow always
        for name in inner lib; do (git init -q ../$name; cd ../$name; echo $name > $name.txt; echo '*.o' > .gitignore
            [ $name = inner ] || git submodule -q add ../inner; git add -A; git commit -qm One); done
        git submodule -q add ../lib vendor/lib; git submodule -q update --init --recursive");
}

fn with_lfs(project: &Project) {
    project.sh("git lfs install --skip-repo; git lfs track '*.bin'; echo large > old.bin");
}

fn on_both_kinds(test: impl Fn(&Project)) {
    for kind in ["pool", "overlay"] {
        eprintln!("with {kind}");
        let mut project = project();
        project.set("WAVE_WORKSPACES", kind);
        test(&project);
    }
}

#[test]
fn a_submodule_is_filled_once_the_user_has_it_and_cannot_be_changed() {
    on_both_kinds(|project| {
        add_submodules(project);
        project.commit().sh("git submodule -q deinit vendor/lib");
        assert_eq!(seen_inside(project, "find vendor"), "vendor\nvendor/lib\n");
        project.sh("git submodule -q update --init --recursive; echo mine > vendor/lib/lib.txt");
        let look = "cat vendor/lib/lib.txt vendor/lib/inner/inner.txt; git status --short";
        let build = format!("git submodule update --init --recursive 2>/dev/null || exit 1
            touch vendor/lib/lib.o vendor/lib/inner/inner.txt; {look}; echo two > notes.txt; git add -A; git commit -qm Two");
        assert_eq!(seen_inside(project, &build), "lib\ninner\n");
        assert_eq!(project.changed(), ["notes.txt"]);

        let edit = "cd vendor/lib; echo x >> lib.txt; echo x > new; rm inner/inner.txt";
        let mut refused = project.pipeline(only(edit)).run().exits(1);
        for path in ["lib.txt", "new", "inner/inner.txt"] {
            refused = refused.says(&format!("`vendor/lib/{path}` is inside a submodule"));
        }
        assert_eq!(project.changed(), [""; 0]);
        assert_eq!(seen_inside(project, &format!("{look}; ls vendor/lib")), "lib\ninner\ninner\nlib.txt\n");

        // Two commits of the submodule in one run.
        project.sh("git branch old; cd vendor/lib; git rm -qf lib.txt; echo 2 > two.txt; git add -A; git commit -qm Two");
        let old =
            json!({"dependencies": ["a"], "workspace": {"type": "worktree", "branch": "b", "base": "old"}});
        let lists = |files: &str| format!("test \"$(ls vendor/lib | xargs)\" = '{files}' || exit 1");
        let steps =
            json!([agent("a", &lists("inner two.txt"), json!({})), agent("b", &lists("inner lib.txt"), old)]);
        project.pipeline(steps).run().exits(0);
    });
}

#[test]
fn an_install_builds_in_a_submodule_and_runs_again_once_that_is_filled() {
    on_both_kinds(|project| {
        add_submodules(project);
        with_lfs(project);
        let setup = "cd vendor/lib; cat lib.txt > ../../seen.o; cp lib.txt lib.o && echo x > lib.txt; echo x > ../../old.bin";
        let config = json!({"project": {"setup_command": setup}});
        project.write("wave.yaml", &config.to_string()).write(".gitignore", "*.o\n");
        project.commit().sh("git submodule -q deinit vendor/lib");
        assert_eq!(seen_inside(project, "cat seen.o"), "");
        project.sh("git submodule -q update --init");
        let look = "cat seen.o vendor/lib/lib.o vendor/lib/lib.txt old.bin; git status --short";
        assert_eq!(seen_inside(project, look), "lib\nlib\nlib\nlarge\n");
    });
}

#[test]
fn large_files_are_real_in_a_step_and_pointers_in_its_commits() {
    on_both_kinds(|project| {
        with_lfs(project);
        project
            .commit()
            .sh("git show HEAD:old.bin > old.bin; git add old.bin; mv .git/lfs/objects/* ../away");
        assert!(seen_inside(project, "cat old.bin; git status --short").ends_with("\nsize 6\n"));
        project.sh("id=$(sed -n 's/^oid sha256://p' old.bin); cp -r ../away .git/lfs/objects/$(echo $id | cut -c-2); git lfs checkout");

        let write = "set -e; grep -qx large old.bin; test -z \"$(git status --short)\"
            rm old.bin; git checkout old.bin; grep -qx large old.bin
            echo draft > new.bin; git add -A; git commit -qm Draft; echo final > new.bin; : > empty.bin";
        let read =
            "set -e; grep -qx final new.bin; grep -qx large old.bin; test -z \"$(git status --short)\"";
        let steps = json!([agent("a", write, json!({})), agent("b", read, json!({"dependencies": ["a"]}))]);
        project.pipeline(steps).run().exits(0);
        assert!(project.result("new.bin").ends_with("\nsize 6"));
        project.wave(&["land"]).exits(0);
        assert_eq!(project.sh("cat new.bin old.bin empty.bin; git status --short"), "final\nlarge");
        assert_eq!(project.sh("git cat-file --filters $(git rev-parse :/^Draft):new.bin"), "draft");
    });
}

#[test]
fn a_large_file_is_scanned_for_secrets_and_never_committed_as_it_is() {
    let project = project();
    with_lfs(&project);
    let leak = "echo ghp_Zq8Lr3Vt6Yw1Bn5K''d9Hs2Mf7Xc4Pj0Ga1eUi > new.bin; git add -A; git commit -qm Add";
    project.pipeline(only(leak)).run().exits(1).says("`new.bin` adds a secret");
    assert_eq!(project.sh("find .git/lfs/objects -type f | xargs cat"), "large");
    let raw =
        "echo raw > new.bin; git config --remove-section filter.lfs; git add new.bin; git commit -qm Raw";
    project.pipeline(only(raw)).run().exits(0);
    assert_eq!(project.git(&["log", "--all", "--grep=^Raw"]), "");
    assert!(project.result("new.bin").ends_with("\nsize 4"));
}

#[test]
fn a_step_cannot_make_the_host_download() {
    let (project, server) = (project(), TcpListener::bind("127.0.0.1:0").unwrap());
    with_lfs(&project);
    let address = server.local_addr().unwrap();
    let (called, calls) = std::sync::mpsc::channel();
    std::thread::spawn(move || server.incoming().try_for_each(|_| called.send(())));
    let code = format!(
        "git config -f .lfsconfig lfs.url http://{address}/; echo absent > /tmp/x; git lfs pointer --file /tmp/x > new.bin"
    );
    project
        .pipeline(json!([agent("a", &code, json!({})), agent("b", "true", json!({"dependencies": ["a"]}))]));
    project.run().exits(0);
    project.wave(&["land"]).exits(0);
    assert!(project.read("new.bin").ends_with("\nsize 7\n") && calls.try_recv().is_err());
}

#[test]
fn no_pointer_is_pushed_without_its_content() {
    let (project, forge) = hosted();
    with_lfs(&project);
    project.sh(&format!("git config lfs.url file://{}", project.outside("remote.git").display()));
    let code = "echo new > new.bin; git add new.bin; git commit -qm Add; t push git push origin HEAD";
    project.pipeline(json!([logging("a", code, json!({}))])).run().exits(0);
    logged(&project, "a", &[("push: 1", "cannot push new LFS content")]);
    let before = forge.git(&["show-ref"]);
    project.sh("mv $(dirname $(grep -rlx new .git/lfs/objects)) ../away");
    project.wave(&["land", "--pr"]).exits(1).says("the LFS files could not be sent");
    assert_eq!(forge.git(&["show-ref"]), before);
    project.sh("git lfs clean < $(ls ../away/*)");
    project.wave(&["land", "--pr"]).exits(0);
    assert_eq!(
        project.sh("find ../../remote.git/lfs/objects -type f | xargs cat | sort; git status --short"),
        "large\nnew"
    );
}

#[test]
fn a_name_that_git_would_not_check_out_is_not_committed() {
    let project = project();
    for code in ["mkdir GIT~1; echo x > GIT~1/config", "ln -s notes.txt .gitmodules"] {
        project
            .pipeline(only(&format!("{code}; echo two > notes.txt")))
            .run()
            .exits(1)
            .says("give it another name");
        project.wave(&["diff"]).exits(0).says("+two");
    }
    project.pipeline(only("echo x > git~2; : > .gitmodules")).run().exits(0);
}

#[test]
fn a_cached_checkout_with_a_damaged_index_is_made_again() {
    on_both_kinds(|project| {
        project.pipeline(only("git ls-files --error-unmatch notes.txt || exit 1")).run().exits(0);
        project.sh("truncate -s 40 $(find ~/.cache/wavelock -name index)");
        project.run().exits(0);
    });
}

#[test]
fn a_partial_clone_that_lacks_files_says_how_to_fetch_them() {
    let project = project();
    project.write("far/away", "away\n").pipeline(only("grep -q away far/away || exit 1"));
    project.sh("git config uploadpack.allowFilter true; cd ..; mv project whole
        git clone -q --filter=blob:none --sparse file://$PWD/whole project; git -C project sparse-checkout set .wave");
    let fetch =
        format!("git diff --shortstat $(git mktree </dev/null) {:.12}", project.git(&["rev-parse", "HEAD"]));
    project.run().exits(1).says(&fetch);
    project.sh(&fetch);
    project.run().exits(0);
}

#[test]
fn line_endings_are_stored_as_the_users_git_would() {
    let rules = [
        "true",
        "echo '* text=auto' > .gitattributes",
        "git config core.autocrlf input",
        "echo '* text ident' > .git/info/attributes",
    ];
    let edit = r"mkdir -p a; for file in dos unix a/new a.new; do printf 'two\r\n' >> $file; done";
    for rule in rules {
        let project = project();
        project.write("dos", "one\r\n").write("unix", "one\n").pipeline(json!([{"id": "a", "script": edit}]));
        project.sh(&format!("git add -A; git commit -qm Files --allow-empty; {rule}; git add .gitattributes && git commit -qm Rule; true"));
        project.wave(&["run", "p", "x", "--base", "HEAD"]).exits(0);
        let stored =
            project.sh("git ls-tree -r $(git branch --list 'wave/*' --format='%(refname)') dos unix a a.new");
        let by_git = format!("{edit}; git add -A; git ls-tree -r $(git write-tree) dos unix a a.new");
        assert_eq!((stored.lines().count(), &stored), (4, &project.sh(&by_git)), "{rule}");
    }
}
