//! A project's own tests, by turns in a step and in the user's checkout. None needs the network.

use anyhow::Result;
use serde_json::json;

use crate::Bench;
use crate::figures::{ms, row, table};
use crate::project::Project;

pub(crate) fn measure(bench: &Bench) -> Result<()> {
    let edit = "echo \"pub const EDITED: u64 = $(date +%s%N);\" > part9/src/edited.rs";
    table("Tests | Checkout | In a step | Ratio | Whole run | First run");
    measure_one(bench, "`cargo test`", rust, ":", "cargo test --workspace")?;
    measure_one(bench, "`cargo test` after an edit", rust, edit, "cargo test --workspace")?;
    measure_one(bench, "`pnpm test`", node, ":", "pnpm test")
}

fn measure_one(
    bench: &Bench,
    name: &str,
    generate: fn(&Project) -> Result<()>,
    before: &str,
    command: &str,
) -> Result<()> {
    let project = Project::new(bench)?;
    generate(&project)?;
    // The same code times the command on both sides, and prints nanoseconds.
    let timed = format!(
        "set -e; {before}\nstart=$(date +%s%N); {command} >/dev/null 2>&1; echo $(($(date +%s%N) - start))"
    );
    let step =
        json!({"id": "timed", "script": timed, "output_artifacts": [{"name": "time", "source": "stdout"}]});
    project.write_json(".wave/pipelines/timed.yaml", json!({"steps": [step]}))?;
    project.time("init").and_then(|_| project.commit())?;

    let millis = |code: &str| anyhow::Ok(project.sh(code)?.trim().parse::<f64>()? / 1e6);
    let run = || project.time("run timed --base HEAD measure");
    let first = run()?;
    let [outside, inside, ratio, whole] = bench.medians(|| {
        let (outside, whole, inside) =
            (millis(&timed)?, run()?, millis("wave artifacts --step timed --show time")?);
        Ok([outside, inside, inside / outside, whole])
    })?;
    row(&[name.into(), ms(outside), ms(inside), format!("{ratio:.2}"), ms(whole), ms(first)]);
    Ok(())
}

/// Ten crates in a chain, each with 200 functions and a test for every one.
fn rust(project: &Project) -> Result<()> {
    project.write("Cargo.toml", "[workspace]\nmembers = [\"part*\"]\nresolver = \"2\"\n")?;
    project.write(".gitignore", "/target\n")?;
    for part in 0..10u32 {
        let needs = part.checked_sub(1).map(|last| format!("part{last} = {{ path = \"../part{last}\" }}\n"));
        let package = format!("[package]\nname = \"part{part}\"\nedition = \"2021\"\n");
        project.write(
            &format!("part{part}/Cargo.toml"),
            &format!("{package}[dependencies]\n{}", needs.unwrap_or_default()),
        )?;
        let function = |n| {
            format!(
                "pub fn f{n}(x: u64) -> String {{ format!(\"{{x}}-{n}\") }}\n#[test] fn t{n}() {{ assert_eq!(f{n}(1), \"1-{n}\"); }}\n"
            )
        };
        project.write(
            &format!("part{part}/src/lib.rs"),
            &format!("pub mod edited;\n{}", (0..200).map(function).collect::<String>()),
        )?;
        project.write(&format!("part{part}/src/edited.rs"), "")?;
    }
    project.sh("cargo generate-lockfile --offline").map(drop)
}

/// Four workspace packages whose tests each load a dependency of 2,000 modules.
fn node(project: &Project) -> Result<()> {
    let modules = 0..2000;
    for n in modules.clone() {
        project
            .write(&format!("../package/m{}/{n}.js", n / 20), &format!("module.exports = () => {n};\n"))?;
    }
    let index: String = modules.map(|n| format!("exports.m{n} = require('./m{}/{n}');\n", n / 20)).collect();
    project.write("../package/index.js", &index)?;
    project.write("../package/package.json", r#"{"name": "large", "version": "1.0.0"}"#)?;
    project.write("package.json", r#"{"private": true, "scripts": {"test": "pnpm -r test"}}"#)?;
    project.write("pnpm-workspace.yaml", "packages: [packages/*]\n")?;
    project.write(".npmrc", "offline=true\nupdate-notifier=false\n")?;
    project.write(".gitignore", "node_modules\n")?;
    for part in 0..4 {
        let needs = json!({"large": "file:../../large.tgz"});
        let package =
            json!({"name": format!("part{part}"), "scripts": {"test": "node --test"}, "dependencies": needs});
        project.write(&format!("packages/part{part}/package.json"), &package.to_string())?;
        let test =
            "require('node:test')('loads', () => require('assert').equal(require('large').m7(), 7));\n";
        project.write(&format!("packages/part{part}/a.test.js"), test)?;
    }
    project.sh("tar -C .. -czf large.tgz package && pnpm install").map(drop)
}
