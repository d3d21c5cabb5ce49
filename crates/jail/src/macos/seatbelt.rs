//! Builds the `sandbox-exec` command for `profiles/seatbelt.sb`.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use anvil_policy::Layout;

use crate::{
    error::{Step, StepError},
    files::VisiblePaths,
    processes::helper::Program,
};

const PROFILE: &str = include_str!("../../profiles/seatbelt.sb");
/// The full path, so that no other program on PATH is run in its place.
const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// Wraps `program` in `sandbox-exec`. Paths must be resolved. They are passed as parameters, never as profile text.
pub fn wrap(
    program: Program,
    executables: &[PathBuf],
    paths: &VisiblePaths,
    layout: &Layout,
) -> Result<Program, StepError> {
    let writable = layout.writable(paths.writable_subdirectory.as_deref());
    let readable: Vec<_> = paths.read_only.iter().chain([&layout.work]).chain(&layout.temporary).collect();
    let reached = readable.iter().copied().chain(&paths.listable).chain(paths.links.keys());
    let ancestors: BTreeSet<_> = reached.flat_map(|path| path.ancestors()).collect();
    let rules: [(_, _, _, Vec<&Path>); 5] = [
        ("RUN", "process-exec", "literal", executables.iter().map(PathBuf::as_path).collect()),
        ("READ", "file-read* file-map-executable", "subpath", readable.iter().map(|path| path.as_path()).collect()),
        ("LIST", "file-read*", "literal", paths.listable.iter().map(PathBuf::as_path).collect()),
        ("PASS", "file-read-metadata", "literal", ancestors.into_iter().collect()),
        ("WRITE", "file-write*", "subpath", writable.iter().map(PathBuf::as_path).collect()),
    ];
    let (mut profile, mut args) = (PROFILE.to_owned(), Vec::new());
    for (key, operations, filter, targets) in rules {
        // A rule with no filter would allow its operations everywhere, so each path has a rule of its own.
        for (index, path) in targets.into_iter().enumerate() {
            profile.push_str(&format!("(allow {operations} ({filter} (param \"{key}_{index}\")))\n"));
            args.push(format!("-D{key}_{index}={}", text(path)?));
        }
    }
    args.extend(["-p".to_owned(), profile, "--".to_owned(), text(&program.path)?.to_owned()]);
    args.extend(program.args);
    Ok(Program { path: SANDBOX_EXEC.into(), args, environment: program.environment })
}

fn text(path: &Path) -> Result<&str, StepError> {
    path.to_str().ok_or("it is not UTF-8").step(format_args!("pass {} to Seatbelt", path.display()))
}

#[cfg(test)]
mod tests {
    use super::*;

    const HOSTILE: &str = "/Users/a b/\")) (allow default) ((\"";

    fn arguments(writable_subdirectory: Option<&str>) -> (Vec<String>, String) {
        let paths = VisiblePaths {
            read_only: [HOSTILE.into(), "/usr/lib".into()].into(),
            links: [("/etc".into(), "/private/etc".into())].into(),
            writable_subdirectory: writable_subdirectory.map(Into::into),
            ..VisiblePaths::default()
        };
        let program = Program { path: "/venv/bin/python".into(), args: vec!["-I".into()], environment: Vec::new() };
        let wrapped =
            wrap(program, &["/real/python3".into()], &paths, &Layout::on_host("/private/tmp/j".as_ref())).unwrap();
        assert_eq!(wrapped.path, Path::new("/usr/bin/sandbox-exec"));
        let [parameters @ .., flag, profile, end, python, argument] = wrapped.args.as_slice() else { panic!() };
        assert_eq!([flag, end, python, argument], ["-p", "--", "/venv/bin/python", "-I"]);
        let code = profile.lines().map(|line| line.split(';').next().unwrap()).collect::<Vec<_>>().join(" ");
        (parameters.to_vec(), code.split_whitespace().collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn paths_are_parameters_and_each_is_used_once() {
        let (parameters, profile) = arguments(None);
        assert!(parameters.contains(&format!("-DREAD_0={HOSTILE}")) && !profile.contains("/Users"));
        for parameter in &parameters {
            let key = parameter.strip_prefix("-D").unwrap().split_once('=').unwrap().0;
            assert_eq!(profile.matches(&format!("(param \"{key}\")")).count(), 1, "{key}");
        }
        assert_eq!(profile.matches("(param ").count(), parameters.len());
        for passed in ["/", "/etc", "/private/tmp", "/Users/a b"] {
            assert!(parameters.iter().any(|each| each.starts_with("-DPASS_") && each.ends_with(&format!("={passed}"))));
        }
    }

    #[test]
    fn the_profile_denies_by_default_and_allows_nothing_without_a_filter() {
        let (_, profile) = arguments(None);
        assert!(profile.starts_with("(version 1) (deny default)"));
        assert_eq!(profile.matches('(').count(), profile.matches(')').count());
        for rule in profile.split("(allow ").skip(1) {
            let (operations, after) = rule.split_at(rule.find(['(', ')']).unwrap());
            assert!(after.starts_with('(') || operations == "ipc-posix-sem", "{operations}");
            assert!(!["default", "network", "process-fork", "process*"].iter().any(|wide| operations.contains(wide)));
        }
    }

    #[test]
    fn the_only_shared_memory_is_that_of_openmp() {
        let (_, profile) = arguments(None);
        let rules = Vec::from_iter(profile.split("(allow ").filter(|rule| rule.contains("ipc-posix-shm")));
        assert!(matches!(rules[..], [rule] if rule.contains("(ipc-posix-name-prefix \"/__KMP_REGISTERED_LIB_\"))")));
    }

    #[test]
    fn only_the_jails_own_directories_are_writable() {
        for (subdirectory, work) in [(None, "work"), (Some("artifacts"), "work/artifacts")] {
            let written: Vec<_> =
                arguments(subdirectory).0.into_iter().filter(|each| each.starts_with("-DWRITE")).collect();
            assert_eq!(written, [format!("-DWRITE_0=/private/tmp/j/{work}"), "-DWRITE_1=/private/tmp/j/tmp".into()]);
        }
    }
}
