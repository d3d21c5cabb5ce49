//! Replaces one of the user's files, all at once or not at all.

use std::{
    ffi::OsString,
    fs::{self, File},
    io,
    os::unix::fs::{MetadataExt, OpenOptionsExt, fchown},
    path::{Path, PathBuf},
};

use rustix::fs::{XattrFlags, fgetxattr, flistxattr, fsetxattr};

use crate::policy::Fingerprint;

/// Linux's limit, both for a list of attributes and for one's value.
const MAX_ATTRIBUTE_BYTES: usize = 64 * 1024;

#[derive(Debug, thiserror::Error)]
pub enum Hindrance {
    #[error("it has changed since {0}")]
    Changed(&'static str),
    #[error("it is open in {program}; close it there, or if it is not, delete {}", lock.display())]
    Open { program: &'static str, lock: PathBuf },
    #[error("it is no longer the regular file that it was")]
    Moved,
    #[error("the stored copy has been changed since the run")]
    Tampered,
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// What the file holds now, as a SHA-256.
pub fn inspect(target: &Path) -> Result<String, Hindrance> {
    let name = target.file_name().unwrap_or_default();
    for (program, before, after) in [("Excel", "~$", ""), ("LibreOffice", ".~lock.", "#")] {
        let lock = target.with_file_name(OsString::from_iter([before.as_ref(), name, after.as_ref()]));
        if lock.symlink_metadata().is_ok() {
            return Err(Hindrance::Open { program, lock });
        }
    }
    // Its links were resolved when it was read, so one that is there now leads somewhere new.
    if target.canonicalize()? != target || !target.is_file() {
        return Err(Hindrance::Moved);
    }
    Ok(Fingerprint::of(File::open(target)?)?.sha256())
}

/// Gives `target` the content of `source`, if the two still have these hashes.
pub fn replace(target: (&Path, &str), source: (&Path, &str), since: &'static str) -> Result<(), Hindrance> {
    let (target, expected) = target;
    let directory = File::open(target.parent().unwrap_or(target))?;
    // Keeps another apply from between the last check and the rename. Not every file system has such locks.
    let _ = directory.lock();
    // Always the same name, so that what a crash left is cleared by the next try.
    let draft = target.with_file_name(format!(".anvil-{expected:.16}.tmp"));
    let _ = fs::remove_file(&draft);
    let copy = File::options().write(true).create_new(true).mode(0o600).open(&draft)?;
    let written = || {
        if Fingerprint::of_copy(File::open(source.0)?, &copy)?.sha256() != source.1 {
            return Err(Hindrance::Tampered);
        }
        copy_rights(&File::open(target)?, &copy)?;
        copy.sync_all()?;
        if inspect(target)? != expected {
            return Err(Hindrance::Changed(since));
        }
        Ok(fs::rename(&draft, target)?)
    };
    written().inspect_err(|_| drop(fs::remove_file(&draft)))?;
    // The file has been replaced, also where a directory cannot be synced.
    let _ = directory.sync_all();
    Ok(())
}

/// Owner, group and extended attributes (ACLs among them) as far as this user may, and then the mode.
fn copy_rights(original: &File, copy: &File) -> io::Result<()> {
    let found = original.metadata()?;
    let _ = fchown(copy, Some(found.uid()), Some(found.gid())).or_else(|_| fchown(copy, None, Some(found.gid())));
    let (mut names, mut value) = (vec![0u8; MAX_ATTRIBUTE_BYTES], vec![0u8; MAX_ATTRIBUTE_BYTES]);
    let length = flistxattr(original, &mut names[..]).unwrap_or_default();
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let length = fgetxattr(original, name, &mut value[..]);
        let _ = length.and_then(|length| fsetxattr(copy, name, &value[..length], XattrFlags::empty()));
    }
    copy.set_permissions(found.permissions())
}
