//! Writes a jail as a Seatbelt profile. Its paths are parameters, so that no name is ever read as code.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use crate::placed::Placed;

const BASE: &str = include_str!("base.sb");

/// Homebrew's programs are shown, but not the databases and logs that it keeps beside them.
const HOMEBREW_DATA: [&str; 2] = ["/opt/homebrew/var", "/usr/local/var"];

const READ: &str = "file-read* file-clone file-map-executable process-exec*";
/// A hard link would make a file writable under another name. With a path, the rest are about unix sockets.
const WRITE: &str = "file-write* file-link network-bind network-inbound network-outbound";
const DEVICE: &str = "file-read* file-write-data file-ioctl";

/// The arguments for `sandbox-exec`. `mark` is the name of a service that only this jail may look up.
pub(super) fn arguments(placed: &Placed, mark: &str) -> Vec<OsString> {
    let homebrew = HOMEBREW_DATA.map(PathBuf::from);
    let kinds = [
        (&placed.readable[..], format!("allow {READ}")),
        (&placed.devices, format!("allow {DEVICE}")),
        (&placed.writable, format!("allow {READ} {WRITE}")),
        (&placed.sealed, format!("deny {WRITE}")),
        (&placed.hidden, format!("deny {READ} {WRITE}")),
        (&homebrew, format!("deny {READ} {WRITE}")),
    ];
    let mut rules: Vec<_> = (kinds.iter())
        .flat_map(|(paths, verdict)| paths.iter().map(|path| (path.as_path(), verdict.as_str(), "subpath")))
        .collect();
    // The last rule that matches decides, so the innermost must come last.
    rules.sort_by_key(|(path, ..)| path.components().count());
    rules.extend(pinned(placed).into_iter().map(|path| (path, "deny file-write-unlink", "literal")));

    let (mut profile, mut arguments) = (BASE.to_string(), Vec::new());
    for (number, (path, verdict, filter)) in rules.into_iter().enumerate() {
        profile += &format!("({verdict} ({filter} (param \"P{number}\")))\n");
        arguments.push([format!("-DP{number}=").as_ref(), path.as_os_str()].into_iter().collect());
    }
    for (_, port) in &placed.ports {
        profile += &format!("(allow network-outbound (remote tcp \"localhost:{port}\"))\n");
    }
    profile += &format!("(allow mach-lookup (global-name \"{mark}\"))\n");
    arguments.extend(["-p", &profile, "--"].map(OsString::from));
    arguments
}

/// What must stay where it is. Rules go by path, so a sealed file could be moved from under its own.
/// And if a link took the place of a workspace, the engine would follow it.
fn pinned(placed: &Placed) -> BTreeSet<&Path> {
    let ruled = placed.writable.iter().chain(&placed.sealed).chain(&placed.hidden);
    let is_writable = |path: &&Path| placed.writable.iter().any(|root| path.starts_with(root));
    ruled.flat_map(|path| path.ancestors()).filter(is_writable).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn paths<const N: usize>(paths: [&str; N]) -> Vec<PathBuf> {
        paths.map(PathBuf::from).into()
    }

    /// The parameters, and the profile's rules after the fixed ones.
    fn written(placed: &Placed) -> (String, String) {
        let all: Vec<_> = arguments(placed, "mark").into_iter().map(|it| it.into_string().unwrap()).collect();
        let [parameters @ .., flag, profile, end] = &all[..] else { panic!("{all:?}") };
        assert_eq!([flag, end], ["-p", "--"]);
        (parameters.join("\n"), profile.strip_prefix(BASE).unwrap().into())
    }

    #[test]
    fn the_profile_of_a_step() {
        let (parameters, rules) = written(&Placed {
            readable: paths(["/usr", "/opt/homebrew", "/opt/homebrew/var/pyenv"]),
            writable: paths(["/Users/me/pool/0/tree", "/private/tmp/wave-1"]),
            sealed: paths(["/Users/me/pool/0/tree/.wave/pipelines"]),
            hidden: paths(["/opt/homebrew/etc/npmrc"]),
            devices: paths(["/dev/null"]),
            ports: vec![(27913, 50001)],
            ..Placed::default()
        });
        insta::assert_snapshot!(format!("{parameters}\n{rules}"), @r#"
        -DP0=/usr
        -DP1=/opt/homebrew
        -DP2=/dev/null
        -DP3=/private/tmp/wave-1
        -DP4=/opt/homebrew/var
        -DP5=/usr/local/var
        -DP6=/opt/homebrew/var/pyenv
        -DP7=/opt/homebrew/etc/npmrc
        -DP8=/Users/me/pool/0/tree
        -DP9=/Users/me/pool/0/tree/.wave/pipelines
        -DP10=/Users/me/pool/0/tree
        -DP11=/Users/me/pool/0/tree/.wave
        -DP12=/Users/me/pool/0/tree/.wave/pipelines
        -DP13=/private/tmp/wave-1
        (allow file-read* file-clone file-map-executable process-exec* (subpath (param "P0")))
        (allow file-read* file-clone file-map-executable process-exec* (subpath (param "P1")))
        (allow file-read* file-write-data file-ioctl (subpath (param "P2")))
        (allow file-read* file-clone file-map-executable process-exec* file-write* file-link network-bind network-inbound network-outbound (subpath (param "P3")))
        (deny file-read* file-clone file-map-executable process-exec* file-write* file-link network-bind network-inbound network-outbound (subpath (param "P4")))
        (deny file-read* file-clone file-map-executable process-exec* file-write* file-link network-bind network-inbound network-outbound (subpath (param "P5")))
        (allow file-read* file-clone file-map-executable process-exec* (subpath (param "P6")))
        (deny file-read* file-clone file-map-executable process-exec* file-write* file-link network-bind network-inbound network-outbound (subpath (param "P7")))
        (allow file-read* file-clone file-map-executable process-exec* file-write* file-link network-bind network-inbound network-outbound (subpath (param "P8")))
        (deny file-write* file-link network-bind network-inbound network-outbound (subpath (param "P9")))
        (deny file-write-unlink (literal (param "P10")))
        (deny file-write-unlink (literal (param "P11")))
        (deny file-write-unlink (literal (param "P12")))
        (deny file-write-unlink (literal (param "P13")))
        (allow network-outbound (remote tcp "localhost:50001"))
        (allow mach-lookup (global-name "mark"))
        "#);
    }

    #[test]
    fn a_path_stays_text() {
        let odd = "/a \"é\\\"))\n(allow default) ;=";
        let with = |path| written(&Placed { writable: paths([path]), ..Placed::default() });
        assert_eq!(with(odd).1, with("/plain").1);
        assert!(with(odd).0.starts_with(&format!("-DP0={odd}\n")));
    }

    #[test]
    fn the_fixed_rules_are_whole_and_open_no_way_out() {
        let rules: String = BASE.lines().filter(|line| !line.starts_with(';')).collect();
        assert!(rules.starts_with("(version 1)(deny default)(deny process-info*)"));
        let mut depth = 0;
        for (at, bracket) in rules.match_indices(['(', ')']) {
            let is_rule = ["(version", "(allow", "(deny"].iter().any(|verb| rules[at..].starts_with(verb));
            assert_eq!(depth == 0, is_rule, "{}", &rules[at..]);
            depth += if bracket == "(" { 1 } else { -1 };
        }
        assert_eq!((depth, rules.matches('"').count() % 2), (0, 0));
        for way in ["network", "Security", "securityd", "trustd", "launchservices", "appleevent", "/Users"] {
            assert!(!rules.contains(way), "{way}");
        }
    }
}
