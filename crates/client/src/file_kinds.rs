//! What an output's name says of it: that it is a cache, or that tools would run it unasked.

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
/// Tools run or obey such files when they come across them, as pytest does `conftest.py`. So they do hidden ones.
const ACTIVE_EXTENSIONS: &[&str] = &[
    "bash", "bat", "cfg", "cjs", "cmake", "cmd", "conf", "desktop", "dylib", "gradle", "ini", "js", "lock", "lua",
    "mjs", "mk", "nix", "php", "pl", "ps1", "pth", "py", "pyc", "pyi", "pyw", "rb", "rs", "service", "sh", "so",
    "toml", "ts", "yaml", "yml", "zsh",
];
const ACTIVE_NAMES: &[&str] = &[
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

pub fn is_cache(name: &str) -> bool {
    name.rsplit('/').skip(1).any(|directory| CACHE_DIRECTORIES.contains(&directory))
}

pub fn is_active(name: &str) -> bool {
    let (directories, file) = name.rsplit_once('/').unwrap_or(("", name));
    name.split('/').any(|part| part.starts_with('.'))
        || directories.split('/').any(|directory| directory == "hooks")
        || ACTIVE_EXTENSIONS.contains(&extension(file).as_str())
        || ACTIVE_NAMES.contains(&file.to_lowercase().as_str())
}
