//! A small table, and a script that edits it.

use std::{collections::BTreeMap, fs, path::Path};

use walkdir::WalkDir;

use super::{Daemon, ResultFields, Setup, write};

pub const ORDERS: &str = "id,item,qty\n1,pen,5\n2,ink,7\n3,pad,9\n";
pub const EDITED: &str = "id,item,qty\n1,pen,5\n2,ink,8\n3,pad,9\n";

/// Python that reads [`ORDERS`] from `input` and writes [`EDITED`] to `output`.
pub fn edit_script(input: &str, output: &str) -> String {
    format!("text = open({input:?}).read(); open({output:?}, 'w').write(text.replace('7', '8'))\n")
}

/// Starts a daemon and makes one run that edits `orders.csv`, without applying it. Returns the daemon and the run's id.
pub fn daemon_with_edit(setup: Setup) -> (Daemon, String) {
    let daemon = Daemon::with(setup);
    write(daemon.path("orders.csv"), ORDERS);
    let id = daemon.run_with(&edit_script("orders.csv", "orders.csv"), &["orders.csv"]).text("run_id").to_owned();
    (daemon, id)
}

/// Maps the relative path of each file below `directory` to its text.
pub fn read_tree(directory: &Path) -> BTreeMap<String, String> {
    let files = WalkDir::new(directory).into_iter().map(Result::unwrap).filter(|entry| entry.file_type().is_file());
    let name = |path: &Path| path.strip_prefix(directory).unwrap().display().to_string();
    files.map(|entry| (name(entry.path()), fs::read_to_string(entry.path()).unwrap())).collect()
}
