//! A coordinator without a model's key, and workers that share nothing with it but a bare repository.

use std::collections::HashMap;
use std::process::Child;
use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use wavelock_testkit::temporal::Temporal;
use wavelock_testkit::{Gate, MockModel, Outcome, Project, Reply, User, eventually, offline};

use crate::support::{call_model, project_of};

pub(crate) struct Fleet {
    pub(crate) workers: Vec<Worker>,
    pub(crate) project: Project,
    pub(crate) temporal: Temporal,
    pub(crate) model: MockModel,
    gates: Arc<Mutex<HashMap<String, Gate>>>,
}

pub(crate) struct Worker {
    pub(crate) name: String,
    pub(crate) machine: Project,
    process: Child,
}

/// The test has a network of its own, so Temporal's usual port is free.
pub(crate) fn with_server(test: impl FnOnce(Fleet)) {
    offline(|| {
        let gates: Arc<Mutex<HashMap<String, Gate>>> = Arc::default();
        let held = gates.clone();
        let model = MockModel::start(move |request| {
            let reply = Reply::Text("Hello.".into());
            match held.lock().unwrap().get(request.json()["model"].as_str().unwrap_or_default()) {
                Some(gate) => Reply::Held(reply.into(), gate.clone()),
                None => reply,
            }
        });
        let mut project = project_of(User::Root);
        ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"].iter().for_each(|name| project.unset(name));
        project.sh("git clone -q --bare . ~/shared.git; git remote add wave-workers ~/shared.git");
        test(Fleet { workers: Vec::new(), project, temporal: Temporal::start(7233), model, gates });
    })
}

pub(crate) fn with_fleet(test: impl FnOnce(Fleet)) {
    with_server(|mut fleet| {
        for name in ["w1", "w2", "w3"] {
            fleet.hire(name, &["--capacity", "2"], |_| {});
        }
        test(fleet)
    })
}

/// Shell code that calls the model under a name, by which the call can be held and counted.
pub(crate) fn calling(name: &str) -> String {
    call_model(json!({"model": name, "stream": true}))
}

impl Fleet {
    pub(crate) fn machine(&self) -> Project {
        let mut machine = project_of(User::Root);
        machine.use_model(&self.model);
        let shared = self.project.outside("home/shared.git");
        machine.sh(&format!("rm -rf .git notes.txt; git clone -q -o wave-workers '{}' .", shared.display()));
        machine.sh("git config user.name Worker");
        machine
    }

    pub(crate) fn hire(&mut self, name: &str, flags: &[&str], equip: impl FnOnce(&mut Project)) {
        let mut machine = self.machine();
        equip(&mut machine);
        let log = std::fs::File::create(machine.outside("log")).unwrap();
        let mut command = machine.command("wave");
        command.args(["worker", "--name", name]).args(flags).stdout(log.try_clone().unwrap()).stderr(log);
        let mut worker = Worker { name: name.into(), process: command.spawn().unwrap(), machine };
        eventually("the worker is ready", || {
            assert!(worker.process.try_wait().unwrap().is_none(), "{}", worker.log());
            worker.log().contains("SIGTERM")
        });
        self.workers.push(worker);
    }

    /// Calls under this name wait until the gate is opened.
    pub(crate) fn hold(&self, name: &str) -> Gate {
        self.gates.lock().unwrap().entry(name.into()).or_default().clone()
    }

    /// Only later calls are let through.
    pub(crate) fn stop_holding(&self, name: &str) {
        self.gates.lock().unwrap().remove(name);
    }

    pub(crate) fn calls(&self, name: &str) -> usize {
        self.model.requests().iter().filter(|request| request.json()["model"] == name).count()
    }

    pub(crate) fn run(&self, steps: Value) -> Outcome {
        self.start(steps, &[]).wait_with_output().unwrap().into()
    }

    pub(crate) fn start(&self, steps: Value, flags: &[&str]) -> Child {
        self.project.pipeline(steps).spawn(&[&["run", "p", "the request", "--remote"], flags].concat())
    }

    /// The workers that have taken a step's attempts and checks, in order.
    pub(crate) fn takers(&self, step: &str) -> Vec<String> {
        let own = self.project.events("activity").into_iter().filter(|event| event["at"]["step"] == step);
        own.filter_map(|event| Some(event["activity"]["remote"]["taken"]["name"].as_str()?.into())).collect()
    }

    /// Waits until a step's call is held, and gives the worker that it is on.
    pub(crate) fn at_work_on(&mut self, step: &str) -> &mut Worker {
        eventually("the step calls the model", || self.calls(step) > 0);
        let name = self.takers(step).pop().expect("a step says where it is before it may spend");
        self.workers.iter_mut().find(|worker| worker.name == name).unwrap()
    }

    pub(crate) fn shared(&self, command: &str) -> String {
        self.project.sh(&format!("cd ~/shared.git; {command}"))
    }
}

impl Worker {
    pub(crate) fn log(&self) -> String {
        std::fs::read_to_string(self.machine.outside("log")).unwrap()
    }

    pub(crate) fn signal(&self, name: &str) {
        self.machine.sh(&format!("kill -{name} {}", self.process.id()));
    }

    pub(crate) fn wait(&mut self) -> Option<i32> {
        self.process.wait().unwrap().code()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.process.kill().ok();
        self.process.wait().ok();
        if std::thread::panicking() {
            eprintln!("--- worker {}\n{}", self.name, self.log());
        }
    }
}

pub(crate) fn ended(run: Child) -> Outcome {
    run.wait_with_output().unwrap().into()
}
