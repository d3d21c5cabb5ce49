//! Decides which of a directory's hidden entries are sent. They often hold credentials, so by default none is.

use std::{
    collections::HashSet,
    ffi::OsStr,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Command,
};

use walkdir::DirEntry;

/// A directory with one of these entries is a Python or conda virtual environment.
const ENVIRONMENT_MARKERS: [&str; 2] = ["pyvenv.cfg", "conda-meta"];
/// The names, up to any extension, of the settings of formatters, linters and test runners. Without them a tool would
/// give another result than it does outside.
const TOOL_SETTINGS: &str = "babelrc black browserslistrc clang-format clang-tidy clippy codespellrc coveragerc \
    editorconfig eslintignore eslintrc flake8 gitattributes gitignore golangci ignore isort markdownlint mocharc mypy \
    pre-commit-config prettierignore prettierrc pydocstyle pylintrc pytest rubocop ruff rustfmt shellcheckrc sqlfluff \
    style stylelintrc yamllint";

/// Which hidden entries and virtual environments in a directory input are sent.
#[derive(Clone, Copy, PartialEq)]
pub enum HiddenFiles {
    LeftOut,
    /// Only files such as `.editorconfig`.
    ToolSettings,
    /// Those, `.git`, and the files that Git tracks. Git would report a missing one as deleted.
    Repository,
    Included,
}

impl HiddenFiles {
    /// Adds what a command needs. `.git` can be large, and can hold a token, so only a command that names git gets it.
    pub fn for_command(self, argv: &[String]) -> Self {
        let mut words = argv.iter().flat_map(|arg| arg.split(|it: char| !it.is_alphanumeric() && !"._-".contains(it)));
        match self {
            Self::LeftOut if words.any(|word| word == "git") => Self::Repository,
            Self::LeftOut if !argv.is_empty() => Self::ToolSettings,
            other => other,
        }
    }
}

/// The choice for one directory input.
pub struct HiddenFilter {
    choice: HiddenFiles,
    /// The files that Git tracks, and the directories above them.
    tracked: HashSet<PathBuf>,
}

impl HiddenFilter {
    pub fn new(choice: HiddenFiles, directory: &Path) -> Self {
        let is_repository = choice == HiddenFiles::Repository && directory.join(".git").is_dir();
        // The repository's settings could otherwise make git start a program.
        let list =
            || Command::new("git").args(["-c", "core.fsmonitor=", "ls-files", "-z"]).current_dir(directory).output();
        let listed = is_repository.then(list).and_then(Result::ok).map(|output| output.stdout).unwrap_or_default();
        let files = listed.split(|&byte| byte == 0).map(|name| Path::new(OsStr::from_bytes(name)));
        Self { choice, tracked: files.flat_map(Path::ancestors).map(Path::to_owned).collect() }
    }

    /// `below` is the entry's path within the directory.
    pub fn leaves_out(&self, entry: &DirEntry, below: &Path) -> bool {
        let is_hidden = |name: &OsStr| name.as_bytes().starts_with(b".");
        let (is_directory, name) = (entry.file_type().is_dir(), entry.file_name().to_string_lossy());
        let stem = name.strip_prefix('.').and_then(|rest| rest.split('.').next());
        let is_setting = !is_directory && TOOL_SETTINGS.split_whitespace().any(|known| Some(known) == stem);
        let is_sent_anyway = match self.choice {
            HiddenFiles::LeftOut => false,
            HiddenFiles::ToolSettings => is_setting,
            HiddenFiles::Repository => is_setting || below.starts_with(".git") || self.tracked.contains(below),
            HiddenFiles::Included => true,
        };
        let is_environment = || is_directory && ENVIRONMENT_MARKERS.iter().any(|it| entry.path().join(it).exists());
        !is_sent_anyway && (below.iter().any(is_hidden) || is_environment())
    }
}
