use std::io::Write;

use anyhow::Result;
use serde_json::json;
use wavelock_formats::starter;

use crate::context::Context;
use crate::exit::Exit;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Accepted for scripts; nothing is ever asked
    #[arg(short, long, hide = true)]
    yes: bool,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let engine = context.engine()?;
        let root = engine.root();
        let detected = starter::detect(root);
        let name = root.file_name().unwrap_or_default().to_string_lossy();
        let (mut created, mut kept) = (Vec::new(), Vec::new());
        for (path, content) in starter::files(&name, &detected) {
            let file = root.join(&path);
            // A file under `.wave/` would hide the project's own one of that name.
            let twin = path.as_str().strip_prefix(".wave/").map(|rest| format!(".agents/{rest}"));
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

        let data = json!({"created": created, "kept": kept, "language": detected.language, "test_command": detected.test_command});
        context.answer(data, || {
            let files = created
                .iter()
                .map(|path| format!("Created {path}"))
                .chain(kept.iter().map(|path| format!("Kept {path} as it is")));
            let advice = match &detected.test_command {
                _ if kept.iter().any(|path| path == "wave.yaml") => {
                    "Check the files with `wave validate --all`.".into()
                }
                Some(command) => format!("Tests run with `{command}`; change that in wave.yaml."),
                None => "No test command was found: set `project.test_command` in wave.yaml.".into(),
            };
            files
                .chain([advice, "Next: wave run fix \"what is wrong\"".into()])
                .collect::<Vec<_>>()
                .join("\n")
        })?;
        Ok(Exit::Done)
    }
}
