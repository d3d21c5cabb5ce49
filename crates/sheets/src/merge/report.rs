//! Words what a merge kept and adjusted, and gives its groups their ids.

use std::collections::HashMap;

use anvil_protocol::{ChangeGroup, Diff};

use super::{
    Attempt,
    choice::{Choice, Group, Selection, SheetChange},
    contents::Loss,
    pandas::Conversion,
    plan::{Pairings, Plan, on_sheet},
};
use crate::{
    compare::GroupCells,
    model::{Change, EditKind, Importance, PartKind, Workbook, column_index},
    render::group_title,
    wording::counted,
};

const LISTED_KINDS: usize = 5;

/// Such as "kept 2 charts and the macros; moved 14 references".
pub fn summary(attempt: &Attempt, pairings: &Pairings, [old, new, merged]: [&Workbook; 3]) -> String {
    let mut kinds = Vec::from_iter(merged.parts.kinds().filter(|kind| kind.importance() >= Importance::Layout));
    kinds.retain(|kind| !matches!(kind, PartKind::Other | PartKind::PivotSource));
    let of_parts = kinds.into_iter().filter_map(|kind| {
        let [before, written, after] = [old, new, merged].map(|workbook| workbook.parts.of(kind).len() as u64);
        // A library redraws a chart even if it does not drop it.
        let count = if kind == PartKind::Chart { before.min(after) } else { after.saturating_sub(written).min(before) };
        (count > 0)
            .then(|| if kind == PartKind::Macros { "the macros".to_owned() } else { counted(count, kind.noun()) })
    });
    let losses = |is_formula| {
        attempt
            .losses
            .iter()
            .filter(|(loss, _)| (**loss == Loss::Formula) == is_formula)
            .map(|(_, (count, _))| count)
            .sum()
    };
    let counts = [
        (
            attempt.plan.sheets.iter().filter(|sheet| sheet.new.is_none() && !pairings.writer.is_resave).count() as u64,
            "other sheet",
        ),
        (skipped_rows(old, pairings), "title or total row|title or total rows"),
        (losses(true), "formula"),
        (losses(false), "value as it was written|values as they were written"),
    ];
    let others = counts.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun));
    let mut kept = Vec::from_iter(others.chain(of_parts));
    if kept.len() > LISTED_KINDS {
        kept.splice(LISTED_KINDS.., ["more".to_owned()]);
    }
    let kept = match &kept[..] {
        [] => "kept all that the edits do not touch".to_owned(),
        [only] => format!("kept {only}"),
        [first @ .., last] => format!("kept {} and {last}", first.join(", ")),
    };
    match attempt.moved_references {
        0 => kept,
        count => format!("{kept}; moved {}", counted(count, "reference")),
    }
}

fn skipped_rows(old: &Workbook, pairings: &Pairings) -> u64 {
    let rows = pairings
        .sheets
        .iter()
        .flat_map(|sheet| sheet.layout.skipped[0].iter().map(|row| old.sheets[sheet.old].row(*row)));
    rows.filter(|row| row.cells().len() > 0).count() as u64
}

/// A sentence for each kind of difference that was left out.
pub fn notes(attempt: &Attempt, pairings: &Pairings) -> Vec<String> {
    let of_losses = attempt.losses.iter().map(|(loss, (count, example))| {
        let (noun, cause) = match loss {
            Loss::Formula => ("formula", "read as a result"),
            Loss::Value(Conversion::Number) => ("value", "read as a number"),
            Loss::Value(Conversion::Missing) => ("value", "read as missing"),
            Loss::Value(Conversion::Boolean | Conversion::Other) => ("value", "converted on the way"),
        };
        format!("{} only {cause}, which is no edit: {example}", counted(*count, &format!("{noun} was|{noun}s were")))
    });
    let skipped: usize = pairings.sheets.iter().map(|sheet| sheet.layout.skipped[0].len()).sum();
    let rows = (skipped > 0).then(|| {
        format!(
            "{} that the edited table lacks, as a library skips titles, totals and blank lines",
            counted(skipped as u64, "row stays|rows stay")
        )
    });
    let additions =
        pairings.had_additions.then(|| "pandas' index column and its \"Unnamed\" headers were left out".to_owned());
    let mut notes = Vec::from_iter(attempt.notes.iter().cloned().chain(of_losses).chain(rows).chain(additions));
    notes.dedup();
    notes
}

/// The groups of the whole change, with their ids.
pub struct Groups {
    list: Vec<(Group, ChangeGroup)>,
    /// The cells of each group of cells.
    cells: HashMap<Group, GroupCells>,
}

impl Groups {
    /// Numbers the groups from `first_id` on, and writes their ids into the diff. `asked` are those that the merge asked
    /// about, and `cells` comes from the diff.
    pub fn number(
        plan: &Plan,
        old: &Workbook,
        asked: Vec<(Group, String)>,
        cells: Vec<Vec<GroupCells>>,
        diff: &mut Diff,
        first_id: u32,
    ) -> Self {
        let (mut all, mut by_group) = (asked, HashMap::new());
        for ((entry, cells), sheet) in plan.sheets.iter().zip(cells).zip(&diff.sheets) {
            let Some(index) = entry.old else { continue };
            for (number, (edits, cells)) in sheet.edits.iter().zip(cells).enumerate() {
                if EditKind::parse(&edits.kind) != Some(EditKind::FormulaAdjusted) {
                    all.push((
                        Group::Sheet(index, SheetChange::Cells(number)),
                        on_sheet(&old.sheets[index], group_title(edits)),
                    ));
                    by_group.insert(Group::Sheet(index, SheetChange::Cells(number)), cells);
                }
            }
        }
        // In the order of the review: by sheet, with the parts last.
        all.sort_by_key(|(group, _)| match group {
            Group::Sheet(index, change) => {
                (*index, matches!(change, SheetChange::Parts(_) | SheetChange::BlankFormats))
            }
            _ => (usize::MAX, false),
        });
        let numbered = all.into_iter().zip(first_id..).map(|((group, description), id)| {
            (group, ChangeGroup { id: id.to_string(), description, left_out: false })
        });
        let groups = Self { list: numbered.collect(), cells: by_group };
        groups.label(plan, diff);
        groups
    }

    fn label(&self, plan: &Plan, diff: &mut Diff) {
        let ids: HashMap<_, _> = self.list.iter().map(|(group, entry)| (*group, &entry.id)).collect();
        for (entry, sheet) in plan.sheets.iter().zip(&mut diff.sheets) {
            let Some((old, new)) = entry.old.zip(entry.new) else { continue };
            let id = |change| ids.get(&Group::Sheet(old, change)).map(|id| (*id).clone()).unwrap_or_default();
            for (number, edits) in sheet.edits.iter_mut().enumerate() {
                edits.id = id(SheetChange::Cells(number));
            }
            for row in &mut sheet.rows {
                row.id = id(if Change::of(&row.change) == Change::Added {
                    SheetChange::RowsAdded
                } else {
                    SheetChange::RowsRemoved
                });
            }
            for column in &mut sheet.columns {
                let used = |letters| column_index(letters).filter(|_| column.cell_count > 0);
                column.id = id(match Change::of(&column.change) {
                    Change::Added => SheetChange::ColumnAdded(
                        used(&column.new).and_then(|merged| plan.moves[1].sheets[new].columns.origin(merged)),
                    ),
                    Change::Removed => SheetChange::ColumnRemoved(used(&column.old)),
                    _ => SheetChange::ColumnOrder,
                });
            }
        }
    }

    /// Marks the groups that are left out. Returns the choice to merge with, unless that takes everything.
    pub fn select(&mut self, selection: &Selection) -> Option<Choice> {
        let mut choice = Choice::default();
        choice.leaves_out_others = !selection.only.is_empty();
        for (group, entry) in &mut self.list {
            entry.left_out = !selection.takes(&entry.id);
            choice.is_taken.insert(*group, !entry.left_out);
            if let (Group::Sheet(sheet, _), Some(cells)) =
                (*group, self.cells.get(group).filter(|_| !selection.is_everything()))
            {
                choice
                    .is_cell_taken
                    .extend(cells.addresses.iter().map(|at| ((sheet, *at, cells.is_format), !entry.left_out)));
            }
        }
        let is_partial =
            self.list.iter().any(|(_, entry)| entry.left_out) || (self.list.is_empty() && choice.leaves_out_others);
        is_partial.then_some(choice)
    }

    pub fn into_list(self) -> Vec<ChangeGroup> {
        self.list.into_iter().map(|(_, entry)| entry).collect()
    }
}
