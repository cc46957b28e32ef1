//! A bundle's `skill.json`.

use std::sync::Arc;

use wavelock_core::kit::{Bundle, Skill};

use crate::diagnostics::{Diagnostics, printable};
use crate::shape::Shape::{self, Any, Flag, List, OneOrList, OrMap, Text};
use crate::shape::keys;
use crate::source::Source;
use crate::yaml::Node;

pub(super) const FILE: &str = "skill.json";

const TEXTS: Shape = OneOrList(&Text);

const MANIFEST: Shape = keys! {
    Required "title": Text, "the skill's name for people";
    Optional "id": Text, "the name of its directory";
    Optional "description": Text, "what it helps with";
    Optional "summary": Text, "the same as `description`";
    Optional "activation": ACTIVATION, "which agents it is for";
    Optional "termination": OrMap(&Text, &TERMINATION), "when to stop following it";
    Optional "permissions": PERMISSIONS, "what it expects to use; this grants nothing";
    Optional "evalCases": List(&CASE), "examples that `activation` must agree with";
    Ignored "$schema": Text, "for editors";
    Ignored "version": Text, "its version";
    Ignored "tags": TEXTS, "words to find it by";
    Ignored "trust": Any, "where it comes from";
};

const ACTIVATION: Shape = keys! {
    Required "when": Text, "when an agent should follow it";
    Optional "roles": TEXTS, "any by default";
    Optional "runtimes": TEXTS, "any by default";
    Optional "deployKinds": TEXTS, "any by default";
};

const TERMINATION: Shape = keys! {
    Optional "when": Text, "when to stop following it";
};

const PERMISSIONS: Shape = keys! {
    Optional "network": TEXTS, "hosts";
    Optional "shell": TEXTS, "programs";
    Optional "mcpServers": TEXTS, "MCP servers";
};

const CASE: Shape = keys! {
    Optional "id": Text, "the example's name";
    Required "role": Text, "an agent's role";
    Required "runtime": Text, "its runtime";
    Optional "deployKind": Text, "the kind of its wave's environment";
    Required "expectActive": Flag, "whether that agent gets the skill";
};

pub(super) fn read(source: &Arc<Source>, skill: &mut Skill, errors: &mut Diagnostics) {
    let (mut manifest, _) = Any.read_json(source, errors);
    MANIFEST.check(&mut manifest, "the file", errors);
    let text = |node: &Node| node.text().map(printable);
    let texts = |node: &Node| node.items().iter().filter_map(text).collect::<Vec<_>>();
    let id = manifest.get("id");
    if let Some(other) = id.text().filter(|id| *id != skill.name) {
        let message = format!("the skill in `{}` calls itself `{other}`", skill.dir);
        errors.add(&id.span, message, format!("write `{}`, or rename the directory", skill.name));
    }
    match text(manifest.get("description").or(manifest.get("summary"))) {
        Some(description) => skill.description = description,
        None if manifest.get("description").is_faulty() => {}
        None => errors.add(&manifest.span, "the file has no `description`", "say what the skill helps with"),
    }
    let permissions = manifest.get("permissions").entries().iter();
    skill.bundle = Some(Bundle {
        title: text(manifest.get("title")).unwrap_or_default(),
        when: text(manifest.at("activation.when")),
        until: text(manifest.at("termination.when").or(manifest.get("termination"))),
        roles: texts(manifest.at("activation.roles")),
        runtimes: texts(manifest.at("activation.runtimes")),
        deploy_kinds: texts(manifest.at("activation.deployKinds")),
        permissions: permissions
            .filter_map(|(kind, list)| Some((text(kind)?, texts(list))).filter(|(_, list)| !list.is_empty()))
            .collect(),
    });
    for case in manifest.get("evalCases").items() {
        let (role, runtime, expected) = (case.get("role"), case.get("runtime"), case.get("expectActive"));
        if let (Some(role), Some(runtime), Some(is_expected)) = (role.text(), runtime.text(), expected.flag())
            && skill.is_active(role, runtime, case.get("deployKind").text()) != is_expected
        {
            let verb = if is_expected { "excludes" } else { "admits" };
            let message =
                format!("`activation` {verb} the role `{role}` on `{runtime}`, against this example");
            errors.add(&expected.span, message, "correct the example, or `activation`");
        }
    }
}
