//! The identity of a caller, and allowlists of callers.

use nix::unistd::{Group, Uid, User};
use serde::Deserialize;

/// The user at the other end of the daemon's socket, as the kernel reported it at the time of connecting.
#[derive(Clone, Debug)]
pub struct Caller {
    pub uid: u32,
    pub groups: Vec<u32>,
}

impl Caller {
    /// Whether the caller is root or the daemon's own user.
    pub fn is_operator(&self) -> bool {
        [0, Uid::effective().as_raw()].contains(&self.uid)
    }

    /// The uid whose runs the caller may list and cancel. It is `None` for an operator, who sees everyone's.
    pub fn only_visible_uid(&self) -> Option<u32> {
        (!self.is_operator()).then_some(self.uid)
    }
}

/// An allowlist of callers. An empty list allows nobody.
#[derive(Clone, Debug, Default, Deserialize)]
pub struct Callers(Vec<CallerPattern>);

/// Written as `*`, `USER` or `@GROUP`. A user or group is a name or a number.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
enum CallerPattern {
    Anyone,
    User(u32),
    Group(u32),
}

impl Callers {
    /// Root and the daemon's own user.
    pub(crate) fn operators() -> Self {
        Self([0, Uid::effective().as_raw()].map(CallerPattern::User).into())
    }

    pub fn allows(&self, caller: &Caller) -> bool {
        self.0.iter().any(|entry| match entry {
            CallerPattern::Anyone => true,
            CallerPattern::User(uid) => *uid == caller.uid,
            CallerPattern::Group(gid) => caller.groups.contains(gid),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl TryFrom<String> for CallerPattern {
    type Error = String;

    fn try_from(entry: String) -> Result<Self, String> {
        if entry == "*" {
            return Ok(Self::Anyone);
        }
        if let Some(group) = entry.strip_prefix('@') {
            let gid = group.parse().ok().or_else(|| Some(Group::from_name(group).ok()??.gid.as_raw()));
            return gid.map(Self::Group).ok_or_else(|| format!("there is no group named '{group}'"));
        }
        let uid = entry.parse().ok().or_else(|| Some(User::from_name(&entry).ok()??.uid.as_raw()));
        uid.map(Self::User).ok_or_else(|| format!("there is no user named '{entry}'"))
    }
}
