//! What the daemon learns about a process from outside.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Exit {
    Code(i32),
    Signal(i32),
}

/// A process's use of resources at one moment.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Sample {
    pub cpu_seconds: f64,
    /// The high-water mark, which also shows a spike that fell between two samples.
    pub peak_resident_bytes: u64,
    pub resident_bytes: u64,
    /// The part of `resident_bytes` that is no file's. It is 0 on macOS.
    pub anonymous_bytes: u64,
    pub threads: u64,
}

/// A file that has no name left, but takes up space because a process has it open or mapped.
#[derive(Clone, Copy)]
pub struct DeletedFile {
    pub inode: u64,
    pub bytes: u64,
}

/// One numeric field from the text of `/proc/PID/status`. Sizes are in kB.
pub fn status_number(status: &str, label: &str) -> Option<u64> {
    status.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}
