//! Finds who can answer a question, so that a person is asked last.

use super::{Charter, Member, Record};

/// Words that say nothing about a question's subject.
const FILLERS: &str = "a about an are as at be been by could did do does file for from has have here i in into is \
    it its must need of on our shall should that the their them there these they this to true use used uses using was \
    we were what which who will with would your";

/// In lower case, with paths kept whole.
fn words(text: &str) -> Vec<String> {
    names(&text.to_lowercase())
}

fn names(text: &str) -> Vec<String> {
    let parts = text.split(|c: char| !c.is_alphanumeric() && !"./_-@".contains(c));
    parts.map(|word| word.trim_end_matches('.')).filter(|word| !word.is_empty()).map(String::from).collect()
}

fn has_phrase(words: &[String], phrase: &[String]) -> bool {
    !phrase.is_empty() && words.windows(phrase.len()).any(|window| window == phrase)
}

impl Record {
    fn text(&self) -> String {
        format!("{} {} {}", self.summary, self.detail, self.artifact_refs.join(" "))
    }

    /// Whether this decision, or this answered question, settles `question`. A wrong answer is worse than
    /// none, so sharing a file is not enough: the decision must speak of all that is asked.
    pub fn settles(&self, question: &Record) -> bool {
        let (asked, said) = (words(&question.text()), words(&self.text()));
        if question.depends_on.contains(&self.id) {
            // Its author has read this, and asks all the same.
            return false;
        } else if self.is_question() {
            return said == asked;
        }
        let (decided, refs) = (words(&self.summary), words(&self.artifact_refs.join(" ")));
        let is_linked =
            decided.len() > 1 && has_phrase(&asked, &decided) || refs.iter().any(|name| asked.contains(name));
        let mut subject = words(&question.summary);
        subject.retain(|word| !refs.contains(word) && !FILLERS.split(' ').any(|filler| filler == word));
        is_linked && !subject.is_empty() && subject.iter().all(|word| said.contains(word))
    }
}

impl Charter {
    /// The owner of a path or component that the question names, or else the steward of its topic.
    pub fn route(&self, question: &Record) -> Option<&Member> {
        let is_other = |member: &&Member| !question.is_by(member);
        let (text, asked) = (question.text(), words(&question.text()));
        let is_component = |word: &String| self.members.iter().any(|it| it.components.contains(word));
        // A plain word is no path, though a directory may have that name.
        let mut mentioned = names(&text);
        mentioned.retain(|word| word.contains(['/', '.']) || is_component(word));
        let is_steward = |member: &&Member| member.topics.iter().any(|it| has_phrase(&asked, &words(it)));
        (self.owners(&question.artifact_refs).find(is_other))
            .or_else(|| self.owners(&mentioned).find(is_other))
            .or_else(|| self.members.iter().filter(is_other).find(is_steward))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Pattern;
    use crate::board::Kind;

    fn record(kind: Kind, summary: &str, refs: &str) -> Record {
        let (agent_id, summary) = ("A1".into(), summary.into());
        Record { kind, agent_id, summary, artifact_refs: names(refs), ..Record::default() }
    }

    fn charter() -> Charter {
        let member = |id: &str, owned: &str, topic: &str| Member {
            id: id.into(),
            owned: vec![Pattern::new(owned).unwrap()],
            components: vec![format!("{owned}-store")],
            capabilities: vec!["sql".into()],
            topics: vec![topic.into()],
            ..Member::default()
        };
        let members = vec![member("A1", "own", ""), member("A2", "api", ""), member("A0", "qa.md", "gate")];
        Charter { members, ..Charter::default() }
    }

    #[test]
    fn a_decision_settles_only_a_question_on_its_own_subject() {
        let decision = record(Kind::Decision, "The timeout is 30 seconds", "api/client.rs");
        let settles = |text, refs| decision.settles(&record(Kind::ClarificationRequest, text, refs));
        assert!(settles("Which TIMEOUT does `api/client.rs` use?", ""));
        assert!(settles("What timeout?", "api/client.rs"));
        assert!(!settles("Should this retry?", "api/client.rs"));
        assert!(!settles("What timeout?", "db/pool.rs"));
        assert!(!settles("Is a timeout logged?", "api/client.rs"));
        assert!(settles("Is it true that the timeout is 30 seconds?", ""));
        assert!(!settles("The timeout is 30 seconds, but does the caller retry afterwards?", ""));
        assert!(!settles("Is the TLS timeout 30 seconds?", "api/client.rs"));
        assert!(!settles("May the timeout exceed 30 seconds?", "api/client.rs"));
        assert!(!settles("Why is the timeout 30 seconds?", "api/client.rs"));
    }

    #[test]
    fn a_decision_does_not_settle_a_question_that_was_asked_in_spite_of_it() {
        let decision = Record { id: "d1".into(), ..record(Kind::Decision, "The timeout is 30", "a.rs") };
        let question = record(Kind::ClarificationRequest, "Which timeout?", "a.rs");
        let after = |id: &str| decision.settles(&Record { depends_on: vec![id.into()], ..question.clone() });
        assert_eq!([after("d1"), after("d2")], [false, true]);
    }

    #[test]
    fn a_question_goes_to_an_owner_then_to_a_steward_and_never_to_its_author() {
        let charter = charter();
        let route = |text| charter.route(&record(Kind::ClarificationRequest, text, "")).map(|it| &*it.id);
        assert_eq!(route("Does the gate read api/v2.rs?"), Some("A2"));
        assert_eq!(route("Is api-store ready?"), Some("A2"));
        assert_eq!(route("What does the Gate need?"), Some("A0"));
        assert_eq!(route("Shall I investigate the api in own/a.rs?"), None);
    }

    #[test]
    fn a_capability_goes_to_the_preferred_holder_then_the_least_busy() {
        let mut charter = charter();
        let request = Record { targets: vec!["capability:sql".into()], ..record(Kind::Request, "", "") };
        assert_eq!(charter.assign(&request, |_| 0), ["A0"]);
        assert_eq!(charter.assign(&request, |id| usize::from(id == "A0")), ["A2"]);
        charter.preferred.insert("sql".into(), vec!["A1".into(), "a2".into()]);
        assert_eq!(charter.assign(&request, |id| usize::from(id == "A2")), ["A2"]);
    }
}
