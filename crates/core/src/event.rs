//! The journal's vocabulary. Stored runs must stay readable: add variants and defaulted fields only.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::approval::{Answer, Hold, Question, Witness};
use crate::board::Record;
use crate::budget::{Limit, Usage};
use crate::evidence::Evidence;
use crate::forge::Deed;
use crate::plan::{Account, Item};
use crate::remote::{Dispatch, Fleet};
use crate::{AttemptKey, Commit, Digest, Failure, Line, Output, StepKey, Value, Work};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    RunStarted(Start),
    /// Whatever was under way on this machine starts again, and failed steps get a new set of attempts.
    RunResumed,
    CancelRequested,
    /// A person set a limit for this run, in place of the plan's. A step's limit names the step.
    LimitSet {
        limit: Limit,
        step: Option<StepKey>,
        by: String,
    },
    AttemptStarted {
        at: AttemptKey,
        from: Work,
    },
    /// Parallel results are being merged, as the first attempt of a step that the engine adds.
    /// `before` is the step that waits for it; absent when an interrupted merge starts again.
    MergeStarted {
        at: AttemptKey,
        before: Option<String>,
        onto: Work,
        parts: Vec<Work>,
        /// The work is about to ship, so the plan's final checks are made on it. It may have one part.
        #[serde(default)]
        is_final: bool,
    },
    /// The step names a branch that only now can be looked up.
    Locating {
        at: AttemptKey,
    },
    Located {
        at: AttemptKey,
        line: Line,
    },
    /// The step is not run, because `Start::carried` has its work.
    Carried {
        at: AttemptKey,
    },
    /// For a doubt that only the run as a whole gives rise to.
    Held {
        at: AttemptKey,
        hold: Hold,
    },
    /// The step goes on as its rework with this index.
    Reworking {
        at: AttemptKey,
        index: usize,
    },
    Activity {
        at: AttemptKey,
        activity: Activity,
    },
    AttemptEnded {
        at: AttemptKey,
        output: Option<Output>,
        failure: Option<Failure>,
        usage: Usage,
    },
    CheckStarted {
        at: AttemptKey,
        index: usize,
        kind: String,
    },
    CheckEnded {
        at: AttemptKey,
        index: usize,
        kind: String,
        verdict: Verdict,
        evidence: Option<Evidence>,
    },
    RetryScheduled {
        at: AttemptKey,
        delay_ms: u64,
    },
    RetryDue {
        at: AttemptKey,
    },
    /// The steps below it start: a call's case, a copy for each item, or a loop's next round.
    Expanded {
        at: AttemptKey,
        #[serde(default)]
        case: usize,
        #[serde(default)]
        items: Vec<Item>,
    },
    /// The step's visit ended with a route to these steps.
    Rerouted {
        at: AttemptKey,
        to: Vec<String>,
    },
    Parked {
        at: AttemptKey,
        question: Question,
        work: Work,
    },
    Answered {
        at: AttemptKey,
        answer: Answer,
        witness: Witness,
    },
    /// A record, or a new version of one, as it stands on the run's board. It may come at any point.
    Posted {
        record: Arc<Record>,
    },
    /// The step's visit ends, and it waits for these records of its own.
    Blocked {
        at: AttemptKey,
        on: Vec<String>,
    },
    /// The step runs again because of these records, on its own work and that of the steps `onto`.
    Recalled {
        at: AttemptKey,
        about: Vec<String>,
        onto: Vec<StepKey>,
    },
    /// `work` is given only where no attempt supplied it.
    StepEnded {
        at: AttemptKey,
        outcome: Outcome,
        work: Option<Work>,
        /// Why no further attempt or route was taken.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        reason: Option<String>,
    },
    /// Every step has ended, and what they made is being gathered into results.
    Gathering,
    PublishStarted {
        results: Vec<Work>,
    },
    /// The results under the branch names they really got.
    Published {
        results: Vec<Work>,
    },
    PublishFailed {
        error: String,
    },
    RunEnded {
        status: Status,
    },
    /// A person takes the finished run further.
    Continued(Continuation),
    LandStarted {
        onto: Commit,
        commit: Commit,
    },
    Landed {
        by: String,
        branch: Option<String>,
        commit: Commit,
    },
    /// The run's files and pinned commits were removed.
    Cleaned,
}

/// Everything that is fixed when a run starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Start {
    pub run: String,
    pub pipeline: String,
    pub plan: Digest,
    /// The request, as typed.
    pub input: String,
    pub requester: String,
    pub simulated: bool,
    /// Gates that declare a default take it without asking.
    pub auto_approve: bool,
    pub sandbox: String,
    pub payers: Vec<Payer>,
    pub launch_branch: Option<String>,
    /// The revision that the user named to start from.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub base: Option<String>,
    /// `HEAD`, or what `base` named.
    pub head: Commit,
    /// Its origin is `head`, or a commit on top of it that holds the user's uncommitted work.
    pub line: Line,
    /// The lines of the plan's own steps whose branch and base are known from the start.
    pub step_lines: BTreeMap<String, Line>,
    /// The finished steps that are taken over from an earlier run, if all that they need is too.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub carried: BTreeMap<String, Carried>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub batch: Option<BatchItem>,
    /// Set if its attempts and checks go to workers.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fleet: Option<Fleet>,
    /// The name of the linked worktree that it was started in.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub worktree: Option<String>,
    /// Those that the carried steps were given.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<crate::Note>,
}

/// A run's place in a batch.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BatchItem {
    /// The same whenever one pipeline is run on one source.
    pub batch: String,
    pub source: String,
    /// What tells this item from the batch's others.
    pub item: Digest,
    /// How many items the batch had when this one started, the finished ones included.
    pub total: usize,
}

/// A step as an earlier run finished it. No approval is carried, and no hold is released.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Carried {
    pub run: String,
    pub input: Work,
    pub output: Output,
    /// One for each check, or none if the checks must be made again.
    pub verdicts: Vec<(Verdict, Option<Evidence>)>,
    /// Its writes to the forge, so that a queued one is carried out, and only once.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<Deed>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Continuation {
    pub by: String,
    pub note: String,
    /// The step that is given the note.
    pub to: String,
    /// The result with the person's own commits, on its base as that now stands.
    pub work: Work,
    /// The files in which those two conflict.
    pub conflicts: Vec<String>,
    /// The base already had the result, so its record has shipped.
    pub had_shipped: bool,
}

impl Start {
    /// For the plan's own steps; nothing for a value that only a run under way knows.
    pub fn value(&self, value: &Value) -> Option<String> {
        match value {
            Value::Input => Some(self.input.clone()),
            Value::RunId => Some(self.run.clone()),
            Value::LaunchBranch => Some(self.launch_branch.clone().unwrap_or_default()),
            Value::FeatureNumber => {
                let branch = self.launch_branch.as_deref().unwrap_or_default();
                let (number, rest) = branch.split_at(branch.bytes().take_while(u8::is_ascii_digit).count());
                let is_numbered = !number.is_empty() && rest.starts_with(['-', '_']);
                Some(if is_numbered { format!("{number:0>3}{rest}") } else { String::new() })
            }
            _ => None,
        }
    }

    /// The commit that holds the user's uncommitted work, if there was any.
    pub fn uncommitted(&self) -> Option<&Commit> {
        Some(&self.line.origin).filter(|origin| **origin != self.head)
    }
}

/// An account that pays for a run's agents.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Payer {
    pub provider: String,
    pub account: Account,
    /// Where its credential comes from, in words.
    pub source: String,
}

/// What happens while a step works.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Activity {
    /// The agent's own report, like `Tool`: a claim, not evidence.
    Said(String),
    Tool {
        name: String,
        target: String,
    },
    /// The answer to a question from the agent's hook.
    Permission {
        tool: String,
        target: String,
        refusal: Option<String>,
    },
    /// A request to the broker for anything but the model.
    Network {
        destination: String,
        refusal: Option<String>,
    },
    /// As the broker metered it. The status is 0 if the server was not reached.
    ModelCall {
        model: String,
        status: u16,
        usage: Usage,
    },
    /// What a reviewer took beyond its metered calls.
    Spent(Usage),
    Notice(String),
    Forge(Deed),
    Remote(Dispatch),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    /// A check that could not run has failed too.
    Failed(String),
    /// It passed, but in a way that needs a person. The agent is told once, and then the change is held.
    Doubtful(Hold),
    /// A reviewer refused, with these findings.
    Refused(String),
    /// A reviewer gave no verdict, for this reason.
    Undecided(String),
    /// It must wait for a rate limit or a budget.
    Postponed(Failure),
    Stopped,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Completed,
    Failed,
    /// It failed, and the plan says that this does not matter.
    Skipped,
    /// A step that it needs did not complete.
    Blocked,
    /// It failed, and a route took its work on.
    Diverted,
    /// No route led to it.
    Bypassed,
    /// A check found that there is nothing to do.
    Declined,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Completed,
    Failed,
    Cancelled,
    Rejected,
    /// Parked until a person answers.
    Waiting,
}

impl Event {
    /// The attempt that the event is about.
    pub fn at(&self) -> Option<&AttemptKey> {
        match self {
            Self::AttemptStarted { at, .. }
            | Self::MergeStarted { at, .. }
            | Self::Activity { at, .. }
            | Self::AttemptEnded { at, .. }
            | Self::CheckStarted { at, .. }
            | Self::CheckEnded { at, .. }
            | Self::RetryScheduled { at, .. }
            | Self::RetryDue { at }
            | Self::Expanded { at, .. }
            | Self::Locating { at }
            | Self::Located { at, .. }
            | Self::Carried { at }
            | Self::Held { at, .. }
            | Self::Reworking { at, .. }
            | Self::Rerouted { at, .. }
            | Self::Blocked { at, .. }
            | Self::Recalled { at, .. }
            | Self::Parked { at, .. }
            | Self::Answered { at, .. }
            | Self::StepEnded { at, .. } => Some(at),
            _ => None,
        }
    }
}
