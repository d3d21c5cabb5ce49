//! The paths that a jail's code may read and write, and the resolution of symbolic links.
//!
//! The precheck, the audit hook and the daemon use these to explain denials. The kernel's rules are built separately.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    ACCOUNT_FILES, JAIL_VENV, Layout, Refusal, Rule, SCRIPT_WRAPPERS, WORK_ALIAS, is_work_alias_free,
    profile::FileAccess,
};

/// The devices that every jail can open.
pub const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];
/// Links to the worker's own descriptors, and their targets.
pub const DEVICE_LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];
/// The files that the daemon writes for each jail, with the jail's own figures in place of the host's.
const GENERATED_FILES: [&str; 6] =
    ["/proc/cpuinfo", "/proc/loadavg", "/proc/meminfo", "/proc/stat", "/proc/uptime", "/proc/vmstat"];
/// Files that libraries look for in directories that differ from one installation to the next. A subinterpreter looks
/// for the first three beside the executable, and lxml for the last where its wheel was built.
const PROBED_SUFFIXES: [&str; 4] = ["._pth", "/pybuilddir.txt", "/pyvenv.cfg", "/etc/xml/catalog"];
/// The most symbolic links that Linux follows in one path.
const MAX_LINKS: u32 = 40;

/// What code wants to do with a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Changing into a directory. This is also allowed for the parents of a root, which exist in the jail.
    Enter,
    /// Also allowed for the parents of a root, since `os.makedirs` may try to create directories that exist.
    MakeDirectory,
}

/// The directories and files that code may use. `_anvil/paths.py` reads this as JSON.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Roots {
    pub layout: Layout,
    /// `WORK_ALIAS`, unless the jail sees a host path there.
    pub work_alias: Option<PathBuf>,
    generated: Vec<PathBuf>,
    /// The directories of `layout` that code may change.
    writable_directories: Vec<PathBuf>,
    /// `writable_directories`, the devices, and the worker's own descriptors.
    writable: Vec<PathBuf>,
    /// The read-only data that the profile shares with its jails.
    data: Vec<PathBuf>,
    /// The interpreter, and the system files that it needs.
    libraries: Vec<PathBuf>,
    /// Prefixes of the paths that libraries routinely try to read. See `is_probe`.
    probes: Vec<String>,
    /// If so, the directory of every process in `/proc` is the jail's own.
    has_processes: bool,
}

impl Roots {
    pub fn new(interpreter: &[PathBuf], files: &FileAccess, layout: Layout) -> Self {
        let mut roots = Self {
            layout: layout.clone(),
            work_alias: None,
            generated: GENERATED_FILES.map(PathBuf::from).into(),
            writable_directories: Vec::new(),
            writable: Vec::new(),
            data: Vec::new(),
            libraries: Vec::new(),
            probes: files.probes.clone(),
            has_processes: false,
        };
        // A read-only path that libraries also probe, such as /usr, belongs to the system and is not the user's data.
        let (system, data): (Vec<_>, Vec<_>) = files.read_only.iter().partition(|path| roots.is_probe(path));
        roots.data = with_canonical_forms(data);
        roots.libraries = with_canonical_forms(interpreter.iter().chain(system));
        roots.with_layout(layout, files)
    }

    /// Adds what a jail has if it may start processes.
    pub fn with_processes(mut self) -> Self {
        self.libraries.extend([JAIL_VENV, SCRIPT_WRAPPERS].into_iter().chain(ACCOUNT_FILES).map(PathBuf::from));
        self.has_processes = true;
        self
    }

    /// The same roots, for a jail whose own directories are at `layout`.
    pub fn with_layout(self, layout: Layout, files: &FileAccess) -> Self {
        let writable_directories = layout.writable(files.writable_subdirectory());
        let devices = DEVICES.into_iter().chain(DEVICE_LINKS.map(|(link, _)| link)).map(PathBuf::from);
        let descriptors = own_proc_names(&layout).map(|own| own.join("fd"));
        let writable = writable_directories.iter().cloned().chain(devices).chain(descriptors).collect();
        let host_paths = self.data.iter().chain(&self.libraries).chain([&layout.work]);
        let work_alias = is_work_alias_free(host_paths).then(|| WORK_ALIAS.into());
        Self { layout, work_alias, writable_directories, writable, ..self }
    }

    /// Returns a refusal unless `access` is allowed. `path` is absolute and resolved; `written` is how the code wrote it.
    pub fn check(&self, access: Access, path: &Path, written: &Path) -> Option<Refusal> {
        let readable = || self.writable.iter().chain([&self.layout.work]).chain(&self.data).chain(&self.libraries);
        let link = self.work_alias.as_ref().filter(|_| self.layout.is_alias_a_link);
        let path = if link.is_some_and(|link| link == path) { &self.layout.work } else { path };
        let is_readable = || {
            readable().chain(&self.generated).any(|root| path.starts_with(root))
                || is_within(path, &own_proc_names(&self.layout))
                || (self.has_processes && path.starts_with("/proc"))
        };
        let is_above_a_root = || readable().chain(link).any(|root| root.starts_with(path));
        let (is_allowed, rule) = match access {
            Access::Read => (is_readable(), Rule::Read),
            Access::Enter => (is_readable() || is_above_a_root(), Rule::Read),
            Access::Write => (is_within(path, &self.writable), Rule::Write),
            Access::MakeDirectory => (is_within(path, &self.writable) || is_above_a_root(), Rule::Write),
        };
        if is_allowed {
            return None;
        }
        let written = Some(written.display().to_string());
        Some(Refusal { written, ..Refusal::new(rule, path.display()) }.truncated())
    }

    /// Replaces `work_alias` at the start of `path` with the working directory.
    pub fn without_alias(&self, path: PathBuf) -> PathBuf {
        let rest = self.work_alias.as_ref().and_then(|alias| path.strip_prefix(alias).ok());
        rest.map(|rest| resolve_lexically(&self.layout.work, rest)).unwrap_or(path)
    }

    /// Whether `path` belongs to the interpreter or the system. A path with `..` in it never counts.
    pub fn is_library(&self, path: &Path) -> bool {
        is_within(path, &self.libraries) && !path.components().any(|part| part == Component::ParentDir)
    }

    /// Whether `path` is the user's data or a file of the run, as opposed to a library or a device.
    pub fn is_data(&self, path: &Path) -> bool {
        let is_own = path.starts_with(&self.layout.work) || self.is_in_writable_directory(path);
        (is_own || is_within(path, &self.data)) && !self.is_library(path)
    }

    /// Whether a resolved path is in the jail's own writable directories.
    pub fn is_in_writable_directory(&self, path: &Path) -> bool {
        is_within(path, &self.writable_directories)
    }

    /// Whether reading `path` is a probe: something that libraries try by themselves, such as `/etc/localtime`.
    pub fn is_probe(&self, path: &Path) -> bool {
        let path = self.without_prefix(path);
        let text = path.to_string_lossy();
        let is_in_process_directory =
            text.strip_prefix("/proc/").is_some_and(|rest| rest.starts_with(char::is_numeric));
        // The dynamic loader looks for shared libraries in whichever directory a wheel was built in.
        let name = text.rsplit('/').next().unwrap_or_default();
        let is_shared_library = name.starts_with("lib") && (name.ends_with(".so") || name.contains(".so."));
        is_shared_library
            || PROBED_SUFFIXES.iter().any(|suffix| text.ends_with(suffix))
            || (!is_in_process_directory && self.probes.iter().any(|prefix| text.starts_with(prefix)))
    }

    /// Turns `PREFIX/etc/x` into `/etc/x`, and likewise for `var`. conda builds libraries to look below its own prefix.
    pub fn without_prefix(&self, path: &Path) -> PathBuf {
        let prefixes = self.libraries.iter().filter(|root| root.ends_with("lib")).filter_map(|root| root.parent());
        let rests = prefixes.filter_map(|prefix| path.strip_prefix(prefix).ok());
        let rest = rests.filter(|rest| rest.starts_with("etc") || rest.starts_with("var"));
        // `/` is a prefix too, and the interpreter's own may be below /var.
        rest.min_by_key(|rest| rest.as_os_str().len()).map_or_else(|| path.to_owned(), |rest| Path::new("/").join(rest))
    }
}

fn own_proc_names(layout: &Layout) -> [&Path; 3] {
    [&layout.own_proc, Path::new("/proc/self"), Path::new("/proc/thread-self")]
}

fn is_within(path: &Path, roots: &[impl AsRef<Path>]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

/// Each path both as given and with its links resolved. A path that is inside another one is left out.
fn with_canonical_forms<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let mut all: Vec<_> =
        paths.into_iter().flat_map(|path| [Ok(path.clone()), path.canonicalize()]).flatten().collect();
    all.sort();
    all.dedup_by(|later, earlier| later.starts_with(earlier));
    all
}

/// Like `realpath`, starting from `base`, which is already resolved. Parts that do not exist count as directories.
///
/// `read_link` returns the target of a path that is a symbolic link, and `None` for any other path.
pub fn resolve(base: &Path, path: &Path, read_link: &mut dyn FnMut(&Path) -> Option<PathBuf>) -> PathBuf {
    let mut links_left = MAX_LINKS;
    follow(base.to_owned(), path, read_link, &mut links_left)
}

/// Like `resolve`, as if there were no symbolic links.
pub fn resolve_lexically(base: &Path, path: &Path) -> PathBuf {
    resolve(base, path, &mut |_| None)
}

fn follow(
    mut resolved: PathBuf,
    path: &Path,
    read_link: &mut dyn FnMut(&Path) -> Option<PathBuf>,
    links_left: &mut u32,
) -> PathBuf {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => {
                resolved.pop();
            }
            Component::RootDir | Component::Prefix(_) => resolved.push(part),
            Component::Normal(name) => {
                resolved.push(name);
                if *links_left > 0
                    && let Some(target) = read_link(&resolved)
                {
                    *links_left -= 1;
                    resolved.pop();
                    resolved = follow(resolved, &target, read_link, links_left);
                }
            }
        }
    }
    resolved
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    fn any_path() -> impl Strategy<Value = String> {
        vec(select(&["a", "a", "b", "l", "m", "..", ".", "./"]), 1..5).prop_map(|parts| parts.join("/"))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn a_path_resolves_as_the_kernel_resolves_it(links in vec(any_path(), 3), paths in vec(any_path(), 20)) {
            let directory = tempfile::tempdir().unwrap();
            let base = directory.path().canonicalize().unwrap();
            for made in ["a/a/a", "a/b", "b/a"] {
                fs::create_dir_all(base.join(made)).unwrap();
            }
            symlink(&links[0], base.join("l")).unwrap();
            symlink(base.join(&links[1]), base.join("m")).unwrap();
            symlink(&links[2], base.join("a/l")).unwrap();
            for path in paths {
                let resolved = resolve(&base, Path::new(&path), &mut |link| link.read_link().ok());
                prop_assert!(resolved.is_absolute() && !resolved.components().any(|part| part == Component::ParentDir));
                if let Ok(expected) = base.join(&path).canonicalize() {
                    prop_assert_eq!(resolved, expected);
                }
            }
        }
    }
}
