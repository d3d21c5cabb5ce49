//! What an interpreter loads as it starts, found without starting it.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

/// As many as the kernel follows.
const MAX_LINKS: usize = 40;
const VENV_CONFIG: &str = "pyvenv.cfg";

pub struct Startup {
    /// The executable under each of its names, and the files that would set its paths if they existed.
    pub files: Vec<PathBuf>,
    /// The standard library, the packages, and the directories that their `.pth` files add.
    pub libraries: BTreeSet<PathBuf>,
}

impl Startup {
    pub fn of(executable: &Path) -> Self {
        let follow = |link: &PathBuf| Some(link.parent()?.canonicalize().ok()?.join(link.read_link().ok()?));
        let mut files = Vec::from_iter(std::iter::successors(Some(executable.to_owned()), follow).take(MAX_LINKS));
        let configs = Vec::from_iter(executable.ancestors().skip(1).take(2).map(|above| above.join(VENV_CONFIG)));
        let config = configs.iter().find_map(|path| fs::read_to_string(path).ok());
        let setting = |key: &str| {
            let mut pairs = config.as_deref()?.lines().filter_map(|line| line.split_once('='));
            pairs.find(|(name, _)| name.trim().eq_ignore_ascii_case(key)).map(|(_, value)| value.trim())
        };
        let real = executable.canonicalize().ok();
        let own = config.as_ref().and(executable.parent());
        let binaries = [real.as_deref().and_then(Path::parent), own, setting("home").map(Path::new)];
        // Debian keeps the packages that pip installs below local/lib.
        let has_base_packages =
            setting("include-system-site-packages").is_none_or(|value| value.eq_ignore_ascii_case("true"));
        let parts = ["lib", "lib64"].into_iter().chain(has_base_packages.then_some("local/lib"));
        let prefixes = BTreeSet::from_iter(binaries.into_iter().flatten().filter_map(Path::parent));
        let directories =
            Vec::from_iter(prefixes.iter().flat_map(|prefix| parts.clone().map(|part| prefix.join(part))));
        let mut libraries = BTreeSet::from_iter(directories.iter().flat_map(|directory| python_parts(directory)));
        libraries.extend(Vec::from_iter(libraries.iter().flat_map(|library| added_paths(library))));
        files.extend(configs.into_iter().chain([executable.with_added_extension("_pth")]).chain(directories));
        Self { files, libraries }
    }
}

fn python_parts(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let is_python = |name: &str| name.trim_start_matches("lib").starts_with("python3");
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    entries.filter(move |entry| is_python(&entry.file_name().to_string_lossy())).map(|entry| entry.path())
}

/// The directories that the `.pth` files in a library's packages put on `sys.path`.
fn added_paths(library: &Path) -> Vec<PathBuf> {
    let entries = WalkDir::new(library).max_depth(2).follow_links(true).into_iter().flatten();
    let mut added = Vec::new();
    for path in entries.map(|entry| entry.into_path()).filter(|path| path.extension().is_some_and(|it| it == "pth")) {
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
        let is_a_path =
            |line: &&str| !(line.is_empty() || ["#", "import ", "import\t"].iter().any(|it| line.starts_with(it)));
        added.extend(text.lines().map(str::trim_end).filter(is_a_path).map(|line| path.with_file_name(line)));
    }
    added
}
