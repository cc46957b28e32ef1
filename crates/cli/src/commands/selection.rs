//! The flags that choose which steps of a pipeline run, and on what.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;
use wavelock_core::plan::{Action, Course, Plan, Rigor, Step};
use wavelock_engine::{Carry, Engine, Request, refuse, refuse_as};
use wavelock_formats::Options;

#[derive(clap::Args, Default)]
pub(crate) struct Casting {
    /// A model for every agent, or a tier that none may exceed
    #[arg(long)]
    model: Option<String>,
    /// Use the tier in --model even where a step names a cheaper one
    #[arg(long, requires = "model")]
    force_model: bool,
    /// The agent program for every step
    #[arg(long)]
    adapter: Option<String>,
    /// Sets the models, the number of reviews and mutation: lean, standard, thorough or exhaustive
    #[arg(long)]
    rigor: Option<Rigor>,
    /// Enter a staged pipeline here, leaving the earlier stages out
    #[arg(long)]
    stage: Option<String>,
    /// Go through these optional or earlier stages too, or through `all`
    #[arg(long, value_name = "STAGE", value_delimiter = ',')]
    with: Vec<String>,
}

impl Casting {
    pub(crate) fn options(&self) -> Options {
        let Self { model, force_model, adapter, rigor, stage, with } = self;
        Options {
            model: model.clone(),
            forces_model: *force_model,
            adapter: adapter.clone(),
            course: Course { stage: stage.clone(), with: with.clone(), rigor: *rigor },
            ..Options::default()
        }
    }
}

#[derive(clap::Args, Default)]
pub(crate) struct Selection {
    /// Run this step and those that follow from it, taking the others' work from an earlier run
    #[arg(long, value_name = "STEP", conflicts_with = "steps")]
    from_step: Option<String>,
    /// That earlier run, also for steps that are left out [default: the pipeline's latest, for --from-step]
    #[arg(long = "run", value_name = "RUN")]
    earlier: Option<String>,
    /// Run only these steps, and every gate
    #[arg(long, value_delimiter = ',', conflicts_with = "exclude")]
    steps: Vec<String>,
    /// Leave these steps out
    #[arg(short = 'x', long, value_delimiter = ',')]
    exclude: Vec<String>,
}

impl Selection {
    pub(super) fn from_step(step: String, run: String) -> Self {
        Self { from_step: Some(step), earlier: Some(run), ..Self::default() }
    }
    /// Takes steps out of the plan, and tells the request whose work to take over.
    pub(crate) fn apply(&self, engine: &Engine, plan: &mut Plan, request: &mut Request) -> Result<()> {
        let ids: Vec<_> = plan.steps.iter().map(|step| step.id.clone()).collect();
        if let Some(unknown) =
            self.steps.iter().chain(&self.exclude).chain(&self.from_step).find(|id| !ids.contains(id))
        {
            return Err(refuse_as(
                "invalid_args",
                format!("{} has no step `{unknown}`", plan.name),
                format!("its steps are {}", ids.join(", ")),
            ));
        }
        let mut unwanted = BTreeSet::new();
        for step in &plan.steps {
            let is_unwanted =
                self.exclude.contains(&step.id) || !self.steps.is_empty() && !self.steps.contains(&step.id);
            if is_unwanted
                && step.holds(Step::is_gate)
                && (!step.is_gate() || self.exclude.contains(&step.id))
            {
                return Err(refuse(
                    format!("step `{}` asks a person, so it cannot be left out", step.id),
                    "keep it among the steps",
                ));
            }
            unwanted.extend((is_unwanted && !step.is_gate()).then(|| step.id.clone()));
        }
        let mut carried = BTreeSet::new();
        if let Some(run) = self.earlier_run(engine, plan)? {
            let earlier = engine.journal()?.load(Some(&run))?.run;
            let mut again = BTreeSet::from_iter(&self.from_step);
            for step in &plan.steps {
                if step.needs.iter().any(|need| again.contains(need)) {
                    again.insert(&step.id);
                }
            }
            let is_done =
                |id: &String| earlier.steps().any(|node| node.key.to_string() == *id && node.is_completed());
            let is_kept = |id: &String| unwanted.contains(id) || self.from_step.is_some();
            carried
                .extend(ids.iter().filter(|id| is_kept(id) && !again.contains(id) && is_done(id)).cloned());
            if request.input.is_empty() {
                request.input.clone_from(&earlier.start().input);
            }
            // Such a step is carried only if all before it are; otherwise it would run after all.
            for step in &plan.steps {
                let is_gate = |id: &String| plan.steps.iter().any(|other| other.id == *id && other.is_gate());
                if !step
                    .needs
                    .iter()
                    .all(|need| carried.contains(need) || is_gate(need) && !again.contains(need))
                {
                    carried.remove(&step.id);
                }
            }
            request.carry = Some(Carry { run, steps: carried.clone() });
        }
        leave_out(plan, &(&unwanted - &carried))
    }

    fn earlier_run(&self, engine: &Engine, plan: &Plan) -> Result<Option<String>> {
        if self.earlier.is_some()
            && self.from_step.is_none()
            && self.steps.is_empty()
            && self.exclude.is_empty()
        {
            return Err(refuse_as(
                "flag_conflict",
                "`--run` only says where left-out steps come from",
                "add `--from-step`, or use `wave resume`",
            ));
        } else if self.earlier.is_some() || self.from_step.is_none() {
            return Ok(self.earlier.clone());
        }
        let journal = engine.journal()?;
        let is_ours = |id: &String| {
            journal.find(Some(id)).is_ok_and(|history| history.run.start().pipeline == plan.name)
        };
        let none = || {
            refuse_as(
                "run_not_found",
                format!("{} has no earlier run to take work from", plan.name),
                "run all of it, or leave steps out with `--exclude`",
            )
        };
        journal.runs(None)?.into_iter().find(is_ours).map(Some).ok_or_else(none)
    }
}

/// Each stays in its place and hands on what it is given, so that the others keep their order.
fn leave_out(plan: &mut Plan, unwanted: &BTreeSet<String>) -> Result<()> {
    for step in plan.steps.iter_mut() {
        if unwanted.contains(&step.id) {
            let Step { id, needs, routes, max_visits, max_shared_visits, is_on_demand, .. } =
                (**step).clone();
            *step = Arc::new(Step {
                needs,
                routes,
                max_visits,
                max_shared_visits,
                is_on_demand,
                ..Step::new(id, Action::Pass)
            });
            plan.left_out.push(step.id.clone());
        } else if let Some(input) =
            step.inputs.iter().find(|input| input.required && unwanted.contains(&input.step))
        {
            return Err(refuse(
                format!(
                    "step `{}` needs the artifact `{}` of `{}`, which is left out",
                    step.id, input.artifact, input.step
                ),
                "run that step too, or take its work from an earlier run with `--run RUN`",
            ));
        }
    }
    Ok(())
}
