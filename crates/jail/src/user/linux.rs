//! Acting as the jails' account.

use std::{fs, marker::PhantomData, path::PathBuf};

use caps::{CapSet, Capability};
use nix::{
    sys::prctl,
    unistd::{self, Gid, Uid},
};

use crate::{JailUser, Step, StepError};

/// The weaker first. Docker leaves root only the second.
const PASSES: [Capability; 2] = [Capability::CAP_DAC_READ_SEARCH, Capability::CAP_DAC_OVERRIDE];

pub(super) fn has(capability: Capability) -> bool {
    caps::has_cap(None, CapSet::Effective, capability).unwrap_or(false)
}

impl JailUser {
    /// With a pass, if one of `paths` lies where this account cannot go, as in root's home.
    ///
    /// With no mount namespace there is no other way in. Landlock and seccomp decide as before what may be opened.
    pub fn reaching(self, paths: &[PathBuf]) -> Self {
        let is_barred = {
            let _ids = self.for_files();
            paths.iter().any(|path| path.try_exists().is_err())
        };
        if is_barred { self.with_pass() } else { self }
    }

    pub(super) fn with_pass(self) -> Self {
        Self { pass: PASSES.into_iter().find(|pass| has(*pass)).map(|pass| pass.index()), ..self }
    }

    pub(super) fn passes(self) -> Vec<Capability> {
        PASSES.into_iter().filter(|pass| Some(pass.index()) == self.pass).collect()
    }

    pub fn pass_name(self) -> Option<String> {
        self.passes().first().map(Capability::to_string)
    }

    /// Gives up root, if this process has it, but for `kept`.
    pub(super) fn assume(self, kept: &[Capability]) -> Result<(), StepError> {
        if !Uid::effective().is_root() {
            return Ok(());
        }
        let (uid, gid, kept) = (Uid::from_raw(self.uid), Gid::from_raw(self.gid), kept.iter().copied().collect());
        prctl::set_keepcaps(true).step("keep capabilities")?;
        unistd::setgroups(&[]).step("drop supplementary groups")?;
        unistd::setresgid(gid, gid, gid).step(format_args!("change to gid {gid}"))?;
        unistd::setresuid(uid, uid, uid).step(format_args!("change to uid {uid}"))?;
        [CapSet::Permitted, CapSet::Effective]
            .into_iter()
            .try_for_each(|set| caps::set(None, set, &kept))
            .step("drop capabilities")?;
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
        // A process can be looked into only by one that has all its capabilities.
        self.passes().into_iter().for_each(|pass| drop(caps::raise(None, CapSet::Effective, pass)));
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
