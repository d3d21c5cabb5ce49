//! How alike two rows are. Agreeing on a rare value counts for more than agreeing on a common one.

use std::cell::OnceCell;

use super::sequence::{Keyed, Pair, join};
use crate::{
    book::{Cell, Row, Sheet},
    hash::hash,
};

const SAMPLED_ROWS: usize = 512;
/// In bits: the least and the most that agreeing on a cell says.
const WEIGHTS: (f64, f64) = (0.25, 8.0);
/// A column that kept less of its values than this was rewritten, and says nothing.
const LEAST_KEPT: f64 = 0.3;
/// The share of weight on which rows in the same place must agree to be one row.
const LEAST_LIKENESS: f64 = 0.3;

/// A row's cells in the shared columns: the column's slot, and a hash that ignores small differences.
type Profile = Box<[(u16, u32)]>;

/// One sheet's rows that hold something in the shared columns.
pub struct Side<'a> {
    pub rows: Vec<Row<'a>>,
    pub exact: Vec<u64>,
    /// Rows with content in other columns alone.
    pub others: Vec<u32>,
    /// By column.
    slots: Vec<Option<u16>>,
    uses_formulas: bool,
    profiles: Vec<OnceCell<Profile>>,
}

/// A formula's numbers change when its row moves, and its result may be missing.
pub fn key(cell: &Cell, uses_formulas: bool) -> u64 {
    if uses_formulas && !cell.formula.is_empty() {
        cell.formula.bytes().filter(|byte| !byte.is_ascii_digit()).fold(0, |so_far, byte| hash((so_far, byte)))
    } else {
        cell.value.likeness()
    }
}

impl<'a> Side<'a> {
    pub fn new(sheet: &'a Sheet, shared_columns: impl Iterator<Item = u32>, uses_formulas: bool) -> Self {
        let mut slots = vec![None; sheet.width as usize];
        shared_columns.zip(0..=u16::MAX).for_each(|(column, slot)| slots[column as usize] = Some(slot));
        let (mut rows, mut exact, mut others) = (Vec::new(), Vec::new(), Vec::new());
        for row in sheet.rows() {
            let hashes = row.cells().filter_map(|cell| {
                let slot = slots[cell.at.column as usize]?;
                let is_formula = uses_formulas && !cell.formula.is_empty();
                Some(if is_formula { hash((slot, key(&cell, true))) } else { hash((slot, cell.value.text)) })
            });
            match hashes.reduce(u64::wrapping_add) {
                Some(sum) => {
                    rows.push(row);
                    exact.push(sum);
                }
                None => others.push(row.number),
            }
        }
        Self { profiles: vec![OnceCell::new(); rows.len()], rows, exact, others, slots, uses_formulas }
    }

    fn profile(&self, row: u32) -> &[(u16, u32)] {
        self.profiles[row as usize].get_or_init(|| {
            let entry =
                |cell: Cell| Some((self.slots[cell.at.column as usize]?, key(&cell, self.uses_formulas) as u32));
            let mut profile = Vec::with_capacity(self.rows[row as usize].cells().len());
            profile.extend(self.rows[row as usize].cells().filter_map(entry));
            profile.sort_unstable();
            profile.into()
        })
    }

    fn cells_of(&self, rows: &[u32]) -> Vec<Keyed> {
        let keyed =
            |row: u32| self.profile(row).iter().map(move |&(slot, key)| (u64::from(slot) << 32 | u64::from(key), row));
        rows.iter().copied().flat_map(keyed).collect()
    }

    fn sample(&self) -> Vec<u32> {
        (0..self.rows.len() as u32).step_by(self.rows.len() / SAMPLED_ROWS + 1).collect()
    }

    /// True if a column only counts the rows.
    fn is_serial(&self, column: u32) -> bool {
        let offset = |row: &u32| Some(self.rows[*row as usize].cell(column).value.number()?.float - f64::from(*row));
        let sample = self.sample();
        let last = sample.last().and_then(offset);
        sample.len() > 3 && last.is_some() && sample[1..].iter().all(|row| offset(row) == last)
    }
}

pub struct Agreement {
    /// The weight of the cells that differ, and of all.
    pub differing_weight: f64,
    pub weight: f64,
    pub differing_cells: u32,
    has_same_key: bool,
}

impl Agreement {
    pub fn likeness(&self) -> f64 {
        if self.weight > 0.0 { 1.0 - self.differing_weight / self.weight } else { 0.0 }
    }

    /// Enough for rows that are in the same place.
    pub fn is_plausible(&self) -> bool {
        self.differing_cells <= 1 || self.has_same_key || self.likeness() >= LEAST_LIKENESS
    }

    /// Enough for rows anywhere.
    pub fn is_convincing(&self) -> bool {
        self.likeness() > 0.5
    }

    /// What pairing the two is worth. In a table of few values an edit is far likelier than a shift that happens to fit.
    pub fn gain(&self) -> Option<f64> {
        self.is_plausible().then(|| 2.0 - self.differing_weight / self.weight.max(WEIGHTS.1))
    }
}

pub struct Judge<'a> {
    pub old: &'a Side<'a>,
    pub new: &'a Side<'a>,
    /// By slot.
    weights: Vec<f64>,
    /// The first column whose values all differ.
    key_slot: Option<u16>,
    /// Rows that share a value which no other unmatched row has.
    pub suspects: Vec<Pair>,
}

impl<'a> Judge<'a> {
    /// `free` are the rows that have no exact and unique twin.
    pub fn new(old: &'a Side, new: &'a Side, columns: &[Pair], free: &[Vec<u32>; 2]) -> Self {
        let mut weights = rarities(old, columns.len());
        let key_slot = weights.iter().position(|weight| *weight >= WEIGHTS.1);
        if let Some(slot) = key_slot {
            let is_renumbered = old.is_serial(columns[slot].0) && new.is_serial(columns[slot].1);
            weights[slot] = if is_renumbered { WEIGHTS.0 } else { WEIGHTS.1 * 1.5 };
        }
        let (ours, theirs) = (old.cells_of(&free[0]), new.cells_of(&free[1]));
        let slot_of = |cell: &Keyed| (cell.0 >> 32) as usize;
        let [old_sizes, new_sizes] = [&ours, &theirs].map(|cells| {
            let mut sizes = vec![0usize; columns.len()];
            cells.iter().for_each(|cell| sizes[slot_of(cell)] += 1);
            sizes
        });
        let (mut kept, mut suspects) = (vec![0; columns.len()], Vec::new());
        join(ours, theirs, |ours, theirs| {
            kept[slot_of(&ours[0])] += ours.len().min(theirs.len());
            if let ([ours], [theirs]) = (ours, theirs) {
                suspects.push((ours.1, theirs.1));
            }
        });
        suspects.sort_unstable();
        suspects.dedup();
        let is_rewritten = |slot: usize| {
            let (fewer, more) = (old_sizes[slot].min(new_sizes[slot]), old_sizes[slot].max(new_sizes[slot]));
            // A column that was emptied keeps only its header.
            (kept[slot] as f64) < LEAST_KEPT * if fewer > 1 { fewer } else { more } as f64
        };
        let stable: Vec<_> =
            (0..columns.len()).map(|slot| if is_rewritten(slot) { 0.0 } else { weights[slot] }).collect();
        let are_nearly_all_changed = old.rows.len() - free[0].len() <= old.rows.len().min(new.rows.len()) / 4 + 1;
        // Otherwise these are other rows, and not the same ones with columns rewritten.
        let are_recognisable =
            stable.iter().sum::<f64>() >= 0.15 * weights.iter().sum::<f64>() && !key_slot.is_some_and(is_rewritten);
        if are_nearly_all_changed && (are_recognisable || old.rows.len() == new.rows.len()) {
            weights = stable;
        }
        Self { old, new, weights, key_slot: key_slot.map(|slot| slot as u16), suspects }
    }

    /// The same for rows that differ only in small ways, or in columns that were rewritten.
    pub fn loose(&self, side: &Side, row: u32) -> u64 {
        let telling = side.profile(row).iter().filter(|(slot, _)| self.weights[usize::from(*slot)] > 0.0);
        telling.map(hash).fold(0, u64::wrapping_add)
    }

    pub fn is_exact(&self, (old, new): Pair) -> bool {
        self.old.exact[old as usize] == self.new.exact[new as usize]
    }

    pub fn compare(&self, (old, new): Pair) -> Agreement {
        let mut agreement = Agreement { differing_weight: 0.0, weight: 0.0, differing_cells: 0, has_same_key: false };
        if self.is_exact((old, new)) {
            return Agreement { weight: 1.0, ..agreement };
        }
        let (mut ours, mut theirs) = (self.old.profile(old), self.new.profile(new));
        while let Some(slot) = ours.first().into_iter().chain(theirs.first()).map(|cell| cell.0).min() {
            let take = |cells: &mut &[(u16, u32)]| match cells.split_first() {
                Some((first, rest)) if first.0 == slot => {
                    *cells = rest;
                    Some(first.1)
                }
                _ => None,
            };
            let (agrees, weight) = (take(&mut ours) == take(&mut theirs), self.weights[usize::from(slot)]);
            agreement.weight += weight;
            agreement.has_same_key |= agrees && self.key_slot == Some(slot);
            if !agrees && weight > 0.0 {
                agreement.differing_weight += weight;
                agreement.differing_cells += 1;
            }
        }
        agreement
    }
}

/// For each slot, how unlikely two rows are to agree by chance, in bits.
fn rarities(side: &Side, slots: usize) -> Vec<f64> {
    let mut cells = side.cells_of(&side.sample());
    cells.sort_unstable();
    let (mut sizes, mut agreements) = (vec![0.0f64; slots], vec![0.0; slots]);
    for same in cells.chunk_by(|one, next| one.0 == next.0) {
        let (slot, count) = ((same[0].0 >> 32) as usize, same.len() as f64);
        sizes[slot] += count;
        agreements[slot] += count * (count - 1.0);
    }
    let rarity = |(size, agreements): (f64, f64)| match agreements {
        0.0 => WEIGHTS.1,
        _ => (size * (size - 1.0) / agreements).log2().clamp(WEIGHTS.0, WEIGHTS.1 - 0.5),
    };
    sizes.into_iter().zip(agreements).map(rarity).collect()
}
