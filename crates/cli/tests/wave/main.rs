//! Tests of the real `wave` binary, with real git and real sandboxes. Only the model is a mock.

mod accounts;
mod artifacts;
mod batches;
mod branches;
mod capture;
mod commands;
mod conformance;
mod continuing;
mod contracts;
mod corpus;
mod data;
mod dependencies;
mod evidence;
mod evidence_runners;
mod evidence_steps;
mod expansion;
mod finishing;
mod flow;
mod forge;
mod forge_pushes;
mod gates;
mod hooks;
mod landing;
mod mcp;
mod merging;
mod network;
mod permissions;
mod processes;
mod real_claude;
mod records;
mod records_gates;
mod records_signing;
mod reference;
mod registries;
mod reviews;
mod secrets;
mod services;
mod skills;
mod spending;
mod steps;
mod support;
mod toolchains;
mod walls;
mod wave_closure;
mod wave_runtimes;
mod waves;
mod workspaces;

#[test]
fn every_test_file_is_listed_here() {
    for entry in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/wave")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let module = name.strip_suffix(".rs").filter(|module| *module != "main");
        assert!(
            module.is_none_or(|module| include_str!("main.rs").contains(&format!("mod {module};"))),
            "{name}"
        );
    }
}
