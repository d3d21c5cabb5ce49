//! Compares text that is no table.

use std::time::{Duration, Instant};

use anvil_protocol::{Diff, LineChange};
use similar::{Algorithm, ChangeTag, capture_diff_slices_deadline, group_diff_ops};

use crate::listing::Listing;

const CONTEXT_LINES: usize = 3;
/// After this the diff is still right, but may not be the shortest.
const PATIENCE: Duration = Duration::from_secs(10);

pub fn compare(old: &str, new: &str, diff: &mut Diff, listing: &mut Listing) {
    let [ours, theirs] = [old, new].map(|text| text.lines().collect::<Vec<_>>());
    let operations = capture_diff_slices_deadline(Algorithm::Myers, &ours, &theirs, Some(Instant::now() + PATIENCE));
    for operation in group_diff_ops(operations, CONTEXT_LINES).into_iter().flatten() {
        for line in operation.iter_changes(&ours, &theirs) {
            let change = match line.tag() {
                ChangeTag::Equal => "same",
                ChangeTag::Delete => "removed",
                ChangeTag::Insert => "added",
            };
            diff.summary.lines_removed += u64::from(line.tag() == ChangeTag::Delete);
            diff.summary.lines_added += u64::from(line.tag() == ChangeTag::Insert);
            if listing.admits(line.value().len()) {
                let [old, new] = [line.old_index(), line.new_index()].map(|index| index.map(|index| index as u32 + 1));
                diff.lines.push(LineChange { change: change.to_owned(), old, new, text: line.value().to_owned() });
            }
        }
    }
    if old.ends_with('\n') != new.ends_with('\n') && !(old.is_empty() || new.is_empty()) {
        let verb = if new.ends_with('\n') { "now ends" } else { "no longer ends" };
        diff.notes.push(format!("the last line {verb} with a line break"));
    }
}
