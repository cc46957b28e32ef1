use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::CommandFactory;
use serde_json::json;

use crate::Cli;
use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Where to put them, such as ~/.local/share/man/man1
    dir: PathBuf,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let shown = self.dir.display();
        fs_err::create_dir_all(&self.dir)?;
        clap_mangen::generate_to(Cli::command(), &self.dir)
            .with_context(|| format!("cannot write the manual pages to {shown}"))?;
        context.answer(json!({"dir": shown.to_string()}), || format!("The manual pages are in {shown}."))
    }
}
