//! The user's own file.

use insta::assert_snapshot;
use wavelock_core::plan::Account;
use wavelock_formats::{Diagnostics, UserConfig, user_config};

use crate::scratch::{Scratch, brief};

fn read(text: &str) -> Result<UserConfig, Diagnostics> {
    let scratch = Scratch::empty().with("config.yaml", text);
    user_config(&scratch.root().join("config.yaml"))
}

#[test]
fn a_missing_or_empty_file_means_the_defaults() {
    assert_eq!(user_config(&Scratch::empty().root().join("gone")).unwrap(), UserConfig::default());
    assert_eq!(read("").unwrap(), UserConfig::default());
}

#[test]
fn every_section_is_read() {
    let config = read(
        "accounts: {anthropic: login}
providers: {lab: {base_url: 'https://lab.example/v1', key_env: LAB_KEY}}
prices: {'lab/qwen:7b': {input: 0, output: 1.5}}
budget: {day: {usd: 30}}",
    )
    .unwrap();
    assert_eq!(config.accounts["anthropic"], Account::Login);
    let server = &config.providers["lab"];
    assert_eq!((&*server.base_url, server.key_env.as_deref()), ("https://lab.example/v1", Some("LAB_KEY")));
    assert_eq!(config.prices["lab/qwen:7b"], (0.0, 1.5));
    assert_eq!(config.limits[0].to_string(), "$30.00 a day for all your projects");
}

#[test]
fn faults_come_in_one_pass() {
    let text = "accounts: {antropic: logn}
providers:
  openai: {base_url: 'ftp://a.example'}
  lab:
prices: {m: {input: -1, output: 1}}";
    assert_snapshot!(brief(&read(text).unwrap_err()), @r"
    config.yaml:1 <antropic> unknown key `antropic` in `accounts` / did you mean `anthropic`?
    config.yaml:1 <logn> unknown value `logn` for `anthropic` / did you mean `login`?
    config.yaml:3 <openai> `openai` is a built-in provider / give this server another name
    config.yaml:3 <'ftp://a.example'> `base_url` must be an http or https URL / write one such as `http://localhost:8080/v1`
    config.yaml:4 <lab> `lab` is empty / fill it in or remove it
    config.yaml:5 <-1> `input` must be a number / write one from 0 to 1000000, such as `10` or `0.5`
    ");
}
