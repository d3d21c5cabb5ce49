//! Compares plain text line by line.

use std::time::{Duration, Instant};

use anvil_protocol::{Diff, LineChange};
use similar::{Algorithm, ChangeTag, capture_diff_slices_deadline, group_diff_ops};

use super::listing::ListingBudget;
use crate::model::Change;

const CONTEXT_LINES: usize = 3;
/// After this long, the search for the shortest diff stops. The diff is still correct, but may be longer.
const SEARCH_TIMEOUT: Duration = Duration::from_secs(10);

pub fn compare(old: &str, new: &str, diff: &mut Diff, listing: &mut ListingBudget) {
    let [old_lines, new_lines] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let operations =
        capture_diff_slices_deadline(Algorithm::Myers, &old_lines, &new_lines, Some(Instant::now() + SEARCH_TIMEOUT));
    for operation in group_diff_ops(operations, CONTEXT_LINES).into_iter().flatten() {
        for line in operation.iter_changes(&old_lines, &new_lines) {
            let change = match line.tag() {
                ChangeTag::Equal => Change::Same,
                ChangeTag::Delete => Change::Removed,
                ChangeTag::Insert => Change::Added,
            };
            diff.summary.lines_removed += u64::from(change == Change::Removed);
            diff.summary.lines_added += u64::from(change == Change::Added);
            if listing.try_reserve(line.value().len()) {
                let [old, new] = [line.old_index(), line.new_index()].map(|index| index.map(|index| index as u32 + 1));
                diff.lines.push(LineChange {
                    change: change.name().to_owned(),
                    old,
                    new,
                    text: line.value().to_owned(),
                });
            }
        }
    }
    if old.ends_with('\n') != new.ends_with('\n') && !(old.is_empty() || new.is_empty()) {
        let verb = if new.ends_with('\n') { "now ends" } else { "no longer ends" };
        diff.notes.push(format!("the last line {verb} with a line break"));
    }
}
