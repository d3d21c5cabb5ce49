//! Compares two workbooks, or two CSV files, or one of each.

use anvil_protocol::{Diff, SheetDiff};

use crate::{
    align::{Alignment, pair_sheets},
    book::Book,
    cells::Comparison,
    listing::Listing,
    parts,
    render::{counted, quoted},
    sheet,
    targets::Targets,
    warnings::Warning,
};

pub fn compare(old: &Book, new: &Book, diff: &mut Diff, listing: &mut Listing) {
    let pairs = pair_sheets(&old.sheets, &new.sheets);
    let (mut alignments, mut homes) = (Vec::from_iter(old.sheets.iter().map(|_| None)), vec![None; new.sheets.len()]);
    for (ours, theirs) in pairs.iter().map(|&(ours, theirs)| (ours as usize, theirs as usize)) {
        (alignments[ours], homes[theirs]) = (Some(Alignment::new(&old.sheets[ours], &new.sheets[theirs])), Some(ours));
    }
    let (targets, mut lost_results) = (Targets::new(old, &alignments), 0);
    let mut written: Vec<_> = homes.iter().map(|_| None).collect();
    for (home, written) in homes.iter().zip(&mut written) {
        let Some((home, alignment)) = home.and_then(|home| Some((home, alignments[home].as_ref()?))) else { continue };
        let (sheet, lost) =
            sheet::write_up(&Comparison { books: [old, new], alignment, targets: &targets, home }, diff, listing);
        let SheetDiff { notes, columns, edits, rows_added, rows_removed, .. } = &sheet;
        diff.summary.sheets_renamed += u64::from(alignment.is_renamed());
        let is_same = notes.is_empty() && columns.is_empty() && edits.is_empty() && rows_added + rows_removed == 0;
        *written = Some(SheetDiff { change: if is_same { "same" } else { "changed" }.to_owned(), ..sheet });
        lost_results += lost;
    }
    // Whole sheets are listed last, as they can take all the room there is.
    for (removed, _) in old.sheets.iter().zip(&alignments).filter(|(_, alignment)| alignment.is_none()) {
        let hidden = if removed.is_hidden { "hidden " } else { "" };
        let cells = counted(removed.cell_count() as u64, "cell");
        let message = format!("the {hidden}sheet {} was removed, with {cells}", quoted(&removed.name));
        diff.warnings.push(Warning::SheetRemoved.about(&removed.name, 1, message));
        diff.summary.sheets_removed += 1;
        diff.sheets.push(sheet::whole("removed", removed, listing));
    }
    let present = written.into_iter().zip(&new.sheets).map(|(written, added)| {
        diff.summary.sheets_added += u64::from(written.is_none());
        written.unwrap_or_else(|| sheet::whole("added", added, listing))
    });
    let present: Vec<_> = present.collect();
    diff.sheets.splice(0..0, present);

    if !pairs.is_sorted_by_key(|pair| pair.1) {
        diff.notes.push("the sheets are in a new order".to_owned());
    }
    if lost_results > 0 {
        diff.notes.push(format!(
            "{} lost the cached result: other programs see an empty cell until a spreadsheet program has saved the file",
            counted(lost_results, "formula")
        ));
    }
    parts::compare(old, new, diff);
    warn_of_stale_parts(old, new, &targets, diff);
    diff.not_compared = parts::not_compared([old.format, new.format]);
}

/// Charts and defined names have formulas too.
fn warn_of_stale_parts(old: &Book, new: &Book, targets: &Targets, diff: &mut Diff) {
    let stale: Vec<_> = (old.parts.kept_in(&new.parts))
        .filter_map(|(part, content)| {
            let fate = content.formulas.iter().find_map(|formula| targets.why_stale(formula, None))?;
            let name = if content.text.is_empty() { String::new() } else { format!(" {}", quoted(&content.text)) };
            Some(format!("a {}{name} now points at other data: {fate}", part.noun()))
        })
        .collect();
    if let Some(first) = stale.first() {
        let others =
            if stale.len() > 1 { format!("; so do {} more charts or names", stale.len() - 1) } else { String::new() };
        diff.warnings.push(Warning::StaleFormula.about("", stale.len() as u64, format!("{first}{others}")));
    }
}
