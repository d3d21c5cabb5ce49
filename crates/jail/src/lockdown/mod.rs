//! Starts an interpreter with the Python in `_anvil_lockdown/`, which forks a worker and locks it in.
//!
//! All policy is computed in Rust, and reaches that Python as descriptors and bytes. It makes a few calls through
//! `ctypes`, so any CPython from 3.10 on will do.

use std::path::{Path, PathBuf};

use anvil_policy::Layout;
use serde_json::{Value, json};

use crate::{files::VisiblePaths, processes::helper::Program};

/// Module names and sources, each after the modules that it imports.
const MODULES: &[(&str, &str)] = &[
    ("_anvil_lockdown.kernel", include_str!("_anvil_lockdown/kernel.py")),
    ("_anvil_lockdown.control", include_str!("_anvil_lockdown/control.py")),
    ("_anvil_lockdown.confine", include_str!("_anvil_lockdown/confine.py")),
    ("_anvil_lockdown.fork_server", include_str!("_anvil_lockdown/fork_server.py")),
];

/// The interpreter, and the rest of the Python that runs in it.
pub struct Guest<'a> {
    pub python: &'a Path,
    /// The files that starting `python` executes, with links resolved. Seatbelt allows these and no others.
    pub executables: &'a [PathBuf],
    /// Must include `_anvil.template` and `_anvil.standalone`, whose `main` is called.
    pub modules: &'a [(&'a str, &'a str)],
    /// With HOME and TMPDIR, this is a jail's whole environment. Nothing is inherited from the daemon.
    pub environment: &'a [(&'a str, &'a str)],
    pub plan: Value,
}

impl Guest<'_> {
    pub(crate) fn program(&self, main_module: &str, home: &Path) -> Program {
        // -S puts `site` off until the template can check whether a package's start-up code makes forking unsafe.
        let args = ["-I", "-S", "-B", "-X", "utf8", "-c", include_str!("bootstrap.py"), main_module];
        let home = home.to_string_lossy();
        let environment = [("HOME", &*home), ("TMPDIR", &home)].into_iter().chain(self.environment.iter().copied());
        Program {
            path: self.python.to_owned(),
            args: args.map(str::to_owned).into(),
            environment: environment.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        }
    }

    /// What `bootstrap.py` reads: the modules, and the two arguments for `main`.
    pub(crate) fn startup_message(&self, jail_plan: Value) -> Value {
        let lockdown = MODULES.iter().map(|(name, source)| json!([name, source]));
        let guest = self.modules.iter().map(|(name, source)| json!([name, minified(source)]));
        json!([Vec::from_iter(lockdown.chain(guest)), self.plan, jail_plan])
    }
}

/// Drops docstrings, lines of comment and most indentation, because a template's start-up message must stay within
/// about 200 KB. Line numbers stay. `source` must be formatted by ruff, and have no `"""` within a line of code's
/// other strings or comments.
fn minified(source: &str) -> String {
    const QUOTES: &str = r#"""""#;
    let (mut in_string, mut in_docstring, mut starts_block) = (false, false, true);
    let mut lines = Vec::new();
    for line in source.lines() {
        let code = line.trim_start();
        let indentation = " ".repeat((line.len() - code.len()) / 4);
        if in_string {
            lines.push(if in_docstring { String::new() } else { line.to_owned() });
        } else if code.is_empty() || code.starts_with('#') {
            lines.push(String::new());
            continue;
        } else {
            in_docstring = starts_block && code.starts_with(QUOTES);
            // A docstring may be all that a function has.
            lines.push(indentation + if in_docstring { "''" } else { code });
        }
        in_string ^= line.matches(QUOTES).count() % 2 == 1;
        starts_block = code.ends_with(':');
    }
    lines.join("\n")
}

/// The fields of `confine.Directories`.
pub fn directories(layout: &Layout, paths: &VisiblePaths) -> Value {
    let output = &layout.writable(paths.writable_subdirectory.as_deref())[0];
    json!({ "work": layout.work, "output": output, "temporary": layout.temporary.first() })
}

#[cfg(test)]
mod tests {
    use super::minified;

    #[test]
    fn minifying_keeps_code_strings_and_line_numbers() {
        let source = "\"\"\"Doc.\n\nMore.\n\"\"\"\ndef f():\n    \"\"\"Doc.\"\"\"\n    # Why.\n    \
                      return \"\"\"a:\n    # b\n    \"\"\"";
        assert_eq!(minified(source), "''\n\n\n\ndef f():\n ''\n\n return \"\"\"a:\n    # b\n    \"\"\"");
    }
}
