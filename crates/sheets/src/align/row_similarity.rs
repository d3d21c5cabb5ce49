//! Scores how similar two rows are. A match on a rare value counts for more than a match on a common one.
//!
//! Only the paired columns are used. Each pair of columns has a "slot", which is its index in the list of pairs. Rows
//! are identified by their index in `HashedRows::rows`, and not by their number in the sheet.

use std::sync::OnceLock;

use super::sequence::{Keyed, Pair, join};
use crate::{
    hash::hash,
    model::{Cell, Row, Sheet},
    parallel::side_by_side,
};

const SAMPLED_ROWS: usize = 512;
/// The range of a column's weight, which is how many bits of evidence a match in that column gives.
const MIN_WEIGHT: f64 = 0.25;
const MAX_WEIGHT: f64 = 8.0;
/// A column that kept a smaller fraction of its values than this was rewritten, and is no help in matching rows.
const MIN_KEPT_FRACTION: f64 = 0.3;
/// The similarity at which two rows in the same place count as one edited row.
const MIN_SIMILARITY: f64 = 0.3;

/// A row's cells as pairs of slot and `cell_key`, sorted by slot.
type Profile = Box<[(u16, u32)]>;

/// The rows of one sheet that have a cell in a paired column.
pub struct HashedRows<'a> {
    pub rows: Vec<Row<'a>>,
    /// For each row, a hash of its exact text in the paired columns.
    pub exact_hashes: Vec<u64>,
    /// The numbers of the rows whose only cells are in unpaired columns.
    pub unmatchable_rows: Vec<u32>,
    /// Each column's slot, if the column is paired.
    slots: Vec<Option<u16>>,
    /// Whether formula cells are matched by their formula. If not, they are matched by their result.
    uses_formulas: bool,
    /// For each slot whose column was rounded, ten to the power of its new decimal places. Empty until it is set.
    pub scales: Vec<Option<f64>>,
    /// Computed on demand, because most rows are matched by their exact hash alone.
    profiles: Vec<OnceLock<Profile>>,
}

/// A hash of a cell that ignores small differences. A formula is hashed without its digits, because its row numbers
/// change when it moves, and its result is ignored because the file may not store it.
pub fn cell_key(cell: &Cell, uses_formulas: bool) -> u64 {
    if uses_formulas && !cell.formula.is_empty() { cell.formula_shape() } else { cell.value.loose_hash() }
}

impl<'a> HashedRows<'a> {
    pub fn new(sheet: &'a Sheet, shared_columns: impl Iterator<Item = u32>, uses_formulas: bool) -> Self {
        let mut slots = vec![None; sheet.width as usize];
        for (column, slot) in shared_columns.zip(0..=u16::MAX) {
            slots[column as usize] = Some(slot);
        }
        let mut rows = Vec::new();
        let mut exact_hashes = Vec::new();
        let mut unmatchable_rows = Vec::new();
        for row in sheet.rows() {
            let hashes = row.cells().filter_map(|cell| {
                let slot = slots[cell.at.column as usize]?;
                let is_formula = uses_formulas && !cell.formula.is_empty();
                Some(if is_formula { hash((slot, cell_key(&cell, true))) } else { hash((slot, cell.value.text)) })
            });
            match hashes.reduce(u64::wrapping_add) {
                Some(sum) => {
                    rows.push(row);
                    exact_hashes.push(sum);
                }
                None => unmatchable_rows.push(row.number),
            }
        }
        let profiles = vec![OnceLock::new(); rows.len()];
        Self { profiles, rows, exact_hashes, unmatchable_rows, slots, uses_formulas, scales: Vec::new() }
    }

    /// If a column has fewer decimal places than it had, its numbers are matched as they are after rounding.
    pub fn rounding_scale(&self, new: &Self, (old_column, new_column): Pair) -> Option<f64> {
        let [old, new] = [(self, old_column), (new, new_column)].map(|(side, column)| {
            let cells = side.sample().into_iter().map(|row| side.rows[row as usize].cell(column));
            cells.filter_map(|cell| cell.value.number()?.places()).max()
        });
        (new? < old? && old? > 0).then(|| 10f64.powi(new.unwrap_or_default().max(0)))
    }

    fn key(&self, cell: &Cell, slot: u16) -> u64 {
        let scale = self.scales.get(usize::from(slot)).copied().flatten().filter(|_| cell.formula.is_empty());
        let rounded = scale.and_then(|scale| Some((cell.value.number()?.float * scale).round_ties_even() + 0.0));
        rounded.map_or_else(|| cell_key(cell, self.uses_formulas), |rounded| hash(rounded.to_bits()))
    }

    fn profile(&self, row: u32) -> &[(u16, u32)] {
        self.profiles[row as usize].get_or_init(|| {
            let entry =
                |cell: Cell| self.slots[cell.at.column as usize].map(|slot| (slot, self.key(&cell, slot) as u32));
            let mut profile = Vec::with_capacity(self.rows[row as usize].cells().len());
            profile.extend(self.rows[row as usize].cells().filter_map(entry));
            profile.sort_unstable();
            profile.into()
        })
    }

    /// One entry for each cell of the given rows. Its key has the slot in the high half and the cell's key in the low
    /// half.
    fn cells_of(&self, rows: &[u32]) -> Vec<Keyed> {
        let keyed =
            |row: u32| self.profile(row).iter().map(move |&(slot, key)| (u64::from(slot) << 32 | u64::from(key), row));
        rows.iter().copied().flat_map(keyed).collect()
    }

    fn sample(&self) -> Vec<u32> {
        (0..self.rows.len() as u32).step_by(self.rows.len() / SAMPLED_ROWS + 1).collect()
    }

    /// True if the column just numbers the rows consecutively.
    fn is_serial(&self, column: u32) -> bool {
        let offset = |row: &u32| Some(self.rows[*row as usize].cell(column).value.number()?.float - f64::from(*row));
        let sample = self.sample();
        let last = sample.last().and_then(offset);
        sample.len() > 3 && last.is_some() && sample[1..].iter().all(|row| offset(row) == last)
    }
}

/// The result of comparing two rows.
pub struct RowScore {
    /// The total weight of the cells that differ.
    pub differing_weight: f64,
    /// The total weight of all cells.
    pub weight: f64,
    pub differing_cells: u32,
    has_same_key: bool,
}

impl RowScore {
    pub fn similarity(&self) -> f64 {
        if self.weight > 0.0 { 1.0 - self.differing_weight / self.weight } else { 0.0 }
    }

    /// Similar enough to pair two rows that are in the same place.
    pub fn is_plausible(&self) -> bool {
        self.differing_cells <= 1 || self.has_same_key || self.similarity() >= MIN_SIMILARITY
    }

    /// Similar enough to pair two rows wherever they are.
    pub fn is_convincing(&self) -> bool {
        self.similarity() > 0.5
    }

    /// The value of pairing the two rows, for `best_path`. An edited row earns at least half as much as an identical
    /// one, because in a table with few distinct values an edit is far more likely than a shift that happens to fit.
    pub fn gain(&self) -> Option<f64> {
        self.is_plausible().then(|| 2.0 - self.differing_weight / self.weight.max(MAX_WEIGHT))
    }
}

/// Compares old rows with new rows, using a weight for each column.
pub struct RowScorer<'a> {
    pub old: &'a HashedRows<'a>,
    pub new: &'a HashedRows<'a>,
    /// Indexed by slot.
    weights: Vec<f64>,
    /// The first column whose values are all different, which probably identifies the rows.
    key_slot: Option<u16>,
    /// Pairs of rows that share a value which no other unmatched row has.
    pub likely_pairs: Vec<Pair>,
}

impl<'a> RowScorer<'a> {
    /// `free` lists the old and the new rows that have no unique exact match on the other side.
    pub fn new(old: &'a HashedRows, new: &'a HashedRows, columns: &[Pair], free: &[Vec<u32>; 2]) -> Self {
        let mut weights = rarity_weights(old, columns.len());
        let key_slot = weights.iter().position(|weight| *weight >= MAX_WEIGHT);
        if let Some(slot) = key_slot {
            // A column that numbers the rows is renumbered after a deletion, so it does not identify them.
            let is_renumbered = old.is_serial(columns[slot].0) && new.is_serial(columns[slot].1);
            weights[slot] = if is_renumbered { MIN_WEIGHT } else { MAX_WEIGHT * 1.5 };
        }
        let (old_cells, new_cells) =
            side_by_side(free[0].len() * columns.len(), || old.cells_of(&free[0]), || new.cells_of(&free[1]));
        let [old_sizes, new_sizes] = [&old_cells, &new_cells].map(|cells| {
            let mut sizes = vec![0usize; columns.len()];
            for cell in cells {
                sizes[slot_of(cell)] += 1;
            }
            sizes
        });
        let mut kept = vec![0; columns.len()];
        let mut likely_pairs = Vec::new();
        join(old_cells, new_cells, |old_cells, new_cells| {
            kept[slot_of(&old_cells[0])] += old_cells.len().min(new_cells.len());
            if let ([(_, old_row)], [(_, new_row)]) = (old_cells, new_cells) {
                likely_pairs.push((*old_row, *new_row));
            }
        });
        likely_pairs.sort_unstable();
        likely_pairs.dedup();
        let is_rewritten = |slot: usize| {
            let (fewer, more) = (old_sizes[slot].min(new_sizes[slot]), old_sizes[slot].max(new_sizes[slot]));
            // A column that was emptied keeps only its header, so measure against the fuller side.
            (kept[slot] as f64) < MIN_KEPT_FRACTION * if fewer > 1 { fewer } else { more } as f64
        };
        let stable_weights: Vec<_> =
            (0..columns.len()).map(|slot| if is_rewritten(slot) { 0.0 } else { weights[slot] }).collect();
        let are_nearly_all_changed = old.rows.len() - free[0].len() <= old.rows.len().min(new.rows.len()) / 4 + 1;
        // If nearly every row changed, whole columns were probably rewritten, and those should be ignored. But the
        // remaining columns must still identify the rows, or the row count must be unchanged. Otherwise these are
        // simply different rows.
        let are_recognisable = stable_weights.iter().sum::<f64>() >= 0.15 * weights.iter().sum::<f64>()
            && !key_slot.is_some_and(is_rewritten);
        if are_nearly_all_changed && (are_recognisable || old.rows.len() == new.rows.len()) {
            weights = stable_weights;
        }
        Self { old, new, weights, key_slot: key_slot.map(|slot| slot as u16), likely_pairs }
    }

    /// A hash that is equal for rows that differ only in small ways, or only in rewritten columns.
    pub fn loose_hash(&self, side: &HashedRows, row: u32) -> u64 {
        let weighted = side.profile(row).iter().filter(|(slot, _)| self.weights[usize::from(*slot)] > 0.0);
        weighted.map(hash).fold(0, u64::wrapping_add)
    }

    pub fn is_exact(&self, (old, new): Pair) -> bool {
        self.old.exact_hashes[old as usize] == self.new.exact_hashes[new as usize]
    }

    pub fn compare(&self, (old, new): Pair) -> RowScore {
        let mut score = RowScore { differing_weight: 0.0, weight: 0.0, differing_cells: 0, has_same_key: false };
        if self.is_exact((old, new)) {
            return RowScore { weight: 1.0, ..score };
        }
        let (mut old_cells, mut new_cells) = (self.old.profile(old), self.new.profile(new));
        while let Some(slot) = old_cells.first().into_iter().chain(new_cells.first()).map(|cell| cell.0).min() {
            let take = |cells: &mut &[(u16, u32)]| match cells.split_first() {
                Some((first, rest)) if first.0 == slot => {
                    *cells = rest;
                    Some(first.1)
                }
                _ => None,
            };
            let agrees = take(&mut old_cells) == take(&mut new_cells);
            let weight = self.weights[usize::from(slot)];
            score.weight += weight;
            score.has_same_key |= agrees && self.key_slot == Some(slot);
            if !agrees && weight > 0.0 {
                score.differing_weight += weight;
                score.differing_cells += 1;
            }
        }
        score
    }
}

/// For each slot, how unlikely it is that two rows match there by chance, in bits.
fn rarity_weights(side: &HashedRows, slots: usize) -> Vec<f64> {
    let mut cells = side.cells_of(&side.sample());
    cells.sort_unstable();
    let mut sizes = vec![0.0f64; slots];
    let mut agreements = vec![0.0; slots];
    for same in cells.chunk_by(|one, next| one.0 == next.0) {
        let slot = slot_of(&same[0]);
        let count = same.len() as f64;
        sizes[slot] += count;
        agreements[slot] += count * (count - 1.0);
    }
    let rarity = |(size, agreements): (f64, f64)| match agreements {
        0.0 => MAX_WEIGHT,
        _ => (size * (size - 1.0) / agreements).log2().clamp(MIN_WEIGHT, MAX_WEIGHT - 0.5),
    };
    sizes.into_iter().zip(agreements).map(rarity).collect()
}

/// The slot of an entry from `HashedRows::cells_of`.
fn slot_of(cell: &Keyed) -> usize {
    (cell.0 >> 32) as usize
}
