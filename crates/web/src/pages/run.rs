use anyhow::Result;
use askama::Template;
use jiff::Timestamp;
use serde::Serialize;
use wavelock_core::StepKey;
use wavelock_formats::waves::Label;
use wavelock_views::{Graph, RunView};

use super::{Ask, Page};
use crate::Site;
use crate::board::Post;
use crate::routes::Asked;
use crate::story::Story;
use crate::timeline::{self, Row};
use crate::words::{Dollars, Millis, Moment, State, step_link};

#[derive(Serialize, Template)]
#[template(path = "run.html")]
pub(crate) struct RunPage {
    #[serde(flatten)]
    view: RunView,
    waiting: Vec<Ask>,
    can_cancel: bool,
    can_resume: bool,
    duration_ms: Millis,
    graph: Graph,
    timeline: Vec<Row>,
    /// For a wave: where each agent stands, in the order of closure.
    closure: Vec<Member>,
    /// What is open comes first.
    board: Vec<Post>,
}

#[derive(Serialize)]
struct Member {
    step: String,
    title: String,
    role: &'static str,
    state: State,
    /// What the engine made of its claims, or why it failed.
    finding: String,
}

impl Page for RunPage {
    const SECTION: &'static str = "runs";

    fn new(site: &Site, asked: &Asked) -> Result<Self> {
        let (history, mut story) = Story::read(&site.engine.journal()?, &asked.run, |_, _| {})?;
        let (run, view) = (&history.run, RunView::new(&site.engine, &history));
        let is_live = view.status == "running";
        if is_live {
            story.pass_time(Timestamp::now());
        }
        let (graph, waiting) = (Graph::of_run(run, is_live), Ask::all(&history, &story));
        let mut agents = Label::of(run.plan()).map(|label| label.agents).unwrap_or_default();
        agents.sort_by_key(|agent| agent.role);
        let closure = agents.into_iter().filter_map(|agent| {
            let node = run.node(&StepKey::top(&agent.step))?;
            let found =
                || node.evidence.values().map(|it| it.summary.as_str()).collect::<Vec<_>>().join("\n");
            Some(Member {
                step: agent.step,
                title: agent.title,
                role: agent.role.name(),
                state: State(wavelock_views::step_state(run, node, is_live)),
                finding: node.failure.as_ref().map_or_else(found, |failure| failure.message.clone()),
            })
        });
        let mut board = site.engine.board(run.board(), run.plan().board.clone())?.records()?;
        board.sort_by_key(|record| !record.is_blocking());
        let is = |states: &[&str]| states.contains(&view.status.as_str()) && !run.is_cleaned();
        let only_an_answer_helps = (!waiting.is_empty() || board.iter().any(|it| it.waits_for_person()))
            && waiting.iter().all(|ask| ask.takes_approval);
        Ok(Self {
            can_cancel: is(&["running", "waiting", "interrupted"]),
            can_resume: is(&["failed", "cancelled", "interrupted"])
                || is(&["waiting"]) && !only_an_answer_helps,
            duration_ms: Millis(story.clock),
            timeline: timeline::rows(run, &view, &graph, &story),
            closure: closure.collect(),
            board: board.into_iter().map(Post::from).collect(),
            view,
            waiting,
            graph,
        })
    }

    fn title(&self) -> String {
        format!("{} {}", self.view.pipeline, self.view.status)
    }
}

impl RunPage {
    fn link(&self, step: &str) -> String {
        step_link(&self.view.run_id, "step", step)
    }

    fn drawing(&self) -> String {
        self.graph.svg(|step| Some(self.link(step)))
    }

    fn figures(&self) -> (State, Moment, Dollars) {
        (State(self.view.status.clone()), Moment(self.view.started_at), Dollars(self.view.cost_usd))
    }

    fn questions(&self) -> usize {
        self.board.iter().filter(|post| post.record.waits_for_person()).count()
    }

    fn is_over_budget(&self) -> bool {
        self.waiting.iter().any(|ask| ask.kind == "budget")
    }

    /// What only a terminal can do, or what a button alone would not explain.
    fn advice(&self) -> &[String] {
        let is_needed = self.view.status == "completed" || self.waiting.iter().any(|ask| !ask.takes_approval);
        if is_needed { &self.view.next } else { &[] }
    }
}
