//! The manifest's `verify` key.

use serde_json::json;
use wavelock_formats::{VerifyRules, verify_rules};

use crate::scratch::Scratch;

#[test]
fn only_the_verify_key_is_read() {
    let read = |text: &str| verify_rules(text.as_bytes(), &[]).unwrap();
    assert_eq!(read(""), VerifyRules::default());
    let listed = read("unknown: 1\nverify: {require_records: true, required_gates: [a, b]}");
    assert_eq!(json!([listed.require_records, listed.required_gates]), json!([true, {"*": ["a", "b"]}]));
    let mapped = "verify: {required_gates: {'*': [a], fix: [b]}}";
    assert_eq!(json!(read(mapped).required_gates), json!({"*": ["a"], "fix": ["b"]}));
    assert!(Scratch::empty().with("wave.yaml", mapped).project().check().is_empty());
}

#[test]
fn faulty_rules_never_read_as_no_rules() {
    let faulty: [&[u8]; 7] = [
        b"verify: {require_record: true}",
        b"verify: {required_gates: a}",
        b"verify: {required_gates: {fix: a}}",
        b"verify: true",
        b"verify: {",
        b"[verify]",
        b"\xff",
    ];
    for text in faulty {
        assert!(verify_rules(text, &[]).is_err(), "{}", text.escape_ascii());
        assert!(!Scratch::empty().with("wave.yaml", text).project().check().is_empty());
    }
}
