//! Whatever a run does on one machine, it does on workers.

use serde_json::{Value, json};
use wavelock_testkit::forge::MockForge;
use wavelock_testkit::{KEY, MockModel, Project, Reply, User, eventually};

use crate::fleet::{calling, ended, with_fleet, with_server};
use crate::support::{add_pipeline, agent, attempts, command, only, out, project_of, tested_by};

/// All but the record, which differs from run to run.
fn tree(project: &Project, commit: &str) -> String {
    project.sh(&format!("git ls-tree -r {commit} | grep -v .wave/records/"))
}

fn pipeline() -> Value {
    let passes = r#"$ grep -q TWO notes.txt && SAY='{\"verdict\": \"pass\", \"summary\": \"fine\"}'"#;
    let given = json!({"inject_artifacts": [{"step": "plan", "artifact": "out", "as": "plan"}]});
    json!([
        agent("plan", "echo TWO > .wave/output/plan", json!({"output_artifacts": out(".wave/output/plan")})),
        agent(
            "make",
            "cat .wave/artifacts/plan > notes.txt; git commit -qam Mine; echo said-aloud; cp draft.txt copy.txt",
            json!({"dependencies": ["plan"], "memory": given, "handover": tested_by("grep -q TWO notes.txt"),
                "review": {"persona": "reviewer", "criteria": passes}})
        ),
        command("aside", "mkdir bin; echo run > bin/tool; chmod +x bin/tool; ln -s bin/tool link", json!({})),
        agent(
            "mounted",
            "echo more >> src/lib.txt",
            json!({"workspace": {"mount": [{"source": "lib", "target": "/src", "mode": "readwrite"}]}})
        ),
        json!({"id": "ship", "dependencies": ["make", "aside", "mounted"], "gate": {"type": "approval"}}),
        agent("after", "git log --oneline main | wc -l > count.txt", json!({"dependencies": ["ship"]})),
    ])
}

#[test]
fn a_pipeline_and_a_wave_give_the_same_trees_as_on_one_machine() {
    with_fleet(|fleet| {
        let local = project_of(User::Root);
        let results = [(&local, &[][..]), (&fleet.project, &["--remote"])].map(|(project, flags)| {
            project.write("lib/lib.txt", "lib\n").pipeline(pipeline()).write("draft.txt", "uncommitted\n");
            project.wave(&[&["run", "p", "a-private-request"], flags].concat()).exits(43);
            project.wave(&["approve"]).exits(0);
            project.wave(&["resume"]).exits(0);
            (tree(project, &project.branch()), project.status()["cost_usd"].take())
        });
        assert_eq!(results[0], results[1]);
        let (project, id) = (&fleet.project, fleet.project.status()["run_id"].take());
        let id = id.as_str().unwrap();
        assert_eq!([project.result("notes.txt"), project.result("lib/lib.txt")], ["TWO", "lib\nmore"]);
        assert_eq!(
            project.git(&["log", "--format=%an", "-1", &project.branch(), "--", "count.txt"]),
            "Test User"
        );
        assert!(project.sh("cat .git/wave/runs/*/steps/make@1.1/stderr").contains("said-aloud"));
        let record = project.result(&format!(".wave/records/{id}.md"));
        assert_eq!(fleet.takers("make").len(), 3, "the attempt, the tests and the review");
        for taker in fleet.takers("make") {
            assert!(record.contains(&format!("make: {taker}, sandbox namespaces")), "{record}");
        }
        project.replays();
        assert_eq!(fleet.shared("git for-each-ref refs/wave-workers"), "");
        assert!(fleet.temporal.has_seen(id));
        assert!(![KEY, "a-private-request", "said-aloud"].iter().any(|text| fleet.temporal.has_seen(text)));

        let results = [(&local, &[][..]), (&fleet.project, &["--remote"])].map(|(project, flags)| {
            write_wave(project);
            project.wave(&[&["launch"], flags].concat()).exits(0);
            project.sh("git add -A; git commit -qm Landed");
            tree(project, "HEAD")
        });
        assert_eq!(results[0], results[1]);
        assert_eq!(project.read("b.txt"), "indent-with-tabs\n");
        assert_eq!([fleet.takers("A1").len(), fleet.takers("A2").len()], [1, 1]);
        assert!(!fleet.temporal.has_seen("indent-with-tabs"));
    })
}

/// Two agents at once, of which the second waits to see on the board what the first has decided.
fn write_wave(project: &Project) {
    let agent = |id: &str, more: &str, file: &str, code: &str| {
        format!("## Agent {id}: Agent\n{more}\n### Prompt\n```\n$ {code}\nFile ownership:\n- {file}\n```\n")
    };
    let worker = |id, file, code| {
        let contract = "### Exit contract\n- completion: contract\n- durability: none\n- proof: unit\n- doc-impact: none";
        let proof = r"[wave-proof] completion=contract durability=none proof=unit state=met\n[wave-doc-delta] state=none";
        agent(id, contract, file, &format!("SAY='{proof}'; {code}"))
    };
    let gate = "[wave-gate] architecture=pass integration=pass durability=pass live=pass docs=pass";
    let agents = [
        agent(
            "A0",
            "### Role prompts\n- docs/agents/wave-cont-qa-role.md",
            "qa.md",
            &format!("echo 'Verdict: PASS' > qa.md; SAY='{gate}'"),
        ),
        worker(
            "A1",
            "a.txt",
            "wave coord post --kind decision --summary indent-with-$(echo tabs); echo a > a.txt",
        ),
        worker(
            "A2",
            "b.txt",
            "until grep -rq 'indent-with-tab[s]' /run/wave/board; do sleep 0.1; done; wave coord show | grep -om1 'indent-with-tab[s]' > b.txt",
        ),
    ];
    let validation = json!({"requiredPromptReferences": [], "requireDocumentationStewardFromWave": null,
        "requireComponentPromotionsFromWave": null, "requireAgentComponentsFromWave": null});
    project
        .write(
            "wave.config.json",
            &json!({"executors": {"default": "claude"}, "validation": validation}).to_string(),
        )
        .write("docs/agents/wave-cont-qa-role.md", "## Standing prompt\n```\nJudge.\n```\n")
        .write(
            "docs/plans/waves/wave-0.md",
            &format!("# Wave 0 - Parts\n**Commit message**: `Add`\n{}", agents.concat()),
        )
        .commit();
}

#[test]
fn activity_and_spending_arrive_while_a_step_works() {
    with_server(|mut fleet| {
        let prices = |machine: &mut Project| {
            let config = machine.outside("home/.config/wavelock/config.yaml");
            machine.write_at(&config, "prices: {dear: {input: 100000, output: 0}}");
        };
        ["w1", "w2", "w3"].iter().for_each(|name| fleet.hire(name, &["--capacity", "1"], prices));

        // Each call to `dear` costs $10. `a` is still at work when `b`, on another worker, meets the run's limit.
        let (first, second) = (fleet.hold("a"), fleet.hold("b"));
        let dear = calling("dear");
        let a = format!("curl -s --noproxy '' http://127.0.0.1:1/; {dear}; {dear}; {}", calling("a"));
        let b = format!("{}; {dear}; {dear}; {dear}", calling("b"));
        let run = fleet.start(json!([agent("a", &a, json!({})), agent("b", &b, json!({}))]), &[]);
        eventually("both are held", || fleet.calls("a") + fleet.calls("b") == 2);
        assert_ne!(fleet.takers("a"), fleet.takers("b"), "each has room for one");
        eventually("the cost shows", || fleet.project.status()["cost_usd"] == 20.0);
        fleet.project.wave(&["logs"]).says("refused 127.0.0.1:1");
        second.open();
        eventually("b is stopped", || !fleet.project.events("attempt_ended").is_empty());
        first.open();
        ended(run).exits(43).says("$25.00 for the run");
        assert_eq!(fleet.calls("dear"), 3);

        // A script's scenes are counted across workers.
        let scenes = json!({"steps": {"a": [{"run": "exit 1"}, {"run": "echo second > notes.txt"}]}});
        fleet.project.write("scenes.yaml", &scenes.to_string());
        let step = agent("a", "", json!({"retry": attempts(2)}));
        ended(fleet.start(json!([step]), &["--script", "scenes.yaml"])).exits(0);
        assert_eq!(fleet.project.result("notes.txt"), "second");
    })
}

#[test]
fn steps_go_to_the_workers_that_offer_what_they_need() {
    with_server(|mut fleet| {
        let dsn = "made-up-dsn-4711";
        fleet.hire("agents", &["--runtime", "claude"], |_| {});
        fleet.hire("tests", &["--runtime", "command"], |machine| drop(machine.sh("rm ~/../bin/claude")));
        fleet.hire("weak", &["--sandbox", "reduced"], |_| {});
        fleet.hire("prod", &["--runtime", "command", "--environment", "prod"], |machine| {
            machine.set("PROD_DSN", dsn)
        });
        let prod =
            json!({"id": "prod", "validationCommand": "test -n \"$PROD_DSN\"", "secrets": ["PROD_DSN"]});
        fleet.project.write(".wave/project-profile.json", &json!({"deployEnvironments": [prod]}).to_string());
        let ship = json!({"environment": "prod", "dependencies": ["build"]});
        let steps = json!([
            agent("build", "echo two > notes.txt", json!({})),
            command("ship", "echo $PROD_DSN; test -n \"$PROD_DSN\"", ship)
        ]);
        let platform = format!("{}-{}", std::env::consts::OS, std::env::consts::ARCH);
        ended(fleet.start(steps, &["--platform", &platform])).exits(43);
        assert_eq!(fleet.takers("build"), ["agents"]);
        fleet.project.wave(&["approve"]).exits(0);
        fleet.project.wave(&["resume"]).exits(0);
        assert_eq!(fleet.takers("ship"), ["prod", "prod"]);
        fleet.project.sh(&format!("! grep -rq {dsn} .git/wave"));

        // A deploy that no worker has begun is not validated, and so not rolled back.
        let steps = json!([command("ship", "true", json!({"environment": "prod"}))]);
        ended(fleet.start(steps, &["--platform", "plan9-mips"])).exits(43);
        fleet.project.wave(&["approve"]).exits(0);
        let run = fleet.project.spawn(&["resume"]);
        eventually("it is queued", || {
            fleet
                .project
                .activities("remote")
                .iter()
                .any(|it| it.to_string().contains("command@prod/plan9-mips"))
        });
        fleet.project.wave(&["cancel"]).exits(0);
        ended(run).exits(1).never_says("mid-deploy");

        ended(fleet.start(only("true"), &["--platform", &format!("{platform}-reduced")]))
            .exits(0)
            .says("on worker weak (reduced)");
        assert_eq!(
            fleet.workers[2].log().matches(": attempt").count(),
            1,
            "it takes no run that has not named it"
        );

        // Even a hook's judge is on a worker.
        let refuses = r#"$ SAY='{\"ok\": false, \"reason\": \"not today\"}'"#;
        let judge = json!({"name": "judge", "event": "step_start", "type": "llm_judge", "prompt": refuses, "blocking": true});
        add_pipeline(&fleet.project, "judged", json!({"hooks": [judge], "steps": only("true")}));
        fleet.project.wave(&["run", "judged", "--remote"]).exits(1).says("refused: not today");
        assert_eq!(fleet.takers("a"), ["agents"]);

        // What a worker lacks is said with its name.
        add_pipeline(
            &fleet.project,
            "needy",
            json!({"requires": {"tools": ["no-such-tool"]}, "steps": only("true")}),
        );
        fleet
            .project
            .wave(&["run", "needy", "--remote"])
            .exits(1)
            .says("sent again")
            .says("on worker agents, the pipeline requires");
        fleet.hire("keyless", &[], |machine| machine.unset("ANTHROPIC_API_KEY"));
        assert!(!fleet.workers[4].log().contains("/claude") && fleet.workers[2].log().contains("/claude"));
    })
}

#[test]
fn a_step_reaches_the_forge_through_the_coordinator() {
    with_server(|mut fleet| {
        let secret = "made-up-secret-of-the-worker";
        fleet.hire("w1", &[], |machine| machine.set("LOCAL_TOKEN", secret));
        let forge = MockForge::github(&mut fleet.project);
        forge.pull(&fleet.project, "theirs", "echo theirs > theirs.txt");
        let code = format!(
            "git fetch -q origin theirs && git show FETCH_HEAD:theirs.txt > notes.txt
            git checkout -qb fix; git commit -qam Fix
            printf %s%s {} {} > leak.txt; git add leak.txt; git commit -qm Leak
            git push origin HEAD:leak; git reset -q --hard HEAD~
            head -c 400000 /dev/urandom > large.bin; git add large.bin; git commit -qm Large
            git push -u origin HEAD && gh pr create --title Fixed --body Text
            echo later > later.txt",
            &secret[..9],
            &secret[9..]
        );
        let outcomes = json!([{"type": "pr", "extract_from": ".wave/output/none", "json_path": ".url"}]);
        fleet.run(json!([agent("a", &code, json!({"outcomes": outcomes}))])).exits(0);
        assert_eq!((forge.count(), forge.item(2).head), (2, Some("fix".into())));
        assert_eq!(
            [forge.git(&["show", "fix:notes.txt"]), forge.git(&["show", "fix:later.txt"])],
            ["theirs", "later"]
        );
        assert_eq!(forge.git(&["branch", "--list", "leak"]), "");
    })
}

#[test]
fn the_real_claude_works_on_a_worker_and_its_permissions_arrive() {
    with_server(|mut fleet| {
        let replies =
            [Reply::bash("git push"), Reply::bash("echo two > notes.txt"), Reply::Text("Done.".into())];
        let model = MockModel::start(move |request| request.next_of(&replies));
        fleet.hire("w1", &["--runtime", "claude"], |machine| {
            machine.use_real_agents();
            machine.use_model(&model);
        });
        let maker = json!({"adapter": "claude", "permissions": {"allowed_tools": ["*"], "deny": ["Bash(git push*)"]}});
        fleet.project.write("wave.yaml", &json!({"personas": {"maker": maker}}).to_string());
        fleet.project.write(".wave/personas/maker.md", "Make it.\n");
        fleet.run(json!([{"id": "a", "persona": "maker", "exec": {"source": "Go."}}])).exits(0);
        assert_eq!(fleet.project.result("notes.txt"), "two");
        let decisions = fleet.project.activities("permission");
        assert_eq!(Vec::from_iter(decisions.iter().map(|it| it["refusal"].is_null())), [false, true]);
    })
}
