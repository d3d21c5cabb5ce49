//! The functions and attributes that are refused by name.

use anvil_policy::Rule;

/// The rule that using `symbol` breaks, and the name to show for it.
pub fn judge(symbol: &str) -> Option<(Rule, &str)> {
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
            let families = ["execl", "execv", "spawnl", "spawnv", "posix_spawn"];
            matches!(name, "fork" | "forkpty" | "system" | "popen")
                || families.iter().any(|family| name.starts_with(family))
        }
        "asyncio" => matches!(name, "create_subprocess_exec" | "create_subprocess_shell"),
        "concurrent.futures" | "concurrent.futures.process" => name == "ProcessPoolExecutor",
        "multiprocessing" | "multiprocessing.pool" => matches!(name, "Process" | "Pool" | "Manager"),
        _ => false,
    };
    starts_a_process.then_some((Rule::Process, symbol))
}

/// Whether an attribute leads from any object to every other.
pub fn is_traversal(attribute: &str) -> bool {
    let through_classes = matches!(attribute, "__subclasses__" | "__mro__" | "__bases__" | "__base__");
    let through_functions = matches!(attribute, "__globals__" | "__builtins__" | "__closure__");
    let to_frames = matches!(attribute, "tb_frame" | "gi_frame" | "cr_frame" | "ag_frame");
    let through_frames = matches!(attribute, "f_back" | "f_globals" | "f_locals" | "f_builtins");
    through_classes || through_functions || to_frames || through_frames
}

/// What a name means that the script does not bind. `starred` are the modules that it imports `*` from.
pub fn unbound(name: &str, starred: &[&str]) -> Option<String> {
    let exports = |module: &&&str| match **module {
        "re" | "regex" => name == "compile",
        "os" | "gzip" | "codecs" | "tarfile" | "PIL.Image" if name == "open" => true,
        module => judge(&[module, name].join(".")).is_some(),
    };
    match (starred.iter().find(exports), name) {
        (Some(module), _) => Some([module, name].join(".")),
        (None, "__builtins__") => Some("builtins".to_owned()),
        (None, "eval" | "exec" | "compile" | "__import__" | "open" | "getattr" | "str") => {
            Some(["builtins", name].join("."))
        }
        (None, _) => None,
    }
}
