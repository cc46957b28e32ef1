//! The runtime that needs no model. It is confined, captured and checked like any other.

use wavelock_core::plan::Scene;
use wavelock_sandbox::Mount;

use super::{Invocation, KIT, Reader, shell};
use crate::attempt::Brief;

const DEFAULT_MESSAGE: &str = "Simulated: no model did this step.";

pub(super) fn invocation(brief: &Brief, scenes: &[Scene], attempt: u32) -> Invocation {
    let scene = scenes.get(attempt as usize - 1).or(scenes.last());
    Invocation { reader: Reader::of_speech(), ..scene.map_or_else(|| write_placeholders(brief), play) }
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
