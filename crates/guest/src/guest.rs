//! The Python in `guest/`, embedded so that Anvil is one binary.

use std::path::Path;

use super::Interpreter;
use crate::jail::Program;

/// Names and sources, each after those that it imports.
pub const GUEST_MODULES: &[(&str, &str)] = &[
    ("kernel", include_str!("guest/kernel.py")),
    ("wire", include_str!("guest/wire.py")),
    ("pages", include_str!("guest/pages.py")),
    ("figures", include_str!("guest/figures.py")),
    ("paths", include_str!("guest/paths.py")),
    ("refusal", include_str!("guest/refusal.py")),
    ("imports", include_str!("guest/imports.py")),
    ("hook", include_str!("guest/hook.py")),
    ("script", include_str!("guest/script.py")),
    ("open_files", include_str!("guest/open_files.py")),
    ("tables", include_str!("guest/tables.py")),
    ("values", include_str!("guest/values.py")),
    ("tools", include_str!("guest/tools.py")),
    ("step", include_str!("guest/step.py")),
    ("session", include_str!("guest/session.py")),
    ("rehearsal", include_str!("guest/rehearsal.py")),
    ("host", include_str!("guest/host.py")),
    ("worker", include_str!("guest/worker.py")),
    ("preload", include_str!("guest/preload.py")),
    ("entry", include_str!("guest/entry.py")),
    ("standalone", include_str!("guest/standalone.py")),
    ("template", include_str!("guest/template.py")),
];

/// All of a jail's environment, with HOME and TMPDIR.
const ENVIRONMENT: &[(&str, &str)] = &[
    ("USER", "anvil"),
    ("LANG", "C.UTF-8"),
    ("PATH", "/usr/bin:/bin"),
    ("MPLBACKEND", "Agg"),
    // joblib then uses threads, without first warning that it cannot start processes.
    ("JOBLIB_MULTIPROCESSING", "0"),
    // The template must have one thread when it forks, and a pool per core would not fit a low thread cap.
    ("OPENBLAS_NUM_THREADS", "1"),
    ("OMP_NUM_THREADS", "1"),
    ("JE_ARROW_MALLOC_CONF", "background_thread:false"),
];

/// The interpreter, set to call the `main` of one of `GUEST_MODULES`.
pub fn guest_program(interpreter: &Interpreter, module: &str, home: &Path) -> Program {
    // -S, because `site` runs packages' start-up code, which the template watches as it does any import.
    let args = ["-I", "-S", "-B", "-X", "utf8", "-c", include_str!("guest/bootstrap.py"), module];
    let home = home.to_string_lossy();
    let environment = [("HOME", &*home), ("TMPDIR", &home)].into_iter().chain(ENVIRONMENT.iter().copied());
    Program {
        path: interpreter.executable.clone(),
        args: args.map(str::to_owned).into(),
        environment: environment.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
    }
}
