//! The keys of a scenario.

use crate::shape::Shape::{self, Choice, Count, List, Map, OneOrList, OrMap, Text};
use crate::shape::keys;

pub(crate) const FILE: Shape = keys! {
    Optional "pipeline": Text, "the pipeline that `wave test` runs";
    Optional "wave": Text, "or the wave, as `wave-N` or `LANE/wave-N`";
    Optional "extends": Text, "a scenario beside this one, of which it takes all but `expect`";
    Optional "request": Text, "what is asked for";
    Optional "flags": List(&Text), "those of `wave run` that choose steps, models and adapters";
    Optional "start": Choice(&["project", "empty"]), "the working tree, or only Wavelock's own files in it; `project` by default";
    Optional "files": Map(&Text), "the text of files to put over that, by path";
    Optional "steps": Map(&OneOrList(&SCENE)), "a scene, or one for each start, by a step's name or `STEP.review`";
    Optional "answers": Map(&OneOrList(&OrMap(&Choice(&["approve", "reject"]), &ANSWER))), "what a person answers, in turn, by the name of the step that waits or `holds`";
    Optional "expect": EXPECT, "what must come of it";
};

const SCENE: Shape = keys! {
    Optional "run": Text, "shell code that plays the agent's work";
    Optional "write": Map(&Text), "the text of files to write first, by path";
    Optional "say": Text, "the agent's final message";
    Optional "pass": Text, "a reviewer passes the work, with this summary";
    Optional "refuse": Text, "a reviewer refuses the work, for this reason";
};

const ANSWER: Shape = keys! {
    Optional "approve": Text, "approves, with this note";
    Optional "choose": Text, "takes the gate's choice with this key";
    Optional "send_back": Text, "sends the work back, with this note";
    Optional "to": Text, "for `send_back`, the step; by default the last that changed files";
    Optional "reject": Text, "ends the run, for this reason";
    Optional "respond": Text, "answers the question that the step's agent has put to a person";
};

const EXPECT: Shape = keys! {
    Optional "result": Choice(&["completed", "failed", "rejected", "waiting", "declined"]), "how the run ends; `completed` by default";
    Optional "route": List(&OneOrList(&Text)), "every start of the steps that it names, in order; those in an inner list in any order";
    Optional "steps": Map(&OrMap(&OUTCOME, &STEP)), "how steps end, by name";
    Optional "files": Map(&OrMap(&Choice(&["absent", "changed", "unchanged"]), &CONTENT)), "files of the result, by path";
    Optional "artifacts": Map(&OrMap(&Choice(&["absent"]), &CONTENT)), "artifacts, as `STEP/NAME`";
    Optional "held": List(&Text), "the steps whose work is held; none by default";
};

const OUTCOME: Shape =
    Choice(&["completed", "failed", "skipped", "blocked", "diverted", "declined", "waiting", "unreached"]);

const STEP: Shape = keys! {
    Optional "outcome": OUTCOME, "how it ends";
    Optional "attempts": Count, "how often it starts";
    Optional "refusals": Count, "how often a reviewer refuses its work";
    Optional "failure": Text, "text in one of its failures";
};

const CONTENT: Shape = keys! {
    Optional "contains": OneOrList(&Text), "text that it has";
    Optional "lacks": OneOrList(&Text), "text that it does not have";
    Optional "is": Text, "its whole text, blanks at the end aside";
};
