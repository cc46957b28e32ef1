//! The project's install, and the ignored files that steps need.

use wavelock_core::Policy;
use wavelock_core::setup::Setup;

use super::compiler::Compiler;
use super::keys::GLOBS;
use super::owner::Owner;
use super::reach;
use crate::path_glob;
use crate::shape::{Shape, keys};
use crate::yaml::Node;

pub(super) const SETUP: Shape = keys! {
    Optional "inputs": GLOBS, "files besides manifests and lockfiles after whose change the install runs again";
    Optional "timeout": Shape::Duration, "how long the install may take; 30 minutes by default";
};

impl Compiler<'_> {
    pub(super) fn setup(&mut self) -> Setup {
        let project = self.manifest.get("project");
        let patterns = |path| {
            project.at(path).items().iter().filter_map(Node::text).filter_map(path_glob::pattern).collect()
        };
        let mut everyones = Policy::default();
        reach::grant(&mut everyones, &[Owner::of(None), Owner::of(None)], self.manifest);
        // A port of this machine needs consent, which is asked for steps only.
        everyones.network.retain(|destination| destination.local_port().is_none());
        Setup {
            command: project.get("setup_command").text().filter(|code| !code.is_empty()).map(String::from),
            inputs: patterns("setup.inputs"),
            timeout: project.at("setup.timeout").duration().filter(|time| !time.is_zero()),
            network: everyones.network,
            env: everyones.env,
            ignored_files: patterns("ignored_files"),
        }
    }
}
