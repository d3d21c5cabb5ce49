//! The command that starts an interpreter for a template or a worker.

use std::path::Path;

use anvil_guest::Interpreter;
use anvil_jail::Program;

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
    let args = ["-I", "-S", "-B", "-X", "utf8", "-c", anvil_guest::BOOTSTRAP, module];
    let home = home.to_string_lossy();
    let environment = [("HOME", &*home), ("TMPDIR", &home)].into_iter().chain(ENVIRONMENT.iter().copied());
    Program {
        path: interpreter.executable.clone(),
        args: args.map(str::to_owned).into(),
        environment: environment.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
    }
}
