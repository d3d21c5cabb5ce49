//! The ladder of isolations.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// The best first.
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

    /// What every result and the status must say of it.
    pub fn notice(self) -> Option<String> {
        let unconfined = "isolation is rlimit-only: nothing kept this code from your files, processes or network";
        (self == Self::RlimitOnly).then(|| unconfined.to_owned())
    }

    /// Then a jail has a file system and a network of its own. Otherwise it has a directory on the host.
    pub fn has_namespaces(self) -> bool {
        self <= Self::Namespaces
    }

    pub fn has_landlock(self) -> bool {
        matches!(self, Self::Full | Self::Landlock)
    }

    /// Then the kernel's denials are named.
    pub fn has_seccomp(self) -> bool {
        self <= Self::Landlock
    }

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
