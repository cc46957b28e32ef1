//! Steps that take too much. Each stops by itself a little past a lowered limit, so none can harm the machine.

use serde_json::json;
use wavelock_testkit::Project;

use super::full_disk::SmallDisk;
use crate::support::{as_each_user, command, project, seen_inside, states};

/// `greedy` then waits to be ended, and `modest` does a little of the same beside it.
fn with_limits(project: &Project, limits: serde_json::Value, cases: &[(&str, &str)]) {
    let config = json!({"resources": limits}).to_string();
    project.write_at(&project.outside("home/.config/wavelock/config.yaml"), &config);
    let steps = cases.iter().enumerate().flat_map(|(number, (greedy, modest))| {
        let more = json!({"retry": {"on_failure": "skip"}, "timeout_minutes": 1});
        [
            command(&format!("greedy{number}"), &format!("{greedy}; sleep 600"), more),
            command(&format!("modest{number}"), &format!("{modest}; sleep 0.3"), json!({})),
        ]
    });
    project.pipeline(steps.collect());
}

#[test]
fn a_step_that_forks_too_much_is_ended() {
    as_each_user(|project| {
        let forks = |count| format!("for n in $(seq {count}); do sleep 600 & done");
        let modest = format!("{}; grep processes /proc/self/limits > stop", forks(10));
        with_limits(&project, json!({"processes": 30}), &[(&forks(40), &modest)]);
        project.run().exits(0).says("limit of 30 processes").says("`resources.processes`");
        assert_eq!(states(&project), "greedy0=skipped modest0=completed");
        assert!(project.result("stop").contains(" 542 "), "the kernel has no limit to fall back on");
        if project.sh("id -u") != "0" {
            project.wave(&["run", "p", "x", "--sandbox", "reduced"]).exits(0).says("limit of 30 processes");
        }
    });
}

#[test]
fn a_step_that_takes_too_much_memory_or_prints_too_much_is_ended() {
    let project = project();
    let cases = [
        (
            "(head -c 40M /dev/zero; sleep 600) | tail -c 40M",
            "(head -c 4M /dev/zero; sleep 0.3) | tail -c 4M | wc -c",
        ),
        ("head -c 40M /dev/zero > /tmp/big", "head -c 4M /dev/zero > /tmp/big"),
        ("head -c 1100K /dev/zero | tr '\\0' .", "head -c 100K /dev/zero | tr '\\0' ."),
    ];
    with_limits(&project, json!({"memory_mib": 30, "output_mib": 1}), &cases);
    project.run().exits(0);
    let failures = project.events("attempt_ended");
    for (step, limit) in
        [("greedy0", "30 MiB of memory"), ("greedy1", "30 MiB of memory"), ("greedy2", "1 MiB of output")]
    {
        let ended = failures.iter().find(|event| event["at"]["step"] == step).unwrap();
        assert!(ended["failure"]["message"].as_str().unwrap().contains(limit), "{ended}");
    }
    assert_eq!(states(&project).matches("=completed").count(), 3);

    // With an install, `HOME` is on the disk, whose other files are not the step's memory.
    project.write("wave.yaml", "project: {setup_command: 'touch ~/installed'}");
    project.pipeline(json!([command("a", "test -e ~/installed && sleep 0.6", json!({}))])).run().exits(0);
}

#[test]
fn the_limit_on_memory_is_met_before_tmp_is_full() {
    let kib = "df -Pk /tmp | awk 'NR == 2 {print $2}'; awk '/^MemTotal/ {print $2}' /proc/meminfo";
    let seen = seen_inside(&project(), kib);
    let [room, memory] = [0, 1].map(|line| seen.lines().nth(line).unwrap().parse::<u64>().unwrap());
    assert!(room > memory / 4 * 3, "{seen}");
}

#[test]
fn what_a_step_writes_past_its_limit_never_reaches_the_repository() {
    for kind in ["pool", "overlay"] {
        let mut project = project();
        project.set("WAVE_WORKSPACES", kind);
        with_limits(&project, json!({"disk_mib": 2}), &[("head -c 4M /dev/urandom > big", "seq 9 > small")]);
        let disk = SmallDisk::under(&project, ".cache");
        disk.sh("wave run p Please")
            .exits(0)
            .says("limit of 2 MiB written to disk")
            .says("`resources.disk_mib`");
        assert_eq!(project.changed(), ["small"]);
        assert_eq!(project.sh("find .git/objects -size +1M"), "");
    }
}
