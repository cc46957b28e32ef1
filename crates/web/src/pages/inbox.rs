use anyhow::Result;
use askama::Template;
use serde::Serialize;
use wavelock_core::Node;
use wavelock_core::approval::Question;
use wavelock_views::shorten;

use super::Page;
use crate::Site;
use crate::board::Post;
use crate::index::Summary;
use crate::routes::Asked;
use crate::story::Story;
use crate::words::{Moment, step_link};

const RECENT: usize = 5;

#[derive(Serialize, Template)]
#[template(path = "inbox.html")]
pub(crate) struct Inbox {
    /// The one that has waited longest comes first.
    waiting: Vec<Waiting>,
    questions: Vec<Post>,
    running: Vec<Summary>,
    recent: Vec<Summary>,
}

#[derive(Serialize)]
struct Waiting {
    #[serde(flatten)]
    ask: Ask,
    run: Summary,
}

/// Something that waits for a person.
#[derive(Clone, Serialize)]
pub(crate) struct Ask {
    pub(super) kind: &'static str,
    pub(super) step: String,
    pub(super) title: String,
    /// The kinds of held change that an approval would release.
    pub(super) holds: Vec<&'static str>,
    pub(super) since: Moment,
    pub(super) url: String,
    #[serde(skip)]
    pub(super) takes_approval: bool,
}

impl Ask {
    pub(crate) fn all(history: &wavelock_engine::History, story: &Story) -> Vec<Self> {
        let (run, id) = (&history.run, history.id());
        let ask = |(node, question): (&Node, &Question)| {
            let (step, takes_approval) = (node.key.to_string(), question.takes_approval());
            let (kind, title) = match question {
                Question::Gate => ("gate", format!("Waits for approval at {step}")),
                Question::Holds => ("holds", "Held changes wait for approval".into()),
                Question::Review { .. } => ("review", format!("The review of {step} did not pass")),
                Question::Repair(reason) => {
                    ("repair", format!("{step} needs repair: {}", shorten(reason, 120)))
                }
                Question::Budget(limit) => ("budget", format!("{step} has reached the limit of {limit}")),
                Question::Quota(reason) => {
                    ("quota", format!("{step} cannot go on: {}", shorten(reason, 120)))
                }
            };
            let covered = run.covered_by(&node.key, question).into_iter();
            let mut holds: Vec<_> = covered.flat_map(Node::open_holds).map(|it| it.kind.title()).collect();
            holds.sort_unstable();
            holds.dedup();
            let url = if takes_approval { step_link(id, "gate", &step) } else { format!("/runs/{id}") };
            Some(Self {
                kind,
                step,
                title,
                holds,
                since: Moment(story.parked.get(&node.key)?.0),
                url,
                takes_approval,
            })
        };

        // A question for a person has a place of its own.
        let blockage = run.blockage().filter(|it| run.status().is_some() && it.code != "human-feedback-open");
        let blocked = blockage.map(|blockage| Self {
            kind: "blocked",
            step: String::new(),
            title: format!("Blocked by {}", shorten(&blockage.reason, 160)),
            holds: Vec::new(),
            since: Moment(history.last_event),
            url: format!("/runs/{id}"),
            takes_approval: false,
        });
        run.parked().filter_map(ask).chain(blocked).filter(|_| run.is_open()).collect()
    }
}

impl Page for Inbox {
    const SECTION: &'static str = "inbox";

    fn new(site: &Site, _: &Asked) -> Result<Self> {
        let journal = site.engine.journal()?;
        let questions =
            site.engine.tickets()?.into_iter().filter(|it| it.waits_for_person()).map(Post::from).collect();
        let mut inbox = Self { questions, waiting: Vec::new(), running: Vec::new(), recent: Vec::new() };
        for glance in site.index(&journal)?.runs.iter().rev() {
            if inbox.recent.len() == RECENT && !glance.is_open() {
                continue;
            }
            let run = site.summary(&journal, glance)?;
            inbox.waiting.extend(run.asks.iter().map(|ask| Waiting { ask: ask.clone(), run: run.clone() }));
            if run.status.0 == "running" {
                inbox.running.push(run);
            } else if run.asks.is_empty() && inbox.recent.len() < RECENT {
                inbox.recent.push(run);
            }
        }
        inbox.waiting.sort_by_key(|waiting| waiting.ask.since.0);
        Ok(inbox)
    }

    fn title(&self) -> String {
        match self.waiting.len() + self.questions.len() {
            0 => "Inbox".into(),
            count => format!("({count}) Inbox"),
        }
    }
}
