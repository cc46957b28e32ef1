use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use wavelock_formats::reference::{FileKind, KINDS};

use crate::context::Context;
use crate::exit::Exit;
use crate::terminal::print;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The kind of file; `config` is your own config.yaml
    #[arg(default_value = "pipeline", value_parser = kinds())]
    kind: &'static FileKind,
    /// Print a reference page instead
    #[arg(long)]
    markdown: bool,
}

fn kinds() -> impl TypedValueParser<Value = &'static FileKind> {
    PossibleValuesParser::new(KINDS.map(|kind| kind.name))
        .try_map(|name| FileKind::named(&name).ok_or("there is no such kind"))
}

impl Args {
    pub(super) fn run(self, _context: &Context) -> Result<Exit> {
        let text = if self.markdown { self.kind.page() } else { format!("{:#}", self.kind.schema()) };
        print(text.trim_end()).map(|()| Exit::Done)
    }
}
