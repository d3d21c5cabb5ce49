//! Embeds the Python in `python/_anvil/`, so that Anvil is one binary.

/// Module names and sources, each after the modules that it imports.
pub const MODULES: &[(&str, &str)] = &[
    ("_anvil.libc", include_str!("../python/_anvil/libc.py")),
    ("_anvil.prefault", include_str!("../python/_anvil/prefault.py")),
    ("_anvil.import_hooks", include_str!("../python/_anvil/import_hooks.py")),
    ("_anvil.figures", include_str!("../python/_anvil/figures.py")),
    ("_anvil.paths", include_str!("../python/_anvil/paths.py")),
    ("_anvil.replacements", include_str!("../python/_anvil/replacements.py")),
    ("_anvil.work_alias", include_str!("../python/_anvil/work_alias.py")),
    ("_anvil.refusal", include_str!("../python/_anvil/refusal.py")),
    ("_anvil.imports", include_str!("../python/_anvil/imports.py")),
    ("_anvil.hook", include_str!("../python/_anvil/hook.py")),
    ("_anvil.script", include_str!("../python/_anvil/script.py")),
    ("_anvil.open_files", include_str!("../python/_anvil/open_files.py")),
    ("_anvil.tables", include_str!("../python/_anvil/tables.py")),
    ("_anvil.values", include_str!("../python/_anvil/values.py")),
    ("_anvil.tools", include_str!("../python/_anvil/tools.py")),
    ("_anvil.step", include_str!("../python/_anvil/step.py")),
    ("_anvil.threads", include_str!("../python/_anvil/threads.py")),
    ("_anvil.shared_state", include_str!("../python/_anvil/shared_state.py")),
    ("_anvil.copies", include_str!("../python/_anvil/copies.py")),
    ("_anvil.session", include_str!("../python/_anvil/session.py")),
    ("_anvil.warm_up", include_str!("../python/_anvil/warm_up.py")),
    ("_anvil.no_namespaces", include_str!("../python/_anvil/no_namespaces.py")),
    ("_anvil.system_info", include_str!("../python/_anvil/system_info.py")),
    ("_anvil.library_fixes", include_str!("../python/_anvil/library_fixes.py")),
    ("_anvil.seeds", include_str!("../python/_anvil/seeds.py")),
    ("_anvil.stdin", include_str!("../python/_anvil/stdin.py")),
    ("_anvil.worker", include_str!("../python/_anvil/worker.py")),
    ("_anvil.preload", include_str!("../python/_anvil/preload.py")),
    ("_anvil.standalone", include_str!("../python/_anvil/standalone.py")),
    ("_anvil.template", include_str!("../python/_anvil/template.py")),
];

/// A jail's environment, besides HOME and TMPDIR.
pub const ENVIRONMENT_VARIABLES: &[(&str, &str)] = &[
    ("USER", "anvil"),
    ("LANG", "C.UTF-8"),
    ("PATH", "/usr/bin:/bin"),
    ("MPLBACKEND", "Agg"),
    // joblib then uses threads, without first warning that it cannot start processes.
    ("JOBLIB_MULTIPROCESSING", "0"),
    // No thread pools: the template must have one thread when it forks, and a thread per core could exceed a run's limit.
    ("OPENBLAS_NUM_THREADS", "1"),
    ("OMP_NUM_THREADS", "1"),
    ("JE_ARROW_MALLOC_CONF", "background_thread:false"),
];

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_modules_fit_in_the_start_up_message() {
        const MAX_BYTES: usize = 150_000;
        let json_bytes = serde_json::to_vec(MODULES).unwrap().len();
        assert!(
            json_bytes <= MAX_BYTES,
            "the guest's Python is {json_bytes} bytes as JSON, and must stay within {MAX_BYTES}. It reaches a template \
             in one SOCK_SEQPACKET message, together with the lockdown code and the plans, and by default Linux refuses \
             a message of more than about 200 KB. Shrink the code, or send it in several messages."
        );
    }
}
