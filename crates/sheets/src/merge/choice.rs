//! The groups into which a merge's changes fall, and which of them the user takes.

use std::{cell::RefCell, collections::HashMap};

use serde::{Deserialize, Serialize};

use crate::model::{Address, PartKind};

/// The ids that the user named. The default takes everything.
#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Selection {
    /// If this is not empty, all other groups are left out.
    pub only: Vec<String>,
    pub except: Vec<String>,
}

impl Selection {
    pub fn is_everything(&self) -> bool {
        self.only.is_empty() && self.except.is_empty()
    }

    pub fn takes(&self, id: &str) -> bool {
        (self.only.is_empty() || self.only.iter().any(|only| only == id))
            && self.except.iter().all(|except| except != id)
    }
}

/// Changes that are taken or left out together. A sheet is given by its index in the original, unless it is new.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Group {
    Sheet(usize, SheetChange),
    /// The index in the edited file.
    SheetAdded(usize),
    SheetOrder,
    WorkbookParts(PartKind),
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum SheetChange {
    Removed,
    Renamed,
    Hidden,
    RowsRemoved,
    RowsAdded,
    RowOrder,
    /// The column in the file that has it. All empty columns are one group.
    ColumnRemoved(Option<u32>),
    ColumnAdded(Option<u32>),
    ColumnOrder,
    /// The index of the group in the sheet's diff.
    Cells(usize),
    BlankFormats,
    Parts(PartKind),
}

/// Answers whether a change is taken, and remembers what was asked. The default takes everything.
#[derive(Default)]
pub struct Choice {
    pub is_taken: HashMap<Group, bool>,
    /// By sheet and address in the original, and by whether the edit is of the cell's format.
    pub is_cell_taken: HashMap<(usize, Address, bool), bool>,
    /// Whether a change that is in no known group is left out.
    pub leaves_out_others: bool,
    /// Each group that was asked about, with its rank and its description.
    asked: RefCell<HashMap<Group, (usize, String)>>,
}

impl Choice {
    pub fn takes(&self, group: Group, describe: impl FnOnce() -> String) -> bool {
        let mut asked = self.asked.borrow_mut();
        let rank = asked.len();
        asked.entry(group).or_insert_with(|| (rank, describe()));
        self.is_taken.get(&group).copied().unwrap_or(!self.leaves_out_others)
    }

    pub fn takes_content(&self, sheet: usize, at: Address) -> bool {
        self.is_cell_taken.get(&(sheet, at, false)).copied().unwrap_or(!self.leaves_out_others)
    }

    /// A new format that the diff does not list, such as that of a cell that was filled in, goes with the content.
    pub fn takes_format(&self, sheet: usize, at: Address) -> bool {
        self.is_cell_taken.get(&(sheet, at, true)).copied().unwrap_or_else(|| self.takes_content(sheet, at))
    }

    /// In the order in which they were first asked about.
    pub fn into_groups(self) -> Vec<(Group, String)> {
        let mut groups = Vec::from_iter(self.asked.into_inner());
        groups.sort_by_key(|(_, (rank, _))| *rank);
        groups.into_iter().map(|(group, (_, description))| (group, description)).collect()
    }
}
