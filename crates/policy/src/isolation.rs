//! The isolation levels: which kernel mechanisms confine a jail.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// An isolation level. The strongest comes first, and the methods rely on that order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Isolation {
    Full,
    Namespaces,
    Landlock,
    Seatbelt,
    RlimitOnly,
}

impl Isolation {
    pub const ALL: [Self; 5] = [Self::Full, Self::Namespaces, Self::Landlock, Self::Seatbelt, Self::RlimitOnly];

    pub fn is_weaker_than(self, other: Self) -> bool {
        self > other
    }

    /// The warning that every result and the daemon's status must carry at this level, if any.
    pub fn notice(self) -> Option<String> {
        let unconfined = "isolation is rlimit-only: nothing kept this code from your files, processes or network";
        (self == Self::RlimitOnly).then(|| unconfined.to_owned())
    }

    /// With namespaces, a jail has its own file system and network. Without them, it has a directory on the host.
    pub fn has_namespaces(self) -> bool {
        self <= Self::Namespaces
    }

    pub fn has_landlock(self) -> bool {
        matches!(self, Self::Full | Self::Landlock)
    }

    /// With seccomp, the daemon sees what the kernel refuses, and can report it as a denial.
    pub fn has_seccomp(self) -> bool {
        self <= Self::Landlock
    }

    /// The names of the kernel mechanisms that this level uses.
    pub fn mechanisms(self) -> impl Iterator<Item = &'static str> {
        let all = [
            (self.has_namespaces(), "namespaces"),
            (self.has_landlock(), "landlock"),
            (self.has_seccomp(), "seccomp"),
            (self == Self::Seatbelt, "seatbelt"),
        ];
        all.into_iter().filter(|(is_used, _)| *is_used).map(|(_, name)| name)
    }
}

impl fmt::Display for Isolation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for Isolation {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        let known =
            || format!("the isolation levels are {}", Self::ALL.map(|isolation| isolation.to_string()).join(", "));
        Self::ALL.into_iter().find(|isolation| isolation.to_string() == name).ok_or_else(known)
    }
}
