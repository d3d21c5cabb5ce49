//! Acting as the jails' account on macOS.

use std::{marker::PhantomData, path::PathBuf};

use nix::{
    errno::Errno,
    unistd::{Gid, Uid, setgid, setuid},
};

use super::account::JailUser;

/// KAUTH_UID_NONE and KAUTH_GID_NONE, which give a thread the process's ids again.
const NO_ID: u32 = u32::MAX - 100;

unsafe extern "C" {
    safe fn pthread_setugid_np(uid: libc::uid_t, gid: libc::gid_t) -> libc::c_int;
}

impl JailUser {
    /// macOS has no capabilities, so this changes nothing.
    pub fn able_to_reach(self, _paths: &[PathBuf]) -> Self {
        self
    }

    pub fn dac_capability(self) -> Option<u8> {
        self.dac_capability
    }

    /// Gives up root, if this process has it.
    pub(crate) fn drop_root(self) -> nix::Result<()> {
        if Uid::effective().is_root() {
            // SAFETY: the call reads one gid, and is given one.
            Errno::result(unsafe { libc::setgroups(1, &self.gid) })?;
            setgid(Gid::from_raw(self.gid))?;
            setuid(Uid::from_raw(self.uid))?;
        }
        Ok(())
    }

    /// Gives this thread the account's ids. Only root's threads can change their ids, and only they need to.
    pub fn use_for_files(self) -> FileIds {
        FileIds { has_changed: pthread_setugid_np(self.uid, self.gid) == 0, _this_thread: PhantomData }
    }
}

/// Restores the thread's ids when dropped. It is not `Send`, so it cannot be held across an `await`.
pub struct FileIds {
    has_changed: bool,
    _this_thread: PhantomData<*const ()>,
}

impl Drop for FileIds {
    fn drop(&mut self) {
        if self.has_changed {
            pthread_setugid_np(NO_ID, NO_ID);
        }
    }
}
