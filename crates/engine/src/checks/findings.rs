//! Findings, each of which must quote the line that it names.

use anyhow::Result;
use serde::{Deserialize, Serialize};
use wavelock_core::event::Verdict;
use wavelock_core::evidence::Evidence;
use wavelock_core::{Commit, Digest, RelPath, StoredArtifact};
use wavelock_formats::schema::json_in;

use super::marks::{confirmed, legend, mark, part_without_marks, without_marks};
use super::{Judged, own_artifact, work_of};
use crate::attempt::Resolver;
use crate::text::{head, words};
use crate::workshop::Workshop;

/// A shorter part of a line could be found almost anywhere.
const MIN_PART: usize = 20;

pub(super) const INSTRUCTIONS: &str = r#"The engine opens each finding's file, and refuses it unless `code` is that line. The form is {"summary": "...", "findings": [{"file": "src/a.py", "line": 12, "code": "that line", "severity": "...", "title": "...", "detail": "..."}]}"#;

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct FindingsCheck {
    content: Option<Digest>,
    commit: Commit,
    /// The artifact that is made for people.
    report: Option<String>,
}

#[derive(Default, Deserialize)]
struct Findings {
    #[serde(default)]
    summary: String,
    findings: Vec<Finding>,
}

#[derive(Deserialize)]
struct Finding {
    file: String,
    line: usize,
    code: String,
    #[serde(default)]
    severity: String,
    #[serde(default)]
    title: String,
    #[serde(default)]
    detail: String,
}

impl FindingsCheck {
    pub(super) fn new(resolver: &Resolver, artifact: &str, report: Option<String>) -> Result<Self> {
        let content = own_artifact(resolver, artifact).ok().map(|artifact| artifact.digest.clone());
        Ok(Self { content, commit: work_of(resolver.node)?.commit.clone(), report })
    }

    pub(super) fn run(&self, workshop: &Workshop) -> Result<Judged> {
        let content = self.content.as_ref().map(|digest| workshop.files.read(digest)).transpose()?;
        let content = String::from_utf8_lossy(content.as_deref().unwrap_or_default());
        let (Findings { summary, findings }, mut faults) =
            match serde_json::from_str(json_in(&content).unwrap_or(&content)) {
                Ok(read) => (read, Vec::new()),
                Err(fault) => (Findings::default(), vec![format!("the findings cannot be read: {fault}")]),
            };
        let is_read = faults.is_empty();
        let name = |finding: &Finding| {
            format!("{}:{}", self.commit, RelPath::new(&finding.file).unwrap_or_default())
        };
        let files = workshop.plumbing.git.read_files(&findings.iter().map(name).collect::<Vec<_>>())?;
        let mut sections = vec![part_without_marks(summary.trim())];
        for (finding, file) in findings.iter().zip(files) {
            // A secret was masked in the finding, so it is in the file too.
            let file =
                file.map(|content| workshop.broker.secrets.mask_text(&String::from_utf8_lossy(&content)));
            let fault = finding.fault(file.as_deref());
            sections.push(finding.section(fault.is_none()));
            faults.extend(fault.map(|fault| format!("{}:{}: {fault}", finding.file, finding.line)));
        }
        let summary = match is_read {
            true => format!(
                "{} of {} findings quote the line that they name",
                findings.len() - faults.len(),
                findings.len()
            ),
            false => "the findings could not be read".into(),
        };
        sections.push(legend(&format!(
            "{summary}, at commit {:.12}. What they say of it is the agent's opinion.",
            self.commit
        )));
        let mut evidence = Evidence::saying(summary);
        if let Some(name) = &self.report {
            let text = sections.join("\n\n").trim_start().to_owned() + "\n";
            let (digest, size) = (workshop.files.store(text.as_bytes())?, text.len() as u64);
            let report = StoredArtifact { digest, size, kind: "markdown".into(), path: None, written: true };
            evidence.artifacts.insert(name.clone(), report);
        }
        let verdict =
            if faults.is_empty() { Verdict::Passed } else { Verdict::Failed(head(&faults.join("\n"), 8000)) };
        Ok(Judged { verdict, evidence: Some(evidence) })
    }
}

impl Finding {
    fn fault(&self, file: Option<&str>) -> Option<String> {
        let Some(file) = file else {
            return Some("there is no such file; give its path from the project's root".into());
        };
        let lines: Vec<_> = file.trim_start_matches('\u{feff}').lines().map(words).collect();
        let quoted: Vec<_> = self.code.trim().lines().map(words).collect();
        if quoted.is_empty() {
            return Some("`code` is empty; copy the line into it".into());
        }
        let starts_at = |line: &usize| match (lines.get(line.wrapping_sub(1)..), &quoted[..]) {
            (Some([first, ..]), [part]) if part.len() >= MIN_PART => first.contains(part),
            (rest, _) => rest.is_some_and(|rest| rest.starts_with(&quoted)),
        };
        if starts_at(&self.line) {
            return None;
        }
        let nearest = (1..=lines.len()).filter(starts_at).min_by_key(|line| line.abs_diff(self.line));
        Some(match (nearest, lines.get(self.line.wrapping_sub(1))) {
            (Some(line), _) => format!("that code is at line {line}"),
            (_, Some(line)) => format!("`code` must be that whole line, which is `{}`", head(line, 300)),
            _ => format!("the file has {} lines, counted from 1", lines.len()),
        })
    }

    fn section(&self, is_confirmed: bool) -> String {
        let [file, severity, title] =
            [&self.file, &self.severity, &self.title].map(|text| without_marks(&words(text)));
        let place = match is_confirmed {
            true => confirmed(&file, self.line),
            false => mark(&format!("NOT CONFIRMED: {file}:{}", self.line)),
        };
        let heading = if severity.is_empty() { title } else { format!("{severity}: {title}") };
        let code = self
            .code
            .trim_end()
            .replace(['⟦', '⟧'], "?")
            .replace(|c: char| c.is_control() && !"\n\t".contains(c), "");
        let code = code.replace('\n', "\n    ");
        format!("## {heading}\n\n{place}\n\n    {code}\n\n{}", part_without_marks(self.detail.trim()))
            .trim_end()
            .into()
    }
}
