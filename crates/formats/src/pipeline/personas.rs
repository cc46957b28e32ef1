//! The roles that agents play: those that a pipeline or `wave.yaml` declares, and those built in.

use std::collections::BTreeSet;

use wavelock_core::LAYOUT_DIRS;

use crate::diagnostics::Fallible;
use crate::files::{Files, relative};
use crate::source::Span;
use crate::yaml::Node;

struct BuiltIn {
    name: &'static str,
    description: &'static str,
    read_only: bool,
    prompt: &'static str,
}

const BUILT_IN: &[BuiltIn] = &[
    BuiltIn {
        name: "auditor",
        description: "Looks for defects and security risks",
        read_only: true,
        prompt: "You audit code for defects and security risks. Trace each suspicion to the line that \
                 causes it, and say what input would trigger it and how bad the result is. Put the worst \
                 first. If you find nothing, say so, and say what you examined.",
    },
    BuiltIn {
        name: "craftsman",
        description: "Makes a change, with tests",
        read_only: false,
        prompt: "You change code with care. Read what surrounds the change and follow its conventions. Fix \
                 causes, keep the change as small as the task allows, and cover it with a test. Run the \
                 tests before you finish, and never weaken one to make it pass.",
    },
    BuiltIn {
        name: "implementer",
        description: "Carries out a plan",
        read_only: false,
        prompt: "You carry out the plan or task that you are given, all of it and nothing besides. Build \
                 and test as you go. Where the code shows the plan to be wrong, do what the plan was \
                 meant to achieve, and report the difference.",
    },
    BuiltIn {
        name: "navigator",
        description: "Finds the code that a task concerns",
        read_only: true,
        prompt: "You find your way around a codebase for those who will change it. Locate the code that \
                 the task concerns, its callers and its tests. Name files and symbols exactly, and keep \
                 what you have read apart from what you infer.",
    },
    BuiltIn {
        name: "planner",
        description: "Breaks a task into steps",
        read_only: true,
        prompt: "You turn a task into a short list of steps in working order. Read the code first. For \
                 each step, name the files it touches and how to tell that it is done. State what you \
                 had to assume.",
    },
    BuiltIn {
        name: "reviewer",
        description: "Judges a change against what was asked",
        read_only: true,
        prompt: "You review a change against what was asked. Check that it is correct, complete and \
                 tested, by reading the code and not its author's account. Give each finding a file and \
                 line, and keep what must change apart from what is a matter of taste.",
    },
    BuiltIn {
        name: "summarizer",
        description: "Condenses earlier results",
        read_only: true,
        prompt: "You condense material for a reader who has not seen it. Lead with the conclusion. Keep \
                 decisions, figures, paths and open questions exact, and add nothing that the material \
                 does not say.",
    },
];

const READ_ONLY_TOOLS: &[&str] = &["Read", "Glob", "Grep", "Bash"];

pub(super) struct Persona<'a> {
    pub name: String,
    /// Its entry in the pipeline or the manifest.
    pub node: &'a Node,
    pub is_declared: bool,
    /// A pipeline declares it, so nothing of the project that has its name applies.
    is_local: bool,
    built_in: Option<&'static BuiltIn>,
}

impl<'a> Persona<'a> {
    pub(super) fn find(manifest: &'a Node, name: &str) -> Option<Self> {
        let declared = manifest.get("personas");
        let is_declared = declared.keys().any(|key| key == name);
        let built_in = BUILT_IN.iter().find(|persona| persona.name == name);
        let persona =
            Self { name: name.into(), node: declared.get(name), is_declared, is_local: false, built_in };
        (is_declared || built_in.is_some()).then_some(persona)
    }

    /// The pipeline's own persona of that name, if it has one.
    pub(super) fn find_for(pipeline: &'a Node, manifest: &'a Node, name: &str) -> Option<Self> {
        let own = Self::find(pipeline, name).filter(|persona| persona.is_declared);
        own.map(|persona| Self { is_local: true, ..persona }).or_else(|| Self::find(manifest, name))
    }

    pub(super) fn names(manifest: &Node) -> BTreeSet<&str> {
        manifest.get("personas").keys().chain(BUILT_IN.iter().map(|persona| persona.name)).collect()
    }

    pub(super) fn description(&self) -> &str {
        let built_in = self.built_in.map(|persona| persona.description);
        self.node.get("description").text().or(built_in).unwrap_or_default()
    }

    /// Declaring `navigator` merely to choose its model must not let it write.
    pub(super) fn is_read_only_built_in(&self) -> bool {
        self.built_in.is_some_and(|persona| persona.read_only)
            && self.node.at("permissions.allowed_tools").items().is_empty()
    }

    pub(super) fn built_in_tools(&self) -> &'static [&'static str] {
        match (self.is_read_only_built_in(), self.is_declared) {
            (true, _) => READ_ONLY_TOOLS,
            (false, false) => &["*"],
            (false, true) => &[],
        }
    }

    /// The project's base protocol, if it has one, then the persona's own instructions.
    pub(super) fn system_prompt(&self, layout: &str, files: &mut Files) -> Fallible<String> {
        let named = self.node.get("system_prompt_file");
        let conventional = |name: &str| {
            let mut paths =
                [layout].into_iter().chain(LAYOUT_DIRS).map(|dir| format!("{dir}/personas/{name}.md"));
            paths.find(|path| files.on_disk(path).exists())
        };
        let base = conventional("base-protocol");
        let own =
            named.text().map(String::from).or_else(|| conventional(&self.name).filter(|_| !self.is_local));
        let at = &named.or(self.node).span;
        // The base protocol is the project's even where the persona is built in.
        let base_at = if self.is_local { Span::NOWHERE } else { at.clone() };
        let mut read = |path: String, at| Fallible::Ok(files.read(&relative(&path, at)?, at)?.text.clone());
        let own = match (own, self.built_in) {
            (Some(path), _) => read(path, at)?,
            (None, Some(built_in)) => built_in.prompt.into(),
            (None, None) => format!("Your role is `{}`. {}", self.name, self.description()).trim_end().into(),
        };
        Ok(match base {
            Some(path) => format!("{}\n\n{own}", read(path, &base_at)?.trim_end()),
            None => own,
        })
    }
}
