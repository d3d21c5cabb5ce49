//! Words what became of the parts of one kind, as warnings and notes.

use std::collections::BTreeMap;

use anvil_protocol::{Diff, DiffWarning};

use super::{
    pair::WorkbookPair,
    part_changes::summary,
    warnings::{RANGES_LISTED, warning},
};
use crate::{
    model::{Importance, Part, PartKind, WarningKind},
    wording::{QUOTED_CHARACTERS, counted, excerpt, qualified, quoted},
};

const EXAMPLES: usize = 3;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fate {
    Lost,
    /// Its row or column was removed.
    RemovedWithCells,
    /// It is where it was, but its cells have moved.
    LeftBehind,
    Changed,
    /// It changed only to follow its data, or only in its look.
    Adjusted,
    /// A merge made it follow its cells.
    Moved,
    Added,
    AddedWithSheet,
}

#[derive(Default)]
struct Affected {
    count: u64,
    examples: Vec<String>,
    /// The name of the sheet that they are all on. Empty if there is none.
    sheet: String,
    anchors: Vec<String>,
}

pub struct PartReport<'a> {
    pair: &'a WorkbookPair<'a>,
    kind: PartKind,
    by_fate: BTreeMap<Fate, Affected>,
}

impl<'a> PartReport<'a> {
    pub fn new(pair: &'a WorkbookPair, kind: PartKind) -> Self {
        Self { pair, kind, by_fate: BTreeMap::new() }
    }

    /// `part` is the old one if it is lost, removed or left behind, and otherwise the new one.
    pub fn add(&mut self, fate: Fate, part: &Part, detail: impl FnOnce() -> String) {
        let workbook = if fate <= Fate::LeftBehind { self.pair.old } else { self.pair.new };
        let sheet = part.sheet.and_then(|sheet| workbook.sheets.get(sheet)).map_or("", |sheet| &sheet.name);
        let affected =
            self.by_fate.entry(fate).or_insert_with(|| Affected { sheet: sheet.to_owned(), ..Affected::default() });
        affected.count += 1;
        if affected.sheet != sheet {
            affected.sheet.clear();
        }
        let room = RANGES_LISTED - affected.anchors.len();
        affected
            .anchors
            .extend(part.anchor.split_whitespace().take(room).map(|area| excerpt(area, 0, QUOTED_CHARACTERS)));
        // A description of changes is long, so fewer of those are given.
        if affected.examples.len() < if fate == Fate::Adjusted { 1 } else { EXAMPLES } {
            affected.examples.push(example(part, sheet, &detail()));
        }
    }

    pub fn finish(self, diff: &mut Diff) {
        let (kind, importance) = (self.kind, self.kind.importance());
        for (fate, Affected { count, mut examples, sheet, anchors }) in self.by_fate {
            let verb = match fate {
                Fate::Lost if matches!(kind, PartKind::HiddenRow | PartKind::HiddenColumn) => "no longer hidden",
                Fate::Lost => "lost",
                // Whoever removes a row expects its height to go with it.
                Fate::RemovedWithCells | Fate::Moved if importance < Importance::Content => continue,
                Fate::RemovedWithCells => "removed with the cells",
                Fate::LeftBehind => "stayed in place while the cells moved",
                Fate::Moved => "adjusted to follow the cells",
                Fate::Changed | Fate::Adjusted => "changed",
                Fate::Added | Fate::AddedWithSheet => "added",
            };
            let is_complete = count <= examples.len() as u64;
            examples.retain(|example| !example.is_empty());
            examples.dedup();
            let mut message = match kind {
                PartKind::Macros => format!("{}macros were {verb}", if fate < Fate::Added { "the " } else { "" }),
                _ => format!("{} {verb}", counted(count, kind.noun())),
            };
            if !examples.is_empty() && kind != PartKind::Macros {
                message += &format!(": {}{}", examples.join("; "), if is_complete { "" } else { "; …" });
            }
            message.extend(kind.effect_of_loss().filter(|_| fate == Fate::Lost).map(|effect| format!(". {effect}")));
            match warning_kind(kind, fate) {
                Some(kind) => {
                    diff.warnings.push(DiffWarning { cells: anchors, ..warning(kind, &sheet, count, message) })
                }
                None => diff.notes.push(message),
            }
        }
    }
}

fn warning_kind(kind: PartKind, fate: Fate) -> Option<WarningKind> {
    let (needed, warning) = match fate {
        Fate::Added | Fate::AddedWithSheet if kind.importance() == Importance::Active => {
            return Some(WarningKind::ActiveContentAdded);
        }
        Fate::Changed if kind == PartKind::Macros => return Some(WarningKind::ActiveContentAdded),
        Fate::Lost => (Importance::Layout, WarningKind::PartLost),
        Fate::LeftBehind => (Importance::Content, WarningKind::StaleAnchor),
        Fate::Changed => (Importance::Content, WarningKind::PartChanged),
        Fate::Added => (Importance::Hidden, WarningKind::PartChanged),
        Fate::RemovedWithCells | Fate::Adjusted | Fate::Moved | Fate::AddedWithSheet => return None,
    };
    (kind.importance() >= needed).then_some(warning)
}

/// Says which part is meant, such as `Data!A2 "Check this"`, and then any `detail`.
fn example(part: &Part, sheet: &str, detail: &str) -> String {
    let mut words = Vec::new();
    if !part.anchor.is_empty() {
        words.push(qualified(sheet, excerpt(&part.anchor, 0, QUOTED_CHARACTERS)));
    }
    if !part.label.is_empty() {
        words.push(quoted(&part.label));
    }
    if words.is_empty() && !sheet.is_empty() {
        words.push(format!("on {}", quoted(sheet)));
    }
    // A setting has no name of its own, so it is known by what it sets.
    let detail = match (detail, &*part.content) {
        ("", content) if part.anchor.is_empty() && content.children.is_empty() && !summary(content).is_empty() => {
            let is_named = !part.label.is_empty() || content.attributes.is_empty();
            let name = if is_named { String::new() } else { format!("{}: ", content.name) };
            excerpt(&(name + &summary(content)), 0, QUOTED_CHARACTERS)
        }
        _ => detail.to_owned(),
    };
    match (words.is_empty(), detail.is_empty()) {
        (false, false) => format!("{} ({detail})", words.join(" ")),
        _ => words.join(" ") + &detail,
    }
}
