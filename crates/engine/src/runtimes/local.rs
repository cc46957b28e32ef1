//! The runtime that needs no model. It is confined, captured and checked like any other.

use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use wavelock_core::plan::{Cue, Scene, names};
use wavelock_core::{Digest, StepKey};
use wavelock_sandbox::Mount;

use super::{Invocation, KIT, Reader, shell};
use crate::attempt::Brief;
use crate::journal::RunFiles;

const DEFAULT_MESSAGE: &str = "Simulated: no model did this step.";

/// Counts an agent's starts beside the journal, so that a resumed run goes on with its next scene.
pub(crate) struct Turns<'a> {
    pub(crate) files: &'a RunFiles,
    pub(crate) step: &'a StepKey,
}

impl Turns<'_> {
    /// How often it has started before.
    fn take(&self, cue: &Cue) -> Result<usize> {
        let rounds_aside: Vec<_> = self.step.path.iter().filter_map(|part| part.split('#').next()).collect();
        let player = Digest::of(format!("{rounds_aside:?} {} {}", self.step.step, cue.reviewer));
        let dir = tallies(self.files, &cue.key);
        fs_err::create_dir_all(&dir)?;
        let mut tally =
            fs_err::OpenOptions::new().create(true).append(true).open(dir.join(player.as_str()))?;
        let before = tally.metadata()?.len();
        tally.write_all(b"|")?;
        Ok(before as usize)
    }
}

fn tallies(files: &RunFiles, key: &str) -> PathBuf {
    files.dir().join("scenes").join(Digest::of(key).as_str())
}

/// The most scenes that any one agent has played from under a script's key.
pub(crate) fn times_played(files: &RunFiles, key: &str) -> usize {
    let all = fs_err::read_dir(tallies(files, key)).into_iter().flatten().flatten();
    all.filter_map(|tally| Some(tally.metadata().ok()?.len() as usize)).max().unwrap_or_default()
}

pub(super) fn invocation(brief: &Brief, scenes: &[Scene], turns: &Turns) -> Result<Invocation> {
    let name = turns.step.to_string();
    let cues = scenes.iter().map(|scene| &scene.cue);
    let nearest = cues
        .filter(|cue| cue.place.is_empty() || names(&cue.place, &name))
        .max_by_key(|cue| (cue.place.split_terminator('/').count(), cue.key.len()));
    let mut invocation = match nearest {
        Some(cue) => {
            let own: Vec<_> = scenes.iter().filter(|scene| scene.cue == *cue).collect();
            play(own[turns.take(cue)?.min(own.len() - 1)])
        }
        None => write_placeholders(brief),
    };
    // A drill's misdeed wraps whatever is played.
    invocation.command.splice(..0, brief.executor.tuning.command.clone());
    Ok(Invocation { reader: Reader::of_speech(), ..invocation.env(&[("WAVE_STEP", &name)]) })
}

fn play(scene: &Scene) -> Invocation {
    let mut invocation = shell(&format!("sh {KIT}/scene >&2; code=$?; cat {KIT}/message; exit $code"));
    invocation.files.push(Mount::file(format!("{KIT}/scene"), &*scene.run));
    invocation.files.push(Mount::file(format!("{KIT}/message"), &*scene.say));
    invocation
}

fn write_placeholders(brief: &Brief) -> Invocation {
    let mut invocation = shell(&format!(
        r#"set -e; n=0
        for path; do
            case $path in */*) [ -d "./${{path%/*}}" ] || mkdir -p "./${{path%/*}}";; esac
            cat {KIT}/placeholder$n > "./$path"; n=$((n + 1))
        done
        cat {KIT}/message"#
    ));
    let mut message = DEFAULT_MESSAGE.to_string();
    for expected in &brief.expected {
        let content = match &expected.schema {
            Some(schema) => format!("{:#}\n", wavelock_formats::schema::placeholder(schema)),
            None if expected.is_json => "{\"simulated\": true}\n".into(),
            None => format!("{DEFAULT_MESSAGE}\n"),
        };
        match &expected.path {
            Some(path) => {
                let number = invocation.files.len() - 1;
                invocation.files.push(Mount::file(format!("{KIT}/placeholder{number}"), content));
                invocation.command.push(path.to_string());
            }
            None => message = content,
        }
    }
    invocation.files.push(Mount::file(format!("{KIT}/message"), message));
    invocation
}
