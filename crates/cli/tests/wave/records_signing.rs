//! Which key signs, and whose signatures count.

use wavelock_testkit::Project;

use crate::records::{after, take_result, trusting};
use crate::support::{only, project};

const NEW_KEY: &str = "ssh-keygen -qt ecdsa -N '' -f ~/key";

/// Checks the record in the checkout with OpenSSH alone.
fn verify_by_hand(project: &Project) -> String {
    project.sh(
        "sed '/^-----BEGIN/,$d' .wave/records/* > ~/text; sed -n '/^-----BEGIN/,$p' .wave/records/* > ~/sig
        ssh-keygen -Y verify -f .wave/trusted-signers -I user@example.invalid -n wavelock -s ~/sig < ~/text",
    )
}

#[test]
fn a_key_is_made_on_first_use_and_needs_no_ssh_keygen() {
    let project = trusting(only("touch new"));
    assert_eq!(project.sh("stat -c %a ~/.local/state/wavelock/signing-key"), "600");
    project.sh(&format!("{NEW_KEY}; git config gpg.format ssh; git config user.signingkey ~/key"));
    project.pipeline(serde_json::json!([{"id": "a", "script": ": > new"}]));
    project.sh("mkdir ~/few; for tool in git sh bash wave; do ln -s $(command -v $tool) ~/few; done; PATH=~/few wave run p x");
    take_result(&project);
    assert!(verify_by_hand(&project).contains("ED25519"));
}

#[test]
fn gits_signing_key_signs_from_a_file_or_an_agent() {
    for key in ["'~/key'", "~/key.pub", "\"key::$(cat ~/key.pub)\""] {
        let project = project();
        project.sh(&format!(
            "{NEW_KEY}; git config gpg.format ssh; git config user.signingkey {key}; wave trust add"
        ));
        project.pipeline(only("touch new"));
        if key == "'~/key'" {
            project.sh("mv ~/key ~/away");
            project.run().exits(1).says("cannot sign with git's user.signingkey");
            project.sh("mv ~/away ~/key; wave resume");
        } else {
            project.sh("ssh-agent sh -ec 'ssh-add -q ~/key; rm ~/key; wave run p x'");
        }
        take_result(&project);
        assert!(verify_by_hand(&project).contains("ECDSA"));
        project.wave(&["verify"]).exits(0);
    }
}

#[test]
fn signers_come_from_the_base_and_sign_only_in_their_own_name() {
    let project = project();
    project.pipeline(only("touch new")).run().exits(0);
    take_result(&project);
    after(&project, "wave trust add; git add -A; git commit -qm 'Trust me'").exits(1).says("unknown signer");
    let enrol = |how: &str| {
        format!(
            "git switch -q main; wave trust add {how}; git add -A; git commit -qm Trust; git switch -q topic"
        )
    };
    after(&project, &enrol("--email other@example.invalid")).exits(1).says("unknown signer");
    after(&project, &enrol("")).exits(0);
}

#[test]
fn trust_add_takes_public_keys_once_and_commits_nothing() {
    let project = project();
    project.sh(NEW_KEY);
    let add = |key: &str, email: &str| project.wave(&["trust", "add", key, "--email", email]);
    add("../key", "a@example.invalid").exits(2).says("not an SSH public key");
    add("../key.pub", "*").exits(2).says("not one email address");
    add("../key.pub", "a@example.invalid").exits(0).says("Added");
    add(&project.sh("cat ~/key.pub"), "a@example.invalid").exits(0).says("already has");
    assert_eq!(project.read(".wave/trusted-signers").lines().count(), 1);
    assert_eq!(project.git(&["status", "--porcelain"]), "?? .wave/");
    project.sh("ln -sf ~/key.pub .wave/trusted-signers");
    project.wave(&["trust", "add"]).exits(2).says("behind a link");
}

#[test]
fn verify_says_when_it_checked_nothing() {
    let mut project = trusting(only("touch made"));
    project.run().exits(0);
    project.wave(&["land"]).exits(0);
    project.wave(&["verify"]).exits(0).says("nothing was verified");
    project.wave(&["verify", "base"]).exits(0).says("1 record");
    // What the real one does under a uid that has no name, which only root could arrange.
    project.install("ssh-keygen", "echo 'No user exists for uid 1001' >&2; exit 255");
    project.wave(&["verify", "base"]).exits(2).says("No user exists").never_says("edited");
}
