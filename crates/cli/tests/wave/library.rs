//! The built-in pipelines, and `wave add`.

use crate::support::project;

#[test]
fn a_built_in_pipeline_is_found_before_init_until_the_project_has_its_own() {
    let project = project();
    project.write("Makefile", "test:\n\ttrue\n").commit();
    project.wave(&["list"]).exits(0).says("fix").says("built in");
    project.wave(&["validate", "fix"]).exits(0);
    project.wave(&["explain", "fix"]).exits(0).says("built-in:pipelines/fix.yaml:");
    project.wave(&["run", "fxi"]).exits(2).says("did you mean `fix`?");
    assert_eq!(project.git(&["status", "--porcelain"]), "");

    project.write(".agents/pipelines/fix.yml", "steps: [{id: mine, script: 'true'}]");
    project.wave(&["run", "fix", "x", "--dry-run"]).exits(0).says("mine");
    project.wave(&["run", "built-in:pipelines/fix.yaml", "x", "--dry-run"]).exits(0).never_says("mine");
    project.wave(&["add", "fix"]).exits(2).says("`.agents/pipelines/fix.yml` exists");
}

#[test]
fn add_copies_everything_or_nothing() {
    let project = project();
    project.write("Makefile", "test:\n\ttrue\n").commit();
    let plan = || project.wave(&["run", "fix", "x", "--dry-run"]).exits(0).stdout;
    let before = plan();
    project.wave(&["add", "fxi"]).exits(2).says("did you mean `fix`?");

    project.sh("mkdir ~/elsewhere && ln -s ~/elsewhere .wave");
    project.wave(&["add", "fix"]).exits(2).says("would not lie in a directory of the project");
    project.sh("rmdir ~/elsewhere && rm .wave && test ! -e wave.yaml");

    project.wave(&["add", "fix"]).exits(0).says("Created .wave/pipelines/fix.yaml").says("Created wave.yaml");
    assert_eq!(plan(), before);
    project.sh(r"sed -i 's/$/\r/' .wave/pipelines/fix.yaml");
    project.wave(&["add", "fix"]).exits(0).says("Kept .wave/pipelines/fix.yaml").never_says("Created");

    project.sh("rm .wave/pipelines/fix.yaml; for file in .wave/contracts/fix/*; do echo mine > $file; done");
    project.wave(&["add", "fix"]).exits(2).says("nothing was copied");
    project.sh("test ! -e .wave/pipelines/fix.yaml && grep -qx mine .wave/contracts/fix/*");
    project.sh("rm -r .wave/contracts; echo '# mine' > wave.yaml");
    project.wave(&["add", "fix"]).exits(0).says("test_command: \"make test\"");
    assert_eq!(project.read("wave.yaml"), "# mine\n");
}
