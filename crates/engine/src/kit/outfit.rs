//! What one agent is told and given, whatever its runtime.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use wavelock_core::Policy;
use wavelock_core::kit::{Kit, Skill};
use wavelock_core::plan::{Executor, Plan, Runtime};
use wavelock_sandbox::{Access, Mount};

use super::{commands, dirs, mcp, skills};
use crate::Host;

const WITHOUT_MOUNTS: &str = "Wherever you are told to use `/tmp`, use `$TMPDIR`: `/tmp` itself is closed here. \
Name the project's files from your working directory.\n";

/// Where our own notes begin, after what the step asks.
const NOTES: &str = "\n\n## For this step";

pub(crate) struct Outfit<'a> {
    pub(crate) kit: &'a Kit,
    pub(crate) executor: &'a Executor,
    pub(crate) host: &'a Host,
    pub(crate) project: &'a Path,
    pub(crate) system: String,
    pub(crate) prompt: String,
    /// Those that the agent is given by name.
    pub(crate) skills: Vec<&'a Skill>,
    pub(crate) servers: Vec<&'a str>,
    /// Slash commands and sub-agents, by their paths under `.claude`.
    pub(crate) claude_files: BTreeMap<String, Vec<u8>>,
    pub(crate) mounts: Vec<Mount>,
    /// Our hook is to be run after each tool call too.
    pub(crate) hears_results: bool,
    /// Where the persona's hooks are run.
    pub(crate) hooks_dir: PathBuf,
}

impl<'a> Outfit<'a> {
    /// With no task yet.
    pub(crate) fn new(
        host: &'a Host,
        project: &'a Path,
        plan: &'a Plan,
        kit: &'a Kit,
        executor: &'a Executor,
        system: &str,
    ) -> Result<Self> {
        let (shared, runtime) = (&plan.requirements.shared, executor.runtime.name());
        let is_claude = executor.runtime == Runtime::Claude;
        let named: Vec<_> = kit.skills_for(runtime).collect();
        let others = shared.skills.iter().filter(|skill| named.iter().all(|it| it.name != skill.name));
        let all: Vec<_> = named.iter().copied().chain(others).collect();
        let mut mounts = Vec::new();
        for skill in &all {
            mounts.extend(
                skill
                    .files
                    .iter()
                    .map(|(name, file)| Mount::file(skills::path(skill, name), file.content(plan))),
            );
        }
        let outside = dirs::outside(host, project, executor)?.into_iter();
        mounts.extend(outside.map(|dir| Mount::bind(dir.real, dir.place, Access::ReadOnly)));

        // Claude Code lists the project's skills itself, and keeps back those that are not for a model to choose.
        let catalog = skills::catalog(if is_claude { &named } else { &all }, runtime);
        let spelled =
            (is_claude && kit.spells_out_skills).then(|| skills::spelled_out(&named, runtime, plan));
        let places = if host.sandbox.has_mounts() { "" } else { WITHOUT_MOUNTS };
        let parts = [system, &catalog, spelled.as_deref().unwrap_or_default(), places];
        Ok(Self {
            kit,
            executor,
            host,
            project,
            system: parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n"),
            prompt: String::new(),
            skills: named,
            servers: mcp::named_by(kit, executor).into_keys().collect(),
            claude_files: shared
                .files
                .iter()
                .map(|(path, file)| (path.clone(), file.content(plan)))
                .collect(),
            mounts,
            hooks_dir: project.into(),
            hears_results: kit.hooks.iter().any(|hook| !hook.is_before),
        })
    }

    pub(crate) fn assign(&mut self, prompt: &str) -> Result<()> {
        self.prompt = prompt.into();
        let Some(name) = &self.kit.command else { return Ok(()) };
        let (request, notes) = prompt.split_at(prompt.find(NOTES).unwrap_or(prompt.len()));
        let Some((before, arguments)) = request.split_once(&format!("/{name}")) else { return Ok(()) };
        let skill = format!("{}/{name}/SKILL.md", skills::DIR);
        let as_skill = self.mounts.iter().find_map(|mount| match mount {
            Mount::File { target, content } if *target == skill => Some(content.as_slice()),
            _ => None,
        });
        match (&self.executor.runtime, commands::find(name, &self.claude_files).or(as_skill)) {
            (Runtime::Local(_), _) => {}
            // It would take all that follows the command for its arguments.
            (Runtime::Claude, found)
                if found.is_some() || commands::BUILT_INTO_CLAUDE.contains(&name.as_str()) =>
            {
                self.prompt = format!("/{name}{arguments}");
                self.system += &format!("{before}{notes}");
            }
            (_, Some(command)) => {
                self.prompt = format!("{before}{}{notes}", commands::expand(command, arguments.trim()))
            }
            (_, None) => {
                bail!("there is no slash command `/{name}`; write it in `.claude/commands/{name}.md`")
            }
        }
        Ok(())
    }

    /// Naming a server or having a skill allows its use, unless a rule denies it.
    pub(crate) fn tool_rules(&self, policy: &Policy) -> Policy {
        let mut policy = policy.clone();
        if !policy.allowed_tools.is_empty() {
            if self.may_search() {
                policy.allowed_tools.push("WebSearch".into());
            }
            policy.allowed_tools.extend(self.servers.iter().map(|name| format!("mcp__{name}")));
            if self.has_skills() {
                policy.allowed_tools.extend(["Skill".into(), format!("Read(/{}/**)", skills::DIR)]);
            }
        }
        let tuning = &self.executor.tuning;
        policy.denied_tools.extend(tuning.claude.iter().flat_map(|claude| claude.disallowed_tools.clone()));
        policy
    }

    /// Whether the runtime's own settings give it the vendor's search.
    pub(crate) fn may_search(&self) -> bool {
        let tuning = &self.executor.tuning;
        tuning.codex.as_ref().is_some_and(|codex| codex.search)
            || tuning
                .claude
                .iter()
                .flat_map(|claude| &claude.allowed_tools)
                .any(|rule| rule.starts_with("WebSearch"))
    }

    pub(crate) fn has_skills(&self) -> bool {
        self.mounts.iter().any(|mount| mount.target().starts_with(skills::DIR))
    }
}
