//! The account that jails run as, which is never root.

use std::{fs, marker::PhantomData};

use nix::{
    sys::prctl,
    unistd::{self, Gid, Uid, User},
};
use serde::{Deserialize, Serialize};

use crate::jail::{Step, StepError};

const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
pub struct JailUser {
    pub uid: u32,
    pub gid: u32,
}

impl JailUser {
    /// An ordinary user's jails run as that user. Root's run as the account `name`, or else as nobody.
    pub fn choose(name: Option<&str>) -> Result<Self, StepError> {
        const STEP: &str = "choose the jails' account";
        let is_root = Uid::effective().is_root();
        let user = match name {
            None if is_root => Self { uid: NOBODY, gid: NOBODY },
            None => Self { uid: Uid::effective().as_raw(), gid: Gid::effective().as_raw() },
            Some(_) if !is_root => return Err(StepError::new(STEP, "only a daemon run by root can use jail_user")),
            Some(name) => {
                let found = User::from_name(name).step(STEP)?;
                let user = found.ok_or_else(|| format!("there is no user named '{name}'")).step(STEP)?;
                Self { uid: user.uid.as_raw(), gid: user.gid.as_raw() }
            }
        };
        if user.uid == 0 { Err(StepError::new(STEP, "a jail never runs as root")) } else { Ok(user) }
    }

    /// Gives up root, if this process has it.
    pub(super) fn assume(self) -> Result<(), StepError> {
        if !Uid::effective().is_root() {
            return Ok(());
        }
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        unistd::setgroups(&[]).step("drop supplementary groups")?;
        unistd::setresgid(gid, gid, gid).step(format_args!("change to gid {gid}"))?;
        unistd::setresuid(uid, uid, uid).step(format_args!("change to uid {uid}"))?;
        // Changing ids hands /proc/self to root, and the id maps are written there.
        prctl::set_dumpable(true).step("become dumpable")
    }

    /// Maps this account, and no other, into the user namespace just created.
    pub(super) fn write_maps(self) -> Result<(), StepError> {
        fs::write("/proc/self/setgroups", "deny").step("deny setgroups")?;
        fs::write("/proc/self/uid_map", format!("{0} {0} 1", self.uid)).step("write the uid map")?;
        fs::write("/proc/self/gid_map", format!("{0} {0} 1", self.gid)).step("write the gid map")
    }

    /// Makes this thread use files as the account does. Root is unmapped in a jail, and could create nothing there.
    pub fn for_files(self) -> FileIds {
        let gid = unistd::setfsgid(Gid::from_raw(self.gid));
        let uid = unistd::setfsuid(Uid::from_raw(self.uid));
        FileIds { uid, gid, _this_thread: PhantomData }
    }
}

/// Restores the thread's file-system ids when dropped. It is not `Send`, so it cannot be held across an `await`.
pub struct FileIds {
    uid: Uid,
    gid: Gid,
    _this_thread: PhantomData<*const ()>,
}

impl Drop for FileIds {
    fn drop(&mut self) {
        unistd::setfsuid(self.uid);
        unistd::setfsgid(self.gid);
    }
}
