//! Builds the warnings about damage that is easy to miss in a diff.

use std::collections::BTreeMap;

use anvil_protocol::{Diff, DiffWarning};

use crate::{
    model::{Address, PartKind, WarningKind, join_into_ranges},
    wording::{counted, qualified},
};

/// How many cell ranges a warning names in its message, and in its `cells` field.
const RANGES_IN_MESSAGE: usize = 4;
pub const RANGES_LISTED: usize = 100;

/// A warning that lists no cells. `sheet` is empty if the warning is about the whole file.
pub fn warning(kind: WarningKind, sheet: &str, count: u64, message: String) -> DiffWarning {
    DiffWarning { kind: kind.name().to_owned(), message, sheet: sheet.to_owned(), count, cells: Vec::new() }
}

/// Whether a diff warns that Excel will not open its new file.
pub fn is_invalid_package(diff: &Diff) -> bool {
    diff.warnings.iter().any(|warning| WarningKind::parse(&warning.kind) == Some(WarningKind::InvalidPackage))
}

pub fn sort_by_severity(warnings: &mut [DiffWarning]) {
    warnings.sort_by_key(|warning| WarningKind::parse(&warning.kind));
}

/// What is wrong with some cells. Several of these can share a `WarningKind`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum CellWarning {
    Stale,
    Broken,
    Dangling,
    OutsideAccess,
    /// The kind of part whose range leaves the cells out. `None` for a formula.
    OutsideRange(Option<PartKind>),
    DateSwapped,
    CenturyChanged,
    DateCleared,
    FormulaReplaced,
    WhitespaceRowRemoved,
    LeadingZerosLost,
    PrecisionLost,
    SignLost,
    Odd,
    CodeAsNumber,
    TypeChanged,
}

/// Collects the affected cells of one sheet, to make one warning of each kind.
#[derive(Default)]
pub struct CellWarnings(BTreeMap<CellWarning, AffectedCells>);

struct AffectedCells {
    /// What happened to the first cell.
    example: String,
    addresses: Vec<Address>,
}

impl CellWarnings {
    /// `example` is called only for the first cell of each kind.
    pub fn add(&mut self, kind: CellWarning, at: Address, example: impl FnOnce() -> String) {
        let affected =
            self.0.entry(kind).or_insert_with(|| AffectedCells { example: example(), addresses: Vec::new() });
        affected.addresses.push(at);
    }

    pub fn into_warnings(self, sheet: &str) -> impl Iterator<Item = DiffWarning> {
        self.0.into_iter().map(move |(kind, AffectedCells { example, mut addresses })| {
            addresses.sort_unstable();
            addresses.dedup();
            let count = addresses.len() as u64;
            let cells: Vec<_> = join_into_ranges(&addresses).take(RANGES_LISTED).collect();
            let ranges = cells[..cells.len().min(RANGES_IN_MESSAGE)].join(", ");
            let more = if cells.len() > RANGES_IN_MESSAGE { ", …" } else { "" };
            let (kind, headline) = kind.kind_and_headline(count);
            let message = format!("{headline} ({}{more}). {example}", qualified(sheet, ranges));
            DiffWarning { cells, ..warning(kind, sheet, count, message) }
        })
    }
}

impl CellWarning {
    /// The warning's kind, and the beginning of its message, such as "3 cells lost leading zeros".
    fn kind_and_headline(self, count: u64) -> (WarningKind, String) {
        let (kind, noun, predicate) = match self {
            Self::Stale if count == 1 => {
                (WarningKind::StaleFormula, "formula", "has the same text but now points at other data")
            }
            Self::Stale => (WarningKind::StaleFormula, "formula", "have the same text but now point at other data"),
            Self::Broken => (WarningKind::BrokenFormula, "formula", "will not work in Excel"),
            Self::Dangling => (WarningKind::BrokenFormula, "formula", "lost a reference, and will show #REF!"),
            Self::OutsideAccess => (WarningKind::ActiveContentAdded, "new formula", "can reach outside the file"),
            Self::OutsideRange(kind) => {
                let user = kind.map_or("formula", PartKind::singular_noun);
                return (WarningKind::OutsideRange, format!("{} left out of a {user}", counted(count, "new row")));
            }
            Self::DateSwapped => (WarningKind::DateChanged, "date", "had day and month swapped"),
            Self::CenturyChanged => (WarningKind::DateChanged, "date", "moved to another century"),
            Self::DateCleared => (WarningKind::DateChanged, "cell", "cleared while the other dates were converted"),
            Self::FormulaReplaced => {
                (WarningKind::FormulaReplaced, "formula", "replaced by a fixed value, or by nothing")
            }
            Self::WhitespaceRowRemoved => (WarningKind::WhitespaceRowRemoved, "removed row", "only looked empty"),
            Self::LeadingZerosLost => (WarningKind::LeadingZerosLost, "cell", "lost leading zeros"),
            Self::PrecisionLost => (WarningKind::PrecisionLost, "number", "lost digits"),
            Self::SignLost => (WarningKind::PrecisionLost, "negative number", "lost the sign"),
            Self::Odd => (WarningKind::OddCell, "cell", "unlike the rest of a new column"),
            Self::CodeAsNumber => (WarningKind::TypeChanged, "code", "became a number"),
            Self::TypeChanged => (WarningKind::TypeChanged, "cell", "changed type"),
        };
        (kind, format!("{} {predicate}", counted(count, noun)))
    }
}
