//! The projects that are measured. None needs the network.

use anyhow::Result;
use serde_json::json;

use crate::project::Project;

pub(crate) struct Workload {
    pub(crate) name: &'static str,
    pub(crate) generate: fn(&Project) -> Result<()>,
    /// Shell code that runs first, untimed.
    pub(crate) before: &'static str,
    pub(crate) command: &'static str,
}

pub(crate) const WORKLOADS: [Workload; 3] = [
    Workload { name: "cargo", generate: rust, before: ":", command: "cargo test --workspace" },
    Workload {
        name: "cargo-edit",
        generate: rust,
        before: "echo \"pub const EDITED: u64 = $(date +%s%N);\" > part9/src/edited.rs",
        command: "cargo test --workspace",
    },
    Workload { name: "pnpm", generate: node, before: ":", command: "pnpm test" },
];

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
