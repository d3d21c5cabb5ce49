//! Where a jail may read and write, as the explaining layers need to know it. The kernel has rules of its own.

use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::{Layout, Refusal, Rule, profile::Files};

pub const DEVICES: [&str; 4] = ["/dev/null", "/dev/zero", "/dev/random", "/dev/urandom"];
/// Links to the worker's own descriptors, and their targets.
pub const DEVICE_LINKS: [(&str, &str); 4] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
];
/// As many as the kernel follows.
const MAX_LINKS: u32 = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Read,
    Write,
    /// Changing into a directory or making sure of one, which is harmless wherever the jail has one.
    Enter,
    MakeDirectory,
}

#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct Roots {
    pub layout: Layout,
    /// The part of `layout` that code may change.
    changeable: Vec<PathBuf>,
    /// That, the devices, and the worker's own descriptors.
    writable: Vec<PathBuf>,
    /// The profile's own paths.
    data: Vec<PathBuf>,
    /// The interpreter and what it needs of the system.
    libraries: Vec<PathBuf>,
    /// Prefixes of the paths that libraries try as a matter of routine.
    probes: Vec<String>,
}

impl Roots {
    pub fn new(interpreter: &[PathBuf], files: &Files, layout: Layout) -> Self {
        let (changeable, writable, data, libraries) = Default::default();
        let mut roots =
            Self { layout: layout.clone(), changeable, writable, data, libraries, probes: files.probes.clone() };
        let (system, data): (Vec<_>, Vec<_>) = files.read_only.iter().partition(|path| roots.is_probe(path));
        roots.data.extend(spellings(data));
        roots.libraries = spellings(interpreter.iter().chain(system));
        roots.with_layout(layout, files)
    }

    pub fn with_layout(self, layout: Layout, files: &Files) -> Self {
        let changeable = layout.writable(files.writable_subdirectory());
        let devices = DEVICES.into_iter().chain(DEVICE_LINKS.map(|(link, _)| link)).map(PathBuf::from);
        let descriptors = own_proc_names(&layout).map(|own| own.join("fd"));
        let writable = changeable.iter().cloned().chain(devices).chain(descriptors).collect();
        Self { layout, changeable, writable, ..self }
    }

    /// `path` is absolute and resolved. `written` is how the code gave it.
    pub fn check(&self, access: Access, path: &Path, written: &Path) -> Option<Refusal> {
        let readable = || self.writable.iter().chain([&self.layout.work]).chain(&self.data).chain(&self.libraries);
        let is_readable =
            || readable().any(|root| path.starts_with(root)) || is_within(path, &own_proc_names(&self.layout));
        let leads_to_a_root = || readable().any(|root| root.starts_with(path));
        let (is_allowed, rule) = match access {
            Access::Read => (is_readable(), Rule::Read),
            Access::Enter => (is_readable() || leads_to_a_root(), Rule::Read),
            Access::Write => (is_within(path, &self.writable), Rule::Write),
            Access::MakeDirectory => (is_within(path, &self.writable) || leads_to_a_root(), Rule::Write),
        };
        let written = || Some(written.display().to_string());
        (!is_allowed).then(|| Refusal { written: written(), ..Refusal::new(rule, path.display()) }.truncated())
    }

    pub fn is_library(&self, path: &Path) -> bool {
        is_within(path, &self.libraries) && !path.components().any(|part| part == Component::ParentDir)
    }

    /// Whether a file there is the user's, or the run's own.
    pub fn is_data(&self, path: &Path) -> bool {
        let is_own = path.starts_with(&self.layout.work) || self.is_in_writable_directory(path);
        (is_own || is_within(path, &self.data)) && !self.is_library(path)
    }

    /// Whether a resolved path is in the jail's own writable directories.
    pub fn is_in_writable_directory(&self, path: &Path) -> bool {
        is_within(path, &self.changeable)
    }

    /// Whether libraries try to read `path` whatever the script asked of them.
    pub fn is_probe(&self, path: &Path) -> bool {
        let text = path.to_string_lossy();
        let is_of_a_process = text.strip_prefix("/proc/").is_some_and(|rest| rest.starts_with(char::is_numeric));
        // The loader looks for these wherever a wheel happened to be built.
        let name = text.rsplit('/').next().unwrap_or_default();
        let is_shared_library = name.starts_with("lib") && (name.ends_with(".so") || name.contains(".so."));
        is_shared_library || (!is_of_a_process && self.probes.iter().any(|prefix| text.starts_with(prefix)))
    }
}

fn own_proc_names(layout: &Layout) -> [&Path; 3] {
    [&layout.own_proc, Path::new("/proc/self"), Path::new("/proc/thread-self")]
}

fn is_within(path: &Path, roots: &[impl AsRef<Path>]) -> bool {
    roots.iter().any(|root| path.starts_with(root))
}

/// Each path as it is given and as it resolves, without those that another holds.
fn spellings<'a>(paths: impl IntoIterator<Item = &'a PathBuf>) -> Vec<PathBuf> {
    let mut all: Vec<_> =
        paths.into_iter().flat_map(|path| [Ok(path.clone()), path.canonicalize()]).flatten().collect();
    all.sort();
    all.dedup_by(|later, earlier| later.starts_with(earlier));
    all
}

/// Where `path` leads from the resolved directory `base`. Parts that do not exist are taken for directories.
pub fn resolve(base: &Path, path: &Path, read_link: &mut dyn FnMut(&Path) -> Option<PathBuf>) -> PathBuf {
    follow(base.to_owned(), path, read_link, &mut { MAX_LINKS })
}

pub fn resolve_lexically(base: &Path, path: &Path) -> PathBuf {
    resolve(base, path, &mut |_| None)
}

fn follow(
    mut reached: PathBuf,
    path: &Path,
    read_link: &mut dyn FnMut(&Path) -> Option<PathBuf>,
    links_left: &mut u32,
) -> PathBuf {
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(reached.pop()),
            Component::RootDir | Component::Prefix(_) => reached.push(part),
            Component::Normal(name) => {
                reached.push(name);
                if *links_left > 0
                    && let Some(target) = read_link(&reached)
                {
                    *links_left -= 1;
                    reached.pop();
                    reached = follow(reached, &target, read_link, links_left);
                }
            }
        }
    }
    reached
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
