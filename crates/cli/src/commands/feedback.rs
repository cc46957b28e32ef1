use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use wavelock_core::board::{Kind, Record, State};
use wavelock_engine::board::{Act, Order, Selection, describe};

use crate::board::{WhichBoard, broker, list};
use crate::context::Context;
use crate::exit::Exit;

const POLL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    board: WhichBoard,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Put a question to a person. The run does not close until it is answered
    Ask {
        #[arg(long, allow_hyphen_values = true)]
        question: String,
        /// What they need to know to answer
        #[arg(long, allow_hyphen_values = true)]
        context: Option<String>,
        /// Wait for the answer, and print it
        #[arg(long)]
        wait: bool,
        /// Exit with 43 after waiting this long; the question stays open
        #[arg(long, value_name = "N", default_value_t = 1800)]
        timeout_seconds: u64,
        /// The name to ask under; in a step only its own
        #[arg(long)]
        agent: Option<String>,
        #[arg(long, hide = true)]
        orchestrator_id: Option<String>,
    },
    /// Answer a question, as the user that git knows
    Respond {
        #[arg(long)]
        id: String,
        #[arg(long, allow_hyphen_values = true)]
        response: String,
        /// Replace an earlier answer
        #[arg(long)]
        force: bool,
        #[arg(long, hide = true)]
        operator: Option<String>,
    },
    /// List the questions that were put to a person, on every board
    List(Filter),
    /// List them, and then each that is asked or answered
    Watch {
        #[command(flatten)]
        filter: Filter,
        #[arg(long, value_name = "N", default_value_t = 2000, value_parser = clap::value_parser!(u64).range(10..))]
        refresh_ms: u64,
    },
    /// Show one question and its answer
    Show {
        #[arg(long)]
        id: String,
    },
}

#[derive(clap::Args)]
struct Filter {
    /// Only those without an answer
    #[arg(long)]
    pending: bool,
    /// Only this agent's
    #[arg(long)]
    agent: Option<String>,
}

impl Filter {
    fn tickets(&self, context: &Context, board: &WhichBoard) -> Result<Vec<Record>> {
        let mut tickets = match broker(context).or(board.run.as_ref()) {
            Some(_) => board.serve(context, Order::Read(Selection::Tickets))?,
            None => context.engine()?.tickets()?,
        };
        let fits = |wanted: &Option<String>, own: &str| {
            wanted.as_ref().is_none_or(|it| it.eq_ignore_ascii_case(own))
        };
        tickets.retain(|ticket| {
            (!self.pending || ticket.waits_for_person())
                && fits(&self.agent, &ticket.agent_id)
                && fits(&board.lane, ticket.lane.as_deref().unwrap_or_default())
                && board.wave.is_none_or(|wave| ticket.wave == Some(wave))
        });
        Ok(tickets)
    }
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let board = &self.board;
        match self.action {
            Action::Ask { question, context: detail, wait, timeout_seconds, agent, .. } => {
                let [detail, agent_id] = [detail, agent].map(Option::unwrap_or_default);
                let draft = Record {
                    kind: Kind::HumanFeedback,
                    summary: question,
                    detail,
                    agent_id,
                    ..Record::default()
                };
                let (mut ticket, began) =
                    (board.serve(context, Order::Post(draft.into()))?.remove(0), Instant::now());
                while wait && ticket.status.is_open() && began.elapsed().as_secs() < timeout_seconds {
                    sleep(POLL);
                    ticket = board.serve(context, Order::Read(Selection::One(ticket.id)))?.remove(0);
                }
                context.answer(&ticket, || describe(&ticket))?;
                if ticket.status.is_open() && broker(context).is_some() {
                    context.tell("No answer yet. Do what you can without it and end your turn: you are run again with it.");
                }
                Ok(match ticket.status {
                    State::Cancelled => Exit::Failed,
                    status if wait && status.is_open() => Exit::Waiting,
                    _ => Exit::Done,
                })
            }
            Action::Respond { id, response, force, .. } => {
                board.write(context, Order::Act { id, act: Act::Answer { force }, text: response })
            }
            Action::List(filter) => list(context, &filter.tickets(context, board)?, "No questions."),
            Action::Watch { filter, refresh_ms } => {
                let mut shown = std::collections::HashSet::new();
                loop {
                    for ticket in filter.tickets(context, board)? {
                        if shown.insert(describe(&ticket)) {
                            context.answer(&ticket, || describe(&ticket))?;
                        }
                    }
                    sleep(Duration::from_millis(refresh_ms));
                }
            }
            Action::Show { id } => board.write(context, Order::Read(Selection::One(id))),
        }
    }
}
