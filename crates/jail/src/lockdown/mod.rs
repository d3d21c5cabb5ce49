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
    ("_anvil_lockdown.template_server", include_str!("_anvil_lockdown/template_server.py")),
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

    /// What `bootstrap.py` reads: the two arguments for `main`, and then each module. Linux would refuse them as one
    /// message on a template's channel.
    pub(crate) fn startup_messages(&self, jail_plan: Value) -> Vec<Value> {
        let modules = [MODULES, self.modules].concat();
        [json!([modules.len(), self.plan, jail_plan])]
            .into_iter()
            .chain(modules.iter().map(|module| json!(module)))
            .collect()
    }
}

/// The fields of `confine.Directories`.
pub fn directories(layout: &Layout, paths: &VisiblePaths) -> Value {
    let output = &layout.writable(paths.writable_subdirectory.as_deref())[0];
    json!({ "work": layout.work, "output": output, "temporary": layout.temporary.first() })
}
