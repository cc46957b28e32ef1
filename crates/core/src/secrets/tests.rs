use base64::Engine as _;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use proptest::collection::vec;
use proptest::prelude::{any, prop_assert, prop_assert_eq, proptest};
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use super::Secrets;

const VALUE: &str = "n0t/so>>>s?mple \"pa\\ss\" 100%é😀";
const PIN: &str = "73619052";

fn secrets() -> Secrets {
    let known = [("DB", VALUE), ("PIN", PIN), ("TAIL", "bad-tail9\\"), ("SHORT", "1234567")];
    Secrets::new(known.map(|(name, value)| (name.into(), value.into())))
}

fn noise(length: usize) -> String {
    "q7Rm2XvK9pLd4WzT8cHn".chars().cycle().take(length).collect()
}

fn tokens() -> Vec<(&'static str, String)> {
    let shapes = [
        ("anthropic key", "sk-ant-api03-", 95),
        ("openai key", "sk-proj-", 156),
        ("openai key", "sk-", 48),
        ("google api key", "AIza", 35),
        ("github token", "ghp_", 36),
        ("github token", "github_pat_", 82),
        ("gitlab token", "glpat-", 20),
        ("slack token", "xoxb-1234-5678-", 24),
        ("stripe key", "sk_live_", 24),
        ("npm token", "npm_", 36),
        ("pypi token", "pypi-AgE", 150),
        ("hugging face token", "hf_", 34),
    ];
    let aws = ("aws access key id", format!("AKIA{}", noise(16).to_uppercase()));
    shapes
        .iter()
        .map(|(name, prefix, length)| (*name, format!("{prefix}{}", noise(*length))))
        .chain([aws])
        .collect()
}

fn armour(edge: &str) -> String {
    format!("-----{edge} RSA PRIVATE KEY-----")
}

fn private_key() -> String {
    [armour("BEGIN"), noise(64), noise(64), noise(6) + "==", armour("END")].join("\n")
}

fn wrap(text: &str, columns: usize) -> String {
    text.as_bytes().chunks(columns).map(|line| format!("{}\n", str::from_utf8(line).unwrap())).collect()
}

#[test]
fn a_known_value_is_found_in_each_encoding() {
    let percent =
        percent_encoding::utf8_percent_encode(VALUE, percent_encoding::NON_ALPHANUMERIC).to_string();
    let escaped = |text: &str| {
        json!(text).to_string().strip_prefix('"').unwrap().strip_suffix('"').unwrap().to_string()
    };
    for form in [
        VALUE.into(),
        hex::encode(VALUE),
        hex::encode_upper(VALUE),
        percent.replace("%20", "+").replace("%2F", "/").replace("%3E", "%3e"),
        percent,
        escaped(VALUE),
        escaped(&escaped(VALUE)),
        escaped(VALUE).replace('/', r"\/").replace('>', r"\u003e").replace('😀', r"\ud83d\ude00"),
    ] {
        assert_eq!(secrets().mask_text(&format!("a={form};")), "a=[masked DB];", "{form}");
    }
    let near_miss = format!("1234567 {}", VALUE.replace("100", "101"));
    assert_eq!(secrets().mask_text(&near_miss), near_miss);
}

#[test]
fn base64_is_found_wherever_it_starts_and_wraps() {
    let secrets = secrets();
    for (offset, columns) in (0..120).flat_map(|offset| [(offset, 64), (offset, 76), (offset, 999)]) {
        for engine in [STANDARD, URL_SAFE] {
            let encode = |value| wrap(&engine.encode(format!("{}{value}\n", noise(offset))), columns);
            let (text, honest) = (encode(VALUE), encode("nothing that anyone would want to hide"));
            let masked = secrets.mask_text(&text);
            assert!(masked.contains("[masked DB]"), "{text}");
            assert_eq!(masked.lines().count(), text.lines().count());
            assert!(secrets.mask_text(&json!(text).to_string()).contains("[masked DB]"), "{text}");
            assert_eq!(secrets.mask_text(&honest), honest);
        }
    }
}

#[test]
fn tokens_are_found_by_shape_but_not_inside_words() {
    for (name, token) in tokens() {
        for before in ["", "KEY=", r"one\n", r"one\\n", r"\u0020", "key%3D", "\x1b[1;31m", "-"] {
            assert_eq!(
                secrets().mask_text(&format!("{before}{token}.")),
                format!("{before}[masked {name}].")
            );
        }
        assert!(!secrets().is_added(b"", format!("ta{token}").as_bytes()), "{token}");
    }
}

#[test]
fn a_token_that_runs_into_a_known_value_takes_it_along() {
    assert_eq!(secrets().mask_text(&format!("{}{VALUE}.", tokens()[0].1)), "[masked anthropic key].");
}

#[test]
fn look_alikes_pass() {
    for text in [
        "task-ant-colony-optimisation-with-a-rather-long-branch-name sk-learn".into(),
        "sk-ant-api03-put-your-own-key-here-before-you-start npm_config_registry hf_hub_download".into(),
        format!("ghp_{} AKIA{}", "x".repeat(36), "IOSFODNN7EXAMPLE"),
        format!("checksum = \"{}\"\nintegrity sha512-{}==", hex::encode(noise(32)), noise(86)),
        format!("const HEADER: &str = \"{}\";\nlet id = \"{}\";", armour("BEGIN"), noise(64)),
        format!("{}\n...\n{}\n", armour("BEGIN"), armour("END")),
        format!("{} since commit {}", armour("BEGIN"), hex::encode(noise(20))),
        private_key().replace("RSA PRIVATE", "PUBLIC"),
    ] {
        assert_eq!(secrets().mask_text(&text), text);
    }
}

#[test]
fn a_private_key_goes_with_its_body() {
    let key = private_key();
    assert_eq!(secrets().mask_text(&format!("a {key} b")), "a [masked private key]\n\n\n\n b");
    assert_eq!(secrets().mask_text(&json!({"key": key}).to_string()), r#"{"key":"[masked private key]"}"#);
    for form in [
        json!(json!(key).to_string()).to_string(),
        json!(key.lines().collect::<Vec<_>>()).to_string(),
        key.replace('\n', "\r\n    12\t"),
        key.replace('\n', "\\n\" +\n    \""),
        key.replacen('\n', "\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,0A1B\n\n", 1),
        key[..130].into(),
    ] {
        assert!(!secrets().mask_text(&form).contains(&noise(6)), "{form}");
    }
}

#[test]
fn masking_breaks_no_escape_or_number() {
    let line = format!(r#"{{"a":"\bad-tail9\"","n":{PIN},"s":"{PIN}"}}"#);
    assert_eq!(secrets().mask_text(&line), r#"{"a":"[masked TAIL]","n":99999999,"s":"[masked PIN]"}"#);
}

#[test]
fn only_a_new_secret_counts_as_added() {
    let is_added = |before: &str, after: &str| secrets().is_added(before.as_bytes(), after.as_bytes());
    let (old, new, key) = (&tokens()[4].1, format!("ghp_{}", noise(37)), private_key());
    assert!(
        is_added("", old) && is_added(old, &new) && is_added(old, VALUE) && is_added(&armour("BEGIN"), &key)
    );
    assert!(!is_added(old, &format!("moved\n{old}")) && !is_added(old, ""));
    assert!(!is_added(&key, &key.replace('\n', "\n  ")));
}

#[test]
fn the_environment_is_judged_by_name_and_value() {
    let slashed = format!("/{}", noise(39));
    let secret = [
        ("AWS_SECRET_ACCESS_KEY", slashed.as_str()),
        ("PGPASSWORD", "correct-horse-battery"),
        ("gh_token", "hunter2hunter2"),
    ];
    let plain = [
        ("KEYBOARD", "us-intl-2024"),
        ("TOKENIZERS_CACHE", "cache-v2-large"),
        ("SSH_KEY", "/home/me/.ssh/id_ed25519"),
        ("MAX_TOKENS", "100000000"),
        ("PASSWORD", "postgres"),
        ("GIT_CONFIG_KEY_0", "safe.directory"),
        ("SITE", "https://me@example.com:8443/a:b12345678@c"),
    ];
    let found = |pairs: &[(&str, &str)]| {
        let env = pairs.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        Secrets::in_environment(&env).into_iter().map(|(_, value)| value).collect::<Vec<_>>()
    };
    assert_eq!(found(&secret), secret.map(|(_, value)| value));
    assert_eq!(found(&plain), [""; 0]);
    assert_eq!(found(&[("DB", "postgres://me:p%40ss-w0rd@db/app")]), ["p%40ss-w0rd", "p@ss-w0rd"]);
}

#[test]
fn an_ordinary_line_is_passed_on_at_once() {
    let secrets = secrets();
    let mut masker = secrets.masker();
    let endings = (b' '..=b'~').map(|last| format!("ends in {}\n", char::from(last)));
    for line in endings.chain([format!("{}\n", json!({"text": armour("BEGIN")})), "see sk-ant-\n".into()]) {
        assert_eq!(masker.push(line.as_bytes()), line.as_bytes());
    }
}

#[test]
fn what_is_held_back_is_bounded() {
    let secrets = secrets();
    for opening in ["sk-ant-".into(), armour("BEGIN") + "\n"] {
        let mut masker = secrets.masker();
        masker.push(opening.as_bytes());
        for _ in 0..100 {
            masker.push(noise(1000).as_bytes());
            assert!(masker.buffer.len() < 33 * 1024);
        }
    }
}

fn pieces() -> Vec<String> {
    let small = [
        "\n",
        "\r\n",
        " ",
        "\\",
        "\"",
        "{",
        "%",
        "\x08",
        "\u{1b}",
        "sk-",
        "ad-tail9",
        "bad-tail9",
        PIN,
        VALUE,
    ];
    let wrapped = wrap(&STANDARD.encode(noise(50) + VALUE), 76);
    let large = [private_key(), armour("BEGIN"), noise(64), wrapped, hex::encode(VALUE)];
    small
        .map(String::from)
        .into_iter()
        .chain(large)
        .chain(tokens().into_iter().map(|(_, token)| token))
        .collect()
}

proptest! {
    #![proptest_config(Config { failure_persistence: None, rng_seed: RngSeed::Fixed(1), ..Config::default() })]
    #[test]
    fn any_split_masks_like_the_whole(
        parts in vec(select(pieces()), 0..12), as_json: bool, cuts in vec(any::<Index>(), 0..8),
    ) {
        let text = if as_json { json!({"parts": parts}).to_string() } else { parts.concat() }.into_bytes();
        let mut cuts: Vec<_> = cuts.iter().map(|cut| cut.index(text.len() + 1)).chain([0, text.len()]).collect();
        cuts.sort();
        let secrets = secrets();
        let mut masker = secrets.masker();
        for cuts in [cuts, (0..=text.len()).collect()] {
            let mut masked: Vec<_> = cuts.windows(2).flat_map(|cut| masker.push(&text[cut[0]..cut[1]])).collect();
            masked.extend(masker.finish());
            prop_assert_eq!(&masked[..], &*secrets.mask(&text));
        }
    }

    #[test]
    fn a_json_line_stays_one(fields in vec(vec(select(pieces()), 0..4), 3)) {
        let [a, b, c] = [0, 1, 2].map(|field| fields[field].concat());
        let masked = secrets().mask_text(&json!({"a": a, "list": [b, c], "n": 173619052}).to_string());
        prop_assert!(serde_json::from_str::<Value>(&masked).is_ok(), "{masked}");
        prop_assert!(!masked.contains('\n') && !masked.contains(PIN) && !masked.contains("mple"), "{masked}");
    }
}
