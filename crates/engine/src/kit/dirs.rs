//! The directories outside the project that an agent asks to see.

use std::path::{Path, PathBuf};

use anyhow::Result;
use wavelock_core::plan::Executor;

use crate::broker::gate::normalised;
use crate::{Host, Wish, refuse};

/// Where the agent looks for it, and where that leads.
pub(super) struct Outside {
    pub(super) place: PathBuf,
    pub(super) real: PathBuf,
}

pub(super) fn outside(host: &Host, project: &Path, executor: &Executor) -> Result<Vec<Outside>> {
    let written = executor.tuning.codex.iter().flat_map(|codex| &codex.add_dirs);
    let places = written.map(|dir| normalised(&project.join(dir)));
    // A step has a `/tmp` of its own.
    let places = places.filter(|place| !place.starts_with(project) && place != Path::new("/tmp"));
    let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.into());
    let vet = |place: PathBuf| {
        let dir = real(&place);
        let ours = [project, &host.state, &host.cache, &host.config_file].map(real);
        let fault = if !dir.is_dir() {
            "is not a directory"
        } else if real(&host.home()).starts_with(&dir)
            || ours.iter().any(|it| it.starts_with(&dir) || dir.starts_with(it))
        {
            "overlaps your home, the project or Wavelock's own files"
        } else if ["/proc", "/sys", "/dev", "/run", "/private/var/run"]
            .iter()
            .any(|system| dir.starts_with(system))
        {
            "holds the machine's processes, devices or sockets"
        } else {
            return Ok(Outside { place, real: dir });
        };
        Err(refuse(
            format!("{place:?} in `add_dirs` {fault}"),
            "name the one directory that the agent must read",
        ))
    };
    places.map(vet).collect()
}

pub(super) fn wish(Outside { real, .. }: &Outside) -> Wish {
    Wish { name: format!("dir:{}", real.display()), description: format!("agents may read {real:?}") }
}
