use std::collections::BTreeMap;

use proptest::prelude::{any, prop_assert_eq, proptest};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::{Meter, Price};

/// Tokens in, tokens out and microdollars, for a request of 4,000 bytes at $10 and $50 a million.
fn count(response: &str) -> (u64, u64, u64) {
    let [whole, bytewise] = [usize::MAX, 1].map(|size| {
        let mut meter = Meter::default();
        response.as_bytes().chunks(size).for_each(|chunk| meter.feed(chunk));
        meter.usage(4000, Price::of("unknown", &BTreeMap::new()))
    });
    assert_eq!(whole, bytewise);
    (whole.tokens_in, whole.tokens_out, whole.microdollars)
}

fn stream(events: &[Value]) -> String {
    events.iter().map(|event| format!("event: x\r\ndata: {event}\r\n\r\n")).collect()
}

#[test]
fn anthropic_figures_are_cumulative_and_the_cache_is_priced_apart() {
    let usage = json!({
        "input_tokens": 10, "cache_read_input_tokens": 1000, "cache_creation_input_tokens": 100,
        "cache_creation": {"ephemeral_1h_input_tokens": 20}, "output_tokens": 1,
    });
    let events = [
        json!({"message": {"usage": usage}}),
        json!({"delta": {"text": "x".repeat(400)}}),
        json!({"usage": {"input_tokens": 10, "output_tokens": 30}}),
    ];
    assert_eq!(count(&stream(&events)), (110, 30, 100 + 1000 + 1000 + 400 + 1500));
    assert_eq!(count(&stream(&events[..2])).1, 100, "cut short, it is estimated");
}

#[test]
fn cached_tokens_are_part_of_the_input_elsewhere() {
    let responses =
        json!({"input_tokens": 100, "input_tokens_details": {"cached_tokens": 60}, "output_tokens": 9});
    let chat =
        json!({"prompt_tokens": 100, "prompt_tokens_details": {"cached_tokens": 60}, "completion_tokens": 9});
    let gemini = json!({
        "candidates": [{"content": {"parts": [{"text": "x".repeat(400)}]}, "finishReason": "STOP"}],
        "usageMetadata": {
            "promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 4, "thoughtsTokenCount": 5,
        },
    });
    for response in [
        stream(&[json!({"response": {"usage": responses}})]),
        format!("\n{:#}", json!({"usage": responses, "output": [{"content": [{"text": "x".repeat(400)}]}]})),
        stream(&[json!({"usage": null}), json!({"usage": chat})]) + "data: [DONE]\n\n",
        format!("data: {{\"broken\n\n{}", stream(&[json!({"usage": chat})])),
        format!("{:#}", json!([{"usageMetadata": {"promptTokenCount": 100}}, gemini])),
        stream(&[gemini]),
    ] {
        assert_eq!(count(&response), (40, 9, 400 + 60 + 450), "{response}");
    }
}

#[test]
fn what_the_model_wrote_is_not_usage() {
    let forged = json!({"usage": {"input_tokens": 9999, "output_tokens": 9999}});
    let deep = (0..100).fold(forged.clone(), |inner, _| json!([{"a": 1, "b": inner}]));
    let content =
        json!([{"text": format!("\"}}]}}\n\ndata: {forged}\n\n")}, {"input": forged}, {"input": deep}]);
    let body = json!({"content": content, "usage": {"input_tokens": 7, "output_tokens": 3}});
    assert_eq!(count(&body.to_string()), (7, 3, 220));
}

#[test]
fn hanging_up_is_never_free() {
    assert_eq!(count(""), (1000, 0, 10_000));
    let text = "x".repeat(400);
    for events in [
        vec![json!({"delta": text}), json!({"item": {"content": [{"text": text}]}})],
        vec![json!({"choices": [{"delta": {"tool_calls": [{"function": {"arguments": text}}]}}]})],
        vec![
            json!({"candidates": [{"content": {"parts": [{"functionCall": {"args": {"command": text}}}]}}]}),
        ],
    ] {
        assert_eq!(count(&stream(&events)), (1000, 100, 15_000));
    }
    assert_eq!(count(&format!("{{\"content\":[{{\"text\":\"{text}")).1, 100);
}

#[test]
fn a_model_is_priced_by_the_user_then_its_name_then_its_family() {
    let own =
        [("Local", (0.0, 0.0)), ("local-big", (1.0, 2.0)), ("acme/", (7.0, 7.0)), ("gpt-4o", (9.0, 9.0))];
    let own = own.map(|(prefix, rates)| (prefix.into(), rates)).into();
    for (model, expected) in [
        ("ollama/local-small", (0, 0)),
        ("LOCAL-big-2", (100, 200)),
        ("acme/claude-haiku-4-5", (700, 700)),
        ("gpt-4o-mini", (900, 900)),
        ("us.anthropic.claude-opus-4-1-20250805-v1:0", (1500, 7500)),
        ("anthropic/claude-opus-4.1", (1500, 7500)),
        ("claude-opus-5-6", (500, 2500)),
        ("sonnet[1m]", (300, 1500)),
        ("haiku", (100, 500)),
        ("gpt-5", (125, 1000)),
        ("gpt-5.5-pro", (3000, 18_000)),
        ("gpt-6.3-astra", (1000, 5000)),
        ("models/gemini-2.5-flash-lite", (30, 250)),
        ("gpt-5.9", (1000, 5000)),
        ("", (1000, 5000)),
    ] {
        let price = Price::of(model, &own);
        assert_eq!((price.microdollars(100, 0), price.microdollars(0, 100)), expected, "{model}");
    }
}

proptest! {
    #![proptest_config(Config { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Config::default() })]
    #[test]
    fn chunks_and_line_ends_make_no_difference(
        text in "[\\\\\"{}:,é\n0-9 ]{0,30}", tokens in 1..1_000_000u64, size in 1..60usize, is_windows: bool,
    ) {
        let usage = json!({"usage": {"input_tokens": 7, "output_tokens": tokens}});
        let events = stream(&[json!({"delta": {"text": text}}), json!({"type": "response.completed", "response": usage})]);
        let events = if is_windows { events } else { events.replace('\r', "") };
        let mut meter = Meter::default();
        events.as_bytes().chunks(size).for_each(|chunk| meter.feed(chunk));
        let counted = meter.usage(4000, Price::of("", &BTreeMap::new()));
        prop_assert_eq!((counted.tokens_in, counted.tokens_out), (7, tokens));
    }

    #[test]
    fn garbage_still_counts_as_a_turn(
        opening in proptest::sample::select(vec!["\0\0\0", "{", "data:[", r#"{"usage":{"output_tokens":99999999999999999999"#]),
        bytes in any::<Vec<u8>>(),
    ) {
        let mut meter = Meter::default();
        meter.feed(&[opening.as_bytes(), &bytes].concat());
        prop_assert_eq!(meter.usage(0, Price::of("", &BTreeMap::new())).turns, 1);
    }
}
