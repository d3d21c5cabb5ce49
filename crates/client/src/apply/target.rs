//! Replaces, creates or deletes one of the user's files atomically.

use std::{
    ffi::OsString,
    fs::{self, File, Permissions},
    io::{self, ErrorKind},
    os::unix::fs::{PermissionsExt, fchown},
    path::Path,
};

use anvil_policy::Fingerprint;
use nix::unistd::Uid;
use rustix::fs::{Access, XattrFlags, fgetxattr, flistxattr, fsetxattr};

use super::temp_file::TempFile;
use crate::{
    error::ChangeError,
    store::{ModeAndOwner, StoredFile},
};

/// Linux's limit on the list of a file's extended attributes, and also on each attribute's value.
const MAX_ATTRIBUTE_BYTES: usize = 64 * 1024;

/// Hashes the file's current content. Returns `None` if there is no such file.
pub fn fingerprint_of(target: &Path) -> Result<Option<Fingerprint>, ChangeError> {
    // Links in the path were resolved when the run began. A link that has appeared since could lead anywhere.
    if let Some(link) = target.ancestors().find(|path| path.is_symlink()) {
        return Err(ChangeError::Symlink(link.to_owned()));
    }
    match target.metadata() {
        Ok(metadata) if metadata.is_file() => Ok(Some(Fingerprint::of(File::open(target)?)?)),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() != ErrorKind::NotADirectory => Err(error.into()),
        _ => Err(ChangeError::InTheWay(nearest_existing(target).to_owned())),
    }
}

fn nearest_existing(path: &Path) -> &Path {
    path.ancestors().find(|path| path.exists()).unwrap_or(path)
}

/// Checks that the file is not open in a spreadsheet program, and that the user may change it. A rename needs only
/// write access to the directory, so the kernel would not enforce the file's own mode and owner.
fn check_changeable(target: &Path) -> Result<(), ChangeError> {
    let name = target.file_name().unwrap_or_default();
    for (program, prefix, suffix) in [("Excel", "~$", ""), ("LibreOffice", ".~lock.", "#")] {
        let lock = target.with_file_name(OsString::from_iter([prefix.as_ref(), name, suffix.as_ref()]));
        if lock.symlink_metadata().is_ok() {
            return Err(ChangeError::OpenInProgram { program, lock });
        }
    }
    if let Some(ModeAndOwner { mode, uid, .. }) = ModeAndOwner::of_path(target) {
        // Only root can give the new file the old one's owner.
        if uid != Uid::effective().as_raw() && !Uid::effective().is_root() {
            return Err(ChangeError::NotOwned(uid));
        }
        if mode & 0o200 == 0 {
            return Err(ChangeError::ReadOnly(mode));
        }
    }
    let directory = nearest_existing(directory_of(target));
    rustix::fs::access(directory, Access::WRITE_OK)
        .map_err(|errno| ChangeError::Directory { directory: directory.to_owned(), cause: errno.into() })
}

fn directory_of(target: &Path) -> &Path {
    target.parent().unwrap_or(target)
}

/// The change of one file from one content to another, by `apply` or by `undo`. `None` means that there is no file.
pub struct FileTransition<'a> {
    pub target: &'a Path,
    pub from: Option<&'a StoredFile>,
    pub to: Option<&'a StoredFile>,
    /// The mode and owner for the new content. If `None`, the target keeps its own.
    pub mode_and_owner: Option<ModeAndOwner>,
    /// Completes the message "it has changed since …", for a target that has neither content.
    pub since: &'static str,
}

impl FileTransition<'_> {
    /// Returns false if the change has already been made, and an error if it cannot be made.
    pub fn is_pending(&self) -> Result<bool, ChangeError> {
        let current = match fingerprint_of(self.target) {
            Err(ChangeError::Symlink(path) | ChangeError::InTheWay(path))
                if self.from.is_some() && path == self.target =>
            {
                return Err(ChangeError::NoLongerRegularFile);
            }
            current => current?.map(|content| content.sha256()),
        };
        let is_current = |file: Option<&StoredFile>| current.as_ref() == file.map(|file| &file.sha256);
        match current {
            _ if is_current(self.to) => Ok(false),
            _ if is_current(self.from) => check_changeable(self.target).map(|()| true),
            None => Err(io::Error::from_raw_os_error(libc::ENOENT).into()),
            Some(_) => Err(ChangeError::Changed(self.since)),
        }
    }

    /// Makes the change. `open` returns the content that the target is to have.
    pub fn execute(&self, open: impl FnOnce(&StoredFile) -> io::Result<File>) -> Result<(), ChangeError> {
        fs::create_dir_all(directory_of(self.target))?;
        let directory = self.lock_and_remove_temp_files()?;
        let temp_file = self.to.map(|to| self.write_temp_file(open(to)?, to)).transpose()?;
        // Check again just before the rename, since copying the content may have taken a while.
        if self.is_pending()? {
            match temp_file {
                Some(temp_file) => temp_file.rename_to(self.target, self.from.is_some())?,
                None => fs::remove_file(self.target)?,
            }
        }
        // Some file systems cannot sync a directory. The change has been made all the same.
        let _ = directory.sync_all();
        Ok(())
    }

    /// Locks the target's directory, and removes any temporary file that a crash left there. The lock keeps another
    /// apply from changing the target between this one's last check and its rename.
    pub fn lock_and_remove_temp_files(&self) -> io::Result<File> {
        let directory = File::open(directory_of(self.target))?;
        // Not every file system has such locks.
        let _ = directory.lock();
        for file in self.from.iter().chain(&self.to) {
            let _ = fs::remove_file(self.target.with_file_name(temp_file_name(file)));
        }
        Ok(directory)
    }

    fn write_temp_file(&self, source: File, to: &StoredFile) -> Result<TempFile, ChangeError> {
        // A file that gets its final mode below stays private until then. A new file gets the umask's mode.
        let mode = if self.from.is_some() || self.mode_and_owner.is_some() { 0o600 } else { 0o666 };
        let temp_file = TempFile::create(directory_of(self.target), temp_file_name(to), mode)?;
        if Fingerprint::of_copy(source, &temp_file.file)?.sha256() != to.sha256 {
            return Err(ChangeError::Tampered);
        }
        let mut mode_and_owner = self.mode_and_owner;
        if self.from.is_some() {
            let original = File::open(self.target)?;
            copy_attributes(&original, &temp_file.file);
            mode_and_owner = mode_and_owner.or(Some(ModeAndOwner::of(&original.metadata()?)));
        }
        if let Some(mode_and_owner) = mode_and_owner {
            set_mode_and_owner(&temp_file.file, mode_and_owner)?;
        }
        temp_file.file.sync_all()?;
        Ok(temp_file)
    }
}

/// Sets the owner and group as far as this user is allowed to. The mode comes last, since `chown` clears some bits.
fn set_mode_and_owner(file: &File, ModeAndOwner { mode, uid, gid }: ModeAndOwner) -> io::Result<()> {
    let _ = fchown(file, Some(uid), Some(gid)).or_else(|_| fchown(file, None, Some(gid)));
    file.set_permissions(Permissions::from_mode(mode))
}

/// The name depends only on the content, so that the next attempt can find and remove a leftover file.
fn temp_file_name(content: &StoredFile) -> String {
    format!(".anvil-{:.16}.tmp", content.sha256)
}

/// Copies extended attributes, including ACLs, as far as this user is allowed to.
fn copy_attributes(original: &File, copy: &File) {
    let mut names = vec![0u8; MAX_ATTRIBUTE_BYTES];
    let mut value = vec![0u8; MAX_ATTRIBUTE_BYTES];
    let length = flistxattr(original, &mut names[..]).unwrap_or_default();
    for name in names[..length].split(|byte| *byte == 0).filter(|name| !name.is_empty()) {
        let length = fgetxattr(original, name, &mut value[..]);
        let _ = length.and_then(|length| fsetxattr(copy, name, &value[..length], XattrFlags::empty()));
    }
}
