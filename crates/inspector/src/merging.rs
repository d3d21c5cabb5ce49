//! What a [`Differ`](crate::Differ) needs in order to merge files, and not only to compare them.

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::Arc,
};

use anvil_policy::BadInput;
use anvil_protocol::{ChangeGroup, Diff, DiffFile};
use anvil_sheets::Selection;

/// Takes a merged file, with its name, size and hash.
pub type SaveMerged<'a> = dyn Fn(&DiffFile, Vec<u8>) -> io::Result<()> + Send + Sync + 'a;

pub struct Merging<'a> {
    pub selection: Selection,
    /// Inputs as openpyxl saves them with no edit, by the input's name.
    pub baselines: HashMap<String, Arc<[u8]>>,
    /// Outputs whose original was guessed in an earlier review, although `DiffOptions` names it now.
    pub guessed: HashSet<String>,
    pub save: &'a SaveMerged<'a>,
}

/// Whether the new file of a diff is a merged one, and not the file as it was written.
pub fn is_merged(diff: &Diff) -> bool {
    diff.merge.as_ref().is_some_and(|report| report.merged)
}

/// The groups of changes that a diff offers. A file that was not merged has none.
pub fn change_groups(diff: &Diff) -> &[ChangeGroup] {
    diff.merge.as_ref().map_or(&[], |report| &report.groups)
}

pub(crate) fn raise_group_ids(diff: &mut Diff, amount: u32) {
    let mut ids =
        Vec::from_iter(diff.merge.iter_mut().flat_map(|report| &mut report.groups).map(|group| &mut group.id));
    for sheet in &mut diff.sheets {
        ids.extend(sheet.edits.iter_mut().map(|edits| &mut edits.id));
        ids.extend(sheet.rows.iter_mut().map(|row| &mut row.id));
        ids.extend(sheet.columns.iter_mut().map(|column| &mut column.id));
    }
    for id in ids {
        if let Ok(number) = id.parse::<u32>() {
            *id = number.saturating_add(amount).to_string();
        }
    }
}

/// Checks that each id in `selection` is that of a group in one of the diffs.
pub fn check_selection(selection: &Selection, diffs: &[Diff]) -> Result<(), BadInput> {
    let groups = || diffs.iter().flat_map(change_groups);
    let unknown = selection.only.iter().chain(&selection.except).find(|id| groups().all(|group| group.id != **id));
    unknown.map_or(Ok(()), |id| Err(BadInput::NoSuchGroup(id.clone())))
}
