//! The contracts on what a step changed.

use wavelock_core::Pattern;
use wavelock_core::plan::{SourceDiff, TestCount};

use crate::path_glob;
use crate::yaml::Node;

const TEST_FILES: &[&str] = &["*_test.go", "test_*.py", "*_test.py", "*.test.*", "*.spec.*", "*.rs"];

/// In Go, Python, JavaScript and Rust.
const TEST: &str = r"^func (Test|Example|Benchmark|Fuzz)|^\s*((async )?def test|(it|test)(\.(each|concurrent))?\(|#\[(\w+::)?test[\](])";

/// These name the commit before an agent's last one. What they mean is the step's start.
const OWN_START: &[&str] = &["HEAD", "HEAD~", "HEAD~1", "HEAD^"];

pub(super) fn test_count(contract: &Node) -> TestCount {
    let mut files = patterns(contract.get("test_file_pattern"));
    if files.is_empty() {
        files.extend(TEST_FILES.iter().copied().filter_map(pattern));
    }
    TestCount {
        files,
        test: contract.get("test_func_pattern").text().unwrap_or(TEST).into(),
        max_deletions: contract.get("max_test_deletions").number().unwrap_or_default() as usize,
        base: contract.get("base_ref").text().filter(|base| !OWN_START.contains(base)).map(String::from),
        is_baseline: contract.get("type").text() == Some("test_count_baseline"),
    }
}

pub(super) fn source_diff(contract: &Node) -> SourceDiff {
    SourceDiff {
        min_files: contract.get("min_files").positive().map_or(1, |count| count as usize),
        files: contract.get("glob").text().and_then(pattern).unwrap_or_else(Pattern::everything),
        exclude: patterns(contract.get("exclude")),
        is_append_only: contract.get("append_only").is_true(),
        pending_mark: contract.get("pending_mark").text().map(String::from),
    }
}

fn patterns(list: &Node) -> Vec<Pattern> {
    list.items().iter().filter_map(Node::text).filter_map(pattern).collect()
}

/// A name without a slash matches at any depth, even if it has no wildcard.
fn pattern(written: &str) -> Option<Pattern> {
    path_glob::pattern(&format!("{}{written}", if written.contains('/') { "" } else { "**/" }))
}
