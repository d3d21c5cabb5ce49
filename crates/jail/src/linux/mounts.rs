//! Builds a new root that holds only the `VisiblePaths` and a scratch tmpfs, and pivots into it.
//!
//! `stage_root` builds the read-only part, which many jails can share. `enter` adds what is one jail's own.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::{PermissionsExt, symlink},
    },
    path::{Path, PathBuf},
};

use anvil_policy::{DEVICE_LINKS, DEVICES, TEMPORARY_DIRECTORIES, WORK_ALIAS, WORK_DIR, is_work_alias_free};
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    unistd::{chdir, pivot_root},
};
use rustix::{
    fs::CWD,
    mount::{
        FsMountFlags, FsOpenFlags, MountAttrFlags, MoveMountFlags, OpenTreeFlags, fsconfig_create, fsconfig_set_string,
        fsmount, fsopen, move_mount, open_tree,
    },
};

use crate::{
    error::{Step, StepError},
    files::VisiblePaths,
    sys,
};

/// Where the new root is put together. Any directory will do, because the sources are opened before it is covered.
const STAGING_DIR: &str = "/dev";
const SCRATCH_DIRECTORIES: [&str; 3] = [TEMPORARY_DIRECTORIES[0], TEMPORARY_DIRECTORIES[1], WORK_DIR];
const NO_SUID_OR_DEV: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);
const NONE: Option<&str> = None;

pub enum ProcMount {
    /// The host's `/proc`, for the template. The kernel mounts a jail's `/proc` only where a full one is already visible.
    Host,
    /// A `/proc` that shows only the jail's own processes.
    Own,
}

/// Puts the read-only root together at `STAGING_DIR`. Call it in a mount namespace of this process's own.
pub fn stage_root(paths: &VisiblePaths) -> Result<(), StepError> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).step("make mounts private")?;
    let sources = open_sources(paths)?;
    mount_tmpfs(Path::new(STAGING_DIR)).step("mount the new root")?;
    for path in SCRATCH_DIRECTORIES.into_iter().chain(["/proc"]) {
        fs::create_dir_all(staged(path)).step(format_args!("create {path}"))?;
    }
    for (path, text) in &paths.generated {
        write_executable(&staged(path), text).step(format_args!("write {}", path.display()))?;
    }
    let links = paths.links.iter().map(|(link, target)| (link.as_path(), target.as_path()));
    let host_paths = paths.read_only.iter().chain(paths.links.keys());
    let own_links = DEVICE_LINKS.into_iter().chain(is_work_alias_free(host_paths).then_some((WORK_ALIAS, WORK_DIR)));
    add_to_root(sources, links.chain(own_links.map(|(link, target)| (Path::new(link), Path::new(target)))))?;
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | NO_SUID_OR_DEV;
    mount(NONE, STAGING_DIR, NONE, flags, NONE).step("make the root read-only")
}

/// Mounts the writable directories and `/proc` on a copy of the staged root, and pivots into that copy.
///
/// Returns a descriptor for the working directory. It is writable even if the jail's own mount of it is not.
pub fn enter(paths: &VisiblePaths, proc: ProcMount) -> Result<OwnedFd, StepError> {
    // The scratch directories will cover an interpreter that is below /tmp, so that is mounted again on top of them.
    let is_covered = |path: &&PathBuf| SCRATCH_DIRECTORIES.iter().any(|directory| path.starts_with(directory));
    let reopen = |path| clone_tree(&staged(path), 0).map(|tree| (PathBuf::as_path(path), tree));
    let covered = paths.read_only.iter().filter(is_covered).map(reopen).collect::<io::Result<_>>();
    let covered = covered.step("open the staged root")?;
    let work = mount_root_with_scratch(paths).step("mount the working directory")?;
    let links = paths.links.iter().filter(|(link, _)| is_covered(link));
    add_to_root(covered, links.map(|(link, target)| (link.as_path(), target.as_path())))?;
    mount_proc(proc).step("mount /proc")?;
    chdir(STAGING_DIR).step("enter the new root")?;
    pivot_root(".", ".").step("pivot_root")?;
    umount2(".", MntFlags::MNT_DETACH).step("detach the old root")?;
    Ok(work)
}

/// A second `/proc` of this pid namespace, which is mounted nowhere and hides no process. Call it before `enter`.
pub fn open_full_proc() -> io::Result<OwnedFd> {
    let context = fsopen("proc", FsOpenFlags::FSOPEN_CLOEXEC)?;
    fsconfig_set_string(&context, "subset", "pid")?;
    fsconfig_create(&context)?;
    let attributes = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | libc::MOUNT_ATTR_NOEXEC;
    Ok(fsmount(context, FsMountFlags::FSMOUNT_CLOEXEC, MountAttrFlags::from_bits_retain(attributes as u32))?)
}

/// Sets the size of the one tmpfs that holds all of a jail's writable directories.
pub fn resize_scratch(pages: u64, inodes: u64) -> nix::Result<()> {
    let options = format!("nr_blocks={pages},nr_inodes={inodes}");
    mount(NONE, "/tmp", NONE, MsFlags::MS_REMOUNT | NO_SUID_OR_DEV, Some(options.as_str()))
}

fn open_sources(paths: &VisiblePaths) -> Result<Vec<(&Path, OwnedFd)>, StepError> {
    // A read-only mount stops chmod and utimes, which Landlock does not. /dev/null can still be written on one.
    let read_only = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID;
    let libraries = paths.read_only.iter().map(|path| (path.as_path(), read_only | MOUNT_ATTR_NODEV));
    let devices = DEVICES.map(|device| (Path::new(device), read_only));
    let open = |(path, attributes)| {
        clone_tree(path, attributes).map(|tree| (path, tree)).step(format_args!("open {}", path.display()))
    };
    libraries.chain(devices).map(open).collect()
}

fn add_to_root<'a>(
    trees: Vec<(&Path, OwnedFd)>,
    links: impl Iterator<Item = (&'a Path, &'a Path)>,
) -> Result<(), StepError> {
    for (path, tree) in trees {
        attach(tree, &staged(path)).step(format_args!("mount {}", path.display()))?;
    }
    for (link, target) in links {
        let made = create_parent(&staged(link)).and_then(|()| symlink(target, staged(link)));
        made.step(format_args!("create the link {}", link.display()))?;
    }
    Ok(())
}

/// Mounts a copy of the staged root at `STAGING_DIR`, with parts of one new tmpfs as its writable directories.
fn mount_root_with_scratch(paths: &VisiblePaths) -> io::Result<OwnedFd> {
    // The kernel refuses to pivot into a mount that was inherited from another user namespace, but accepts a copy.
    let scratch = Path::new(STAGING_DIR);
    let mut trees = vec![(PathBuf::new(), clone_tree(scratch, 0)?)];
    // This mount stays outside the new root, and so is detached with the old one.
    mount_tmpfs(scratch)?;
    let mut bind = |source: &Path, path: &Path, mode, attributes| -> io::Result<()> {
        fs::create_dir(source)?;
        fs::set_permissions(source, fs::Permissions::from_mode(mode))?;
        trees.push((path.to_owned(), clone_tree(source, attributes)?));
        Ok(())
    };
    // `syscalls/renames.rs` finds each directory by the last part of its path.
    for path in TEMPORARY_DIRECTORIES.map(Path::new) {
        bind(&scratch.join(path.file_name().unwrap_or_default()), path, 0o1777, 0)?;
    }
    let (work, work_in_jail) = (scratch.join("work"), Path::new(WORK_DIR));
    match &paths.writable_subdirectory {
        None => bind(&work, work_in_jail, 0o755, 0)?,
        Some(name) => {
            bind(&work, work_in_jail, 0o755, MOUNT_ATTR_RDONLY)?;
            bind(&work.join(name), &work_in_jail.join(name), 0o755, 0)?;
        }
    }
    let work = File::open(work)?;
    trees.iter().try_for_each(|(path, tree)| move_tree(tree, &staged(path)))?;
    Ok(work.into())
}

fn mount_proc(proc: ProcMount) -> io::Result<()> {
    let (target, flags) = (staged("/proc"), NO_SUID_OR_DEV | MsFlags::MS_NOEXEC | MsFlags::MS_RDONLY);
    if matches!(proc, ProcMount::Host) {
        return move_tree(&clone_tree(Path::new("/proc"), MOUNT_ATTR_NOSUID)?, &target);
    }
    match mount(Some("proc"), &target, Some("proc"), flags, Some("hidepid=ptraceable,subset=pid")) {
        // A container that masks parts of its /proc allows no new one. The jail then has none, never the host's.
        Err(nix::Error::EPERM) => Ok(()),
        other => Ok(other?),
    }
}

fn mount_tmpfs(target: &Path) -> nix::Result<()> {
    mount(Some("tmpfs"), target, Some("tmpfs"), NO_SUID_OR_DEV, Some("mode=755"))
}

fn clone_tree(path: &Path, attributes: u64) -> io::Result<OwnedFd> {
    let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC | OpenTreeFlags::AT_RECURSIVE;
    let tree = open_tree(CWD, path, flags)?;
    sys::restrict_tree(tree.as_fd(), attributes)?;
    Ok(tree)
}

fn attach(tree: OwnedFd, target: &Path) -> io::Result<()> {
    let tree = File::from(tree);
    if tree.metadata()?.is_dir() {
        fs::create_dir_all(target)?;
    } else {
        create_parent(target)?;
        File::create(target)?;
    }
    move_tree(&tree, target)
}

fn move_tree(tree: &impl AsFd, target: &Path) -> io::Result<()> {
    Ok(move_mount(tree, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn write_executable(path: &Path, text: &str) -> io::Result<()> {
    create_parent(path)?;
    fs::write(path, text)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755))
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Where a path of the new root is before the pivot.
fn staged(path: impl AsRef<Path>) -> PathBuf {
    Path::new(STAGING_DIR).join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
}
