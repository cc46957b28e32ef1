//! Services, with a real PostgreSQL and with small real servers.

use serde_json::{Value, json};
use wavelock_testkit::{Project, eventually, is_running};

use crate::support::{agent, project, seen_inside, tested_by, unique_nap};

const SERVE: &str = r#"python3 -m http.server -b 127.0.0.1 -d "$WAVE_SERVICE_DIR" "$WAVE_SERVICE_PORT""#;

fn declare(project: &Project, service: Value) {
    project.write("wave.yaml", &json!({"services": {"db": service}}).to_string());
    project.pipeline(json!([{"id": "a", "script": "true"}]));
}

fn allowed(project: &Project, service: Value) {
    declare(project, service);
    project.wave(&["allow", "service:db"]).exits(0);
}

#[test]
fn a_step_and_its_check_each_get_a_fresh_postgres() {
    let mut project = project();
    let mut versions = std::fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is installed");
    project.put_on_path(&versions.next().unwrap().unwrap().path().join("bin"));
    let start = r#"initdb --no-sync -A trust -U app "$WAVE_SERVICE_DIR"
        pg_ctl start -D "$WAVE_SERVICE_DIR" -o "-F -p $WAVE_SERVICE_PORT -k ''"
        psql -h 127.0.0.1 -p "$WAVE_SERVICE_PORT" -U app -f schema.sql postgres"#;
    let pids = project.outside("home/pids");
    let stop = format!(
        r#"head -1 "$WAVE_SERVICE_DIR/postmaster.pid" >> {}; pg_ctl stop -m immediate -D "$WAVE_SERVICE_DIR""#,
        pids.display()
    );
    let url = "postgres://app@localhost:5432/postgres?connect_timeout=20";
    project.write("schema.sql", "create table notes (text text);");
    project.write(
        "suite.sh",
        r#"test "$(psql -qAt "$DATABASE_URL" -c "insert into notes values ('a')" -c 'select count(*) from notes')" = 1"#,
    );
    allowed(
        &project,
        json!({"start": start, "stop": stop, "ports": 5432, "files": "schema.sql", "env": {"DATABASE_URL": url}}),
    );
    let code = "sh suite.sh && ! sh suite.sh && echo passed > notes.txt";
    project.pipeline(json!([agent("a", code, json!({"handover": tested_by("sh suite.sh")}))])).run().exits(0);
    assert_eq!(project.result("notes.txt"), "passed");
    let stopped = std::fs::read_to_string(pids).unwrap();
    assert!(stopped.lines().count() >= 2, "{stopped}");
    for pid in stopped.lines() {
        eventually("it is gone", || {
            std::fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default().is_empty()
        });
    }
}

#[test]
fn consent_covers_the_script_and_no_step_can_change_it() {
    let project = project();
    let mark = project.outside("home/started");
    let script = format!("touch {}; echo first > \"$WAVE_SERVICE_DIR/page\"; {SERVE}\n", mark.display());
    project.write("db.sh", &script);
    declare(&project, json!({"start": "sh db.sh", "ports": [8000]}));
    project.run().exits(2).says("start: sh db.sh").says("wave allow service:db");
    assert!(!mark.exists());
    project.wave(&["allow", "service:bd"]).exits(2).says("it asks for service:db");
    project.wave(&["allow", "service:db"]).exits(0).says("start: sh db.sh").says("the file db.sh");
    let seen = seen_inside(&project, "curl -sS localhost:8000/page; echo >> db.sh || echo kept");
    assert!(seen.starts_with("first\n") && seen.ends_with("kept\n"), "{seen}");

    project.write("db.sh", &script.replace("first", "second")).run().exits(2).says("wave allow service:db");
    project.write("db.sh", &script).wave(&["allow", "service:db", "--revoke"]).exits(0);
    project.run().exits(2);
}

#[test]
fn parallel_steps_do_not_share_an_instance_and_a_lazy_one_starts_only_if_used() {
    let project = project();
    let started = project.outside("home/started");
    let start = format!(
        r#"echo "$WAVE_SERVICE_DIR" | tee -a {} > "$WAVE_SERVICE_DIR/page"; {SERVE}"#,
        started.display()
    );
    allowed(&project, json!({"start": start, "ports": 8000, "lazy": true}));
    let fetch = |id: &str| json!({"id": id, "script": format!("curl -fsS localhost:8000/page > {id}.txt")});
    project.pipeline(json!([fetch("a"), fetch("b"), {"id": "c", "script": "true"}])).run().exits(0);
    assert_ne!(project.result("a.txt"), project.result("b.txt"));
    let dirs = std::fs::read_to_string(started).unwrap();
    assert_eq!(
        dirs.lines().map(|dir| std::path::Path::new(dir).exists()).collect::<Vec<_>>(),
        [false, false]
    );
}

#[test]
fn a_failed_start_shows_its_output_and_is_cleaned_up() {
    let project = project();
    let stopped = project.outside("home/stopped");
    let stop = format!("touch {}", stopped.display());
    allowed(&project, json!({"start": "echo no such image >&2; exit 7", "stop": stop, "ports": 8000}));
    project
        .run()
        .exits(1)
        .says("service `db` did not start: `start` exited with code 7")
        .says("no such image");
    assert!(stopped.exists());

    let nap = unique_nap();
    allowed(&project, json!({"start": format!("sleep {nap}"), "ports": 8000, "timeout": "100ms"}));
    project.run().exits(1).says("nothing listens");
    assert!(!is_running(&nap));

    declare(&project, json!({"start": "true", "ports": ["8000:80"]}));
    project.run().exits(2).says("must be a port");
}

#[test]
fn a_service_ends_with_a_cancel_and_with_the_engine() {
    for is_killed in [false, true] {
        let (project, server, step) = (project(), unique_nap(), unique_nap());
        allowed(
            &project,
            json!({"start": format!("sleep {server} & {SERVE}"), "ready": "true", "ports": 8000}),
        );
        let mut engine = project
            .pipeline(json!([{"id": "a", "script": format!("sleep {step}")}]))
            .spawn(&["run", "p", "x"]);
        eventually("the step and the service run", || is_running(&step) && is_running(&server));
        if is_killed {
            engine.kill().unwrap()
        } else {
            drop(project.wave(&["cancel"]).exits(0))
        }
        engine.wait().unwrap();
        eventually("the service is gone", || !is_running(&server));
    }
}
