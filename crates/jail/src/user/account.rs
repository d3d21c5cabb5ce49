//! Chooses the account that jails run as.

use nix::unistd::{Gid, Uid, User};
use serde::{Deserialize, Serialize};

use crate::error::{Step, StepError};

const NOBODY: u32 = if cfg!(target_os = "macos") { u32::MAX - 1 } else { 65534 };

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct JailUser {
    pub uid: u32,
    pub gid: u32,
    /// The number of a capability that jails keep, which overrides directory permissions. See `able_to_reach`.
    pub(super) dac_capability: Option<u8>,
}

impl JailUser {
    pub fn new(uid: u32, gid: u32) -> Self {
        Self { uid, gid, dac_capability: None }
    }

    /// An ordinary user's jails run as that user. Root's run as the account `name`, or else as nobody.
    pub fn choose(name: Option<&str>) -> Result<Self, StepError> {
        const STEP: &str = "choose the jails' account";
        let is_root = Uid::effective().is_root();
        let user = match name {
            None if is_root => Self::new(NOBODY, NOBODY),
            None => Self::new(Uid::effective().as_raw(), Gid::effective().as_raw()),
            Some(_) if !is_root => return Err(StepError::new(STEP, "only a daemon run by root can use jail_user")),
            Some(name) => {
                let user = User::from_name(name).step(STEP)?;
                let user = user.ok_or_else(|| format!("there is no user named '{name}'")).step(STEP)?;
                Self::new(user.uid.as_raw(), user.gid.as_raw())
            }
        };
        if user.uid == 0 { Err(StepError::new(STEP, "a jail never runs as root")) } else { Ok(user) }
    }

    /// Makes `command` run as this account.
    pub fn apply_to(self, command: &mut tokio::process::Command) {
        if Uid::effective().is_root() {
            command.uid(self.uid).gid(self.gid);
        }
    }
}
