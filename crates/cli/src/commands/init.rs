use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::json;
use wavelock_core::RelPath;
use wavelock_engine::refuse_as;
use wavelock_formats::reference::{self, SCHEMA_DIR};
use wavelock_formats::starter;

use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The agent program for the personas of the first pipeline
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
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let (mut created, mut kept) = (Vec::new(), Vec::new());
        let manifest = self.manifest(context, root)?;
        let mut files = starter::files(&name, &detected);
        for (path, content) in files.iter_mut().filter(|(path, _)| path.as_str() == "wave.yaml") {
            *path = manifest.clone();
            *content += &self.adapter.as_deref().map(personas_on).unwrap_or_default();
        }
        for (path, content) in reference::for_editors(files, &manifest) {
            let file = root.join(&path);
            if self.force && path.as_str().starts_with(SCHEMA_DIR) && file.is_file() {
                fs_err::remove_file(&file)?;
            }
            // A file under `.wave/` would hide the project's own one of that name.
            let twin = path
                .as_str()
                .strip_prefix(".wave/")
                .filter(|_| !path.as_str().starts_with(SCHEMA_DIR))
                .map(|rest| format!(".agents/{rest}"));
            if let Some(existing) = [path.to_string()]
                .into_iter()
                .chain(twin)
                .find(|path| root.join(path).symlink_metadata().is_ok())
            {
                kept.push(existing);
                continue;
            }
            fs_err::create_dir_all(file.parent().unwrap_or(root))?;
            fs_err::File::create_new(file)?.write_all(content.as_bytes())?;
            created.push(path);
        }

        let data = json!({"created": created, "kept": kept, "language": detected.language, "test_command": detected.test_command, "setup_command": detected.setup_command});
        context.answer(data, || {
            let files = created
                .iter()
                .map(|path| format!("Created {path}"))
                .chain(kept.iter().map(|path| format!("Kept {path} as it is")));
            let advice = match &detected.test_command {
                _ if kept.iter().any(|path| path == manifest.as_str()) => {
                    "Check the files with `wave validate --all`.".into()
                }
                Some(command) => match &detected.setup_command {
        Some(install) => format!("Dependencies are installed with `{install}`.\nTests run with `{command}`; change that in wave.yaml, and try both with `wave doctor --project`."),
        None => format!("Tests run with `{command}`; change that in wave.yaml."),
    },
                None => "No test command was found: set `project.test_command` in wave.yaml.".into(),
            };
            files
                .chain([advice, "Next: wave run fix \"what is wrong\"".into()])
                .collect::<Vec<_>>()
                .join("\n")
        })?;
        Ok(Exit::Done)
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

fn personas_on(adapter: &str) -> String {
    let entries =
        ["navigator", "craftsman", "auditor"].map(|name| format!("  {name}:\n    adapter: {adapter}\n"));
    format!("\npersonas:\n{}", entries.concat())
}
