//! Acting as the jails' account on Linux.

use std::{fs, marker::PhantomData, path::PathBuf};

use caps::{CapSet, Capability};
use nix::{
    sys::prctl,
    unistd::{self, Gid, Uid},
};

use super::account::JailUser;
use crate::error::{Step, StepError};

/// The capabilities that override directory permissions, the weaker first. In Docker, root has only the second.
const DAC_CAPABILITIES: [Capability; 2] = [Capability::CAP_DAC_READ_SEARCH, Capability::CAP_DAC_OVERRIDE];

pub fn has_capability(capability: Capability) -> bool {
    caps::has_cap(None, CapSet::Effective, capability).unwrap_or(false)
}

impl JailUser {
    /// Adds a DAC capability if this account cannot reach one of `paths`, such as an interpreter in root's home.
    ///
    /// Without a mount namespace there is no other way to get there. Landlock and seccomp still decide what is opened.
    pub fn able_to_reach(self, paths: &[PathBuf]) -> Self {
        let is_blocked = {
            let _ids = self.use_for_files();
            paths.iter().any(|path| path.try_exists().is_err())
        };
        if is_blocked { self.with_dac_capability() } else { self }
    }

    pub fn dac_capability(self) -> Option<Capability> {
        DAC_CAPABILITIES.into_iter().find(|capability| Some(capability.index()) == self.dac_capability)
    }

    pub(crate) fn with_dac_capability(self) -> Self {
        let available = DAC_CAPABILITIES.into_iter().find(|capability| has_capability(*capability));
        Self { dac_capability: available.map(|capability| capability.index()), ..self }
    }

    /// If this process is root, changes to this account and drops every capability except `kept`.
    pub(crate) fn drop_root(self, kept: Option<Capability>) -> Result<(), StepError> {
        if !Uid::effective().is_root() {
            return Ok(());
        }
        let (uid, gid) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid));
        prctl::set_keepcaps(true).step("keep capabilities")?;
        unistd::setgroups(&[]).step("drop supplementary groups")?;
        unistd::setresgid(gid, gid, gid).step(format_args!("change to gid {gid}"))?;
        unistd::setresuid(uid, uid, uid).step(format_args!("change to uid {uid}"))?;
        for set in [CapSet::Permitted, CapSet::Effective] {
            caps::set(None, set, &kept.into_iter().collect()).step("drop capabilities")?;
        }
        // Changing ids makes root the owner of /proc/self, where this process must write its id maps.
        prctl::set_dumpable(true).step("become dumpable")
    }

    /// Maps this account, and no other, into the user namespace just created.
    pub(crate) fn write_id_maps(self) -> Result<(), StepError> {
        fs::write("/proc/self/setgroups", "deny").step("deny setgroups")?;
        fs::write("/proc/self/uid_map", format!("{0} {0} 1", self.uid)).step("write the uid map")?;
        fs::write("/proc/self/gid_map", format!("{0} {0} 1", self.gid)).step("write the gid map")
    }

    /// Gives this thread the account's file-system ids. Root is unmapped in a jail, and could create nothing there.
    pub fn use_for_files(self) -> FileIds {
        let gid = unistd::setfsgid(Gid::from_raw(self.gid));
        let uid = unistd::setfsuid(Uid::from_raw(self.uid));
        // To read a worker's files in /proc, this thread needs every capability that the worker has.
        if let Some(capability) = self.dac_capability() {
            let _ = caps::raise(None, CapSet::Effective, capability);
        }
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
