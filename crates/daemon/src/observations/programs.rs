//! What is known of the programs that a jail has started, for the denials that name them.

use std::path::Path;

use anvil_jail::{is_running, read_status};
use anvil_policy::{Refusal, WORK_DIR};

const MAX_LOOKUPS: usize = 256;

/// Calls outside the allowlist that common programs try, and do without.
const ROUTINE_CALLS: &str = "fanotify_init getcpu inotify_init inotify_init1 io_setup io_uring_setup ioctl ioprio_get \
    ioprio_set landlock_create_ruleset map_shadow_stack memfd_create mlock2 mlockall name_to_handle_at personality \
    pkey_alloc prlimit64 process_madvise sched_setattr sched_setscheduler statmount sync syncfs timer_create";

#[derive(Default)]
pub struct ProgramNotes {
    /// Paths outside the roots that programs looked for, oldest first.
    lookups: Vec<Refusal>,
    /// The threads that have connected to the proxy, and their programs.
    proxy_clients: Vec<(u32, Option<String>)>,
}

impl ProgramNotes {
    pub fn note_lookup(&mut self, refusal: Refusal) {
        self.lookups.retain(|earlier| *earlier != refusal);
        self.lookups.drain(..self.lookups.len().saturating_sub(MAX_LOOKUPS));
        self.lookups.push(refusal);
    }

    /// Programs look for many files that they can do without. One that they complain of is a denial.
    pub fn take_lookups_named_in(&mut self, stderr: &str) -> Vec<Refusal> {
        let is_in_a_path = |character: char| character.is_alphanumeric() || "/_-".contains(character);
        let is_named = |path: &String| {
            stderr.match_indices(path.as_str()).any(|(start, _)| {
                let (before, after) = (&stderr[..start], &stderr[start + path.len()..]);
                // "/" and ".." are also punctuation.
                let is_a_path = path.contains(char::is_alphanumeric) || after.starts_with(['\'', '’', ':']);
                is_a_path && !before.ends_with(is_in_a_path) && !after.starts_with(is_in_a_path)
            })
        };
        self.lookups.drain(..).filter(|lookup| lookup.written.as_ref().is_some_and(is_named)).collect()
    }

    pub fn note_proxy_client(&mut self, thread: u32, program: Option<String>) {
        self.proxy_clients.retain(|(other, _)| *other != thread && is_running(*other));
        self.proxy_clients.push((thread, program));
    }

    /// The proxy cannot tell its clients apart, so this is `None` if several programs are using it.
    pub fn proxy_client(&self) -> Option<String> {
        let mut programs = self.proxy_clients.iter().filter(|(thread, _)| is_running(*thread)).map(|(_, name)| name);
        let first = programs.next()?;
        first.clone().filter(|_| programs.all(|other| other == first))
    }
}

/// The name of the program that `thread` belongs to, unless that is the `worker`.
pub fn program_of(thread: u32, worker: u32) -> Option<String> {
    let process = read_status(thread)?.tgid as u32;
    (process != worker).then(|| Some(read_status(process)?.name))?
}

pub fn is_routine_call(name: &str) -> bool {
    ROUTINE_CALLS.split_whitespace().any(|routine| routine == name)
}

/// Programs look for settings in an `etc`, and in each directory above the working one, as for `/anvil/pyproject.toml`.
pub fn may_hold_settings(path: &Path) -> bool {
    let is_setting = |rest: &Path| {
        let first = rest.iter().next().unwrap_or_default().to_string_lossy();
        rest.iter().count() <= 1 || first.starts_with('.') || first == "node_modules"
    };
    ["/etc", "/usr/local/etc"].iter().any(|directory| path.starts_with(directory))
        || Path::new(WORK_DIR).ancestors().skip(1).any(|above| path.strip_prefix(above).is_ok_and(is_setting))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_usual_places_hold_settings() {
        let paths = ["/etc/gitconfig", "/usr/local/etc/gitattributes", "/anvil/.editorconfig", "/home/ann/etc/key"];
        assert_eq!(paths.map(|path| may_hold_settings(Path::new(path))), [true, true, true, false]);
    }
}
