//! The denials, connections and files that go into one result. Every list is bounded.

use std::collections::BTreeSet;

use anvil_protocol::{Connection, Denial};

const MAX_CONNECTIONS: usize = 100;
const MAX_FILES: usize = 200;
const MAX_PATH_BYTES: usize = 1024;

#[derive(Default)]
pub struct Observations {
    pub denials: Vec<Denial>,
    /// Includes repeats, and denials that are not listed.
    pub denial_count: u64,
    pub connections: Vec<Connection>,
    pub files_read: BTreeSet<String>,
    pub files_written: BTreeSet<String>,
    /// Whether the code looked for a file in the working directory, or for one that the host has and its jail hides.
    pub depends_on_files: bool,
    has_more_files: bool,
    has_more_connections: bool,
}

impl Observations {
    pub fn note_file(&mut self, name: &str, is_written: bool) {
        let files = if is_written { &mut self.files_written } else { &mut self.files_read };
        let name = &name[..name.floor_char_boundary(MAX_PATH_BYTES)];
        if files.len() < MAX_FILES {
            files.insert(name.to_owned());
        } else {
            self.has_more_files |= !files.contains(name);
        }
    }

    /// `address` is set if the connection was made.
    pub(super) fn note_connection(&mut self, target: &str, allowed: bool, address: Option<String>) {
        let is_same = |old: &&mut Connection| old.target == target && old.allowed == allowed && old.address == address;
        // Allowed and refused connections have separate caps, so that refused ones cannot hide a host that was reached.
        let has_room = self.connections.iter().filter(|old| old.allowed == allowed).count() < MAX_CONNECTIONS;
        match self.connections.iter_mut().find(is_same) {
            Some(old) => old.count += 1,
            None if has_room => {
                self.connections.push(Connection { target: target.to_owned(), allowed, address, count: 1 })
            }
            None => self.has_more_connections = true,
        }
    }

    /// A notice for each list that was cut short.
    pub fn notices(&self) -> Vec<String> {
        let unlisted = self.denial_count - self.denials.iter().map(|denial| denial.count).sum::<u64>();
        let notices = [
            (unlisted > 0).then(|| format!("{unlisted} more denials are not listed")),
            self.has_more_connections.then(|| "there were more connections than are listed".to_owned()),
            self.has_more_files.then(|| format!("the blast radius lists only {MAX_FILES} files of each kind")),
        ];
        notices.into_iter().flatten().collect()
    }
}
