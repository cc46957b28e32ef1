use std::sync::Once;
use std::sync::atomic::Ordering;

use anyhow::Result;
use clap::builder::PossibleValuesParser;
use serde_json::json;
use wavelock_engine::remote::{Offer, RUNTIMES, Worker};

use crate::context::Context;
use crate::exit::Exit;
use crate::follow::interrupt_flag;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// What records call this worker [default: the machine's name]
    #[arg(long)]
    name: Option<String>,
    /// How many attempts and checks it works on at once [default: the number of cores]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..))]
    capacity: Option<u16>,
    /// Take only these; `command` is for commands and tests [default: all that are installed and paid for]
    #[arg(long, value_delimiter = ',', ignore_case = true, value_parser = PossibleValuesParser::new(RUNTIMES))]
    runtime: Vec<String>,
    /// Take the steps for this deploy environment too, whose secrets are set here
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    environment: Vec<String>,
}

impl Args {
    pub(super) fn run(self, context: &Context) -> Result<Exit> {
        let mut context = context.clone();
        context.host.ask = None;
        let name = self.name.unwrap_or_else(|| rustix::system::uname().nodename().to_string_lossy().into());
        let capacity = self.capacity.map_or(std::thread::available_parallelism()?.get(), usize::from);
        let runtimes = self.runtime.iter().map(|name| name.to_lowercase()).collect();
        let offer = Offer { name: name.clone(), capacity, runtimes, environments: self.environment };
        let worker = Worker::open(context.engine()?, offer)?;
        let is_interrupted = interrupt_flag()?;
        context.answer(json!({"name": name, "capacity": capacity, "queues": worker.queues}), || {
            format!("Worker {name} takes {capacity} at once from:\n  {}", worker.queues.join("\n  "))
        })?;
        context.tell("Ctrl-C or SIGTERM lets it finish what it has begun; a second ends it at once.");
        let (told, teller) = (Once::new(), context.clone());
        let is_draining = || {
            let is_asked = is_interrupted.load(Ordering::Relaxed);
            is_asked.then(|| told.call_once(|| context.tell("Draining: it takes nothing new."))).is_some()
        };
        worker.serve(&is_draining, move |line| teller.tell(line))?;
        Ok(Exit::Done)
    }
}
