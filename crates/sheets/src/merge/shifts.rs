//! Finds the rows and columns that a script inserted or removed on a sheet that it loaded.
//!
//! openpyxl moves cells as they are, with their formats and the very text of their formulas. That is stronger evidence
//! than the diff's alignment uses. A script can also shift values by writing them elsewhere, which moves no reference in
//! Excel. So several explanations are scored against the two sheets.

use std::{cmp::Reverse, collections::HashMap};

use super::{contents::is_same_formula, lines::LineChanges};
use crate::{
    align::{Alignment, Mapping, Run},
    formula::{Moves, SheetMove},
    hash::hash,
    model::{Address, Area, Cell, CellBudget, CellType, PartKind, Sheet, Workbook},
};

/// Where the rows went, and where the columns went.
pub type Shifts = [Mapping; 2];

pub struct Evidence<'a> {
    /// The original, and the edited file.
    workbooks: [&'a Workbook; 2],
    sheets: [&'a Sheet; 2],
    /// Each sheet's comments, which openpyxl moves with their cells.
    comments: [HashMap<Address, &'a str>; 2],
    /// A hash of each style of each workbook. It is 0 for a style that looks like the first.
    styles: [Vec<u64>; 2],
}

/// How much of the original sheet some shifts find again in the edited one.
#[derive(Clone, Copy, Default)]
struct Score {
    values: usize,
    formulas: usize,
    /// Cells with another value or formula, or another format, than the shifts lead one to expect.
    odd_values: usize,
    odd_formats: usize,
    /// For how many axes the sheet's stated size changed as it should.
    sizes: usize,
}

#[derive(Clone, Copy)]
enum Mark<'a> {
    /// Its formula or its value, and the hash of its style.
    Cell(&'a str, u64),
    Comment(&'a str),
}

fn content<'a>(sheet: &Sheet, cell: &Cell<'a>) -> &'a str {
    Some(sheet.own_formula(cell)).filter(|formula| !formula.is_empty()).unwrap_or(cell.value.text)
}

/// The shifts of an alignment with `old`. Blank lines after its last cell were skipped by the script, and not inserted.
pub fn shifts_of(alignment: Alignment, old: &Sheet) -> Shifts {
    [(alignment.rows.mapping, old.height), (alignment.columns.mapping, old.width)].map(|(mapping, length)| {
        let pairs = (0..length).filter_map(|old| Some((old, mapping.destination(old)?)));
        let end = pairs.clone().map(|(_, new)| new + 1).max().unwrap_or(0);
        if mapping.destination(length).is_none_or(|next| next <= end) {
            return mapping;
        }
        Mapping::new(pairs.map(|pair| Run::of(&pair)).chain([Run::endless(length, end)]).collect())
    })
}

impl<'a> Evidence<'a> {
    /// `indexes` are those of the two sheets.
    pub fn new(workbooks: [&'a Workbook; 2], indexes: [usize; 2]) -> Self {
        let sheets = [0, 1].map(|side| &workbooks[side].sheets[indexes[side]]);
        let comments = [0, 1].map(|side| {
            let parts = workbooks[side].parts.on_sheet(PartKind::Comment, Some(indexes[side])).iter();
            parts.filter_map(|comment| Some((Address::parse(&comment.anchor)?, comment.label.as_str()))).collect()
        });
        let styles = workbooks.map(|workbook| {
            let plain = workbook.styles.first().map(|style| hash(&style.aspects)).unwrap_or_default();
            workbook
                .styles
                .iter()
                .map(|style| hash(&style.aspects))
                .map(|own| if own == plain { 0 } else { own })
                .collect()
        });
        Self { workbooks, sheets, comments, styles }
    }

    /// `aligned` are the shifts that the diff found.
    pub fn best_shifts(&self, aligned: Shifts) -> Shifts {
        let [old, new] = self.sheets;
        if old.cell_count() == 0 && self.comments[0].is_empty() {
            return [Mapping::identity(), Mapping::identity()];
        }
        let mut candidates = vec![self.with_overwrites(aligned)];
        let is_in_place = candidates[0].iter().all(Mapping::is_identity);
        let has_same_size = (old.height, old.width, old.stated_end) == (new.height, new.width, new.stated_end);
        if is_in_place && has_same_size && self.are_formulas_in_place() {
            return candidates.remove(0);
        }
        let others = [self.splice(0), self.splice(1), self.by_formula_text()].into_iter().flatten();
        for shifts in others {
            if !candidates.contains(&shifts) {
                candidates.push(shifts);
            }
        }
        // Of equally good candidates, the first one wins.
        let best = candidates.into_iter().rev().max_by_key(|shifts| {
            let score = self.score(shifts);
            let total = (score.values + score.formulas) as i64 - score.odd_formats as i64;
            (total, Reverse(score.odd_values), Reverse(shifts[0].complexity() + shifts[1].complexity()), score.sizes)
        });
        self.unless_rewritten(best.unwrap_or_default())
    }

    fn with_overwrites(&self, shifts: Shifts) -> Shifts {
        let [old, new] = self.sheets.map(|sheet| [sheet.height, sheet.width]);
        [0, 1].map(|axis| {
            let mut changes = LineChanges::of(&shifts[axis], [old[axis], new[axis]]);
            changes.pair_overwritten(|_, _| true);
            changes.to_mapping()
        })
    }

    fn are_formulas_in_place(&self) -> bool {
        let [old, new] = self.sheets;
        !old.has_formulas
            || old
                .cells()
                .all(|cell| cell.formula.is_empty() || is_same_formula(cell.formula, new.cell(cell.at).formula))
    }

    /// Leaves out the shift along an axis if the formulas, the formats or the stated size stayed as they were.
    fn unless_rewritten(&self, shifts: Shifts) -> Shifts {
        // Without formulas no result depends on this, and a shift is the easier one to review.
        if shifts.iter().all(Mapping::is_identity) || !self.workbooks[0].sheets.iter().any(|sheet| sheet.has_formulas) {
            return shifts;
        }
        // A sort moves no reference, so there only formulas count against it.
        let is_sort = shifts.iter().all(|mapping| mapping.removed().chain(mapping.inserted()).next().is_none());
        let keeps = [[false, false], [false, true], [true, false], [true, true]].into_iter();
        let distinct = keeps.filter(|keeps| (0..2).all(|axis| keeps[axis] || !shifts[axis].is_identity()));
        let candidates = distinct
            .map(|keeps| [0, 1].map(|axis| if keeps[axis] { shifts[axis].clone() } else { Mapping::identity() }));
        let best = candidates.max_by_key(|candidate| {
            let Score { formulas, odd_formats, sizes, .. } = self.score(candidate);
            (formulas, (!is_sort).then_some((Reverse(odd_formats), sizes)))
        });
        best.unwrap_or(shifts)
    }

    fn style(&self, side: usize, index: u32) -> u64 {
        self.styles[side].get(index as usize).copied().unwrap_or_default()
    }

    fn score(&self, [rows, columns]: &Shifts) -> Score {
        let [old, new] = self.sheets;
        let (old_name, new_name) = (old.name.clone(), Some(new.name.clone()));
        let moves = Moves::new(vec![SheetMove { old_name, new_name, rows: rows.clone(), columns: columns.clone() }]);
        let (sheet, mut score) = (&moves.sheets[0], Score::default());
        let mut count_format = |style: u32, at: Address| {
            score.odd_formats += usize::from(self.style(0, style) != self.style(1, new.style(at)));
        };
        for (at, style) in &old.blanks {
            sheet.destination(*at).into_iter().for_each(|at| count_format(*style, at));
        }
        let has_moved_along = |(at, text): &(&Address, &&str)| {
            sheet.destination(**at).and_then(|at| self.comments[1].get(&at)) == Some(text)
        };
        let (mut values, mut odd_values, mut formulas) =
            (self.comments[0].iter().filter(has_moved_along).count(), 0, 0);
        for (cell, after) in old.cells().filter_map(|cell| Some((cell, new.cell(sheet.destination(cell.at)?)))) {
            count_format(cell.style, after.at);
            match old.own_formula(&cell) {
                "" if cell.value.text == after.value.text => values += 1,
                "" => odd_values += 1,
                formula => {
                    let is_moved = || after.formula == moves.cell_formula(formula, 0, cell.at.row, || true);
                    *if is_same_formula(formula, after.formula) || is_moved() {
                        &mut formulas
                    } else {
                        &mut odd_values
                    } += 1;
                }
            }
        }
        let moved_end = old.stated_end.and_then(|last| sheet.area(Area { first: Address { column: 0, row: 0 }, last }));
        let ends = moved_end.map(|area| area.last).zip(new.stated_end);
        let sizes =
            ends.map_or(0, |(moved, end)| usize::from(moved.row == end.row) + usize::from(moved.column == end.column));
        Score { values, odd_values, formulas, sizes, ..score }
    }

    /// The one insertion or removal along an axis that explains most cells.
    fn splice(&self, axis: usize) -> Option<Shifts> {
        let [old_length, new_length] =
            [0, 1].map(|side| self.marks(side).map(|(at, _)| [at.row, at.column][axis] + 1).max().unwrap_or(0));
        (old_length != new_length).then_some(())?;
        let (removed, inserted) = (old_length.saturating_sub(new_length), new_length.saturating_sub(old_length));
        // For each line: how much of it is not found in place, and how much is not found shifted.
        let mut missing = vec![[0i64; 2]; old_length as usize];
        for (at, mark) in self.marks(0) {
            let line = [at.row, at.column][axis];
            for (count, place) in
                missing[line as usize].iter_mut().zip([Some(line), (line + inserted).checked_sub(removed)])
            {
                let place =
                    place.map(
                        |place| if axis == 0 { Address { row: place, ..at } } else { Address { column: place, ..at } },
                    );
                *count += place.map_or(0, |place| self.differences(mark, place));
            }
        }
        // What is gained by placing the splice after each line, and not before it.
        let gains = missing.iter().zip(&missing[removed as usize..]).map(|(line, later)| later[1] - line[0]);
        let totals = gains.scan(0, |total, gain| {
            *total += gain;
            Some(*total)
        });
        let (_, place) = [0].into_iter().chain(totals).zip(0..).max()?;
        // Lines after the last mark were appended. Nothing shows that they pushed the blank lines aside.
        (inserted == 0 || place < old_length).then_some(())?;
        let before = Some(Run { old: 0, new: 0, length: place }).filter(|run| run.length > 0);
        let mut shifts = [Mapping::identity(), Mapping::identity()];
        shifts[axis] =
            Mapping::new(before.into_iter().chain([Run::endless(place + removed, place + inserted)]).collect());
        Some(self.with_overwrites(shifts))
    }

    /// All that openpyxl moves with a sheet's cells.
    fn marks(&self, side: usize) -> impl Iterator<Item = (Address, Mark<'a>)> {
        let sheet = self.sheets[side];
        let cells =
            sheet.cells().map(move |cell| (cell.at, Mark::Cell(content(sheet, &cell), self.style(side, cell.style))));
        let formatted = sheet.blanks.iter().filter(move |(_, style)| self.style(side, **style) != 0);
        let blanks = formatted.map(move |(at, style)| (*at, Mark::Cell("", self.style(side, *style))));
        cells.chain(blanks).chain(self.comments[side].iter().map(|(at, text)| (*at, Mark::Comment(text))))
    }

    /// In how many respects this place of the edited sheet differs from one of the original's marks.
    fn differences(&self, mark: Mark, at: Address) -> i64 {
        let new = self.sheets[1];
        match mark {
            Mark::Comment(text) => (self.comments[1].get(&at) != Some(&text)).into(),
            Mark::Cell(text, style) => {
                i64::from(!is_same_formula(text, content(new, &new.cell(at))))
                    + i64::from(style != self.style(1, new.style(at)))
            }
        }
    }

    /// The diff's alignment, but with each formula taken for its text. The diff ignores the row numbers in formulas.
    fn by_formula_text(&self) -> Option<Shifts> {
        self.sheets.iter().all(|sheet| sheet.has_formulas).then_some(())?;
        let [old, new] = self.sheets.map(|sheet| {
            let (mut copy, mut budget) = (Sheet::default(), CellBudget::default());
            for cell in sheet.cells() {
                let formula = Some(sheet.own_formula(&cell)).filter(|formula| !formula.is_empty());
                // As a number, the formula is not taken for a header.
                let text = formula.map(|formula| (hash(formula) >> 16).to_string());
                let as_value = text.as_ref().map(|text| Cell::new(cell.at, CellType::Number, text));
                copy.push(as_value.unwrap_or(Cell { formula: "", ..cell }), &mut budget).ok()?;
            }
            Some(copy)
        });
        let (old, new) = (old?, new?);
        Some(self.with_overwrites(shifts_of(Alignment::new(&old, &new), &old)))
    }
}
