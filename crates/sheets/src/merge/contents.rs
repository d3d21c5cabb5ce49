//! Decides whether the script edited what a cell holds, or whether the difference is the library's.

use std::{
    borrow::Cow,
    cell::OnceCell,
    collections::{HashMap, HashSet},
    sync::Arc,
};

use super::pandas::{self, ColumnConversions, Conversion};
use crate::{
    formula::{Moves, SheetMove, shifted},
    model::{Address, Area, Cell, CellType, Element, PartKind, Sheet, StoredValue, Workbook},
    read::xlsx::strings::unescape,
};

/// The days from the first date system's epoch to the second's.
const EPOCH_OFFSET: f64 = 1462.0;

#[derive(Clone, Copy, PartialEq)]
pub enum Verdict {
    Same,
    /// The difference is the library's, and the user should know that it was left out.
    Library(Loss),
    /// A formula became another value than its stored result. That may be what the formula gives after the edits.
    Recalculated,
    Edited,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    /// A formula was read as its result.
    Formula,
    Value(Conversion),
}

/// One sheet of one file.
#[derive(Clone, Copy)]
pub struct Version<'a> {
    pub workbook: &'a Workbook,
    pub index: usize,
    pub sheet: &'a Sheet,
    /// They lead from this file to the merged one.
    pub moves: &'a Moves,
}

impl<'a> Version<'a> {
    pub fn new(workbook: &'a Workbook, index: usize, moves: &'a Moves) -> Self {
        Self { workbook, index, sheet: &workbook.sheets[index], moves }
    }

    /// A cell's own formula as it would be in the merged file.
    pub fn moved_formula(&self, cell: &Cell<'a>) -> Cow<'a, str> {
        let is_copy_of = |row: Option<u32>| {
            let neighbour = row.map(|row| self.sheet.cell(Address { row, ..cell.at }));
            neighbour.is_some_and(|other| other.formula == shifted(cell.formula, cell.at, other.at))
        };
        let is_filled_down = || is_copy_of(cell.at.row.checked_sub(1)) || is_copy_of(cell.at.row.checked_add(1));
        self.moves.cell_formula(self.sheet.own_formula(cell), self.index, cell.at.row, is_filled_down)
    }

    /// The range of the array formula that a cell holds.
    pub fn array(&self, cell: &Cell) -> Option<Area> {
        self.sheet.array_cells.get(&cell.at).copied().flatten()
    }

    /// Where this sheet's rows and columns go.
    pub fn sheet_move(&self) -> &'a SheetMove {
        &self.moves.sheets[self.index]
    }

    pub fn moved_area(&self, area: Area) -> Option<Area> {
        self.sheet_move().area(area)
    }

    /// The runs of each text with mixed formatting.
    pub fn rich_texts(&self) -> HashMap<Address, &'a Arc<Element>> {
        let parts = self.workbook.parts.on_sheet(PartKind::RichText, Some(self.index)).iter();
        parts.filter_map(|part| Some((Address::parse(&part.anchor)?, &part.content))).collect()
    }
}

/// Finds the range that a cell is in, among ranges that do not overlap.
pub struct AreaIndex(HashMap<u32, Vec<Area>>);

impl AreaIndex {
    /// The ranges of one kind of part. Only the first `width` columns can be looked up.
    pub fn of(version: &Version, kind: PartKind, width: u32) -> Self {
        let parts = version.workbook.parts.on_sheet(kind, Some(version.index)).iter();
        let mut areas = Vec::from_iter(parts.filter_map(|part| Area::parse(&part.anchor)));
        areas.sort_by_key(|area| area.first.row);
        let mut by_column = HashMap::<_, Vec<_>>::new();
        for area in areas {
            area.columns()
                .take_while(|column| *column < width)
                .for_each(|column| by_column.entry(column).or_default().push(area));
        }
        Self(by_column)
    }

    pub fn get(&self, at: Address) -> Option<Area> {
        let areas = self.0.get(&at.column)?;
        areas[..areas.partition_point(|area| area.first.row <= at.row)].last().copied().filter(|area| area.contains(at))
    }
}

/// Compares the cells of a sheet that both files have.
pub struct ContentJudge<'a> {
    pub old: Version<'a>,
    pub new: Version<'a>,
    /// The script read the results of formulas, and not the formulas.
    has_only_results: bool,
    /// Set if the sheet was built anew.
    conversions: Option<ColumnConversions>,
    merges: OnceCell<AreaIndex>,
    links: OnceCell<(AreaIndex, HashSet<&'a str>)>,
}

impl<'a> ContentJudge<'a> {
    pub fn new(old: Version<'a>, new: Version<'a>, is_rebuilt: bool, has_only_results: bool) -> Self {
        let moves = [old, new].map(|version| version.sheet_move());
        let conversions = is_rebuilt.then(|| ColumnConversions::of([old.sheet, new.sheet], moves));
        Self { old, new, has_only_results, conversions, merges: OnceCell::new(), links: OnceCell::new() }
    }

    pub fn is_rebuilt(&self) -> bool {
        self.conversions.is_some()
    }

    /// Whether a cell of the original is hidden under a merged range. openpyxl clears such cells.
    pub fn is_covered(&self, at: Address) -> bool {
        let width =
            || self.old.sheet.styles_under_merges.keys().map(|at| at.column + 1).fold(self.old.sheet.width, u32::max);
        let merges =
            self.merges.get_or_init(|| AreaIndex::of(&self.old, PartKind::Merge, width().max(self.new.sheet.width)));
        merges.get(at).is_some_and(|area| area.first != at)
    }

    /// What a cell of the edited file holds, with its dates in the original's date system.
    pub fn new_value(&self, cell: &Cell<'a>) -> StoredValue<'a> {
        in_date_system(self.new, cell, self.old.workbook.is_1904)
    }

    /// A new value of a CSV file. A number is written as the original writes its own.
    pub fn new_field(&self, old: Option<Cell>, new: &Cell<'a>) -> Cow<'a, str> {
        let text = old
            .zip(self.conversions.as_ref())
            .map_or(new.value.text, |(old, columns)| columns.restored(old.at.column, new.value.text));
        let has_comma = self.old.sheet.has_decimal_comma;
        let [foreign, own] = if has_comma { [".", ","] } else { [",", "."] };
        let had = |mark| old.is_some_and(|old| old.value.text.contains(mark));
        // The edited file can mix both marks, as pandas writes a column that it read as text as it was.
        let is_foreign = !had(foreign) && (has_comma != new.value.has_decimal_comma || (has_comma && had(own)));
        if is_foreign && text.replace(foreign, ".").parse::<f64>().is_ok() {
            text.replace(foreign, own).into()
        } else {
            text.into()
        }
    }

    pub fn judge(&self, old: &Cell<'a>, new: &Cell<'a>) -> Verdict {
        match (self.old.sheet.own_formula(old), self.new.sheet.own_formula(new)) {
            ("", "") => self.judge_values(old, new),
            // Assigning a text that starts with `=` makes it a formula.
            ("", formula) if old.value.kind == CellType::Text && old.value.text.strip_prefix('=') == Some(formula) => {
                Verdict::Same
            }
            ("", _) => Verdict::Edited,
            (_, "") if new.is_empty() && self.is_covered(old.at) => Verdict::Same,
            (_, "") if !self.has_only_results => Verdict::Edited,
            (_, "") if self.judge_values(old, new) != Verdict::Edited => Verdict::Library(Loss::Formula),
            (_, "") if new.is_empty() => Verdict::Edited,
            (_, "") => Verdict::Recalculated,
            (before, after) => {
                let arrays = [self.old.array(old), self.new.array(new)];
                let moved =
                    [(self.old, arrays[0]), (self.new, arrays[1])].map(|(version, area)| version.moved_area(area?));
                let is_same = is_same_formula(before, after)
                    || is_same_formula(&self.old.moved_formula(old), &self.new.moved_formula(new));
                if is_same && (arrays[0] == arrays[1] || moved[0] == moved[1]) {
                    Verdict::Same
                } else {
                    Verdict::Edited
                }
            }
        }
    }

    /// Compares the constants in two cells, or their results.
    pub fn judge_values(&self, old: &Cell<'a>, new: &Cell<'a>) -> Verdict {
        let (before, after) = (old.value, new.value);
        if before.text == after.text && (before.kind == after.kind || before.text.is_empty()) {
            return Verdict::Same;
        }
        let is_same = match (self.old.sheet.stored_value(old), self.new_value(new)) {
            // openpyxl saves 16 digits.
            (StoredValue::Number(one), StoredValue::Number(other)) => {
                (pandas::are_close(one, other)
                    && (self.is_rebuilt() || format!("{one:.15e}") == format!("{other:.15e}")))
                    || (before.kind == CellType::Date && is_saved_date(one, other))
            }
            // openpyxl cannot hold a date beyond the year 9999.
            (StoredValue::Number(_), StoredValue::Error(error)) => {
                error == "#VALUE!" && self.old.sheet.serials.contains_key(&old.at)
            }
            (StoredValue::Text(one), StoredValue::Text(other)) => {
                before.kind == CellType::Text && unescape(&one) == other
            }
            (_, StoredValue::Empty) => self.is_covered(old.at),
            (StoredValue::Empty, StoredValue::Text(text)) => self.is_link_address(old.at, &text),
            _ => false,
        };
        let conversion = self.conversions.as_ref().and_then(|columns| {
            pandas::conversion([self.old.sheet, self.new.sheet], old, new)
                .filter(|conversion| columns.explains(old.at, *conversion))
        });
        if is_same {
            Verdict::Same
        } else {
            conversion.map_or(Verdict::Edited, |conversion| Verdict::Library(Loss::Value(conversion)))
        }
    }

    /// openpyxl writes a link's address into its cell, if that is empty.
    fn is_link_address(&self, at: Address, text: &str) -> bool {
        let (areas, addresses) = self.links.get_or_init(|| {
            let links = self.old.workbook.parts.on_sheet(PartKind::Hyperlink, Some(self.old.index)).iter();
            let addresses = links.flat_map(|link| {
                [link.content.get("location"), link.content.child("target").map_or("", |target| &target.text)]
            });
            (
                AreaIndex::of(&self.old, PartKind::Hyperlink, self.old.sheet.width.max(self.new.sheet.width) + 1),
                addresses.collect(),
            )
        });
        addresses.contains(text) && areas.get(at).is_some()
    }
}

pub fn in_date_system<'a>(version: Version<'a>, cell: &Cell<'a>, is_1904: bool) -> StoredValue<'a> {
    let shift = f64::from(i8::from(version.workbook.is_1904) - i8::from(is_1904)) * EPOCH_OFFSET;
    match version.sheet.stored_value(cell) {
        // A time or a duration has no epoch.
        StoredValue::Number(days) if cell.value.kind == CellType::Date && cell.value.date().is_some() => {
            StoredValue::Number(days + shift)
        }
        value => value,
    }
}

/// openpyxl keeps milliseconds, and knows no 29 February 1900.
fn is_saved_date(old: f64, new: f64) -> bool {
    const MILLISECOND: f64 = 1.0 / 86_400_000.0;
    (old - new).abs() <= MILLISECOND || (old.floor() == 60.0 && (old - 1.0 - new).abs() <= MILLISECOND)
}

/// openpyxl changes the white space around line breaks.
pub fn is_same_formula(one: &str, other: &str) -> bool {
    let visible = |text| str::chars(text).filter(|character| !character.is_whitespace());
    one == other || (one.contains(['\n', '\r']) && visible(one).eq(visible(other)))
}
