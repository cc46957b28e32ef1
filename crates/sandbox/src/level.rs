use std::fmt;

use serde::{Deserialize, Serialize};

/// What a jail's walls are made of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Level {
    /// Linux's namespaces.
    #[cfg_attr(not(target_os = "macos"), default)]
    Full,
    /// Landlock and seccomp, for a Linux that blocks user namespaces. Only the user can choose it.
    Reduced,
    #[cfg_attr(target_os = "macos", default)]
    Seatbelt,
}

impl Level {
    /// Whether a file can be shown at another path than its own.
    pub fn has_mounts(self) -> bool {
        self == Self::Full
    }
}

/// As the journal and the record state it.
impl fmt::Display for Level {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Full => "namespaces",
            Self::Reduced => "reduced",
            Self::Seatbelt => "seatbelt",
        })
    }
}
