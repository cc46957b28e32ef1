//! The hosts that a step may reach, and the user's variables that it is given.

use wavelock_core::{Destination, Policy, Topic};

use super::owner::{Owner, Owners, adopt};
use crate::yaml::Node;

const DOMAINS: &str = "sandbox.allowed_domains";

pub(super) fn grant(policy: &mut Policy, [step, persona]: &Owners<'_>, manifest: &Node) {
    let sandbox = Owner::section(manifest, "runtime.sandbox");
    let inherited = match persona.node.at(DOMAINS).is_set() {
        true => persona.list(DOMAINS),
        false => sandbox.list("default_allowed_domains"),
    };
    let hosts = inherited.chain(step.list(DOMAINS));
    let hosts = hosts.filter_map(|(host, source)| Some((Destination::new(host).ok()?, source)));
    policy.network = adopt(policy, Topic::Network, "", hosts);
    let variables = sandbox.list("env_passthrough").map(|(name, source)| (name.to_owned(), source));
    policy.env = adopt(policy, Topic::Environment, "", variables);
}
