//! What most likely stands in the way of a sandbox on this system, and what to do about it.

use std::collections::BTreeMap;
use std::path::Path;

use wavelock_sandbox::Level;

use crate::Host;
use crate::broker::hook::ADDRESS_VARIABLE;

pub(super) fn remedy(host: &Host) -> String {
    match host.sandbox {
        _ if host.env.contains_key(ADDRESS_VARIABLE) => "Wavelock cannot run inside its own steps".into(),
        Level::Full => format!(
            "{}; or choose weaker walls, with `--sandbox reduced` or `sandbox: reduced` in {}",
            for_namespaces(&host.env, &host.program, |path| std::fs::read_to_string(path).ok()),
            host.config_file.display()
        ),
        Level::Reduced => {
            "the reduced sandbox needs Linux 6.2 or later, with `landlock` in /sys/kernel/security/lsm, \
             and no other program that supervises its system calls"
                .into()
        }
        Level::Seatbelt => "run Wavelock outside any other sandbox, since those of macOS do not nest".into(),
    }
}

fn for_namespaces(
    env: &BTreeMap<String, String>,
    program: &Path,
    read: impl Fn(&str) -> Option<String>,
) -> String {
    let is_set =
        |name: &str, value| read(&format!("/proc/sys/{name}")).is_some_and(|now| now.trim() == value);
    let sysctl =
        |setting| format!("this system blocks user namespaces: allow them with `sudo sysctl -w {setting}`");
    let has_apparmor = is_set("kernel/apparmor_restrict_unprivileged_userns", "1");
    if is_set("user/max_user_namespaces", "0") {
        sysctl("user.max_user_namespaces=15000")
    } else if is_set("kernel/unprivileged_userns_clone", "0") {
        sysctl("kernel.unprivileged_userns_clone=1")
    } else if env.contains_key("KUBERNETES_SERVICE_HOST") {
        "give this pod `hostUsers: false`, `procMount: Unmasked`, and `Unconfined` seccomp and AppArmor profiles".into()
    } else if ["/.dockerenv", "/run/.containerenv"].into_iter().any(|mark| read(mark).is_some()) {
        let options =
            ["seccomp", "apparmor", "systempaths"].map(|name| format!("--security-opt {name}=unconfined"));
        let on_host = ", after `sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0` on its host";
        format!(
            "start this container with `{}`{}",
            options.join(" "),
            if has_apparmor { on_host } else { "" }
        )
    } else if has_apparmor && env.contains_key("GITHUB_ACTIONS") {
        "add a step before this one: `run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0`"
            .into()
    } else if has_apparmor {
        let program = program.to_string_lossy().replace('\'', r"'\''");
        format!(
            "AppArmor blocks user namespaces: allow them for Wavelock with `sudo '{program}' doctor --install-apparmor`"
        )
    } else if read("/proc/self/status").is_some_and(|status| status.contains("Seccomp:\t2")) {
        "a seccomp filter blocks user namespaces: start Wavelock outside the service or container that sets it".into()
    } else {
        "Wavelock needs Linux 5.12 or later with unprivileged user namespaces".into()
    }
}

#[test]
fn each_system_gets_its_own_remedy() {
    let ubuntu = ("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n");
    let filtered = ("/proc/self/status", "Seccomp:\t2\n");
    let cases: [(&[_], _, _); 8] = [
        (&[ubuntu], "", "sudo '/my bin/wave' doctor --install-apparmor"),
        (&[ubuntu], "GITHUB_ACTIONS", "run: sudo sysctl"),
        (&[ubuntu, filtered, ("/.dockerenv", "")], "GITHUB_ACTIONS", "systempaths=unconfined`, after"),
        (&[filtered], "KUBERNETES_SERVICE_HOST", "this pod"),
        (&[filtered], "", "a seccomp filter"),
        (&[("/proc/sys/kernel/unprivileged_userns_clone", "0\n")], "", "unprivileged_userns_clone=1"),
        (&[ubuntu, ("/proc/sys/user/max_user_namespaces", "0\n")], "", "max_user_namespaces=15000"),
        (&[(ubuntu.0, "0\n")], "GITHUB_ACTIONS", "Linux 5.12"),
    ];
    for (files, variable, expected) in cases {
        let read =
            |path: &str| files.iter().find(|(name, _)| *name == path).map(|(_, text)| text.to_string());
        let remedy = for_namespaces(&[(variable.into(), "1".into())].into(), "/my bin/wave".as_ref(), read);
        assert!(remedy.contains(expected), "{remedy}");
    }
}
