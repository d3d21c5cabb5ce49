//! Compares what two workbooks hold besides cells, and says what could not be compared.

use std::collections::BTreeSet;

use anvil_protocol::Diff;

use super::warnings::warning;
use crate::{
    model::{FileFormat, PartKind, Parts, WarningKind, Workbook},
    wording::{counted, quoted},
};

/// Adds a warning for each kind of part that was lost, and a note for each kind that was added.
pub fn compare(old: &Workbook, new: &Workbook, diff: &mut Diff) {
    let kinds: BTreeSet<_> = old.parts.kinds().chain(new.parts.kinds()).collect();
    // Each file format stores a part's content in its own way, so across formats only the counts can be compared.
    let compares_content = old.format == new.format || new.format == FileFormat::Csv;
    for kind in kinds.into_iter().filter(|kind| kind.is_read_in(old.format) && kind.is_read_in(new.format)) {
        let (lost, lost_examples) = surplus(&old.parts, &new.parts, kind, compares_content);
        let (gained, gained_examples) = surplus(&new.parts, &old.parts, kind, compares_content);
        if lost > 0 {
            let verb = match kind {
                PartKind::HiddenRow | PartKind::HiddenColumn => "removed or no longer hidden",
                _ if gained > 0 => "lost or changed",
                _ => "lost",
            };
            let subject =
                if kind == PartKind::Macros { "the macros were".to_owned() } else { counted(lost, kind.noun()) };
            diff.warnings.push(warning(WarningKind::PartLost, "", lost, format!("{subject} {verb}{lost_examples}")));
        }
        if gained > 0 {
            let verb = if lost > 0 { "added or changed" } else { "added" };
            diff.notes.push(format!("{} {verb}{gained_examples}", counted(gained, kind.noun())));
        }
    }
}

/// How many parts of one kind are in `parts` but not in `other`, and a sentence ending that quotes a few of them.
fn surplus(parts: &Parts, other: &Parts, kind: PartKind, compares_content: bool) -> (u64, String) {
    if !compares_content {
        return (parts.total(kind).saturating_sub(other.total(kind)), String::new());
    }
    let missing = parts.missing_from(other, kind);
    let texts = missing.iter().map(|(content, _)| content.text.trim()).filter(|text| !text.is_empty());
    let examples = texts.take(3).map(quoted).collect::<Vec<_>>().join(", ");
    let count = missing.iter().map(|(_, count)| count).sum();
    (count, if examples.is_empty() { examples } else { format!(": {examples}") })
}

/// The aspects that a comparison of files in these two formats cannot see.
pub fn not_compared(formats: [FileFormat; 2]) -> Vec<String> {
    let has = |format| formats.contains(&format);
    let gaps = [
        (formats == [FileFormat::Xlsx; 2], "the format of empty cells"),
        (has(FileFormat::Csv) && formats != [FileFormat::Csv; 2], "types and formats, which CSV does not have"),
        (
            !has(FileFormat::Csv) && formats != [FileFormat::Xlsx; 2],
            "cell formats, which are read from xlsx and xlsm alone",
        ),
        (
            has(FileFormat::Xls) || has(FileFormat::Ods),
            "in xls and ods, all but cells and the number of macros, charts, images, shapes, comments, validation \
             rules, hyperlinks and merged ranges",
        ),
        (has(FileFormat::Xlsb), "in xlsb, all but cells, macros, charts, images, shapes, tables and outside links"),
        (
            formats == [FileFormat::Xlsx; 2],
            "the place and look of charts, images, comments, rules and merged ranges; row and column sizes; print \
             settings; document properties",
        ),
    ];
    gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, gap)| gap.to_owned()).collect()
}
