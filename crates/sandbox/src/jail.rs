use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::Level;

/// A process and everything that it can see. Nothing else of the host exists for it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Jail {
    pub level: Level,
    /// Applied from the root down; of two at one path the later covers the earlier.
    pub mounts: Vec<Mount>,
    pub cwd: PathBuf,
    /// The program and its arguments.
    pub command: Vec<String>,
    pub env: Vec<(String, String)>,
    pub stdin: Vec<u8>,
    /// Ports on the jail's own loopback whose listening sockets are handed to the caller.
    pub ports: Vec<u16>,
    /// Without these, limits hold that are well above real use.
    pub max_processes: Option<u64>,
    pub max_memory_mib: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Mount {
    /// No link is followed on the way to either path.
    Bind {
        source: PathBuf,
        target: PathBuf,
        access: Access,
    },
    /// An empty, writable directory that vanishes with the jail.
    Private(PathBuf),
    File {
        target: PathBuf,
        content: Vec<u8>,
    },
    Link {
        target: PathBuf,
        to: PathBuf,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    ReadOnly,
    Writable,
    /// Usable as a device, but its owner and mode cannot be changed.
    Device,
}

impl Mount {
    pub fn bind(source: impl Into<PathBuf>, target: impl Into<PathBuf>, access: Access) -> Self {
        Self::Bind { source: source.into(), target: target.into(), access }
    }

    pub fn file(target: impl Into<PathBuf>, content: impl Into<Vec<u8>>) -> Self {
        Self::File { target: target.into(), content: content.into() }
    }

    pub fn target(&self) -> &Path {
        match self {
            Self::Bind { target, .. }
            | Self::Private(target)
            | Self::File { target, .. }
            | Self::Link { target, .. } => target,
        }
    }
}
