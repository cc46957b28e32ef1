use anyhow::Result;
use serde_json::json;
use wavelock_core::board::{Kind, Record, State};
use wavelock_engine::board::{Act, Order, Selection};
use wavelock_engine::refuse;

use crate::board::{Content, WhichBoard, broker, list, named};
use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    board: WhichBoard,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a record, and print it as JSON
    Post {
        /// request, blocker, clarification-request, decision, claim, evidence, handoff, ack or resolved-by-policy
        #[arg(long, value_parser = named::<Kind>)]
        kind: Kind,
        /// A record that it refers to; `resolved-by-policy` resolves it
        #[arg(long, value_name = "ID")]
        depends_on: Vec<String>,
        #[arg(long, value_parser = named::<State>, default_value = "open")]
        status: State,
        #[command(flatten)]
        content: Content,
    },
    /// List every record
    Show,
    /// Show what is due from an agent, the answers to it, and what else concerns it
    Inbox {
        /// In a step, its own by default
        #[arg(long)]
        agent: Option<String>,
    },
    /// List what blocks closure, each with the command that closes it
    Explain,
    /// Write a wave's views into its state directory
    Render,
    /// Close a record, or give it to someone else
    Act {
        #[arg(value_parser = ["resolve", "dismiss", "reassign", "reroute", "escalate", "answer-human"])]
        operation: String,
        #[arg(long)]
        id: String,
        /// The answer, or what was done
        #[arg(
            long,
            alias = "detail",
            allow_hyphen_values = true,
            default_value = "",
            hide_default_value = true
        )]
        response: String,
        /// An agent, or `capability:NAME`
        #[arg(long, required_if_eq_any = [("operation", "reassign"), ("operation", "reroute")])]
        to: Option<String>,
        #[arg(long, hide = true)]
        agent: Option<String>,
    },
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let read = |selection| self.board.serve(context, Order::Read(selection));
        match self.action {
            Action::Post { kind, depends_on, status, content } => self
                .board
                .write(context, Order::Post(Record { kind, depends_on, status, ..content.into() }.into())),
            Action::Show => list(context, &read(Selection::All)?, "Nothing has been posted."),
            Action::Inbox { agent: None } if broker(context).is_none() => {
                Err(refuse("whose inbox?", "name one with `--agent`"))
            }
            Action::Inbox { agent } => list(context, &read(Selection::Inbox(agent))?, "The inbox is empty."),
            Action::Explain => {
                let records = read(Selection::Blocking)?;
                let lines = records.iter().map(|record| format!("{record}; `{}` closes it", record.remedy()));
                let text = lines
                    .reduce(|above, line| above + "\n" + &line)
                    .unwrap_or("Nothing on the board blocks.".into());
                context.answer(json!({"records": records}), || text)
            }
            Action::Render => self.board.render(context),
            Action::Act { operation, id, response, to, .. } => {
                let act = match &*operation {
                    "resolve" => Act::Close(State::Resolved),
                    "dismiss" => Act::Close(State::Cancelled),
                    "escalate" => Act::Escalate,
                    "answer-human" => Act::Answer { force: false },
                    _ => Act::Reassign(to.unwrap_or_default()),
                };
                self.board.write(context, Order::Act { id, act, text: response })
            }
        }
    }
}
