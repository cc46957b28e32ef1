//! The profile with which Ubuntu lets this program create user namespaces.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;
use wavelock_core::Digest;

use crate::refuse;

/// As the Debian package ships it.
const PACKAGED: &str = include_str!("wavelock.apparmor");
const PACKAGED_PROGRAM: &str = "/usr/bin/wave";

pub struct AppArmorProfile {
    name: String,
    pub text: String,
}

impl AppArmorProfile {
    /// Each copy of the program has a profile of its own, so that none takes another's away.
    pub fn of(program: &Path) -> Result<Self> {
        let is_plain = |path: &&str| !path.contains(|c: char| c.is_control() || "\"\\*?[]{}^".contains(c));
        let path = program.to_str().filter(is_plain).ok_or_else(|| {
            refuse(
                format!("AppArmor would read {program:?} as a pattern"),
                "move the program to a plainer path",
            )
        })?;
        let name = match path {
            PACKAGED_PROGRAM => "wavelock".into(),
            _ => format!("wavelock-{}", &Digest::of(path).as_str()[..8]),
        };
        Ok(Self { text: PACKAGED.replace("wavelock", &name).replace(PACKAGED_PROGRAM, path), name })
    }

    /// Loads it now, and returns the file from which it is loaded at each boot.
    pub fn install(&self) -> Result<PathBuf> {
        let file = Path::new("/etc/apparmor.d").join(&self.name);
        if !file.with_file_name("abi/4.0").exists() {
            let message = "this system has no AppArmor 4, so a profile would change nothing";
            return Err(refuse(message, "`wave doctor` says what stands in the way, if anything"));
        }
        fs_err::write(&file, &self.text)
            .map_err(|error| refuse(error.to_string(), "run this with `sudo`"))?;
        let complaint = match Command::new("apparmor_parser").arg("--replace").arg(&file).output() {
            Ok(output) if output.status.success() => return Ok(file),
            Ok(output) => String::from_utf8_lossy(&output.stderr).trim().to_string(),
            Err(error) => error.to_string(),
        };
        fs_err::remove_file(&file)?;
        Err(refuse(
            format!("`apparmor_parser` failed: {complaint}"),
            "run this with `sudo`, outside any container",
        ))
    }
}
