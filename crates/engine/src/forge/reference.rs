//! The ways in which people and agents name a repository, an issue or a pull request.

use wavelock_core::forge::Forge;

use crate::text::pattern;

/// What follows the repository's name in `text`, which may start with its host or be its web address.
pub(super) fn within<'t>(text: &'t str, forge: &Forge) -> Option<&'t str> {
    let after = |text: &'t str, start: &str| {
        text.get(..start.len()).filter(|head| head.eq_ignore_ascii_case(start)).map(|_| &text[start.len()..])
    };
    let bare = after(text, "https://").or(after(text, "http://")).unwrap_or(text);
    let path = after(bare, &format!("{}/", forge.host)).or((bare == text).then_some(text))?;
    let rest = after(path, &forge.slug()).filter(|rest| !rest.contains("..") && !rest.contains('%'))?;
    let rest = rest.strip_prefix(".git").filter(|rest| rest.is_empty()).unwrap_or(rest);
    (rest.is_empty() || rest.starts_with(['/', '#', '!'])).then_some(rest)
}

pub(super) fn is_this_repo(text: &str, forge: &Forge) -> bool {
    matches!(within(text, forge), Some("" | "/"))
}

/// The number in `12`, `#12`, or the address of one of this repository's issues or pull requests.
pub(super) fn number(text: &str, forge: &Forge) -> Option<u64> {
    let rest = within(text, forge).unwrap_or(text);
    let places = ["#", "!", "/pull/", "/pulls/", "/issues/", "/-/issues/", "/-/merge_requests/"];
    match places.iter().find_map(|place| rest.strip_prefix(place)) {
        Some(tail) => tail.split(['/', '#', '?']).next()?.parse().ok(),
        None => text.parse().ok(),
    }
}

/// The numbers that a request gives as those of pull requests.
pub(super) fn numbers_in(request: &str, forge: &Forge) -> Vec<u64> {
    let words: Vec<_> = request.split(|c: char| c.is_whitespace() || "\"'(),;<>{}".contains(c)).collect();
    let words: Vec<_> =
        words.iter().map(|word| word.trim_matches(['.', ':'])).filter(|word| !word.is_empty()).collect();
    let introduces = pattern(r"(?i)^(pr|mr|request|number|pr_number)$");
    let is_meant = |at: usize| {
        let before = at.checked_sub(1).map(|before| words[before]);
        words[at].parse::<u64>().is_err()
            || words.len() == 1
            || before.is_some_and(|before| introduces.is_match(before) || is_this_repo(before, forge))
    };
    (0..words.len()).filter(|at| is_meant(*at)).filter_map(|at| number(words[at], forge)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_names_only_this_repositorys_pull_requests() {
        let forge =
            Forge { host: "github.com".into(), owner: "o".into(), repo: "r".into(), ..Forge::default() };
        for (request, expected) in [
            ("42", &[42][..]),
            ("O/R 42", &[42]),
            ("Answer https://github.com/o/r/pull/42/files, and #7.", &[42, 7]),
            (r#"{"number": 42}"#, &[42]),
            ("make 3 changes to PR 42", &[42]),
            ("https://github.com/o/r2/pull/42 other/r 42 other/r#42", &[]),
            ("https://example.com/o/r/pull/42 https://github.com/o/r/../x/pull/42", &[]),
        ] {
            assert_eq!(numbers_in(request, &forge), expected, "{request}");
        }
    }
}
