//! What to offer in place of a name that is not known.

const MAX_LISTED: usize = 12;
/// Or a large file full of slips would compare each with every name.
const MAX_COMPARED: usize = 500;

/// The known name that `word` is most likely a slip for.
pub(crate) fn closest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    let allowed = (word.len() / 3).clamp(1, 3);
    let comparable = known.into_iter().filter(|name| name.len().abs_diff(word.len()) <= allowed);
    let (distance, name) = comparable
        .take(MAX_COMPARED)
        .map(|name| (strsim::osa_distance(&word, &name.to_lowercase()), name))
        .min_by_key(|(distance, _)| *distance)?;
    (distance <= allowed && distance < word.len()).then_some(name)
}

pub(crate) fn is_one_edit_from(word: &str, name: &str) -> bool {
    word.len() <= name.len() + size_of::<char>() && strsim::osa_distance(word, name) == 1
}

/// The closest name, else the choices if they are few or `otherwise` is empty, else `otherwise`.
pub(crate) fn suggest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>, otherwise: &str) -> String {
    let known: Vec<_> = known.into_iter().collect();
    let most = if otherwise.is_empty() { usize::MAX } else { MAX_LISTED };
    let listed = (1..=most).contains(&known.len()).then(|| format!("use {}", one_of(&known)));
    correction(word, known, listed.as_deref().unwrap_or(otherwise))
}

pub(crate) fn one_of(names: &[&str]) -> String {
    match names {
        [first @ .., last] if !first.is_empty() => format!("`{}` or `{last}`", first.join("`, `")),
        _ => format!("`{}`", names.concat()),
    }
}

/// As [`suggest`], where a list of all the names would not help.
pub(crate) fn correction<'a>(
    word: &str,
    known: impl IntoIterator<Item = &'a str>,
    otherwise: &str,
) -> String {
    closest(word, known).map_or(otherwise.into(), |name| format!("did you mean `{name}`?"))
}
