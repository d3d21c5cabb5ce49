//! Notes the empty cells whose format changed, and the cells that got another format as they were filled or cleared.

use anvil_protocol::Diff;

use super::pair::{AddressPair, WorkbookPair};
use crate::{
    model::join_into_ranges,
    wording::{abbreviated_list, counted, qualified},
};

pub fn note_formats(pair: &WorkbookPair, diff: &mut Diff) {
    if pair.old.styles.is_empty() || pair.new.styles.is_empty() {
        return;
    }
    let (mut count, mut ranges) = (0, Vec::new());
    for alignment in pair.sheets().map(|sheets| sheets.alignment) {
        let (old, new) = (alignment.old, alignment.new);
        let from_old = old.blanks.keys().filter_map(|&old| Some(AddressPair { old, new: alignment.destination(old)? }));
        let from_new = new.blanks.keys().filter_map(|&new| Some(AddressPair { old: alignment.origin(new)?, new }));
        let is_changed = |at: &AddressPair| {
            let before = pair.old.style(old.style(at.old));
            before.zip(pair.new.style(new.style(at.new))).is_some_and(|(old, new)| old.differences(new).is_some())
        };
        let mut changed: Vec<_> = from_old.chain(from_new).filter(is_changed).map(|at| at.new).collect();
        changed.sort_unstable();
        changed.dedup();
        count += changed.len() as u64;
        ranges.extend(join_into_ranges(&changed).map(|range| qualified(&new.name, range)));
    }
    if count > 0 {
        diff.notes.push(format!(
            "the format of {} changed: {}",
            counted(count, "empty cell"),
            abbreviated_list(&ranges)
        ));
    }
}
