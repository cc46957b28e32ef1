//! Starts a jail in namespaces, through the keeper.

use std::net::TcpListener;
use std::path::Path;

use super::{Confined, LaunchError};
use crate::keeper::{Keeper, Shell, as_kept};
use crate::launcher::wire;
use crate::{Jail, Mount};

impl Confined {
    pub(super) fn mounted(executable: &Path, shared: &[Mount], jail: &Jail) -> Result<Self, LaunchError> {
        let keeper = Keeper::get(executable)?;
        let is_covered =
            |mount: &Mount| jail.mounts.iter().any(|own| mount.target().starts_with(own.target()));
        let (late, early): (Vec<_>, Vec<_>) = shared.iter().cloned().partition(is_covered);
        let mut jail = Jail { mounts: [late, jail.mounts.clone()].concat(), ..jail.clone() };
        for mount in &mut jail.mounts {
            if let Mount::Bind { source, .. } = mount
                && let Some(kept) = as_kept(source)
            {
                *source = kept;
            }
        }
        let Shell { lifeline, output } = keeper.shell(&early)?;
        let mut confined = Self { output: output.into(), lifeline, listeners: Vec::new(), placed: None };
        // If it has failed already, its report says why.
        wire::write(&confined.lifeline, &jail).ok();
        let (report, sockets) = wire::receive(&confined.lifeline)?;
        if !early.is_empty() {
            keeper.build_ahead(early)?;
        }
        confined.listeners.extend(sockets.into_iter().map(TcpListener::from));
        confined.if_started(report)
    }
}
