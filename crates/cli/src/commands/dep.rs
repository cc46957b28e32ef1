use anyhow::Result;
use wavelock_core::board::{Dependency, Record, State};
use wavelock_engine::board::{Act, Order, Selection};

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
    /// Ask another wave for something, and print the record as JSON
    Post(Box<Post>),
    /// List what a lane, or one of its waves, owes and is owed
    Show,
    /// Write a wave's views into its state directory
    Render,
    /// Close a dependency, in both waves
    Resolve {
        #[arg(long)]
        id: String,
        /// What was done
        #[arg(long, alias = "response", allow_hyphen_values = true)]
        detail: Option<String>,
        /// `resolved`, or `cancelled` if it is no longer needed
        #[arg(long, value_parser = named::<State>, default_value = "resolved")]
        status: State,
        #[arg(long, hide = true)]
        agent: Option<String>,
    },
}

#[derive(clap::Args)]
struct Post {
    /// The lane that is asked
    #[arg(long, value_name = "LANE")]
    owner_lane: String,
    #[arg(long, value_name = "N")]
    owner_wave: u32,
    /// The lane that asks; the same as `--lane`
    #[arg(long, value_name = "LANE")]
    requester_lane: Option<String>,
    /// The same as `--wave`
    #[arg(long, value_name = "N")]
    requester_wave: Option<u32>,
    /// Neither wave closes until it is resolved
    #[arg(long)]
    required: bool,
    /// An id of your own choice
    #[arg(long)]
    id: Option<String>,
    #[arg(long, hide = true)]
    closure_condition: Option<String>,
    #[command(flatten)]
    content: Content,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let mut board = self.board;
        match self.action {
            Action::Post(post) => {
                let Post { owner_lane, owner_wave, id, closure_condition, .. } = *post;
                (board.lane, board.wave) =
                    (post.requester_lane.or(board.lane), post.requester_wave.or(board.wave));
                let required =
                    post.required || closure_condition.is_some_and(|text| text.contains("required=true"));
                let dependency =
                    Some(Dependency { owner_lane, owner_wave, required, ..Dependency::default() });
                let draft = Record { id: id.unwrap_or_default(), dependency, ..post.content.into() };
                board.write(context, Order::Post(draft.into()))
            }
            Action::Show if broker(context).or(board.run.as_ref()).is_some() => list(
                context,
                &board.serve(context, Order::Read(Selection::Dependencies))?,
                "No dependencies.",
            ),
            Action::Show => {
                let engine = context.engine()?;
                let (lane, mut records) = (board.open_lane(&engine)?, engine.dependencies()?);
                let is_meant =
                    |name: &str, wave| name == lane.name() && board.wave.is_none_or(|own| own == wave);
                records.retain(|record| {
                    record.lane.as_deref().zip(record.wave).is_some_and(|(name, wave)| is_meant(name, wave))
                        || record
                            .dependency
                            .as_ref()
                            .is_some_and(|it| is_meant(&it.owner_lane, it.owner_wave))
                });
                list(context, &records, "No dependencies.")
            }
            Action::Render => board.render(context),
            Action::Resolve { id, detail, status, .. } => board
                .write(context, Order::Act { id, act: Act::Close(status), text: detail.unwrap_or_default() }),
        }
    }
}
