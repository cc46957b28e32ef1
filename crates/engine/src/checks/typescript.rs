//! Type-checks files with the project's own `tsc`, or the one on `PATH`.

use std::time::Duration;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wavelock_core::event::Verdict;
use wavelock_core::{RelPath, Template};

use super::{Bench, Judged, work_of};
use crate::attempt::{Chamber, Resolver, Setting};
use crate::runtimes;

const CODE: &str = r#"PATH=$PWD/node_modules/.bin:$PATH
command -v tsc > /dev/null || { echo "tsc is not installed; add the package typescript to the project" >&2; exit 127; }
exec tsc --noEmit --strict --skipLibCheck --pretty false "$@""#;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct TypeScriptCheck {
    setting: Setting,
    files: Vec<RelPath>,
}

impl TypeScriptCheck {
    pub(super) fn new(resolver: &Resolver, files: &[Template], timeout: Duration) -> Result<Self> {
        Ok(Self {
            setting: Setting::new(resolver, work_of(resolver.node)?.clone(), timeout)?,
            files: files.iter().map(|file| resolver.path(file)).collect::<Result<_>>()?,
        })
    }

    pub(super) fn run(&self, bench: &Bench) -> Result<Judged> {
        let mut invocation = runtimes::shell(CODE);
        invocation.command.extend(self.files.iter().map(|file| format!("./{file}")));
        let chamber = Chamber::open(bench.workshop, &self.setting)?;
        let (failure, _) = bench.run(&chamber, &self.setting, &RelPath::default(), "", invocation)?;
        Ok(failure
            .map_or(Verdict::Passed, |failure| Verdict::Failed(format!("tsc {}", failure.message)))
            .into())
    }
}
