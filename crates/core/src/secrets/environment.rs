//! Which environment variables hold secrets.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;

const WORDS: [&str; 8] = ["KEY", "KEYS", "PASS", "PAT", "PWD", "SECRETS", "TOKENS", "CREDENTIALS"];
/// These count at the end of a word too, as in `PGPASSWORD`.
const ENDINGS: [&str; 7] = ["APIKEY", "TOKEN", "SECRET", "PASSWORD", "PASSWD", "PASSPHRASE", "CREDENTIAL"];
/// A name that ends in one of these says where a secret is or what it is called.
const POINTERS: [&str; 7] = ["FILE", "PATH", "DIR", "NAME", "ID", "URL", "ENDPOINT"];

pub(super) fn secrets(env: &BTreeMap<String, String>) -> Vec<(String, String)> {
    let mut found = Vec::new();
    for (name, value) in env {
        let mut values = Vec::from_iter(names_secret(name).then(|| value.clone()));
        for password in value.split("://").skip(1).filter_map(password) {
            values.extend([password.into(), percent_decode_str(password).decode_utf8_lossy().into()]);
        }
        values.dedup();
        found.extend(values.into_iter().filter(|value| !is_plain(value)).map(|value| (name.clone(), value)));
    }
    found
}

fn names_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let words: Vec<_> = name.split(|c: char| !c.is_ascii_alphabetic()).collect();
    let is_secret = |word: &&str| WORDS.contains(word) || ENDINGS.iter().any(|ending| word.ends_with(ending));
    (words.iter().any(is_secret) || name.ends_with("_AUTH"))
        && !words.last().is_some_and(|last| POINTERS.contains(last))
        && !words.contains(&"PUBLIC")
        && !name.starts_with("GIT_CONFIG_KEY_")
        && name != "PWD"
}

fn password(after_scheme: &str) -> Option<&str> {
    let authority = after_scheme.split(['/', ' ']).next()?;
    Some(authority.rsplit_once('@')?.0.split_once(':')?.1)
}

fn is_plain(value: &str) -> bool {
    let all = |test: fn(u8) -> bool| value.bytes().all(test);
    let any = |test: fn(u8) -> bool| value.bytes().any(test);
    // One base64 key in 64 starts with a slash.
    let is_base64 = value.len() >= 32
        && all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
        && any(|byte| byte.is_ascii_uppercase())
        && any(|byte| byte.is_ascii_digit());
    let is_path = ["/", "~/", "./", "../"].iter().any(|start| value.starts_with(start)) && !is_base64;
    let is_number = all(|byte| byte.is_ascii_digit() || byte == b'.');
    let is_word = all(|byte| byte.is_ascii_alphabetic())
        && (all(|byte| byte.is_ascii_uppercase())
            || value.bytes().skip(1).all(|byte| byte.is_ascii_lowercase()));
    value.len() < super::SHORTEST || is_path || value.len() < 16 && (is_number || is_word)
}
