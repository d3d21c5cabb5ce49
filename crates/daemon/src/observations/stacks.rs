//! Finds which line of the script a thread is on.
//!
//! On a signal, the worker's `faulthandler` writes that thread's stack to a pipe at once, even from within C code.
//! Jailed code can write to the pipe too, so a stack is used only to explain.

use std::{
    os::fd::OwnedFd,
    sync::atomic::{AtomicU32, Ordering},
};

use anvil_policy::Layout;

/// SIGURG is ignored by default, so it does no harm to a script that has removed the handler.
const SIGNAL: i32 = libc::SIGURG;
const PIPE_BYTES: usize = 64 * 1024;

pub struct StackReader {
    /// It changes when a session is rolled back.
    pub pid: AtomicU32,
    pipe: OwnedFd,
    /// The working directory, with a slash at its end.
    work_prefix: String,
}

#[derive(Default)]
pub struct CallSite {
    /// The innermost line that is in the script.
    pub line: Option<u32>,
    pub innermost_file: String,
    pub is_importing_a_library: bool,
    /// Whether `innermost_file` is the script, or another file in the working directory.
    pub is_in_user_code: bool,
}

impl StackReader {
    pub fn new(pid: u32, pipe: OwnedFd, layout: &Layout) -> Self {
        Self { pid: pid.into(), pipe, work_prefix: layout.script_path("") }
    }

    /// Discards any earlier stack, and signals `thread`, or else the main thread.
    pub fn request(&self, thread: Option<u32>) {
        self.read_pipe();
        let pid = self.pid.load(Ordering::Relaxed);
        anvil_jail::signal_thread(pid, thread.unwrap_or(pid), SIGNAL);
    }

    /// Parses the last stack that was written. Its frames read `  File "a.py", line 3 in f`, innermost first.
    pub fn call_site(&self, script: &str) -> CallSite {
        let text = self.read_pipe();
        let stack = text.rsplit("Stack (most recent").next().unwrap_or_default();
        let frames = || stack.lines().filter_map(|line| line.strip_prefix("  File \"")?.rsplit_once("\", line "));
        // faulthandler escapes characters that are not ASCII, so only the part before the first one is compared.
        let script = script.split(|character: char| !character.is_ascii()).next().unwrap_or_default();
        // Between a session's steps there is no script.
        let in_script = frames().find(|(file, _)| !script.is_empty() && file.starts_with(script));
        let mut library_frames = frames().take_while(|(file, _)| !file.starts_with(&self.work_prefix));
        CallSite {
            line: in_script.and_then(|(_, rest)| rest.split(' ').next()?.parse().ok()),
            is_importing_a_library: library_frames.any(|(file, _)| file.starts_with("<frozen importlib")),
            is_in_user_code: frames().next().is_some_and(|(file, _)| file.starts_with(&self.work_prefix)),
            innermost_file: frames().next().unwrap_or_default().0.to_owned(),
        }
    }

    fn read_pipe(&self) -> String {
        let mut bytes = Vec::with_capacity(PIPE_BYTES);
        // The pipe does not block. If it is empty the read fails, and the buffer stays empty.
        let _ = rustix::io::read(&self.pipe, rustix::buffer::spare_capacity(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
