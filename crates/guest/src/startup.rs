//! Finds the files that an interpreter loads as it starts, without starting it.
//!
//! A system daemon checks who can write to these files before it runs the interpreter.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use anvil_policy::resolve;
use walkdir::WalkDir;

const VENV_CONFIG: &str = "pyvenv.cfg";

/// The paths from which an interpreter can load code as it starts.
pub struct StartupPaths {
    /// The executable, the links that lead to it, and the files that would change `sys.path` if they existed.
    pub files: Vec<PathBuf>,
    /// The standard library, the packages, and the directories that their `.pth` files add.
    pub libraries: BTreeSet<PathBuf>,
}

impl StartupPaths {
    pub fn of(executable: &Path) -> Self {
        // CPython looks for this file beside the executable, and one directory up.
        let venv_configs = Vec::from_iter(executable.ancestors().skip(1).take(2).map(|above| above.join(VENV_CONFIG)));
        let venv_config = venv_configs.iter().find_map(|path| fs::read_to_string(path).ok());
        let lib_directories = lib_directories(executable, venv_config.as_deref());
        let mut libraries = BTreeSet::from_iter(lib_directories.iter().flat_map(|directory| python_entries(directory)));
        libraries.extend(Vec::from_iter(libraries.iter().flat_map(|library| pth_directories(library))));

        let mut files = link_chain(executable);
        files.extend(venv_configs);
        files.push(executable.with_added_extension("_pth"));
        files.extend(lib_directories);
        Self { files, libraries }
    }
}

/// The executable, and the target of each link on the way from it to the real file.
fn link_chain(executable: &Path) -> Vec<PathBuf> {
    let mut names = vec![executable.to_owned()];
    resolve(&std::env::current_dir().unwrap_or_default(), executable, &mut |link| {
        let target = link.read_link().ok()?;
        if !link.is_dir() {
            names.push(link.with_file_name(&target));
        }
        Some(target)
    });
    names
}

/// The `lib` directories of the interpreter's own prefix, of its virtual environment, and of the environment's base.
fn lib_directories(executable: &Path, venv_config: Option<&str>) -> Vec<PathBuf> {
    let setting = |key: &str| {
        let mut pairs = venv_config?.lines().filter_map(|line| line.split_once('='));
        pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(key)).map(|(_, value)| value.trim())
    };
    let real_executable = executable.canonicalize().ok();
    let venv_bin = venv_config.and(executable.parent());
    let bin_directories = [real_executable.as_deref().and_then(Path::parent), venv_bin, setting("home").map(Path::new)];
    let prefixes = BTreeSet::from_iter(bin_directories.into_iter().flatten().filter_map(Path::parent));
    // Debian keeps the packages that pip installs below local/lib.
    let has_base_packages =
        setting("include-system-site-packages").is_none_or(|value| value.eq_ignore_ascii_case("true"));
    let names = ["lib", "lib64"].into_iter().chain(has_base_packages.then_some("local/lib"));
    prefixes.iter().flat_map(|prefix| names.clone().map(|name| prefix.join(name))).collect()
}

/// The entries of a `lib` directory that belong to Python, such as `python3.12` and `libpython3.12.so`.
fn python_entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_python = |name: &str| name.trim_start_matches("lib").starts_with("python3");
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter(move |entry| is_python(&entry.file_name().to_string_lossy())).map(|entry| entry.path())
}

/// The directories that the `.pth` files in a library's packages put on `sys.path`.
fn pth_directories(library: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(library).max_depth(2).follow_links(true).into_iter().flatten();
    let mut added = Vec::new();
    for path in entries
        .map(|entry| entry.into_path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "pth"))
    {
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
        let is_a_path = |line: &&str| {
            !(line.is_empty() || ["#", "import ", "import\t"].iter().any(|prefix| line.starts_with(prefix)))
        };
        added.extend(text.lines().map(str::trim_end).filter(is_a_path).map(|line| path.with_file_name(line)));
    }
    added
}
