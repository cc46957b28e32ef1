//! Skills, and the rest of what a project keeps for its agents. Both languages load them here.

mod bundle;
mod front_matter;
mod servers;
mod shared;

use std::collections::BTreeMap;

use wavelock_core::RelPath;
use wavelock_core::kit::{Frozen, Skill};
use wavelock_core::plan::Plan;

pub use self::front_matter::body;
pub(crate) use self::servers::{USER_SERVERS, check_server_name, user_servers};
pub use self::servers::{server, servers_in};
use crate::diagnostics::{Diagnostic, Diagnostics, Fallible};
use crate::files::{Files, files_under, names_in, relative};
use crate::shape::Shape;
use crate::source::Span;
use crate::suggestion::correction;
use crate::yaml::{Data, Node};

/// Where a pipeline's skills are looked for, in order.
pub(crate) const DIRS: [&str; 4] = ["skills", ".agents/skills", ".wave/skills", ".claude/skills"];

const INSTRUCTIONS: &str = "SKILL.md";
const MAX_FILES: usize = 1000;
const MAX_MIB: u64 = 16;

/// Freezes what it reads into the plan, and has it protected.
pub(crate) struct Loader<'a> {
    pub files: &'a mut Files,
    pub plan: &'a mut Plan,
    pub errors: &'a mut Diagnostics,
}

impl Loader<'_> {
    /// From the first of `dirs` that has it. Nothing after a fault.
    pub(crate) fn skill(&mut self, name: &str, at: &Span, dirs: &[&str]) -> Option<Skill> {
        let mut node = Node { span: at.clone(), data: Data::Text(name.into()) };
        Shape::Name.check(&mut node, "a skill's name", self.errors);
        let name = node.text()?;
        let Some(dir) = dirs.iter().find(|dir| self.has_skill(dir, name)) else {
            let known: Vec<_> = dirs.iter().flat_map(|dir| self.names(dir)).collect();
            let otherwise =
                format!("write `{}/{name}/{INSTRUCTIONS}`, or take the skill off this list", dirs[0]);
            let suggestion = correction(name, known.iter().map(String::as_str), &otherwise);
            self.errors.add(at, format!("there is no skill `{name}`"), suggestion);
            return None;
        };
        let dir = self.errors.keep(relative(&format!("{dir}/{name}"), at))?;
        let files = self.freeze(&dir, at);
        let files = self.errors.keep(files)?;
        let file = |name: &str| dir.join(&RelPath::new(name).expect("a plain name"));
        let instructions = self.errors.keep(self.files.read(&file(INSTRUCTIONS), at))?;
        let description = front_matter::description(&instructions.text);
        let mut skill = Skill { name: name.into(), description, dir: dir.clone(), files, ..Skill::default() };
        if skill.files.contains_key(bundle::FILE) {
            let manifest = self.errors.keep(self.files.read(&file(bundle::FILE), at))?;
            bundle::read(&manifest, &mut skill, self.errors);
        }
        Some(skill)
    }

    /// The skills in one directory, sorted.
    pub(crate) fn names(&self, dir: &str) -> Vec<String> {
        names_in(&self.files.on_disk(dir)).into_iter().filter(|name| self.has_skill(dir, name)).collect()
    }

    fn has_skill(&self, dir: &str, name: &str) -> bool {
        self.files.on_disk(dir).join(name).join(INSTRUCTIONS).is_file()
    }

    /// Every file under `dir`, by its path there.
    fn freeze(&mut self, dir: &RelPath, at: &Span) -> Fallible<BTreeMap<String, Frozen>> {
        self.files.require(dir, at)?;
        let on_disk = self.files.on_disk(dir);
        // A clone's history, installed packages and a person's own variables are no part of a skill.
        let is_clutter = |part: &str| {
            matches!(part, ".git" | "node_modules" | "__pycache__" | ".venv") || part.starts_with(".env")
        };
        let mut names = files_under(&on_disk);
        names.retain(|name| !name.split('/').any(is_clutter));
        let bytes = names.iter().filter_map(|name| on_disk.join(name).metadata().ok()).map(|file| file.len());
        if names.len() > MAX_FILES || bytes.sum::<u64>() > MAX_MIB << 20 {
            let message = format!("`{dir}` holds more than {MAX_FILES} files or {MAX_MIB} MiB");
            return Err(Diagnostic::new(at, message, "move its data elsewhere in the project"));
        }
        self.files.rely_on(dir);
        let freeze = |name: String| {
            let path = dir.join(&relative(&name, at)?);
            self.files.require(&path, at)?;
            let frozen = match self.files.read(&path, at) {
                Ok(source) => Frozen::text(self.plan, &source.text),
                Err(fault) => Frozen::binary(self.plan, &fs_err::read(on_disk.join(&name)).or(Err(fault))?),
            };
            Ok((name, frozen))
        };
        names.into_iter().map(freeze).collect()
    }
}
