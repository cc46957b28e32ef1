//! Each event in words.

use wavelock_core::approval::{Answer, Question};
use wavelock_core::budget::Usage;
use wavelock_core::event::{Activity, Event, Outcome, Status, Verdict};
use wavelock_core::plan::{Action, Expansion, OnCheckFailure};
use wavelock_core::remote::{Dispatch, Worker};
use wavelock_core::{Cause, Failure, Run};

use crate::text::count;
use crate::{is_left_out, name_of, simulated_mark};

/// The event's state and its message.
pub(super) fn describe(run: &Run, event: &Event) -> (String, String) {
    let start = run.start();
    let mark = simulated_mark(start.simulated);
    let step = event.at().and_then(|at| run.node(&at.key)).map(|node| &node.step);
    let (state, message) = match event {
        Event::RunStarted(_) => {
            let uncommitted = start
                .uncommitted()
                .map(|commit| format!(" plus your uncommitted work, as commit {commit:.12}"));
            let opening = format!(
                "run {}{mark} starts from {:.12}{}",
                start.run,
                start.head,
                uncommitted.unwrap_or_default()
            );
            let payers = start
                .payers
                .iter()
                .map(|payer| format!("{} is paid for by {}", payer.provider, payer.source));
            let is_nameless = !start.simulated && start.requester.ends_with("<wavelock@localhost>");
            let nameless = is_nameless.then(|| {
                format!("git has no user.email, so the record will name {} and not you", start.requester)
            });
            ("started", [opening].into_iter().chain(payers).chain(nameless).collect::<Vec<_>>().join("\n"))
        }
        Event::RunResumed => ("resumed", format!("run {}{mark} resumes", start.run)),
        Event::LimitSet { limit, by, .. } => ("limit_set", format!("{by} set a limit of {limit}")),
        Event::Parked { question: Question::Budget(limit), .. } => {
            ("waiting", format!("parked at the limit of {limit}"))
        }
        Event::CancelRequested => ("cancelling", "cancelling".into()),
        Event::AttemptStarted { .. } if step.is_some_and(|step| matches!(step.action, Action::Wait(_))) => {
            ("waiting", "waits".into())
        }
        Event::AttemptStarted { .. } if step.is_some_and(|step| !step.is_process()) => {
            ("running", String::new())
        }
        Event::AttemptStarted { at, .. } => {
            let node = run.node(&at.key).and_then(|node| node.step.agent().zip(node.executor()));
            let who = node.map_or("command".into(), |(agent, executor)| {
                format!("{} on {}", agent.persona, executor.runtime.name())
            });
            (
                "running",
                if at.attempt == 1 {
                    format!("started: {who}")
                } else {
                    format!("attempt {}: {who}", at.attempt)
                },
            )
        }
        Event::MergeStarted { parts, is_final: true, .. } if parts.len() == 1 => {
            ("validating", "making the final checks".into())
        }
        Event::MergeStarted { .. } => ("merging", "merging parallel work".into()),
        Event::Activity { activity, .. } => (
            "stream_activity",
            match activity {
                Activity::Said(text) => format!("says: {text}"),
                Activity::Tool { name, target } => format!("{name} {target}"),
                Activity::Permission { tool, target, refusal: None } => format!("allowed {tool} {target}"),
                Activity::Permission { tool, target, refusal: Some(remedy) } => {
                    format!("refused {tool} {target}\n{remedy}")
                }
                Activity::Network { destination, refusal: None } => format!("reached for {destination}"),
                Activity::Network { destination, refusal: Some(reason) } => {
                    format!("refused {destination}: {reason}")
                }
                Activity::ModelCall { model, status: 200, usage } => {
                    format!("called {model}: {}", cost(usage))
                }
                Activity::ModelCall { model, status: 0, .. } => {
                    format!("could not reach the server of {model}")
                }
                Activity::ModelCall { model, status, .. } => {
                    format!("the server of {model} answered {status}")
                }
                Activity::Spent(usage) => format!("the reviewer reported a further {}", cost(usage)),
                Activity::Notice(text) => text.clone(),
                Activity::Forge(deed) => deed.to_string(),
                Activity::Remote(Dispatch::Sent { queue, .. }) => format!("queued on {queue}"),
                Activity::Remote(Dispatch::Taken(Worker { name, sandbox })) => {
                    format!("on worker {name} ({sandbox})")
                }
                Activity::Remote(Dispatch::Heard(_)) => String::new(),
            },
        ),
        Event::AttemptEnded { failure: Some(failure), .. } if failure.cause == Cause::Stopped => {
            ("stopped", "stopped".into())
        }
        Event::AttemptEnded { failure: Some(Failure { cause: Cause::OverBudget(_), .. }), .. } => {
            ("stopped", String::new())
        }
        Event::AttemptEnded {
            failure: Some(Failure { cause: Cause::RateLimited { .. }, message }), ..
        } => ("rate_limited", message.clone()),
        Event::AttemptEnded { failure: Some(failure), .. } => ("attempt_failed", failure.message.clone()),
        Event::AttemptEnded { usage, .. } if usage.microdollars > 0 => {
            ("captured", format!("the attempt took {}", cost(usage)))
        }
        Event::AttemptEnded { .. } => ("captured", String::new()),
        Event::CheckStarted { kind, .. } => ("validating", format!("check {kind} started")),
        Event::CheckEnded { kind, evidence: Some(evidence), .. } if evidence.is_waived => {
            ("contract_waived", format!("check {kind} waived: {}", evidence.summary))
        }
        Event::CheckEnded { kind, verdict: Verdict::Passed, evidence, .. } => {
            let learned = evidence.as_ref().map(|evidence| format!(": {}", evidence.summary));
            ("contract_passed", format!("check {kind} passed{}", learned.unwrap_or_default()))
        }
        Event::CheckEnded { kind, verdict: Verdict::Doubtful(hold), .. } => (
            "contract_doubtful",
            format!("check {kind} found {}:\n{}", hold.kind.title(), hold.details.join("\n")),
        ),
        Event::CheckEnded { verdict: Verdict::Refused(findings), .. } => {
            ("review_failed", format!("the reviewer refused: {findings}"))
        }
        Event::CheckEnded { verdict: Verdict::Undecided(reason), .. } => ("review_failed", reason.clone()),
        Event::CheckEnded { verdict: Verdict::Postponed(setback), .. } => {
            ("stopped", setback.message.clone())
        }
        Event::CheckEnded { kind, verdict: Verdict::Stopped, .. } => {
            ("stopped", format!("check {kind} stopped"))
        }
        Event::CheckEnded { kind, index, verdict: Verdict::Failed(reason), .. } => {
            let binds = step.and_then(|step| step.checks.get(*index)).is_none_or(|check| {
                !matches!(check.on_failure, OnCheckFailure::Warn | OnCheckFailure::SkipRest)
            });
            (
                "contract_failed",
                format!("{}check {kind} failed: {reason}", if binds { "" } else { "warning: " }),
            )
        }
        Event::RetryScheduled { delay_ms: 0, .. } | Event::RetryDue { .. } => ("retrying", String::new()),
        Event::RetryScheduled { delay_ms, .. } => {
            ("retrying", format!("trying again in {} s", *delay_ms as f64 / 1000.0))
        }
        Event::Posted { record } if record.waits_for_person() => {
            ("question", format!("{record}; answer with `{}`", record.remedy()))
        }
        Event::Posted { record } if record.is_past || record.is_heard && record.is_ticket => {
            ("posted", String::new())
        }
        Event::Posted { record } => ("posted", record.to_string()),
        Event::Blocked { on, .. } => ("blocked", format!("waits for {}", on.join(", "))),
        Event::Recalled { about, onto, .. } => {
            let onto: String = onto.iter().map(|helper| format!(", on top of {helper}")).collect();
            ("recalled", format!("runs again for {}{onto}", about.join(", ")))
        }
        Event::Locating { .. } | Event::Located { .. } => ("running", String::new()),
        Event::Held { hold, .. } => ("held", format!("held: {}", hold.details.join("; "))),
        Event::StepEnded { at, outcome: Outcome::Completed, .. } if is_left_out(run, &at.key) => {
            ("skipped", "left out".into())
        }
        Event::Carried { at } => {
            let earlier = start.carried.get(&at.key.step).map_or("", |carried| &carried.run);
            ("carried", format!("its work is taken over from run {earlier}"))
        }
        Event::Reworking { at, index } => {
            let rework = run.node(&at.key).and_then(|node| node.planned.reworks.get(*index));
            ("reworking", format!("is reworked by {}", rework.map_or("", |rework| &rework.id)))
        }
        Event::Expanded { case, items, .. } => (
            "expanded",
            match step.map(|step| &step.action) {
                Some(Action::Expand(Expansion::Call(call))) => match call.cases.get(*case) {
                    Some((key, routine)) if routine.steps.is_empty() => format!("runs nothing for `{key}`"),
                    Some((key, routine)) if !key.is_empty() && *key != routine.name => {
                        format!("runs {} for `{key}`", routine.name)
                    }
                    found => format!("runs {}", found.map_or("", |(_, routine)| &routine.name)),
                },
                Some(Action::Expand(Expansion::Each(_))) => {
                    format!("runs for {}", count(items.len(), "item"))
                }
                _ => "starts a round".into(),
            },
        ),
        Event::Rerouted { to, .. } if to.is_empty() => ("rerouted", "ends the way".into()),
        Event::Rerouted { to, .. } => ("rerouted", format!("leads to {}", to.join(", "))),
        Event::Continued(more) => {
            ("continued", format!("{} asks {} for more: {}", more.by, more.to, more.note))
        }
        Event::Parked { question: Question::Repair(text) | Question::Quota(text), .. } => {
            ("waiting", format!("needs a person: {text}"))
        }
        Event::Parked { .. } => ("waiting", "waits for a person's approval".into()),
        Event::Answered { answer, witness, .. } => {
            let by = if witness.automatic { "automatically".into() } else { format!("by {}", witness.by) };
            let (what, note) = match answer {
                Answer::Approve { note } => ("approved".into(), note.as_str()),
                Answer::SendBack { to, note } => (format!("sent back to {to}"), note.as_str()),
                Answer::Refuse(reason) => ("rejected".into(), reason.as_str()),
                Answer::Mended(commit) => (format!("mended in {commit:.12}"), ""),
            };
            ("answered", format!("{what} {by}{}{note}", if note.is_empty() { "" } else { ": " }))
        }
        Event::StepEnded { outcome: Outcome::Blocked, .. } => {
            ("skipped", "skipped: a step that it needs did not complete".into())
        }
        Event::StepEnded { outcome: Outcome::Bypassed, .. } => {
            ("skipped", "skipped: no edge led to it".into())
        }
        Event::StepEnded { outcome: Outcome::Declined, .. } => {
            ("rejected", "rejected: there is nothing to do".into())
        }
        Event::StepEnded { outcome, reason: Some(reason), .. } => {
            return (name_of(outcome), format!("{}: {reason}", name_of(outcome)));
        }
        Event::StepEnded { outcome, .. } => return (name_of(outcome), name_of(outcome)),
        Event::RunEnded { .. } if run.declined().is_some() => {
            ("rejected", format!("run{mark} has nothing to do"))
        }
        Event::Gathering | Event::PublishStarted { .. } => ("publishing", String::new()),
        Event::Published { results } => (
            "published",
            results
                .iter()
                .map(|work| format!("branch {} is at {:.12}", work.branch(), work.commit))
                .collect::<Vec<_>>()
                .join("\n"),
        ),
        Event::PublishFailed { error } => ("publish_failed", error.clone()),
        Event::RunEnded { status: Status::Waiting } => {
            ("waiting", format!("run{mark} is waiting for a person"))
        }
        Event::RunEnded { status } => return (name_of(status), format!("run{mark} {}", name_of(status))),
        Event::LandStarted { .. } => ("landing", String::new()),
        Event::Landed { by, commit, .. } => ("landed", format!("{by} landed it as {commit:.12}")),
        Event::Cleaned => ("cleaned", "its files were cleaned away".into()),
    };
    (state.into(), message)
}

fn cost(usage: &Usage) -> String {
    format!("{} tokens in, {} out, ${:.4}", usage.tokens_in, usage.tokens_out, usage.dollars())
}
