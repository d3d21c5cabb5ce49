//! Builds a new root from a `View`, and moves into it.

use std::{
    fs::{self, File},
    io,
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::symlink,
    },
    path::{Path, PathBuf},
};

use anvil_policy::{DEVICE_LINKS, DEVICES, TEMPORARY_DIRECTORIES, WORK_DIR};
use libc::{MOUNT_ATTR_NODEV, MOUNT_ATTR_NOSUID, MOUNT_ATTR_RDONLY};
use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    unistd::{chdir, pivot_root},
};
use rustix::{
    fs::CWD,
    mount::{MoveMountFlags, OpenTreeFlags, move_mount, open_tree},
};

use super::sys;
use crate::{Step, StepError, View};

/// Tells libc that a jail has no list of users or hosts, so that any attempt to open one is the script's own.
pub const NAME_SERVICES: (&str, &str) = ("/etc/nsswitch.conf", "passwd: none\ngroup: none\nshadow: none\nhosts: dns\n");

/// Where the new root is put together. Any directory serves, since the sources are opened before it is covered.
const STAGE: &str = "/dev";
const PLAIN: MsFlags = MsFlags::MS_NOSUID.union(MsFlags::MS_NODEV);
const NONE: Option<&str> = None;

pub enum Proc {
    /// For the template: the kernel gives a jail a `/proc` only where a whole one is already mounted.
    Host,
    /// For a jail: its own processes and nothing else.
    Own,
}

/// Returns the working directory, which is writable through this descriptor whatever the view says.
pub fn enter(view: &View, proc: Proc) -> Result<OwnedFd, StepError> {
    mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE).step("make mounts private")?;
    let sources = open_sources(view, &proc)?;
    mount_tmpfs(Path::new(STAGE)).step("mount the new root")?;
    // The writable part comes first, since an interpreter may live under /tmp.
    let work = mount_scratch(view).step("mount the working directory")?;
    let (name_services, settings) = (staged(NAME_SERVICES.0), NAME_SERVICES.1);
    create_parent(&name_services).and_then(|()| fs::write(name_services, settings)).step("write nsswitch.conf")?;
    for (path, tree) in sources {
        attach(tree, &staged(path)).step(format_args!("mount {}", path.display()))?;
    }
    let links = view.links.iter().map(|(link, target)| (link.as_path(), target.as_path()));
    for (link, target) in links.chain(DEVICE_LINKS.map(|(link, target)| (Path::new(link), Path::new(target)))) {
        let made = create_parent(&staged(link)).and_then(|()| symlink(target, staged(link)));
        made.step(format_args!("create the link {}", link.display()))?;
    }
    if matches!(proc, Proc::Own) {
        mount_own_proc().step("mount /proc")?;
    }
    pivot()?;
    Ok(work)
}

/// Sets the size of the one file system behind all of a jail's writable directories.
pub fn resize_scratch(pages: u64, inodes: u64) -> nix::Result<()> {
    let options = format!("nr_blocks={pages},nr_inodes={inodes}");
    mount(NONE, "/tmp", NONE, MsFlags::MS_REMOUNT | PLAIN, Some(options.as_str()))
}

fn open_sources<'a>(view: &'a View, proc: &Proc) -> Result<Vec<(&'a Path, OwnedFd)>, StepError> {
    // Landlock does not govern chmod or utimes. A read-only mount does, and a device on one can still be written.
    let read_only = MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID;
    let libraries = view.read_only.iter().map(|path| (path.as_path(), read_only | MOUNT_ATTR_NODEV));
    let devices = DEVICES.map(|device| (Path::new(device), read_only));
    let host_proc = matches!(proc, Proc::Host).then_some((Path::new("/proc"), MOUNT_ATTR_NOSUID));
    let open = |(path, attributes): (&'a Path, u64)| {
        Ok((path, clone_tree(path, attributes).step(format_args!("open {}", path.display()))?))
    };
    libraries.chain(devices).chain(host_proc).map(open).collect()
}

fn mount_scratch(view: &View) -> io::Result<OwnedFd> {
    let scratch = staged("/scratch");
    fs::create_dir(&scratch)?;
    mount_tmpfs(&scratch)?;
    let share = |source: PathBuf, path: &Path, attributes| {
        fs::create_dir_all(&source)?;
        attach(clone_tree(&source, attributes)?, &staged(path))
    };
    for (index, path) in TEMPORARY_DIRECTORIES.iter().enumerate() {
        share(scratch.join(index.to_string()), Path::new(path), 0)?;
        fs::set_permissions(staged(path), std::os::unix::fs::PermissionsExt::from_mode(0o1777))?;
    }
    let (work, seen_as) = (scratch.join("work"), Path::new(WORK_DIR));
    match &view.writable_subdirectory {
        None => share(work.clone(), seen_as, 0)?,
        Some(name) => {
            share(work.clone(), seen_as, MOUNT_ATTR_RDONLY)?;
            share(work.join(name), &seen_as.join(name), 0)?;
        }
    }
    let work = File::open(work)?;
    umount2(&scratch, MntFlags::MNT_DETACH)?;
    fs::remove_dir(&scratch)?;
    Ok(work.into())
}

fn mount_own_proc() -> io::Result<()> {
    let (target, flags) = (staged("/proc"), PLAIN | MsFlags::MS_NOEXEC | MsFlags::MS_RDONLY);
    fs::create_dir(&target)?;
    match mount(Some("proc"), &target, Some("proc"), flags, Some("hidepid=ptraceable,subset=pid")) {
        // A container that masks parts of its /proc allows no new one. Python does without.
        Err(nix::Error::EPERM) => Ok(()),
        other => Ok(other?),
    }
}

fn pivot() -> Result<(), StepError> {
    chdir(STAGE).step("enter the new root")?;
    pivot_root(".", ".").step("pivot_root")?;
    umount2(".", MntFlags::MNT_DETACH).step("detach the old root")?;
    let flags = MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY | PLAIN;
    mount(NONE, "/", NONE, flags, NONE).step("make the root read-only")
}

fn mount_tmpfs(target: &Path) -> nix::Result<()> {
    mount(Some("tmpfs"), target, Some("tmpfs"), PLAIN, Some("mode=755"))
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
    Ok(move_mount(&tree, "", CWD, target, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)?)
}

fn create_parent(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

fn staged(path: impl AsRef<Path>) -> PathBuf {
    Path::new(STAGE).join(path.as_ref().strip_prefix("/").unwrap_or(path.as_ref()))
}
