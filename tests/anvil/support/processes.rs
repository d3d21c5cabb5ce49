//! Inspects processes through /proc.

use std::fs;

use nix::unistd::{Pid, getsid};

pub fn children(pid: u32) -> Vec<u32> {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten();
    let lists: Vec<_> = threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
    lists.iter().flat_map(|list| list.split_whitespace()).map(|child| child.parse().unwrap()).collect()
}

/// A template's children, without its template server.
pub fn workers(template: u32) -> Vec<u32> {
    children(template).into_iter().filter(|pid| leads_session(*pid)).collect()
}

/// Of the interpreters, only a worker does.
pub fn leads_session(pid: u32) -> bool {
    getsid(Some(Pid::from_raw(pid as i32))).is_ok_and(|session| session.as_raw() == pid as i32)
}

pub fn descendants(pid: u32) -> Vec<u32> {
    children(pid).into_iter().flat_map(|child| [vec![child], descendants(child)].concat()).collect()
}

/// The file name in the process's `argv[0]`. Empty once the process has exited.
pub fn name(pid: u32) -> String {
    let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    line.split('\0').next().and_then(|path| path.rsplit('/').next()).unwrap().to_owned()
}

/// False for a zombie. True if the main thread has exited but other threads still run.
pub fn is_running(pid: u32) -> bool {
    fs::read_link(format!("/proc/{pid}/exe")).is_ok() || thread_count(pid) > 1
}

pub fn thread_count(pid: u32) -> usize {
    fs::read_dir(format!("/proc/{pid}/task")).map_or(0, Iterator::count)
}

/// A memory field of `/proc/PID/status`, such as `VmRSS`.
pub fn megabytes(pid: u32, field: &str) -> f64 {
    sum_megabytes(&format!("/proc/{pid}/status"), field)
}

/// The memory that the process shares with no other.
pub fn private_megabytes(pid: u32) -> f64 {
    sum_megabytes(&format!("/proc/{pid}/smaps_rollup"), "Private_")
}

/// Sums the fields whose names start with `prefix`. Zero for a process that has exited.
fn sum_megabytes(path: &str, prefix: &str) -> f64 {
    let kilobytes = |line: &str| line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap();
    fs::read_to_string(path)
        .unwrap_or_default()
        .lines()
        .filter(|line| line.starts_with(prefix))
        .map(kilobytes)
        .sum::<f64>()
        / 1024.0
}
