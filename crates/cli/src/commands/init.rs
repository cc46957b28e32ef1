use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;
use wavelock_core::RelPath;
use wavelock_engine::refuse_as;
use wavelock_formats::reference::{self, SCHEMA_DIR};
use wavelock_formats::starter;

use crate::context::Context;
use crate::exit::Exit;
use crate::files::{create, existing_part, leads_out, report};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The agent program for every persona that names none
    #[arg(long, value_parser = ["claude", "codex", "opencode", "gemini"])]
    adapter: Option<String>,
    /// Write the editor's schemas anew, as after an upgrade. Your own files are never overwritten
    #[arg(long, alias = "reconfigure")]
    force: bool,
    /// Write a starter for Markdown waves instead
    #[arg(long)]
    waves: bool,
    /// Keep a project's existing wave files, and write none
    #[arg(long)]
    adopt_existing: bool,
    /// The same as `--manifest`
    #[arg(long, hide = true)]
    manifest_path: Option<PathBuf>,
    /// Accepted for scripts; nothing is ever asked, and only what is missing is written
    #[arg(short, long, aliases = ["all", "merge"], hide = true, action = clap::ArgAction::Count)]
    yes: u8,
    /// Accepted for scripts; workspaces are kept in the user's cache
    #[arg(long, hide = true)]
    workspace: Option<PathBuf>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        if self.waves || self.adopt_existing {
            return crate::lanes::init(context, self.adopt_existing);
        }
        let engine = context.engine()?;
        let root = engine.root();
        let detected = starter::detect(root);
        let manifest = self.manifest(context, root)?;
        let adapter = self.adapter.as_ref().map(|name| format!("\nruntime:\n  default_adapter: {name}\n"));
        let text = starter::manifest(root, &detected) + &adapter.unwrap_or_default();
        let (mut files, mut kept) = (Vec::new(), Vec::new());
        for (path, text) in reference::for_editors(vec![(manifest.clone(), text)], &manifest) {
            let file = root.join(&path);
            if self.force && path.as_str().starts_with(SCHEMA_DIR) && file.is_file() {
                let dir = file.with_file_name("");
                existing_part(root, &dir).ok_or_else(|| leads_out(&file, "remove the link"))?;
                fs_err::remove_file(&file)?;
            }
            if file.symlink_metadata().is_ok() { kept.push(path) } else { files.push((path, text)) }
        }
        let created = create(root, files)?;

        let data = json!({"created": created, "kept": kept, "language": detected.language, "test_command": detected.test_command, "setup_command": detected.setup_command});
        context.answer(data, || {
            let advice = match (&detected.test_command, &detected.setup_command) {
                _ if kept.contains(&manifest) => "Check the files with `wave validate --all`.".into(),
                (Some(command), Some(install)) => format!(
                    "Dependencies are installed with `{install}`.\nTests run with `{command}`; change that in \
                     wave.yaml, and try both with `wave doctor --project`."
                ),
                (Some(command), None) => format!("Tests run with `{command}`; change that in wave.yaml."),
                (None, _) => "No test command was found: set `project.test_command` in wave.yaml.".into(),
            };
            let keys = "`project.setup_command` and `project.test_command`";
            let others = if kept.contains(&manifest) { String::new() } else { starter::alternatives(root, &detected, keys) };
            format!("{}{advice}\n{others}Next: wave run fix \"what is wrong\", or see `wave list`", report(&created, &kept))
        })
    }

    fn manifest(&self, context: &Context, root: &Path) -> Result<RelPath> {
        let chosen = self.manifest_path.as_ref().or(context.manifest.as_ref());
        let file = chosen.map_or_else(|| root.join("wave.yaml"), |file| context.dir.join(file));
        let inside = file.strip_prefix(root).ok().and_then(|path| RelPath::new(path.to_str()?).ok());
        inside.ok_or_else(|| {
            refuse_as(
                "invalid_args",
                format!("{} is outside the repository", file.display()),
                "give a path inside it",
            )
        })
    }
}
