//! The packages that Anvil installs unasked, and an environment's record of them.

use std::{collections::BTreeSet, fs, io, path::Path};

/// The stock of version 0.1.0, which kept no record. All names here are normalized.
const FIRST_STOCK: &[&str] = &[
    "numpy",
    "pandas",
    "matplotlib",
    "openpyxl",
    // Without these two, openpyxl drops images, and cells that hold only spaces.
    "lxml",
    "pillow",
    "python-calamine",
    "scipy",
    "scikit-learn",
    "seaborn",
    "pyarrow",
    "pyyaml",
];
/// pandas needs jinja2 for `df.style`, tabulate for `to_markdown`, and xlrd to read .xls files.
const LATER_STOCK: &[&str] = &["jinja2", "tabulate", "xlrd", "xlsxwriter", "python-docx", "pypdf"];

/// Lists the stock that the environment has been offered. It is written last: without it, the build was interrupted.
const COMPLETE_MARKER: &str = "anvil-complete";
/// Lists the packages that the user has removed.
const REMOVED_LIST: &str = "anvil-removed";

pub struct StockRecord<'a> {
    pub directory: &'a Path,
}

impl StockRecord<'_> {
    pub fn is_complete(&self) -> bool {
        self.directory.join(COMPLETE_MARKER).exists()
    }

    /// The stock that the environment has not been offered, and that its user has not removed.
    pub fn pending(&self) -> Vec<&'static str> {
        let (offered, removed) = (self.read(COMPLETE_MARKER), self.removed());
        let first = if self.is_complete() { &[] } else { FIRST_STOCK };
        let is_pending = |name: &&str| !offered.contains(*name) && !removed.contains(*name);
        first.iter().chain(LATER_STOCK).copied().filter(is_pending).collect()
    }

    pub fn removed(&self) -> BTreeSet<String> {
        self.read(REMOVED_LIST)
    }

    pub fn note_complete(&self) -> io::Result<()> {
        self.extend(COMPLETE_MARKER, FIRST_STOCK.iter().chain(LATER_STOCK).map(|name| name.to_string()))
    }

    pub fn note_removed(&self, names: &BTreeSet<String>) -> io::Result<()> {
        self.extend(REMOVED_LIST, names.iter().cloned())
    }

    fn read(&self, list: &str) -> BTreeSet<String> {
        fs::read_to_string(self.directory.join(list)).unwrap_or_default().lines().map(str::to_owned).collect()
    }

    fn extend(&self, list: &str, more: impl Iterator<Item = String>) -> io::Result<()> {
        let mut names = self.read(list);
        names.extend(more);
        fs::write(self.directory.join(list), String::from_iter(names.into_iter().map(|name| name + "\n")))
    }
}
