//! Overlay workspaces, with the pool and plain git as their oracles.

mod stores;

use serde_json::json;
use wavelock_testkit::{Project, User};

use crate::support::{agent, as_each_user, only, project, project_of, seen_inside};

/// Unlike `mv`, this does not fall back to copying.
const RENAME: &str = "rename() { perl -e 'rename $ARGV[0], $ARGV[1] or die \"$!\\n\"' \"$@\"; }";

pub(crate) fn with_overlays(mut project: Project) -> Project {
    project.set("WAVE_WORKSPACES", "overlay");
    project
}

/// Runs a test as root and as an ordinary user, and on both kinds of workspace.
pub(crate) fn in_each_setting(test: impl Fn(Project)) {
    for (user, kind) in [(User::Root, "pool"), (User::Ordinary, "pool"), (User::Ordinary, "overlay")] {
        eprintln!("as {user:?}, with {kind}");
        let mut project = project_of(user);
        project.set("WAVE_WORKSPACES", kind);
        test(project);
    }
}

/// Shell code that changes files at random, and prints which changes succeeded.
fn operations(seed: &mut u64, count: usize) -> String {
    let mut below = |limit: usize| {
        *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (*seed >> 33) as usize % limit
    };
    let mut code = format!("{RENAME}\n");
    for number in 0..count {
        let [a, b] = [(); 2].map(|()| {
            (0..=below(3)).map(|_| ["a", "b", "c", "f", "g.log"][below(5)]).collect::<Vec<_>>().join("/")
        });
        let operation = match below(12) {
            0 => format!("echo {number} >> {a}"),
            1 => format!("mkdir -p {a} && echo {number} > {a}/f"),
            2 => format!("rm -rf {a}"),
            3 => format!("rm -rf {a} && mkdir {a} && echo {number} > {a}/b"),
            4 => format!("rm -rf {a} && printf '{number}\\r\\n' > {a}"),
            5 => format!("chmod +x {a}"),
            6 => format!("ln -sfT nowhere/{number} {a}"),
            7 => format!("cp -RT {a} /tmp/{number}-$$ && rm -rf {b} && mv /tmp/{number}-$$ {b}"),
            8 => format!("echo '{}' > .gitignore", ["*.log", "c/", ""][below(3)]),
            9 => format!("rename {a} {b}"),
            _ => format!("rm -rf {b} && rename {a} {b}"),
        };
        code += &format!("({operation}) 2>/dev/null && echo {number} || true\n");
    }
    code
}

#[test]
fn random_changes_come_out_the_same_on_an_overlay_in_the_pool_and_with_git_add() {
    compare_random_changes(5, project());
}

#[test]
fn so_they_do_with_line_ending_attributes_and_sha256() {
    let project = project();
    project
        .write(".gitattributes", "f text\nb eol=crlf\n")
        .sh("rm -rf .git; git init -qb main --object-format=sha256");
    compare_random_changes(6, project);
}

#[test]
fn so_they_do_with_large_files_and_submodules() {
    let project = project();
    stores::add_submodules(&project);
    project
        .write(".gitattributes", "b filter=lfs -text\n*.log filter=lfs\n")
        .sh("git lfs install --skip-repo");
    let project = compare_random_changes(7, project);
    assert!(project.artifact("s7", "out").contains("./vendor/lib/inner/inner.txt 644 6"));
    for branch in (0..4).flat_map(|line| [format!("overlay-{line}"), format!("pool-{line}")]) {
        project.git(&["lfs", "fsck", "--objects", &branch]);
    }
}

fn compare_random_changes(mut seed: u64, mut project: Project) -> Project {
    const LISTING: &str = "find . -mindepth 1 -name .git -prune -o -name .wave -prune -o -type d -print \
        -o -type l -printf '%p %l\\n' -o -printf '%p %m %s\\n' | sort";
    project.sh("for d in a b c; do for e in a b c; do
        mkdir -p $d/$e/a; for f in f g.log $e/f $e/b $e/a/f; do echo $d$e > $d/$f; done; done; done");
    let changes: Vec<_> = (0..8).map(|_| operations(&mut seed, 24).replace("/tmp/", "$HOME/")).collect();
    let steps = changes.iter().enumerate().map(|(number, code)| {
        // Every other step starts afresh, so that much is left to change.
        let needs: Vec<_> = (number % 2 == 1).then(|| format!("s{}", number - 1)).into_iter().collect();
        json!({
            "id": format!("s{number}"), "dependencies": needs,
            "workspace": {"type": "worktree", "branch": format!("{{{{ input }}}}-{}", number / 2)},
            "script": format!("{LISTING}; git status --short;  git write-tree; {code}{LISTING}"),
            "output_artifacts": [{"name": "out", "source": "stdout"}],
        })
    });
    project.pipeline(steps.collect());
    let seen = ["overlay", "pool"].map(|kind| {
        project.set("WAVE_WORKSPACES", kind);
        project.wave(&["run", "p", kind]).exits(0);
        (0..changes.len()).map(|number| project.artifact(&format!("s{number}"), "out")).collect::<Vec<_>>()
    });
    assert_eq!(seen[0], seen[1]);
    project.git(&["fsck", "--strict"]);
    for (line, pair) in changes.chunks(2).enumerate() {
        let by_hand = pair
            .iter()
            .map(|code| format!("{{ {code} }} >/dev/null; git add -A; git clean -qfdx; git commit -qm x\n"));
        let tree = project.sh(&format!(
            "git clone -q . ../{line}; cd ../{line}; HOME=$HOME/{line}.home; mkdir $HOME; cp ../.gitconfig ~\n{}git write-tree",
            by_hand.collect::<String>()
        ));
        assert_ne!(tree, project.git(&["rev-parse", "main^{tree}"]));
        for kind in ["overlay", "pool"] {
            assert_eq!(
                project.git(&["rev-parse", &format!("{kind}-{line}~^{{tree}}")]),
                tree,
                "{kind}-{line}"
            );
        }
    }
    project
}

#[test]
fn a_directory_can_be_renamed_in_every_way() {
    let code = format!(
        "{RENAME}; set -e; grep -q ' overlay ' /proc/mounts; git mv one moved; rename $PWD/two/ second
        (cd three; rename deep ../deeper)
        /usr/bin/python3 -c \"import os; d = os.open('four', 0); os.rename('deep', 'up', src_dir_fd=d, dst_dir_fd=d)\"
        rename five full 2>/dev/null && exit 1; rename .wave away 2>/dev/null && exit 1; git status --short > /tmp/status
        grep -q '^R  one/deep/f -> moved/deep/f' /tmp/status; test -x second/deep/f"
    );
    as_each_user(|project| {
        let project = with_overlays(project);
        project.sh("for d in one two three four five full; do mkdir -p $d/deep; echo $d > $d/deep/f; done; chmod +x two/deep/f");
        project.pipeline(only(&code)).run().exits(0);
        assert_eq!(
            project.sh(&format!("git ls-tree -r --name-only {} | grep /f$ | xargs", project.branch())),
            "deeper/f five/deep/f four/up/f full/deep/f moved/deep/f second/deep/f"
        );
    });
}

#[test]
fn what_an_overlay_cannot_capture_is_handled_as_in_the_pool() {
    as_each_user(|project| {
        let project = with_overlays(project);
        project.write("lib/a.txt", "a\n").write("lib/b.txt", "b\n");
        project.sh("mkdir vendor; git update-index --add --cacheinfo 160000,$(git rev-parse HEAD),vendor");
        let mess = "echo x > vendor/new; mkdir locked; echo x > locked/x; chmod 0 locked/x locked lib; rm notes.txt; mkfifo notes.txt";
        project.pipeline(only(mess)).run().exits(1).says("`vendor/new` is inside a submodule");
        assert_eq!(project.changed(), ["locked/x", "notes.txt"]);

        let attributes = agent("a", "echo '*.txt eol=crlf' > .gitattributes", json!({}));
        let reader = agent("b", "od -c lib/a.txt | grep -q r || exit 1", json!({"dependencies": ["a"]}));
        project.pipeline(json!([attributes, reader])).run().exits(0);
        assert_eq!(seen_inside(&project, "cat lib/a.txt notes.txt"), "a\none\n");
        assert_eq!(project.sh("find ~/.cache/wavelock/*/*/scratch -mindepth 1"), "");
    });
}

#[test]
fn a_mount_shows_only_the_listed_files() {
    let project = project();
    project.write("src/a", "a\n").write("src/deep/b", "b\n").write("src/c", "c\n").sh("ln -s c src/link");
    let steps = [r#"["a", "deep/b", "link", "deep", "gone"]"#, "[]"].into_iter().zip(["some", "none"]).flat_map(|(list, id)| {
        let mount = json!({"source": "src", "target": "/code", "mode": "readonly", "subset_from": format!("list-{id}.out.files")});
        let out = json!([{"name": "out", "source": "stdout"}]);
        [
            json!({"id": format!("list-{id}"), "script": format!("echo '{{\"files\": {list}}}'"), "output_artifacts": out}),
            json!({"id": id, "dependencies": [format!("list-{id}")], "workspace": {"mount": [mount]},
                "script": "find code | sort; cat /code/deep/b 2>/dev/null || true", "output_artifacts": out}),
        ]
    });
    project.pipeline(steps.collect()).run().exits(0);
    assert_eq!(project.artifact("some", "out").trim(), "code\ncode/a\ncode/deep\ncode/deep/b\nb");
    assert_eq!(project.artifact("none", "out").trim(), "code");
}

#[test]
fn no_mount_that_is_made_later_can_appear_in_a_step() {
    let seen = seen_inside(&with_overlays(project()), "cat /proc/self/mountinfo; ls /sys || true");
    assert!(seen.contains(" overlay ") && seen.contains("No such file"), "{seen}");
    assert!(!seen.contains("master:") && !seen.contains("shared:"), "{seen}");
}

#[test]
fn the_cache_drops_spare_checkouts_and_projects_that_are_long_unused() {
    let mut project = project();
    project.set("WAVE_WORKSPACES", "pool");
    project.sh("cd; mkdir -p .cache/wavelock; cd .cache/wavelock; mkdir -p recent/1/scratch old/1/scratch busy/1/scratch/run other
        touch -d '2 months ago' old/1/scratch busy/1/scratch other");
    project.pipeline(only("true")).run().exits(0);
    assert_eq!(
        project.sh("cd ~/.cache/wavelock; ls -d busy old other recent 2>/dev/null | xargs"),
        "busy other recent"
    );
    project
        .sh("cd ~/.cache/wavelock/*/*/pool; for n in $(seq 40); do mkdir -p $n/tree; touch $n/index; done");
    project.run().exits(0);
    assert_eq!(project.sh("ls -d ~/.cache/wavelock/*/*/pool/*/tree | wc -l"), "32");
}
