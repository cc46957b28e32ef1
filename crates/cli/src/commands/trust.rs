use anyhow::Result;

use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add a key to .wave/trusted-signers, for you to commit
    Add {
        /// An SSH public key, or a file that holds one [default: the key that you sign with]
        #[arg(requires = "email")]
        key: Option<String>,
        /// The signer's user.email in git [default: yours]
        #[arg(long)]
        email: Option<String>,
    },
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let Action::Add { key, email } = self.action;
        let key = key.map(|key| fs_err::read_to_string(context.dir.join(&key)).unwrap_or(key));
        let entry = context.engine()?.trust(key.as_deref(), email)?;
        context.answer(&entry, || {
            let (email, file) = (&entry.email, entry.file);
            if entry.added {
                format!(
                    "Added a key for {email} to {file}. It counts once it is committed to the base branch."
                )
            } else {
                format!("{file} already has this key for {email}.")
            }
        })
    }
}
