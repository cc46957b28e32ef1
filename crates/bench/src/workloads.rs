//! The projects that whole runs are timed on, and the plain git that does the same work with no walls or checks.

use anyhow::Result;
use clap::ValueEnum;
use serde_json::{Value, json};

use crate::project::Project;
use crate::{Bench, waves};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub(crate) enum Kind {
    /// Steps in a row that only hand on an artifact
    Chain,
    /// Steps in a row that each edit three files
    Edit,
    /// Parallel readers of the whole project
    Fanout,
    /// Two chains whose slow steps alternate
    Uneven,
    /// A Markdown wave with five closure roles
    Wave,
}

#[derive(Clone, Copy)]
pub(crate) struct Workload {
    pub(crate) kind: Kind,
    pub(crate) steps: usize,
    pub(crate) files: usize,
}

impl Kind {
    pub(crate) fn usual(self) -> Workload {
        let (steps, files) = match self {
            Self::Chain => (50, 20),
            Self::Edit => (10, 20_000),
            Self::Fanout => (8, 20_000),
            Self::Uneven => (4, 20),
            Self::Wave => (20, 20),
        };
        Workload { kind: self, steps, files }
    }
}

impl Workload {
    pub(crate) fn parse(text: &str) -> Result<Self> {
        let mut parts = text.split(':');
        let usual =
            Kind::from_str(parts.next().unwrap_or_default(), true).map_err(anyhow::Error::msg)?.usual();
        let mut size = |usual| parts.next().map_or(Ok(usual), str::parse);
        Ok(Self { steps: size(usual.steps)?, files: size(usual.files)?, ..usual })
    }

    pub(crate) fn name(&self) -> String {
        format!("`{}`", self.kind.to_possible_value().unwrap_or_default().get_name())
    }

    pub(crate) fn command(&self) -> &'static str {
        if self.kind == Kind::Wave { "launch" } else { "run w request" }
    }

    pub(crate) fn generate(&self, bench: &Bench) -> Result<Project> {
        let project = with_files(bench, self.files)?;
        let in_a_row = |name: &str, code: &dyn Fn(usize) -> String, more: &Value| {
            let step = |n: usize| {
                step(
                    &format!("{name}{n}"),
                    &code(n),
                    n.checked_sub(1).map(|last| format!("{name}{last}")),
                    more,
                )
            };
            (0..self.steps).map(step).collect::<Vec<_>>()
        };
        let steps = match self.kind {
            Kind::Chain => in_a_row("s", &|_| "true".into(), &json!({})),
            Kind::Edit => {
                let branch = json!({"workspace": {"type": "worktree", "branch": "{{ pipeline_id }}"}});
                in_a_row("s", &|n| format!("for f in 0 1 2; do echo {n} >> lib/d0/f$f.txt; done"), &branch)
            }
            Kind::Fanout => {
                let mount = json!({"workspace": {"mount": [{"source": "./", "target": "/project", "mode": "readonly"}]}});
                (0..self.steps)
                    .map(|n| step(&format!("s{n}"), "test -s project/lib/d0/f0.txt", None, &mount))
                    .collect()
            }
            Kind::Uneven => [("a", 0), ("b", 1)]
                .map(|(name, shift)| in_a_row(name, &|n| format!("sleep {}", nap(n + shift)), &json!({})))
                .concat(),
            Kind::Wave => Vec::new(),
        };
        if self.kind == Kind::Wave {
            waves::write(&project, self.steps)?
        } else {
            write_pipeline(&project, "w", steps)?
        }
        project.commit().map(|()| project)
    }

    pub(crate) fn baseline(&self) -> String {
        let in_worktree = |work: &str| {
            format!(
                "dir=$(mktemp -d); git worktree add -q --detach $dir; cd $dir; {work}; cd - >/dev/null; git worktree remove --force $dir"
            )
        };
        let commits = |count| {
            in_worktree(&format!(
                "for n in $(seq {count}); do echo 'DO: echo x >> lib/d0/f0.txt' | claude -p; git add -A; git commit -qm step; done"
            ))
        };
        match self.kind {
            Kind::Chain | Kind::Edit => commits(self.steps),
            Kind::Wave => commits(self.steps + waves::CLOSURE.len()),
            Kind::Fanout => {
                format!("for n in $(seq {}); do ({}) & done; wait", self.steps, in_worktree("claude -p"))
            }
            // The critical path, which nothing can beat.
            Kind::Uneven => format!("sleep {}", (0..self.steps).map(nap).sum::<f64>()),
        }
    }
}

fn nap(turn: usize) -> f64 {
    [1.0, 0.1][turn % 2]
}

/// So many files of 2 KB, twenty to a directory; or those of the repository that the user has named, and three more.
pub(crate) fn with_files(bench: &Bench, count: usize) -> Result<Project> {
    let project = Project::new(bench)?;
    if let Some(repository) = &bench.repository {
        let copy = "git -C \"$0\" archive HEAD | tar x --exclude=wave.yaml --exclude=.wave --exclude=.agents";
        crate::project::finish(
            project.command("sh").args(["-ec", copy]).arg(std::path::absolute(repository)?),
            0,
        )?;
    }
    for n in 0..if bench.repository.is_some() { 3 } else { count } {
        let line = format!("file {n}\n");
        project.write(&format!("lib/d{}/f{n}.txt", n / 20), &line.repeat(2000 / line.len()))?;
    }
    Ok(project)
}

/// An agent runs `code` and writes an artifact, which the engine checks against a schema.
pub(crate) fn step(id: &str, code: &str, after: Option<String>, more: &Value) -> Value {
    let path = format!(".wave/output/{id}.json");
    let mut step = json!({
        "id": id, "persona": "maker", "dependencies": Vec::from_iter(after),
        "exec": {"source": format!("This is {id}.\nDO: mkdir -p .wave/output; {{ {code}; }} && echo '{{\"done\":true}}' > {path}\n")},
        "output_artifacts": [{"name": "out", "path": path, "type": "json"}],
        "handover": {"contract": {"type": "json_schema", "schema_path": ".wave/contracts/done.json"}},
    });
    more.as_object().into_iter().flatten().for_each(|(key, value)| step[key] = value.clone());
    step
}

pub(crate) fn write_pipeline(project: &Project, name: &str, steps: Vec<Value>) -> Result<()> {
    let maker = json!({"adapter": "claude", "permissions": {"allowed_tools": ["*"]}});
    project.write_json(
        "wave.yaml",
        json!({"personas": {"maker": maker}, "runtime": {"max_concurrency": 200}}),
    )?;
    project.write(".wave/personas/maker.md", "Do what you are told.\n")?;
    project.write_json(".wave/contracts/done.json", json!({"type": "object", "required": ["done"]}))?;
    project.write_json(&format!(".wave/pipelines/{name}.yaml"), json!({"steps": steps}))
}
