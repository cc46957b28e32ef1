//! What a step sees of the project.

use wavelock_core::plan::{Branch, Mount, Workspace};
use wavelock_core::{LAYOUT_DIRS, RelPath, flows};

use super::compiler::Compiler;
use super::templates::{Field, Scope};
use crate::diagnostics::Diagnostic;
use crate::files::relative;
use crate::suggestion::is_one_edit_from;
use crate::yaml::Node;

impl Compiler<'_> {
    pub(super) fn workspace(&mut self, step: usize, scope: &Scope) -> Workspace {
        let node = self.graph.steps[step].node.get("workspace");
        if let Some(id) = node.get("ref").text() {
            let shared = self.graph.find(id).filter(|earlier| self.graph.is_ancestor(*earlier, step));
            return shared.map(|earlier| self.workspace(earlier, scope)).unwrap_or_default();
        }
        let mut mounts: Vec<Mount> = Vec::new();
        for item in node.get("mount").items() {
            let Some(mount) = self.mount(item, scope) else { continue };
            if mounts.iter().any(|earlier| earlier.target == mount.target) {
                let message = format!("an earlier mount has the target `{}` too", mount.target);
                self.errors.add(&item.get("target").span, message, "give each mount its own target");
            }
            mounts.push(mount);
        }
        if node.get("type").is_set() {
            if node.get("type").text().is_some() && !mounts.is_empty() {
                let message = "a worktree holds the whole project, so these mounts would limit nothing";
                self.errors.add(&node.get("type").span, message, "remove either `type: worktree` or `mount`");
            }
            let mut part = |key| Some(self.expand(node.get(key), Field::Value, scope)?.template);
            return Workspace::Project { branch: Some(Branch { name: part("branch"), base: part("base") }) };
        }
        let branch = node.get("branch").or(node.get("base"));
        if branch.is_set() {
            self.errors.add(&branch.span, "only a worktree has a branch or a base", "add `type: worktree`");
        }
        if mounts.is_empty() { Workspace::default() } else { Workspace::Mounts(mounts) }
    }

    fn mount(&mut self, node: &Node, scope: &Scope) -> Option<Mount> {
        let target = self.mount_target(node.get("target"), scope);
        let at = &node.get("source").span;
        let written = node.get("source").text()?;
        if written.starts_with(['/', '~']) || written.split('/').any(|part| part == "..") {
            let suggestion = "mount a path relative to the project's root, such as `./` or `src`";
            self.errors.push(&Diagnostic::unsupported(at, "a mount from outside the project", suggestion));
            return None;
        }
        let (source, sample) = self.path(node.get("source"), scope)?;
        if source.as_literal().is_some() {
            self.errors.keep(self.files.require(&sample, at));
        }
        self.refuse_misspelled_lister(node.get("subset_from"), scope);
        Some(Mount {
            source,
            only: self.dotted_artifact(node.get("subset_from"), scope),
            target: target?,
            writable: node.get("mode").text() != Some("readonly"),
        })
    }

    /// An unknown step may be a caller's. With no such caller everything is mounted, which a slip must not cause.
    fn refuse_misspelled_lister(&mut self, subset: &Node, scope: &Scope) {
        let (graph, id) = (self.graph, subset.text().and_then(|text| text.split('.').next()));
        let Some(id) = id.filter(|id| graph.find(id).is_none()) else { return };
        let mut earlier = (0..graph.steps.len()).filter(|step| graph.is_ancestor(*step, scope.step));
        if let Some(meant) = earlier.find(|step| is_one_edit_from(id, graph.steps[*step].id)) {
            let suggestion = format!("did you mean `{}`?", graph.steps[meant].id);
            self.errors.add(&subset.span, format!("there is no step `{id}`"), suggestion);
        }
    }

    fn mount_target(&mut self, node: &Node, scope: &Scope) -> Option<RelPath> {
        let written = self.constant(node, scope)?;
        let target = self.errors.keep(relative(written.trim_start_matches('/'), &node.span))?;
        if target.is_root() || LAYOUT_DIRS.contains(&target.as_str()) || flows(target.as_ref()) {
            let message = format!("a mount at `{written}` would hide the step's artifacts");
            self.errors.add(&node.span, message, "choose a directory of its own, such as `/project`");
            return None;
        }
        Some(target)
    }
}

/// The place in the project that a path under one of the mounts stands for.
pub(super) fn through_mounts(path: &RelPath, mounts: &[Mount]) -> Option<RelPath> {
    let holding = mounts.iter().filter_map(|mount| Some((mount, path.below(&mount.target)?)));
    let (mount, rest) = holding.max_by_key(|(mount, _)| mount.target.as_str().len())?;
    Some(RelPath::new(&mount.source.as_literal()?).ok()?.join(&rest))
}
