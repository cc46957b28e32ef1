//! The keys of the project profile.

use wavelock_core::Destination;
use wavelock_core::mode::Mode;

use crate::shape::Shape::{self, Any, Choice, Flag, List, Name, OneOrList, PositiveCount, Text};
use crate::shape::{VARIABLE, keys};

pub const SURFACES: &[&str] = &["vscode", "tmux", "none"];
pub const TEMPLATES: &[&str] = &["implementation", "qa", "infra", "release"];
pub(super) const MODE: &str = "defaultOversightMode";

const HOST: Shape = Shape::Valid("a host", |text| Destination::new(text).map(drop));

const ENVIRONMENT: Shape = keys! {
    Required "id": Name, "what waves and steps call it";
    Optional "name": Text, "for display";
    Optional "kind": Text, "such as `kubernetes`; it selects skills";
    Optional "isDefault": Flag, "for agents that name no environment; otherwise the first is";
    Optional "notes": Text, "for people";
    Optional "validationCommand": Text, "run by the engine after each deploy; it succeeds if all is well";
    Optional "rollbackCommand": Text, "run when the validation fails";
    Optional "timeoutSeconds": PositiveCount, "for each of the two commands; 1800 by default";
    Optional "secrets": OneOrList(&VARIABLE), "the only variables of yours that its steps get";
    Optional "hosts": OneOrList(&HOST), "the only hosts that its steps may reach";
};

pub(super) const PROFILE: Shape = keys! {
    Optional "schemaVersion": Choice(&["1"]), "1";
    Optional "initializedAt": Text, "when the file was made";
    Optional "updatedAt": Text, "when it was last written";
    Optional "newProject": Flag, "for drafts";
    Optional "defaultOversightMode": Choice(&Mode::NAMES), "for waves and pipelines that name no mode";
    Ignored "defaultTerminalSurface": Choice(SURFACES), "no terminals are opened";
    Optional "deployEnvironments": List(&ENVIRONMENT), "where agents deploy";
    Optional "plannerDefaults": keys! {
        Optional "template": Choice(TEMPLATES), "the template that a draft starts from";
        Optional "lane": Text, "the lane that it is for";
    }, "for drafts";
    Ignored "source": Any, "what made the file";
};

/// A key that sounds like a guard must not be passed over.
pub(super) fn guard_meant_by(key: &str) -> Option<&'static str> {
    let key = key.to_lowercase();
    let sounds = [
        (key.starts_with("validat"), "validationCommand"),
        (key.starts_with("rollback"), "rollbackCommand"),
        (key.ends_with("secrets") || key == "env" || key.ends_with("passthrough"), "secrets"),
        (key.ends_with("hosts") || key.ends_with("domains"), "hosts"),
        (key == "mode" || key.contains("oversight"), MODE),
    ];
    sounds.into_iter().find_map(|(is_alike, meant)| is_alike.then_some(meant))
}
