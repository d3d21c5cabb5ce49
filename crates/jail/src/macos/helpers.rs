//! Runs the processes that are not workers: the inspector, and the operator's own programs.

use std::{
    path::Path,
    process::{Output, Stdio},
};

use nix::sys::resource::{Resource, setrlimit};

use crate::{
    error::{Step, StepError},
    processes::helper::Program,
    sys,
    user::JailUser,
};

/// macOS has no limit that caps memory, and the main thread's stack is fixed once the process has started.
pub fn confine_parser(
    user: JailUser,
    _memory_bytes: u64,
    _stack_bytes: u64,
    prepare: impl FnOnce() -> Result<(), StepError>,
) -> Result<(), StepError> {
    user.drop_root().step("give up root")?;
    setrlimit(Resource::RLIMIT_CORE, 0, 0).step("forbid core files")?;
    prepare()?;
    sys::enter_sandbox(c"(version 1) (deny default) (allow sysctl-read (sysctl-name-prefix \"hw.\"))")
        .step("enter the sandbox")
}

/// Runs a program that the operator chose, outside any jail and with the daemon's environment, but never as root.
pub async fn run_unprivileged(user: JailUser, path: &Path, args: &[&str]) -> Result<Output, StepError> {
    let Program { args, environment, .. } = Program::with_own_environment(path, args);
    let mut command = tokio::process::Command::new(path);
    user.apply_to(command.args(args).envs(environment).current_dir("/").stdin(Stdio::null()).kill_on_drop(true));
    command.output().await.step(format_args!("run {}", path.display()))
}
