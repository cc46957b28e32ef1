//! The manifest's `services`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use wavelock_core::RelPath;
use wavelock_core::service::Service;

use super::compiler::Compiler;
use crate::files::{files_under, relative};
use crate::shape::Shape::{self, Flag, Map, Named, OneOrList, Text, Valid};
use crate::shape::{VARIABLE, keys};
use crate::shell::executed_files;
use crate::yaml::Node;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(120);
const MAX_PORTS: usize = 16;

pub(super) const SERVICES: Shape = Named(&SERVICE);

const SERVICE: Shape = keys! {
    Required "start": Text, "shell code that runs the server on $WAVE_SERVICE_PORT, outside the sandbox";
    Optional "stop": Text, "shell code that stops it, if `start` returns and leaves it running";
    Optional "ready": Text, "shell code that succeeds once it can be used";
    Required "ports": OneOrList(&PORT), "where it appears on the step's loopback";
    Optional "env": Map(&Text), "variables for steps and checks";
    Optional "files": OneOrList(&Text), "files and directories of the project that the commands read";
    Optional "timeout": Shape::Duration, "how long it may take to be ready";
    Optional "lazy": Flag, "start it at the first connection";
};

const PORT: Shape = Valid("a port", |text| match text.parse::<u16>() {
    Ok(1..) => Ok(()),
    _ => Err("write a number from 1 to 65535; the port outside is chosen for each instance".into()),
});

impl Compiler<'_> {
    pub(super) fn services(&mut self) -> Vec<Service> {
        let mut taken = BTreeSet::new();
        let declared = self.manifest.get("services").entries();
        declared.iter().map(|(name, node)| self.service(name, node, &mut taken)).collect()
    }

    fn service(&mut self, name: &Node, node: &Node, taken: &mut BTreeSet<u16>) -> Service {
        let mut ports = Vec::new();
        for item in node.get("ports").items() {
            let Some(port) = item.text().and_then(|port| port.parse().ok()) else { continue };
            if !taken.insert(port) {
                self.errors.add(&item.span, format!("port {port} is named twice"), "give each its own port");
            } else if taken.len() == MAX_PORTS + 1 {
                self.errors.add(&item.span, format!("more than {MAX_PORTS} ports"), "name only those in use");
            }
            ports.push(port);
        }
        if ports.is_empty() && !node.is_faulty() && !node.get("ports").is_faulty() && self.errors.is_empty() {
            self.errors.add(&name.span, "this service has no port", "give it `start` and `ports`");
        }
        let mut env = Vec::new();
        for (variable, value) in node.get("env").entries() {
            VARIABLE.check(&mut variable.clone(), "a key of `env`", self.errors);
            env.extend(
                variable.text().map(|name| (name.into(), value.verbatim().unwrap_or_default().into())),
            );
        }
        let code = |key| node.get(key).text().map(String::from);
        Service {
            name: name.text().unwrap_or_default().into(),
            start: code("start").unwrap_or_default(),
            stop: code("stop"),
            ready: code("ready"),
            ports,
            env,
            files: self.files_of_service(node),
            timeout: node.get("timeout").duration().unwrap_or(DEFAULT_TIMEOUT),
            is_lazy: node.get("lazy").is_true(),
        }
    }

    /// Reading a file also protects it.
    fn files_of_service(&mut self, node: &Node) -> BTreeMap<RelPath, String> {
        let mut wanted = Vec::new();
        for code in ["start", "stop", "ready"].map(|key| node.get(key)) {
            let scripts = executed_files(code.text().unwrap_or_default(), &RelPath::default()).into_iter();
            wanted.extend(scripts.filter(|path| self.files.on_disk(path).is_file()).map(|path| (path, code)));
        }
        for item in node.get("files").items() {
            let Some(path) = item.text().and_then(|text| self.errors.keep(relative(text, &item.span))) else {
                continue;
            };
            let below = files_under(&self.files.on_disk(&path));
            wanted.extend(
                below.iter().filter_map(|file| Some((RelPath::new(&format!("{path}/{file}")).ok()?, item))),
            );
            wanted.extend(below.is_empty().then_some((path, item)));
        }
        let read = |(path, named_by): (RelPath, &Node)| {
            let source = self.errors.keep(self.files.read(&path, &named_by.span))?;
            Some((path, source.text.clone()))
        };
        wanted.into_iter().filter_map(read).collect()
    }
}
