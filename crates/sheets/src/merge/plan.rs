//! Decides which sheets the merged workbook has, and where their rows and columns come from.

use std::collections::HashSet;

use super::{
    choice::{Choice, Group, SheetChange},
    layout::Layout,
    lines::{LineChanges, LineChoice},
    pandas::{Additions, DEFAULT_NAME},
    writer::Writer,
};
use crate::{
    align::{Mapping, Sketch, Sort, pair_sheets},
    error::MergeError,
    formula::{Moves, SheetMove},
    model::{Row, Sheet, Workbook, column_letters},
    patch::SheetEntry,
    render::column_name,
    wording::{counted, quoted},
};

/// A sheet that both files have.
pub struct SheetPairing {
    pub old: usize,
    pub new: usize,
    pub is_rebuilt: bool,
    /// The script read the results of formulas, and not the formulas.
    pub has_only_results: bool,
    pub layout: Layout,
}

/// What the script did to the sheets, whatever the user takes of it.
pub struct Pairings {
    pub writer: Writer,
    pub sheets: Vec<SheetPairing>,
    /// pandas had added an index column, or names for columns without a header.
    pub had_additions: bool,
}

impl Pairings {
    /// Also removes from `new` what pandas added. `is_skipped_line` is as for `Layout::of_rebuilt`.
    pub fn find(
        old: &Workbook,
        new: &mut Workbook,
        mut writer: Writer,
        is_skipped_line: impl Fn(u32) -> bool,
    ) -> Result<Self, MergeError> {
        let pairs = pair(old, new, writer);
        let rebuilt = Vec::from_iter(pairs.iter().map(|&(one, other)| writer.is_rebuilt([old, new], [one, other])));
        writer.is_resave &= rebuilt.is_empty() || rebuilt.contains(&false);
        // With `data_only`, openpyxl leaves no formula on any sheet.
        let keeps_formulas =
            Vec::from_iter(pairs.iter().map(|&(one, other)| keeps_a_formula(&old.sheets[one], &new.sheets[other])));
        let is_data_only = !keeps_formulas.contains(&true);
        let (mut sheets, mut had_additions) = (Vec::new(), false);
        for ((old_index, new_index), is_rebuilt) in pairs.into_iter().zip(rebuilt) {
            let additions = if is_rebuilt {
                Additions::find(&old.sheets[old_index], &new.sheets[new_index])
            } else {
                Additions::default()
            };
            additions.remove_from(&mut new.sheets[new_index]);
            had_additions |= !additions.is_empty();
            let pair = [&old.sheets[old_index], &new.sheets[new_index]];
            let layout = if is_rebuilt {
                Layout::of_rebuilt(pair, additions.index_column == Some(0), &is_skipped_line)
            } else {
                Layout::of_resaved([old, new], [old_index, new_index])
            };
            sheets.push(SheetPairing {
                old: old_index,
                new: new_index,
                is_rebuilt,
                has_only_results: is_rebuilt || is_data_only,
                layout,
            });
        }
        let is_new_version =
            |sheet: &SheetPairing| is_new_version([&old.sheets[sheet.old], &new.sheets[sheet.new]], &sheet.layout);
        if !writer.is_resave && !sheets.iter().any(is_new_version) {
            return Err(MergeError::NoNewVersion);
        }
        Ok(Self { writer, sheets, had_additions })
    }

    pub fn of_old(&self, index: Option<usize>) -> Option<&SheetPairing> {
        self.sheets.binary_search_by_key(&index?, |sheet| sheet.old).ok().map(|found| &self.sheets[found])
    }
}

fn keeps_a_formula(old: &Sheet, new: &Sheet) -> bool {
    let shapes = |sheet| Sheet::cells(sheet).filter(|cell| !cell.formula.is_empty()).map(|cell| cell.formula_shape());
    old.has_formulas && new.has_formulas && {
        let own: HashSet<_> = shapes(old).collect();
        shapes(new).any(|shape| own.contains(&shape))
    }
}

/// Pairs of an old and a new index, in the old order.
fn pair(old: &Workbook, new: &Workbook, writer: Writer) -> Vec<(usize, usize)> {
    // pandas' default name says nothing about which sheet was read.
    if let ([only], false) = (&new.sheets[..], writer.is_resave)
        && only.name == DEFAULT_NAME
    {
        let sketch = Sketch::of_values(only);
        // pandas reads the first sheet unless it is told otherwise. Sketches are only estimates, so a near tie is one.
        let score = |index: &usize| {
            Sketch::of_values(&old.sheets[*index]).similarity(&sketch) * if *index == 0 { 1.1 } else { 1.0 }
        };
        let best = (0..old.sheets.len())
            .rev()
            .map(|index| (score(&index), index))
            .max_by(|one, other| one.0.total_cmp(&other.0));
        return Vec::from_iter(best.map(|(_, index)| (index, 0)));
    }
    let mut pairs = Vec::from_iter(
        pair_sheets(&old.sheets, &new.sheets).into_iter().map(|(old, new)| (old as usize, new as usize)),
    );
    let header =
        |sheet: &Sheet| sheet.header().map(|row| Vec::from_iter(row.cells().map(|cell| cell.value.text.to_owned())));
    // The diff pairs two only sheets whatever they hold. A script may have replaced one by the other.
    if let ([before], [after], true) = (&old.sheets[..], &new.sheets[..], writer.is_resave) {
        let is_similar = || Sketch::of(&old.sheets).similarity(&Sketch::of(&new.sheets)) >= 0.25;
        pairs.retain(|_| before.name == after.name || before.height == 0 || is_similar());
    }
    // A new name and few cells in common, but the same place among the sheets: renamed, and edited much.
    let [old_used, new_used]: [HashSet<_>; 2] =
        [pairs.iter().map(|pair| pair.0).collect(), pairs.iter().map(|pair| pair.1).collect()];
    let free = (0..old.sheets.len().min(new.sheets.len()))
        .filter(|index| !old_used.contains(index) && !new_used.contains(index));
    let has_same_header =
        |index: &usize| header(&old.sheets[*index]).is_some_and(|own| Some(own) == header(&new.sheets[*index]));
    pairs.extend(free.filter(has_same_header).map(|index| (index, index)));
    // An empty sheet has no cells to be known by, but it can have drawings.
    let unpaired_empty = |workbook: &Workbook, side: usize| {
        let is_free = |index: &usize| pairs.iter().all(|pair| [pair.0, pair.1][side] != *index);
        Vec::from_iter((0..workbook.sheets.len()).filter(|index| workbook.sheets[*index].height == 0).filter(is_free))
    };
    let empty = unpaired_empty(old, 0).into_iter().zip(unpaired_empty(new, 1));
    pairs.extend(empty.filter(|_| writer.is_resave));
    pairs.sort_unstable();
    pairs
}

/// False for a summary, or for an unrelated table.
fn is_new_version([old, new]: [&Sheet; 2], layout: &Layout) -> bool {
    let [old_header, new_header] = [old, new].map(|sheet| sheet.header().or(sheet.rows().next()));
    let names = |row: Option<Row>| {
        HashSet::<_>::from_iter(row.into_iter().flat_map(Row::cells).map(|cell| cell.value.loose_hash()))
    };
    let (old_names, new_names) = (names(old_header), names(new_header));
    let kept_names = old_names.intersection(&new_names).count();
    // Enough rows to judge by.
    let sample = new.rows().skip(1).step_by(new.rows().len() / 1000 + 1).flat_map(Row::cells);
    let (mut cells, mut inherited) = (0, 0);
    for cell in sample {
        let origin = layout.rows.origin(cell.at.row).zip(layout.columns.origin(cell.at.column));
        cells += 1;
        inherited += usize::from(
            origin.is_some_and(|(row, column)| old.row(row).cell(column).value.loose_hash() == cell.value.loose_hash()),
        );
    }
    let keeps_rows = new.rows().len() * 4 >= old.rows().len() * 3;
    let keeps_columns = kept_names * 4 >= old_names.len() * 3;
    match (keeps_rows, keeps_columns) {
        (true, true) => true,
        (true, false) => inherited * 4 >= cells || kept_names * 2 >= old_names.len(),
        (false, true) => inherited * 5 >= cells * 3,
        (false, false) => inherited * 10 >= cells * 9,
    }
}

/// The shape of the merged workbook.
pub struct Plan {
    pub sheets: Vec<SheetEntry>,
    /// They lead to the merged workbook from the original, and from the edited file.
    pub moves: [Moves; 2],
    /// By merged sheet.
    pub sorts: Vec<Option<Sort>>,
}

/// Describes a change to a sheet, such as `"Data": 3 rows removed`.
pub fn on_sheet(sheet: &Sheet, change: impl AsRef<str>) -> String {
    if sheet.name.is_empty() {
        change.as_ref().to_owned()
    } else {
        format!("{}: {}", quoted(&sheet.name), change.as_ref())
    }
}

impl Plan {
    /// `states` holds each file's sheets' `state` attributes.
    pub fn new(
        workbooks @ [old, new]: [&Workbook; 2],
        states: &[Vec<String>; 2],
        pairings: &Pairings,
        choice: &Choice,
    ) -> Result<Self, MergeError> {
        let mut sheets = list_sheets(workbooks, states, pairings, choice);
        let mut names = HashSet::new();
        if !sheets.iter().all(|sheet| names.insert(sheet.name.to_lowercase())) {
            return Err(MergeError::Unsupported("two sheets would have the same name"));
        }
        let gone = |sheet: &Sheet| SheetMove {
            old_name: sheet.name.clone(),
            new_name: None,
            rows: Mapping::identity(),
            columns: Mapping::identity(),
        };
        let mut moves = [old, new].map(|workbook| Vec::from_iter(workbook.sheets.iter().map(gone)));
        let mut sorts = Vec::new();
        for sheet in &mut sheets {
            for (side, index) in [sheet.old, sheet.new].into_iter().enumerate() {
                index.into_iter().for_each(|index| moves[side][index].new_name = Some(sheet.name.clone()));
            }
            let pairing = pairings.of_old(sheet.old);
            if let Some(pairing) = pairing {
                let [rows, columns] =
                    line_mappings([&old.sheets[pairing.old], &new.sheets[pairing.new]], pairing, choice);
                for (side, (rows, columns)) in rows.into_iter().zip(columns).enumerate() {
                    let own = &mut moves[side][[pairing.old, pairing.new][side]];
                    (own.rows, own.columns) = (rows, columns);
                }
            }
            sorts.push(pairing.and_then(|pairing| {
                let sort = pairing.layout.sort?;
                Some(Sort { column: moves[1][pairing.new].columns.destination(sort.column)?, ..sort })
            }));
        }
        Ok(Self { sheets, moves: moves.map(Moves::new), sorts })
    }
}

fn list_sheets(
    [old, new]: [&Workbook; 2],
    states: &[Vec<String>; 2],
    pairings: &Pairings,
    choice: &Choice,
) -> Vec<SheetEntry> {
    let is_resave = pairings.writer.is_resave;
    let mut origins = vec![None; new.sheets.len()];
    pairings.sheets.iter().for_each(|pairing| origins[pairing.new] = Some(pairing.old as u32));
    let changes = LineChanges::from_origins(origins, old.sheets.len() as u32);
    let name = |workbook: &Workbook, index: u32| quoted(&workbook.sheets[index as usize].name);
    let [from_old, from_new] = changes.mappings(&LineChoice {
        takes_removal: &|index| {
            is_resave
                && choice.takes(Group::Sheet(index as usize, SheetChange::Removed), || {
                    format!("sheet {} removed", name(old, index))
                })
        },
        takes_addition: &|index| {
            choice.takes(Group::SheetAdded(index as usize), || format!("sheet {} added", name(new, index)))
        },
        takes_order: &|| {
            (is_resave || changes.removed.is_empty())
                && choice.takes(Group::SheetOrder, || "the sheets' new order".to_owned())
        },
    });
    let count = from_new.destination(new.sheets.len() as u32).unwrap_or_default();
    let entry = |position: u32| {
        let [old_index, new_index] = [(&from_old, old), (&from_new, new)].map(|(mapping, workbook)| {
            mapping.origin(position).map(|index| index as usize).filter(|index| *index < workbook.sheets.len())
        });
        let may_remove = pairings.of_old(old_index).is_some_and(|pairing| !pairing.is_rebuilt);
        let [own, edited] = [(0, old, old_index), (1, new, new_index)].map(|(side, workbook, index)| {
            index.map(|index| {
                (workbook.sheets[index].name.clone(), states[side].get(index).cloned().unwrap_or_default())
            })
        });
        let (mut name, mut state) = own.or(edited.clone()).unwrap_or_default();
        if let Some((index, (new_name, new_state))) = old_index.zip(edited) {
            let takes = |change, words: String| {
                choice.takes(Group::Sheet(index, change), || on_sheet(&old.sheets[index], words))
            };
            if new_name != name
                && (is_resave || new_name != DEFAULT_NAME)
                && takes(SheetChange::Renamed, format!("renamed to {}", quoted(&new_name)))
            {
                name = new_name;
            }
            let words = if new_state.is_empty() { "no longer hidden" } else { "hidden" };
            if new_state != state
                && (may_remove || !new_state.is_empty())
                && takes(SheetChange::Hidden, words.to_owned())
            {
                state = new_state;
            }
        }
        SheetEntry { old: old_index, new: new_index, name, state, may_remove }
    };
    let mut sheets = Vec::from_iter((0..count).map(entry));
    // A script that built the workbook anew did not know of the other sheets, so its own new ones come last.
    if !is_resave && !changes.removed.is_empty() {
        sheets.sort_by_key(|sheet| sheet.old.is_none());
    }
    sheets
}

/// For the rows and then for the columns: the mappings from the original and from the edited sheet.
fn line_mappings([old, new]: [&Sheet; 2], pairing: &SheetPairing, choice: &Choice) -> [[Mapping; 2]; 2] {
    let Layout { rows, columns, skipped, offsets, .. } = &pairing.layout;
    let takes =
        |change, words: &dyn Fn() -> String| choice.takes(Group::Sheet(pairing.old, change), || on_sheet(old, words()));
    let count = |count: usize, verb: &str| format!("{} {verb}", counted(count as u64, "row"));
    let used = [old, new].map(Sheet::used_columns);
    let takes_column = |side: usize, change: fn(Option<u32>) -> SheetChange, column: u32, verb: &str| {
        let used = used[side].binary_search(&column).ok().map(|_| column);
        takes(change(used), &|| {
            let header = [old, new][side].header().map_or("", |header| header.cell(column).value.text);
            let what = used.map_or("empty columns".to_owned(), |_| column_name(&column_letters(column), header));
            format!("{what} {verb}")
        })
    };
    let row_choice = LineChoice {
        takes_removal: &|row| {
            !skipped[0].contains(&row)
                && takes(SheetChange::RowsRemoved, &|| count(rows.removed.len() - skipped[0].len(), "removed"))
        },
        takes_addition: &|row| {
            row >= offsets[0]
                && takes(SheetChange::RowsAdded, &|| {
                    // As in the diff, an empty row past the original's last one is only the distance to a new cell.
                    let (appended, last_used) = (rows.appended_from(), new.rows().last().map(|row| row.number));
                    let is_gap = |row: u32| row >= appended && new.row(row).cells().len() == 0 && Some(row) < last_used;
                    count(rows.added().filter(|row| *row >= offsets[0] && !is_gap(*row)).count(), "added")
                })
        },
        takes_order: &|| takes(SheetChange::RowOrder, &|| "rows reordered".to_owned()),
    };
    // An empty column past the original's last one is only the distance to a new cell.
    let appended = columns.appended_from();
    let column_choice = LineChoice {
        takes_removal: &|column| {
            !skipped[1].contains(&column) && takes_column(0, SheetChange::ColumnRemoved, column, "removed")
        },
        takes_addition: &|column| {
            let is_gap = column >= appended && used[1].binary_search(&column).is_err();
            column >= offsets[1] && (is_gap || takes_column(1, SheetChange::ColumnAdded, column, "added"))
        },
        takes_order: &|| takes(SheetChange::ColumnOrder, &|| "columns reordered".to_owned()),
    };
    [rows.mappings(&row_choice), columns.mappings(&column_choice)]
}
