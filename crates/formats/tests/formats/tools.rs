//! The evaluator of tool rules. No command here is run.

use std::time::{Duration, Instant};

use insta::assert_snapshot;
use wavelock_core::Policy;
use wavelock_formats::tools::{decide, restricts};

fn policy(allow: &[&str], deny: &[&str]) -> Policy {
    let owned = |rules: &[&str]| rules.iter().map(|rule| rule.to_string()).collect();
    Policy { allowed_tools: owned(allow), denied_tools: owned(deny), ..Policy::default() }
}

#[track_caller]
fn assert_decides(policy: &Policy, tool: &str, passing: &[&str], refused: &[&str]) {
    for argument in passing {
        assert_eq!(decide(policy, tool, argument), Ok(()), "{argument}");
    }
    for argument in refused {
        assert!(decide(policy, tool, argument).is_err(), "{argument}");
    }
}

/// `@` stands for git's subcommand.
const PLACES: &[&str] = &[
    "git @",
    "  'git'   \"@\" origin",
    "g\\it \\\n @",
    "a && b || git @; c",
    "a | git @ &",
    "(cd a; { git @; })",
    "echo \"$(git @)\"",
    "echo `git @`",
    "diff <(git @) a",
    "[[ -s <(git @) ]]",
    "\"[[\" a || git @",
    "x=(a $(git @)); echo ${y:-$(git @)}",
    "for x in a; do git @; done",
    "for x do git @; done",
    "for ((i = 0; i < 2; i++)) do git @; done",
    "while ! git @; do :; done",
    "case $x in a | b) git @ ;; *) ;; esac",
    "f() { git @; }; f",
    "function f { git @; }",
    "time { git @; }",
    "sh -c 'git @'",
    "bash -lc \"a; sh -c 'git @'\"",
    "bash -c $'a\\ngit @'",
    "eval git @",
    "trap 'git @' EXIT",
    "bash <<'EOF'\ngit @\nEOF",
    "cat <<EOF | sh\ngit @\nEOF",
    "cat <<EOF\n$(git @)\nEOF",
    "sh <<< 'git @'",
    "A=1 env -u B C=2 command exec git @",
    "sudo -Eu me timeout -k 1 5 nohup nice -n 1 time git @",
    "a | xargs -I {} git @ {}",
    "find . -name a -exec true ';' -exec git @ {} +",
    "/usr/bin/git @",
    "\"$HOME/bin/git\" @",
    ">log 2>&1 git @",
    "git -C . -c a=b --no-pager @",
];

#[test]
fn a_denied_command_is_seen_wherever_it_stands() {
    let policy = policy(&["*"], &["Bash(git push:*)"]);
    for place in PLACES {
        assert_eq!(decide(&policy, "Bash", &place.replace('@', "status")), Ok(()), "{place}");
        let denial = decide(&policy, "Bash", &place.replace('@', "push")).expect_err(place);
        assert!(denial.reason.contains("by the deny rule"), "{place}: {denial:?}");
    }
}

#[test]
fn ordinary_commands_pass() {
    let commands = [
        "git commit -m \"$(cat <<'EOF'\nDon't (yet) `git push`\n\ngit push\nEOF\n)\"",
        "echo 'git push' # git push",
        "git pushed; git log --grep push; command -v git",
        "for f in *.rs; do wc -l \"$f\" 2>&1; done | sort",
        "if [[ $a =~ ^(x|y)$ &&\n -f b ]]; then [ -d c ]; fi",
        "case \"$1\" in\n  (a) b ;;\n  *) c\nesac",
        "a=(1 \"2 3\"); m[$k]=v; echo \"${a[@]}\" ${#a[@]} $(((1 + 2) * 3)); ((n++))",
        "\"$HOME/bin/x\"; $HOME/bin/x; ~/bin/x; \"$(pwd)/x\"; git -C \"$d\" show $rev",
        "python3 - <<'EOF'\nprint(\"it's\")\nEOF",
        "while IFS=$'\\t' read -r a; do :; done < <(ls); bash t.sh; sh < t.sh; . ./env; bash --version",
        "",
    ];
    assert_decides(&policy(&[], &["Bash(git push *)"]), "Bash", &commands, &[]);
}

#[test]
fn what_cannot_be_read_is_refused_only_where_a_rule_could_apply() {
    let unreadable = [
        "$x push",
        "\"$(which git)\" push",
        "$x/a",
        "env $x",
        "{git,push}",
        "/usr/bin/gi? push",
        "$'\\x67it' push",
        "sh -c \"$x\"",
        "eval \"$(a)\"",
        "echo a | sh",
        "bash <(a)",
        "((a) )",
        "echo 'a",
        "echo \"a",
        "echo $(a",
        "echo `a",
        "echo a)",
        "[[ a",
        "cat <<EOF\na",
        "a\0",
    ];
    assert_decides(&policy(&["Bash"], &["Read(a)"]), "Bash", &unreadable, &[]);
    assert_decides(&policy(&["Bash"], &["Bash(rm *)"]), "Bash", &[], &unreadable);
    assert_decides(&policy(&["Bash(?*)"], &[]), "Bash", &["a"], &unreadable);
}

#[test]
fn a_computed_command_is_refused_only_if_it_could_be_a_denied_one() {
    let passing = [
        "\"$PYTHON\" -m pytest",
        "${CC:-cc} a.c",
        "$(go env GOPATH)/bin/lint run",
        "for f in t/*.sh; do \"$f\"; done",
        "eval \"$(pyenv init -)\"",
        "x='git status'; $x",
        "$x -rf build; echo legit push",
    ];
    let refused = [
        "$x push",
        "env \"$x\" -C . push origin",
        "$x -rf /",
        "git $x",
        "x='git push'; $x",
        "x=/usr/bin/git\\ push; eval \"$x\"",
        "${x:-git push}",
        "$SUDO git push",
        "{git,push}",
        "echo 'git push' | sh",
        "echo 'git push' | $SHELL",
        "echo a | sh; $x",
        "$x 'a",
    ];
    for push in ["Bash(git push*)", "Bash(git push:*)"] {
        assert_decides(&policy(&["Bash"], &[push, "Bash(rm -rf /*)"]), "Bash", &passing, &refused);
    }
    assert_decides(&policy(&[], &["Bash(rm *)"]), "Bash", &["git $x"], &["$x a"]);
    assert_decides(&policy(&["Bash(git *)"], &[]), "Bash", &["git log"], &["git $x"]);
}

#[test]
fn each_command_needs_an_allow_rule() {
    let passing =
        ["ls", "ls '|'", "cd a && x=1; ls -l | git log -3", "bash -lc 'ls'", "for x in a; do echo $x; done"];
    let refused =
        ["lsof", "ls; rm a", "echo $(rm a)", "sh -c 'rm a'", "./ls", "A=1 ls", "./sh -c ls", "sh a"];
    assert_decides(&policy(&["Bash(ls *)", "Bash(git log*)"], &[]), "Bash", &passing, &refused);
    assert_decides(&policy(&["Read"], &[]), "Bash", &[], &["pwd", ""]);
    assert_decides(&policy(&["*"], &["Bash"]), "Bash", &[], &["pwd", ""]);
    assert_decides(&policy(&[], &["Bash(sudo *)"]), "Bash", &["env a"], &["env sudo a"]);
}

#[test]
fn a_denial_may_span_commands() {
    let refused = ["curl a|python3", "cd b; curl a  |  python3; ls", "sh -c 'curl a | python3'"];
    assert_decides(&policy(&[], &["Bash(curl * | python3)"]), "Bash", &["curl a | jq; python3"], &refused);
}

#[test]
fn path_rules_cover_what_lies_below() {
    let denying =
        policy(&[], &["Read(./secrets/**)", "Read(*.pem)", "Read(.git)", "Read(//etc)", "Read(~/.a)"]);
    let refused =
        ["secrets/a/b", "SECRETS/a", "a/b.pem", "/tmp/b.pem", ".git/config", "/etc/a", "/home/me/.a/b"];
    for tool in ["Read", "Grep", "Glob"] {
        assert_decides(&denying, tool, &["", "src/secrets.rs", "etc/a", "/secrets/a", ".a"], &refused);
    }
    assert_decides(&denying, "Grep", &["src"], &["secrets"]);
    assert_decides(&policy(&["Read(src)"], &[]), "Read", &["src", "src/a/b"], &["srcs", "/src/a", "SRC/a"]);
    assert_decides(&policy(&["Read(./**)"], &[]), "Read", &["a/b"], &["/etc/a"]);
}

#[test]
fn a_domain_is_the_host_of_the_url() {
    let same = ["https://a.example", "http://me@A.example.:8080/x?y#z"];
    let other = ["https://a.example.test", "https://a.example@b.example/", "https://b.example/a.example"];
    let (allowing, denying) =
        (policy(&["WebFetch(domain:a.example)"], &[]), policy(&[], &["WebFetch(domain:a.example)"]));
    assert_decides(&allowing, "WebFetch", &same, &other);
    assert_decides(&denying, "WebFetch", &other, &same);
    for policy in [allowing, denying] {
        assert_decides(&policy, "WebFetch", &[], &["https://%61.example"]);
    }
}

#[test]
fn tools_are_named_by_wildcard_or_server() {
    let policy = policy(&["Web*", "mcp__a", "mcp__b__read"], &["WebSearch", "TaskList"]);
    let passes = |tool| decide(&policy, tool, "").is_ok();
    assert_eq!(["WebFetch", "mcp__a__x", "mcp__b__read", "TodoWrite"].map(passes), [true; 4]);
    assert_eq!(["WebSearch", "mcp__ab__x", "mcp__b__write", "Task", "TaskList"].map(passes), [false; 5]);
}

#[test]
fn only_rules_about_other_tools_restrict() {
    assert!(!restricts(&policy(&[], &[])) && !restricts(&policy(&["Read", "*"], &["Write(a)", "Edit"])));
    assert!(restricts(&policy(&["Write(a)"], &[])) && restricts(&policy(&["*"], &["Bash(rm *)"])));
}

#[test]
fn a_refusal_says_what_to_do() {
    let policy = policy(&["Read", "Bash(git *)"], &["Bash(git push*)"]);
    let calls = [
        ("Bash", "cd a; git push"),
        ("Bash", "cargo test -q"),
        ("Bash", "$x"),
        ("WebFetch", "https://a.example/b"),
    ];
    let shown = calls.map(|(tool, argument)| {
        let denial = decide(&policy, tool, argument).unwrap_err();
        format!("{}\n  {}\n", denial.reason, denial.remedy)
    });
    assert_snapshot!(shown.concat(), @r"
    `Bash(git push)` is refused by the deny rule `Bash(git push*)`. Go on without it, and say in your final message if the task needs it.
      to allow it, remove `Bash(git push*)` from `deny`
    `Bash(cargo test -q)` matches no allow rule. You may use: Bash(git *).
      to allow it, add `Bash(cargo test *)` to the persona's `allowed_tools`
    This command cannot be checked against the Bash rules: what it runs is computed. Write the command's name out.
      to allow it, have `Bash` in `allowed_tools` and no `Bash` rule in `deny`
    `WebFetch(https://a.example/b)` matches no allow rule. You may use: Read, Bash(git *).
      to allow it, add `WebFetch(domain:a.example)` to the persona's `allowed_tools`
    ");
}

#[test]
fn a_megabyte_of_anything_is_decided_soon() {
    let policy = policy(&[], &["Bash(git push*)", "Bash(*a*a*a* | b)"]);
    for piece in ["a", "a;", "a|", "$(", "(", "\"${x:-", "env ", "eval ", "sh <<A\n", "find -exec ", "é'`\\"]
    {
        let (code, start) = (piece.repeat((1 << 20) / piece.len()), Instant::now());
        let denial = decide(&policy, "Bash", &format!("git push; {code}")).unwrap_err();
        assert!(denial.reason.len() < 500 && start.elapsed() < Duration::from_secs(30), "{piece}");
    }
    let file = format!("cat > a <<'EOF'\n{}EOF", "it's (\n".repeat(150_000));
    assert_eq!(decide(&policy, "Bash", &file), Ok(()));
}

#[test]
fn no_mixture_of_syntax_panics() {
    let pieces: Vec<_> =
        "$ ( ) (( { } [[ ]] ' \" ` \\ < << <<< > | & ; ;; # = é - A sh -c case in \n".split(' ').collect();
    let (policy, mut random) = (policy(&["Bash(A *)"], &["Bash(b *)"]), fastrand::Rng::with_seed(1));
    for _ in 0..20_000 {
        let mut pick =
            || [pieces[random.usize(..pieces.len())], if random.bool() { " " } else { "" }].concat();
        _ = decide(&policy, "Bash", &(0..12).map(|_| pick()).collect::<String>());
    }
}
