//! A value stays data in shell code. The compiled code is run by real shells.

use std::process::Command;

use insta::assert_snapshot;
use serde_json::json;
use wavelock_core::plan::Action;

use crate::scratch::Scratch;

const VALUES: &[&str] = &[
    "plain",
    "two  words",
    "it's \"quoted\"",
    "$(touch pwned) `touch pwned` $HOME",
    "'; touch pwned; '",
    "line\nEOF\nWAVE_TEXT\ntouch pwned\n)",
    "* ? [a-z] ~ {a,b}",
    r"back\slash \n \",
    "-n {{ input }} é",
    "",
];

/// Code, and what it prints. `@` stands for the value in both.
const CASES: &[(&str, &str)] = &[
    ("printf '[%s]' @ a@b", "[@][a@b]"),
    (r#"printf '[%s]' "a @ b" 'a @ b' "'@'" '"@"'"#, r#"[a @ b][a @ b]['@']["@"]"#),
    (r#"printf '[%s]' \@ "\@" $@ "\"@" \'@"#, r#"[\@][\@][$@]["@]['@]"#),
    (r#"x=@; y=a; printf '[%s]' "$x" $y@"#, "[@][a@]"),
    (r#"printf '[%s]' "$(printf %s @ "@" '@')""#, "[@@@]"),
    (r#"printf '[%s]' "`printf %s @ \"@\" '@'`" "`echo kept`""#, "[@@@][kept]"),
    (r#"x=`y=\`printf %s '@'\`; printf %s "$y" # it's`; printf '[%s]' "$x""#, "[@]"),
    ("# it's @\nprintf '[%s]' a#@ # \"@", "[a#@]"),
    (r#"printf '[%s]' ${u:-@} "${u:-@}" "${u:-"@"}" ${u:-'@'} "${u:-'@'}""#, "[@][@][@][@]['@']"),
    (r#"x=@.tail; printf '[%s]' "${x#@}" "${x#'@'}""#, "[.tail][.tail]"),
    (r#"printf '[%s]' "$(case @ in a|b) ;; @) printf %s @;; esac)" @"#, "[@][@]"),
    (r#"for x in @; do f() { printf '[%s]' "$1" @; }; f "$x"; done"#, "[@][@]"),
    (r#"sh -c 'printf "[%s]" "$1"' _ @"#, "[@]"),
    ("printf '[%s]' $((1 << 2)) @ 2>&1 | cat", "[4][@]"),
    ("cat <<EOF\n'@' \"@\" $(printf %s @) ${u:-@}\nEOF\nprintf %s @", "'@' \"@\" @ @\n@"),
    (
        "cat <<'EOF'\n$HOME `x` \\ \\@ $@ WAVE_TEXT\\\nEOF\nprintf %s '@'",
        "$HOME `x` \\ \\@ $@ WAVE_TEXT\\\n@",
    ),
    ("cat <<-\"A B\"; cat <<\\C; cat <<'D'\n\t@\n\tA B\n$u @\nC\n$u '\nD\nprintf %s @", "@\n$u @\n$u '\n@"),
    ("x=$(cat <<'EOF'\n<@>\nEOF\n); printf %s \"$x\"", "<@>"),
    ("sh -s @ <<'EOF'\nprintf '[%s]' \"$1\"\nEOF", "[@]"),
];

const BASH_CASES: &[(&str, &str)] = &[
    (r#"a=(x @ '@'); printf '[%s]' "${a[1]}" "${a[2]}" $'\'@\t'"#, "[@][@]['@\t]"),
    ("[[ a && @ == @ ]] && cat <<< @ && cat <(printf %s @)", "@\n@"),
];

fn project(code: &str) -> Scratch {
    Scratch::of_step(json!({"script": code.replace('@', "{{ input }}")}))
}

fn assert_prints(shell: &str, code: &str, expected: &str) {
    let scratch = project(code);
    let plan = scratch.plan();
    let Action::Command(script) = &plan.steps[0].action else { panic!() };
    // To `sh -s`, as to any program, a leading dash makes an option.
    for value in VALUES.iter().filter(|value| !(code.starts_with("sh -s") && value.starts_with('-'))) {
        let mut command = Command::new(shell);
        command.args(["-c", &script.code]).current_dir(scratch.root()).env_remove("u");
        let output = command.envs(script.values.iter().map(|(name, _)| (name, value))).output().unwrap();
        let context = format!("{shell}: {}\n{}", script.code, String::from_utf8_lossy(&output.stderr));
        assert_eq!(String::from_utf8_lossy(&output.stdout), expected.replace('@', value), "{context}");
        assert!(!scratch.root().join("pwned").exists(), "{context}");
    }
}

#[test]
fn a_value_means_itself_wherever_it_stands() {
    // `sh` is dash on Debian and Ubuntu.
    for (code, expected) in CASES {
        assert_prints("sh", code, expected);
    }
    for (code, expected) in CASES.iter().chain(BASH_CASES) {
        assert_prints("bash", code, expected);
    }
}

#[test]
fn a_value_that_would_become_code_is_refused() {
    let deep = format!("echo {}@", "$(".repeat(10_000));
    let scripts = [
        "@",
        "if true; then A=1 env ./bin/@; fi",
        "echo $(( 1 + (@) ))",
        "(( @ ))",
        "[[ @ -gt 1 ]]",
        "echo ${x:@}",
        "echo ${@}",
        "eval \"$(echo @)\"",
        "trap 'rm @' EXIT",
        "sh -c 'echo @'",
        "timeout 5 /bin/bash -eo pipefail -c \"echo @\"",
        "find . -exec sh -c 'echo @' ';'",
        "echo `xargs -n 1 sh -c @`",
        "uv run python3 -c 'print(\"@\")'",
        "node --eval=@",
        "node -pe @",
        "perl -e 1 -ne @",
        "awk -F , '/@/'",
        "sed -i 's/a/@/' file",
        "sh @",
        ". ./@",
        "python3 - <<'EOF'\nprint('@')\nEOF",
        "cat <<EOF |\n@\nEOF\nsh",
        "echo @ | tee log | bash",
        "bash <<< @",
        "cat <<@",
        &deep,
    ];
    for code in scripts {
        let errors = project(code).errors();
        assert!(errors.len() == 1 && errors.to_string().contains("would become code"), "{code}: {errors}");
    }
}

#[test]
fn the_same_programs_may_be_given_a_value_as_data() {
    let scripts = [
        "python3 -c 'import sys' @",
        "python3 -m tool -c @",
        "python3 tool.py <<EOF\n@\nEOF",
        "echo @ | node -e 'process.stdin'",
        "awk -v x=@ '{print x}' @",
        "echo @; echo true | sh",
        "command -v @ && timeout @ true > @",
        "[ @ -gt 1 ]",
    ];
    for code in scripts {
        project(code).plan();
    }
}

#[test]
fn the_refusal_points_at_the_value_and_gives_the_remedy() {
    let pipeline = "steps:\n- id: a\n  script: |\n    echo {{ input }}\n    bash -c \"echo {{ input }}\"\n";
    assert_snapshot!(Scratch::new(pipeline).errors(), @r#"
    error: this value would become code: it is in the code given to `bash`
     --> .wave/pipelines/p.yaml:5:19
      |
    5 |     bash -c "echo {{ input }}"
      |                   ^^^^^^^^^^^
      |
      = help: pass it as an argument, as in `sh -c '... "$1"' _ {{ input }}`
    "#);
}

#[test]
fn project_commands_are_code() {
    let scratch =
        project("{{ project.test_command }} @").with("wave.yaml", "project: {test_command: a && b}");
    let Action::Command(script) = &scratch.plan().steps[0].action.clone() else { panic!() };
    assert_eq!(script.code, r#"a && b "${WAVE_VALUE_1}""#);
}
