//! Learns which line of the script a thread is on. At a signal, the worker's `faulthandler` writes that thread's stack
//! to a pipe at once, even from within C code. Like all that a worker says, it is advice.

use std::os::fd::OwnedFd;

/// Ignored by default, so it harms no script that has taken the handler away.
const SIGNAL: i32 = libc::SIGURG;
const PIPE_BYTES: usize = 64 * 1024;

pub struct Stacks {
    pub pid: u32,
    pub pipe: OwnedFd,
    /// The working directory, with a slash at its end.
    pub work: String,
}

#[derive(Default)]
pub struct Place {
    /// The innermost one in the script.
    pub line: Option<u32>,
    pub innermost_file: String,
    pub is_importing_a_library: bool,
}

impl Stacks {
    pub fn ask(&self, thread: Option<u32>) {
        self.read();
        anvil_jail::signal_thread(self.pid, thread.unwrap_or(self.pid), SIGNAL);
    }

    /// From the last stack that was written.
    pub fn place_in(&self, script: &str) -> Place {
        let text = self.read();
        let stack = text.rsplit("Stack (most recent").next().unwrap_or_default();
        let frames = || stack.lines().filter_map(|line| line.strip_prefix("  File \"")?.rsplit_once("\", line "));
        // faulthandler escapes whatever is not ASCII.
        let script = script.split(|character: char| !character.is_ascii()).next().unwrap_or_default();
        let in_script = frames().find(|(file, _)| file.starts_with(script));
        Place {
            line: in_script.and_then(|(_, rest)| rest.split(' ').next()?.parse().ok()),
            is_importing_a_library: frames()
                .take_while(|(file, _)| !file.starts_with(&self.work))
                .any(|(file, _)| file.starts_with("<frozen importlib")),
            innermost_file: frames().next().unwrap_or_default().0.to_owned(),
        }
    }

    fn read(&self) -> String {
        let mut bytes = Vec::with_capacity(PIPE_BYTES);
        // An empty pipe is an error, and leaves the buffer empty.
        let _ = rustix::io::read(&self.pipe, rustix::buffer::spare_capacity(&mut bytes));
        String::from_utf8_lossy(&bytes).into_owned()
    }
}
