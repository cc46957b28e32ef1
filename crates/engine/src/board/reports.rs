//! The views that set a wave's board beside its agents' markers. They inform the closure roles, and no gate reads them.

use serde_json::{Value, json};
use wavelock_core::board::{Charter, Kind, Member, Record};
use wavelock_core::claims::{Marker, Markers};
use wavelock_core::event::Outcome;
use wavelock_core::{Node, Phase, Run, StepKey};

use super::views::{Sheet, section};

struct Agent<'a> {
    member: &'a Member,
    node: Option<&'a Node>,
    /// From the end of its final message.
    markers: Markers,
}

struct Wave<'a> {
    charter: &'a Charter,
    sheet: &'a Sheet,
    agents: Vec<Agent<'a>>,
}

pub(super) fn all(charter: &Charter, sheet: &Sheet, run: Option<&Run>, stem: &str) -> Vec<(String, String)> {
    let agents = charter.members.iter().map(|member| {
        let node = member.steps.last().and_then(|step| run?.node(&StepKey::top(step)));
        let output = node.and_then(|node| node.output.as_ref());
        Agent { member, node, markers: Markers::read(output.map_or("", |output| &output.message)) }
    });
    let wave = Wave { charter, sheet, agents: agents.collect() };
    let (integration, security) = (wave.integration(), wave.security());
    let texts = [("integration", &integration), ("security", &security)];
    let texts = texts.map(|(dir, data)| (format!("{dir}/{stem}.md"), markdown(data)));
    let data = [
        ("ledger", wave.ledger()),
        ("docs-queue", wave.docs_queue()),
        ("integration", integration),
        ("security", security),
    ];
    data.map(|(dir, data)| (format!("{dir}/{stem}.json"), format!("{data:#}\n")))
        .into_iter()
        .chain(texts)
        .collect()
}

fn markdown(data: &Value) -> String {
    let part = |(key, value): (&String, &Value)| {
        let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
        section(
            key,
            items.iter().map(|item| format!("- {}", item.as_str().map_or(item.to_string(), String::from))),
        )
    };
    data.as_object().into_iter().flatten().map(part).collect()
}

impl Agent<'_> {
    fn says(&self, kind: &str, key: &str) -> &str {
        self.markers.all(kind).next_back().map_or("", |marker| marker.get(key))
    }

    fn state(&self) -> &'static str {
        match self.node.map(|node| (&node.phase, node.is_blocked())) {
            Some((_, true)) => "blocked",
            None | Some((Phase::Waiting, _)) => "planned",
            Some((Phase::Ended(Outcome::Completed), _)) => "done",
            Some((Phase::Ended(_), _)) => "failed",
            Some(_) => "in_progress",
        }
    }
}

impl Wave<'_> {
    fn ledger(&self) -> Value {
        let of_agents = self.agents.iter().map(|agent| {
            json!({"id": agent.member.id, "owner": agent.member.id, "kind": agent.member.role, "state": agent.state(),
                "proofState": agent.says("wave-proof", "state"), "docState": agent.says("wave-doc-delta", "state"),
                "artifactRefs": agent.member.owned, "runtime": agent.node.and_then(Node::executor).map(|it| it.runtime.name())})
        });
        let of_promotions = self.charter.promotions.iter().map(|(id, level)| {
            let mut owners = self.agents.iter().filter(|agent| agent.member.components.contains(id));
            let state = if owners.all(|agent| agent.state() == "done") { "done" } else { "planned" };
            json!({"id": format!("component:{id}"), "title": format!("{id} to {level}"), "kind": "component", "state": state})
        });
        let of_records = self.sheet.blocking.iter().map(|record| {
            json!({"id": record.id, "title": record.summary, "owner": record.assignees.first(), "kind": record.kind,
                "state": record.status, "priority": record.priority, "dependsOn": record.depends_on, "artifactRefs": record.artifact_refs})
        });
        let phase =
            match self.agents.iter().find(|agent| agent.state() != "done").map(|agent| &*agent.member.role) {
                _ if self.sheet.blocking.iter().any(Record::is_question) => "clarifying",
                _ if !self.sheet.blocking.is_empty() => "blocked",
                _ if self.agents.iter().all(|agent| agent.state() == "planned") => "planned",
                None => "completed",
                Some(role @ ("design" | "cont-eval")) => role,
                Some("security") => "security-review",
                Some("integration") => "integrating",
                Some("documentation") => "docs-closure",
                Some("cont-qa") => "cont-qa-closure",
                Some(_) => "running",
            };
        json!({"phase": phase, "tasks": Vec::from_iter(of_agents.chain(of_promotions).chain(of_records))})
    }

    fn docs_queue(&self) -> Value {
        let steward = self.charter.members.iter().find(|it| it.role == "documentation").map(|it| &it.id);
        let mut items = Vec::new();
        for agent in &self.agents {
            let (id, named) = (&agent.member.id, agent.says("wave-doc-delta", "paths").split(','));
            let mut paths: Vec<_> = named.map(str::trim).filter(|path| !path.is_empty()).collect();
            let (kind, owner) = match agent.says("wave-doc-delta", "state") {
                "owned" => ("owned-doc", Some(id)),
                "shared-plan" => ("shared-plan", steward),
                _ => continue,
            };
            if paths.is_empty() && kind == "shared-plan" {
                paths.extend(self.charter.shared_docs.iter().map(|path| path.as_str()));
            }
            items.extend(paths.iter().map(|path| {
                json!({"id": format!("{id}:{kind}:{path}"), "kind": kind, "agentId": id, "ownerAgentId": owner, "path": path})
            }));
        }
        let needs_notes = items.iter().any(|item| item["kind"] == "shared-plan");
        items.extend(self.charter.promotions.iter().map(|(id, level)| {
            json!({"id": format!("component:{id}"), "kind": "component-matrix", "ownerAgentId": steward,
                "summary": format!("set currentLevel of {id} to {level}")})
        }));
        json!({"items": items, "releaseNotesRequired": needs_notes})
    }

    /// The markers of a kind that pass a test, each with its agent.
    fn marked(&self, kind: &str, test: fn(&Marker) -> bool) -> Vec<String> {
        let of_agent = |agent: &Agent| {
            let found = agent.markers.all(kind).filter(|marker| test(marker));
            found.map(|marker| format!("{}: {marker}", agent.member.id)).collect::<Vec<_>>()
        };
        self.agents.iter().flat_map(of_agent).collect()
    }

    fn integration(&self) -> Value {
        let open = |test: &dyn Fn(&Record) -> bool| {
            let records = self.sheet.blocking.iter().chain(&self.sheet.notes).filter(|record| test(record));
            records.map(Record::to_string).collect::<Vec<_>>()
        };
        let mentions = |record: &Record, words: &str| {
            let text = format!("{} {}", record.summary, record.detail).to_lowercase();
            words.split(' ').any(|word| text.contains(word))
        };
        let conflicts = open(&|it| it.kind == Kind::Claim && mentions(it, "conflict contradict"));
        let blockers = open(&Record::is_blocking);
        let unmet =
            ["wave-proof", "wave-component"].map(|kind| self.marked(kind, |it| it.get("state") == "gap"));
        let gaps = [unmet.concat(), self.marked("wave-gap", |it| it.get("kind") != "docs")].concat();
        let is_risk = |it: &Marker| !matches!(it.get("state"), "healthy" | "conformant" | "action-complete");
        let risks = ["deploy-status", "infra-status"].map(|kind| self.marked(kind, is_risk)).concat();
        let stewards = self.agents.iter().filter(|agent| agent.member.role == "integration");
        let stated =
            stewards.map(|agent| agent.says("wave-integration", "state")).find(|state| !state.is_empty());
        let is_clear = [&conflicts, &blockers, &gaps, &risks].iter().all(|found| found.is_empty());
        json!({
            "recommendation": stated.unwrap_or(if is_clear { "ready-for-doc-closure" } else { "needs-more-work" }),
            "openClaims": open(&|it| it.kind == Kind::Claim),
            "conflictingClaims": conflicts,
            "unresolvedBlockers": blockers,
            "changedInterfaces": open(&|it| mentions(it, "interface contract api schema migration signature")),
            "crossComponentImpacts": open(&|it| it.readers.iter().any(|reader| *reader != it.agent_id)),
            "proofGaps": gaps,
            "docGaps": self.marked("wave-gap", |it| it.get("kind") == "docs"),
            "deployRisks": risks,
            "securityState": self.security()["overallState"],
            "dependencies": open(&|it| it.dependency.is_some()),
        })
    }

    fn security(&self) -> Value {
        let reviewers = || self.agents.iter().filter(|agent| agent.member.role == "security");
        let state = |agent: &'_ Agent| {
            ["blocked", "concerns", "clear"]
                .into_iter()
                .find(|it| *it == agent.says("wave-security", "state"))
                .unwrap_or("pending")
        };
        let count =
            |agent: &Agent, key| u64::from(agent.says("wave-security", key).parse::<u32>().unwrap_or(0));
        let worst = ["blocked", "pending", "concerns", "clear"]
            .into_iter()
            .find(|it| reviewers().any(|agent| state(agent) == *it));
        let total = |key| reviewers().map(|agent| count(agent, key)).sum::<u64>();
        let agents = reviewers().map(|agent| {
            json!({"agentId": agent.member.id, "state": state(agent), "findings": count(agent, "findings"), "approvals": count(agent, "approvals")})
        });
        json!({"overallState": worst.unwrap_or("not-applicable"), "totalFindings": total("findings"),
            "totalApprovals": total("approvals"), "agents": Vec::from_iter(agents)})
    }
}
