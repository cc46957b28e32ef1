//! Checking documents, and making them up.

use insta::assert_snapshot;
use serde_json::json;
use wavelock_formats::schema::{json_in, placeholder, validate};

#[test]
fn json_is_found_but_never_repaired() {
    let cases = [
        ("\u{feff} {\"a\": 1}\n", Some("{\"a\": 1}")),
        ("42", Some("42")),
        (
            "See {x}:\r\n```sh\r\n[1, 2, 3, 4]\r\n```\r\n```JSON\r\n[\"```\"]\r\n```\r\nDone.",
            Some("[\"```\"]"),
        ),
        ("As [1] says, {\"a\": \"}\\\"\"} is [the answer to it all](url).", Some("{\"a\": \"}\\\"\"}")),
        ("{\"a\": {\"ok\": 1},}", None),
        ("[1]: {\"a\": {\"ok\": 1}, \"cut", None),
        ("{'a': 1}", None),
        ("", None),
        ("[1]\n[2]", None),
        ("Before: {\"ok\": false}. Now: {\"ok\": true}", None),
        ("```json\n{\"ok\": true}\n```\nOr rather:\n```json\n{\"ok\": false}\n```", None),
        ("The list is [1, 2].", Some("[1, 2]")),
    ];
    for (text, expected) in cases {
        assert_eq!(json_in(text), expected, "{text}");
    }
}

#[test]
fn messages_are_short_and_name_the_place() {
    let schema = json!({"required": ["a"], "properties": {"b": {"items": {"type": "integer"}}}}).to_string();
    let messages = |document: &str| validate(&schema, document.as_bytes()).unwrap_err();
    assert_eq!(validate(&schema, b"Here:\n```json\n{\"a\": 1}\n```"), Ok(()));
    assert_snapshot!(messages(&json!({"b": [1, "x".repeat(9000)]}).to_string()).join("\n"), @r#"
    at the top level: "a" is a required property
    at /b/1: "xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx... is not of type "integer"
    "#);
    assert_snapshot!(messages("Here: {\"a\": 1,}").join("\n"), @r#"not valid JSON: trailing comma at line 1 column 9"#);
    let many = messages(&json!({"a": 1, "b": vec![true; 50]}).to_string());
    assert_eq!((many.len(), many[19].ends_with("(and 30 more)")), (20, true));
}

#[test]
fn placeholders_fit_their_schemas() {
    let formats = ["date-time", "date", "time", "email", "uri", "hostname", "ipv4", "ipv6", "json-pointer"];
    let three = |items| json!({"type": "array", "minItems": 3, "uniqueItems": true, "items": items});
    let schemas = [
        json!({"enum": [3, 4]}),
        json!({"const": {"a": null}}),
        json!({"type": "integer", "exclusiveMinimum": 7, "multipleOf": 5}),
        json!({"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}),
        json!({"type": "integer", "maximum": -3}),
        json!({"type": "string", "minLength": 40}),
        json!({"type": "string", "maxLength": 2}),
        json!({"pattern": "^(REC|IMP)-\\d{3}[^/]+\\.md$", "minLength": 30}),
        json!({"type": "array", "contains": {"const": 1}}),
        json!({"type": "object", "minProperties": 2, "additionalProperties": {"type": "integer"}}),
        three(json!({"pattern": "^T[0-9]{2}$"})),
        three(json!({"type": "integer", "maximum": 1})),
        three(json!({"required": ["a"], "properties": {"a": {"enum": [1, 2, 3]}}})),
        json!({"allOf": [{"required": ["a"]}, {"required": ["b"], "properties": {"a": {"minimum": 4}}}]}),
        json!({"oneOf": [{"type": "string", "minLength": 3, "maxLength": 1}, {"type": "boolean"}]}),
        json!({"required": ["a"], "if": {"required": ["a"]}, "then": {"required": ["b"]}}),
        json!({"required": ["next"], "properties": {"next": {"anyOf": [{"$ref": "#"}, {"type": "null"}]}}}),
        json!({"$ref": "#/$defs/a", "$defs": {"a": {"type": ["integer", "null"], "minimum": 2}}}),
    ];
    let draft7 = "http://json-schema.org/draft-07/schema#";
    for schema in
        schemas.into_iter().chain(formats.map(|format| json!({"$schema": draft7, "format": format})))
    {
        let value = placeholder(&schema.to_string());
        assert_eq!(validate(&schema.to_string(), value.to_string().as_bytes()), Ok(()), "{schema}: {value}");
    }
}

#[test]
fn a_schema_that_nothing_small_fits_still_gives_a_value() {
    let endless = json!({"required": ["a", "b"], "additionalProperties": {"$ref": "#"}, "type": "object"});
    assert!(placeholder(&endless.to_string()).is_object());
    assert!(placeholder(r#"{"type": "array", "minItems": 1000000000}"#).is_array());
    assert_eq!(placeholder("not JSON"), json!({}));
}
