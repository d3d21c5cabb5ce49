//! Classifies an output by its name: as a cache, as one of Git's records, or as a file that other tools run automatically.

use anvil_sheets::extension;

const CACHE_DIRECTORIES: &[&str] = &[
    ".cache",
    ".hypothesis",
    ".ipynb_checkpoints",
    ".mypy_cache",
    ".nox",
    ".pytest_cache",
    ".ruff_cache",
    ".tox",
    "__pycache__",
];
const AUTO_RUN_EXTENSIONS: &[&str] = &[
    "bash", "bat", "cfg", "cjs", "cmake", "cmd", "conf", "desktop", "dylib", "gradle", "ini", "js", "lock", "lua",
    "mjs", "mk", "nix", "php", "pl", "ps1", "pth", "py", "pyc", "pyi", "pyw", "rb", "rs", "service", "sh", "so",
    "toml", "ts", "yaml", "yml", "zsh",
];
const AUTO_RUN_NAMES: &[&str] = &[
    "agents.md",
    "claude.md",
    "cmakelists.txt",
    "dockerfile",
    "entry_points.txt",
    "gemfile",
    "gnumakefile",
    "justfile",
    "makefile",
    "package.json",
    "rakefile",
    "requirements.txt",
];

/// Whether the file is inside a cache directory, such as `__pycache__`.
pub fn is_cache(name: &str) -> bool {
    name.rsplit('/').skip(1).any(|directory| CACHE_DIRECTORIES.contains(&directory))
}

/// Whether the file is one of the objects, references, logs and indexes that make up a Git repository.
pub fn is_git_record(name: &str) -> bool {
    let mut below_git = name.split('/').skip_while(|part| *part != ".git").skip(1);
    below_git.next().is_some_and(|first| !["config", "hooks", "info"].contains(&first))
}

/// Whether some tool may run or obey the file just because it is there, as pytest does with `conftest.py`. All hidden
/// files count, and so does everything in a hidden directory or in one named `hooks`.
pub fn is_auto_run(name: &str) -> bool {
    let (directories, file) = name.rsplit_once('/').unwrap_or(("", name));
    name.split('/').any(|part| part.starts_with('.'))
        || directories.split('/').any(|directory| directory == "hooks")
        || AUTO_RUN_EXTENSIONS.contains(&extension(file).as_str())
        || AUTO_RUN_NAMES.contains(&file.to_lowercase().as_str())
}
