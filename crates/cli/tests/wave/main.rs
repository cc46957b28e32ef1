//! Tests of the real `wave` binary, with real git and real sandboxes. Only the model is a mock.

mod accounts;
mod artifacts;
mod batches;
mod branches;
mod browser;
mod capture;
mod citations;
mod commands;
mod conformance;
mod continuing;
mod contracts;
mod coordination;
mod corpus;
mod data;
mod dependencies;
mod drills;
mod evidence;
mod evidence_runners;
mod evidence_steps;
mod expansion;
mod faults;
mod finishing;
mod flow;
mod forge;
mod forge_pushes;
mod gates;
mod graph;
mod hooks;
mod install;
mod landing;
mod lanes;
mod library;
mod mcp;
mod merging;
mod method;
mod modes;
mod network;
mod ordinary;
mod permissions;
mod planning;
mod processes;
mod questions;
mod real_claude;
mod records;
mod records_gates;
mod records_signing;
mod reduced;
mod reference;
mod registries;
mod rerun;
mod reviews;
mod scenarios;
mod secrets;
mod services;
mod shell;
mod skills;
mod spending;
mod steps;
mod support;
mod terminal;
mod toolchains;
mod traces;
mod tutorial;
mod walls;
mod wave_closure;
mod wave_runtimes;
mod waves;
mod web_api;
mod workers;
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
