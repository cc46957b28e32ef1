//! The quality figures that come from the board.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::{Value, json};
use wavelock_core::board::{Kind, Record, State};

pub(super) fn figures<'a>(posts: impl Iterator<Item = &'a Record>) -> Value {
    let (mut latest, mut acknowledged, mut resolved) = (BTreeMap::new(), BTreeMap::new(), BTreeMap::new());
    for post in posts {
        latest.insert(&post.id, post);
        let is_taken_up = matches!(post.status, State::Acknowledged | State::InProgress);
        let acknowledges = post.depends_on.iter().filter(|_| post.kind == Kind::Ack);
        for id in acknowledges.chain(is_taken_up.then_some(&post.id)) {
            acknowledged.entry(id).or_insert(&post.updated_at);
        }
        if matches!(post.status, State::Resolved | State::Closed) {
            resolved.entry(&post.id).or_insert(&post.updated_at);
        }
    }
    let mean_ms = |times: &BTreeMap<&String, &String>| {
        let ms = |time: &str| Some(time.parse::<Timestamp>().ok()?.as_millisecond());
        let asking = latest.values().filter(|record| record.asks());
        let waits: Vec<_> =
            asking.filter_map(|it| Some(ms(times.get(&it.id)?)? - ms(&it.created_at)?)).collect();
        waits.iter().sum::<i64>().checked_div(waits.len() as i64)
    };
    let open =
        |test: fn(&Record) -> bool| latest.values().filter(|it| it.status.is_open() && test(it)).count();
    json!({
        "unresolved_requests": open(|record| record.asks() && !record.is_question()),
        "unresolved_clarifications": open(Record::is_question),
        "human_escalations": latest.values().filter(|record| record.is_ticket).count(),
        "contradictions": open(contradicts),
        "mean_ms_to_acknowledge": mean_ms(&acknowledged),
        "mean_ms_to_resolve": mean_ms(&resolved),
    })
}

fn contradicts(record: &Record) -> bool {
    let text = format!("{} {}", record.summary, record.detail).to_lowercase();
    record.kind == Kind::Claim && ["conflict", "contradict"].iter().any(|word| text.contains(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_version_counts_and_the_first_answer_is_timed() {
        let post = |id: &str, kind, status, second: u8| Record {
            id: id.into(),
            kind,
            status,
            created_at: "2026-01-01T00:00:00Z".into(),
            updated_at: format!("2026-01-01T00:00:0{second}Z"),
            ..Record::default()
        };
        let posts = [
            post("help", Kind::Request, State::Open, 0),
            post("wall", Kind::Blocker, State::InProgress, 1),
            Record { depends_on: vec!["help".into()], ..post("ack", Kind::Ack, State::Closed, 2) },
            post("help", Kind::Request, State::Resolved, 4),
            post("help", Kind::Request, State::Resolved, 9),
            Record { is_ticket: true, ..post("why", Kind::ClarificationRequest, State::Open, 0) },
            Record { summary: "This Contradicts A1".into(), ..post("no", Kind::Claim, State::Open, 0) },
            post("yes", Kind::Claim, State::Open, 0),
        ];
        let expected = json!({"unresolved_requests": 1, "unresolved_clarifications": 1, "human_escalations": 1,
            "contradictions": 1, "mean_ms_to_acknowledge": 1500, "mean_ms_to_resolve": 4000});
        assert_eq!(figures(posts.iter()), expected);
    }
}
