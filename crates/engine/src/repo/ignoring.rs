//! Which new files git ignores. Git decides, but is not started for paths that no rule could match.

use std::collections::{BTreeSet, HashMap};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::git::fields;
use super::plumbing::Plumbing;
use super::tree::path_of;
use crate::untrusted::Untrusted;

/// With more paths than this, git is quicker.
const FEW: usize = 50;

impl Plumbing {
    pub(crate) fn ignored(&self, root: &Path, paths: &[&Path]) -> Result<BTreeSet<PathBuf>> {
        if paths.is_empty() || paths.len() <= FEW && !self.may_ignore(root, paths).unwrap_or(true) {
            return Ok(BTreeSet::new());
        }
        // The prefix keeps a name that starts with a colon from being read as pathspec magic.
        let input: Vec<u8> =
            paths.iter().flat_map(|path| [b"./", path.as_os_str().as_bytes(), b"\0"].concat()).collect();
        let call = self.git.in_tree(root).run(["check-ignore", "--no-index", "-z", "--stdin"]).input(input);
        Ok(fields(&call.finish(&[0, 1])?.stdout).map(|path| path_of(&path[2..])).collect())
    }

    fn may_ignore(&self, root: &Path, paths: &[&Path]) -> Result<bool> {
        let mut below = HashMap::<_, Vec<_>>::new();
        for path in paths {
            path.ancestors()
                .skip(1)
                .for_each(|dir| below.entry(dir).or_default().push(path.to_string_lossy()));
        }
        for (dir, paths) in below {
            let mut files = Vec::from_iter(Untrusted::new(root).read(&dir.join(".gitignore"))?);
            if dir == Path::new("") {
                files.push(fs_err::read(self.git.dir.join("info/exclude"))?);
            }
            for file in files {
                if str::from_utf8(&file)?.lines().any(|rule| paths.iter().any(|path| may_match(rule, path))) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}

/// A path that a rule matches holds the plain text at each end of the rule.
fn may_match(rule: &str, path: &str) -> bool {
    let rule = rule.trim_start_matches('\u{feff}').split('\0').next().unwrap_or_default();
    let mut plain = rule.split(['*', '?', '[', ']', '\\']);
    let mut ends = [plain.next(), plain.next_back()].into_iter().flatten();
    !rule.is_empty() && ends.all(|end| path.contains(end.trim_matches(['/', ' ', '\r'])))
}

#[test]
fn git_is_asked_about_every_path_that_it_would_ignore() {
    let ignored = [
        ("*.pyc", "a/b.pyc"),
        ("/target/", "target/x"),
        ("\u{feff}build  \r", "build/x"),
        ("[Bb]in/", "Bin/x"),
        ("a/**/b", "a/b"),
        ("\\#note\\ ", "#note "),
        ("[[:digit:]x]?.log", "12.log"),
        ("cut\0short", "cut"),
        ("*", "x"),
    ];
    assert_eq!(ignored.iter().find(|(rule, path)| !may_match(rule, path)), None);
    assert!(!["*.pyc", "/target/", "[Bb]in/", "# src", ""].iter().any(|rule| may_match(rule, "src/a.rs")));
}
