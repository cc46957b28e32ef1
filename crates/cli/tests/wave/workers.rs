//! A build without the feature `remote`. The tests of one with it are in `tests/remote`.
#![cfg(not(feature = "remote"))]

use crate::support::{only, project};

#[test]
fn workers_are_refused_with_the_way_to_get_them() {
    let project = project();
    project.pipeline(only("true")).wave(&["run", "p", "--remote"]).exits(2).says("--features remote");
    project.wave(&["worker"]).exits(2).says("--features remote");
    assert!(project.events("run_started").is_empty());
    project.run().exits(0);
}
