//! From a file or a line to the requests behind it.

use std::path::Path;

use anyhow::Result;

use super::RECORDS;
use super::binding::commits_of;
use super::record::{Record, describe};
use super::verify::too_shallow;
use crate::Engine;
use crate::refusal::refuse;
use crate::repo::git::fields;

#[derive(serde::Serialize)]
pub struct Reason {
    pub request: String,
    pub requester: String,
    /// Who sent work back or took the run further, each with their words.
    pub notes: Vec<String>,
    pub date: String,
    pub run_id: String,
    pub simulated: bool,
    pub approvals: Vec<String>,
    /// The file changed after the last gate.
    pub unapproved: bool,
    pub record: String,
}

impl Engine {
    /// The recorded runs in `HEAD` that changed `file`, newest first, or the one that wrote its `line`.
    /// `file` is absolute.
    pub fn why(&self, file: &Path, line: Option<u32>) -> Result<Vec<Reason>> {
        let git =
            self.repo.git.configured("core.quotePath", Path::new("false")).with("GIT_LITERAL_PATHSPECS", "1");
        let unknown = |what: String| refuse(what, "name a file that is committed, as FILE or FILE:LINE");
        let listed =
            git.run(["ls-files".as_ref(), "--".as_ref(), file.as_os_str()]).text().unwrap_or_default();
        let Some(mut name) = listed.lines().next().filter(|_| !file.is_dir()).map(String::from) else {
            return Err(unknown(format!("git does not know the file {}", file.display())));
        };
        let mut author = None;
        if let Some(line) = line {
            let blame =
                git.run(["blame", "--porcelain", &format!("-L{line},{line}"), "--", &file.to_string_lossy()]);
            let blame = blame.text().map_err(|_| unknown(format!("{name} has no line {line}")))?;
            if self.is_shallow() && blame.lines().any(|line| line == "boundary") {
                return Err(too_shallow("that line"));
            }
            author = blame.split(' ').next().map(String::from);
            name = blame.lines().find_map(|line| line.strip_prefix("filename ")).unwrap_or(&name).into();
        }

        let search =
            git.run(["grep", "--no-color", "-lzF", "-e", &format!("- file: {name}"), "HEAD", "--", RECORDS]);
        let (found, mut reasons) = (search.finish(&[0, 1])?.stdout, Vec::new());
        for path in fields(&found).filter_map(|found| str::from_utf8(found).ok()?.strip_prefix("HEAD:")) {
            let record = Record::read(&git, "HEAD", path)?;
            let Some(record) = record.filter(|record| record.files().contains(name.as_str())) else {
                continue;
            };
            if let Some(author) = &author
                && !commits_of(&git, "HEAD", path, &record)?.is_some_and(|commits| commits.contains(author))
            {
                continue;
            }
            let said = record.fields();
            let automatic = said.all("approval").filter(|approval| approval.starts_with("automatic"));
            reasons.push(Reason {
                request: said.quotation.clone().unwrap_or_default(),
                requester: said.get("requester").into(),
                notes: said.all("note").map(String::from).collect(),
                date: said.get("date").into(),
                run_id: said.get("run").into(),
                simulated: said.get("simulated") != "false",
                approvals: automatic.map(String::from).chain(record.approvals().map(describe)).collect(),
                unapproved: said.all("unapproved").any(|path| path == name),
                record: path.into(),
            });
        }
        // A run's later parts have its date, and longer names.
        reasons.sort_by_key(|reason| {
            std::cmp::Reverse((reason.date.clone(), reason.record.len(), reason.record.clone()))
        });
        Ok(reasons)
    }
}
