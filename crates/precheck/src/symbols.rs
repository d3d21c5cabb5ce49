//! The functions and attributes that are refused by name.

use anvil_policy::Rule;

/// The rule that using `symbol` would break, and the name to show in the finding.
pub fn broken_rule(symbol: &str) -> Option<(Rule, &str)> {
    let (module, name) = symbol.rsplit_once('.')?;
    let starts_a_process = match module {
        "builtins" => {
            return match name {
                "eval" | "exec" | "compile" => Some((Rule::Eval, name)),
                "__import__" => Some((Rule::DynamicImport, name)),
                _ => None,
            };
        }
        "os" => {
            let prefixes = ["execl", "execv", "spawnl", "spawnv", "posix_spawn"];
            matches!(name, "fork" | "forkpty" | "system" | "popen")
                || prefixes.iter().any(|prefix| name.starts_with(prefix))
        }
        "asyncio" => matches!(name, "create_subprocess_exec" | "create_subprocess_shell"),
        "concurrent.futures" | "concurrent.futures.process" => name == "ProcessPoolExecutor",
        "multiprocessing" | "multiprocessing.pool" => matches!(name, "Process" | "Pool" | "Manager"),
        _ => false,
    };
    starts_a_process.then_some((Rule::Process, symbol))
}

/// Whether an attribute lets code get from an ordinary object to any other, as in
/// `().__class__.__base__.__subclasses__()`.
pub fn is_traversal(attribute: &str) -> bool {
    let through_classes = matches!(attribute, "__subclasses__" | "__mro__" | "__bases__" | "__base__");
    let through_functions = matches!(attribute, "__globals__" | "__builtins__" | "__closure__");
    let to_frames = matches!(attribute, "tb_frame" | "gi_frame" | "cr_frame" | "ag_frame");
    let through_frames = matches!(attribute, "f_back" | "f_globals" | "f_locals" | "f_builtins");
    through_classes || through_functions || to_frames || through_frames
}

/// The symbol that a name stands for if the script does not bind it: a builtin, or a member of a module in
/// `star_imports`. `None` unless the symbol matters to the precheck.
pub fn resolve_unbound(name: &str, star_imports: &[&str]) -> Option<String> {
    let exports = |module: &&&str| match **module {
        "re" | "regex" => name == "compile",
        "os" | "gzip" | "codecs" | "tarfile" | "PIL.Image" if name == "open" => true,
        module => broken_rule(&[module, name].join(".")).is_some(),
    };
    match (star_imports.iter().find(exports), name) {
        (Some(module), _) => Some([module, name].join(".")),
        (None, "__builtins__") => Some("builtins".to_owned()),
        (None, "eval" | "exec" | "compile" | "__import__" | "open" | "getattr" | "setattr" | "str") => {
            Some(["builtins", name].join("."))
        }
        (None, _) => None,
    }
}
