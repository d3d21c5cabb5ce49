//! Builds the warnings about damage that is easy to miss in a diff.

use std::collections::BTreeMap;

use anvil_protocol::DiffWarning;

use crate::{
    model::{Address, WarningKind, join_into_ranges},
    wording::{counted, visible},
};

/// How many cell ranges a warning names in its message, and in its `cells` field.
const RANGES_IN_MESSAGE: usize = 4;
const RANGES_LISTED: usize = 100;

/// A warning that lists no cells. `sheet` is empty if the warning is about the whole file.
pub fn warning(kind: WarningKind, sheet: &str, count: u64, message: String) -> DiffWarning {
    DiffWarning { kind: kind.name().to_owned(), message, sheet: sheet.to_owned(), count, cells: Vec::new() }
}

pub fn sort_by_severity(warnings: &mut [DiffWarning]) {
    warnings.sort_by_key(|warning| WarningKind::parse(&warning.kind));
}

/// Collects the affected cells of one sheet, to make one warning of each kind.
#[derive(Default)]
pub struct CellWarnings(BTreeMap<WarningKind, AffectedCells>);

struct AffectedCells {
    /// What happened to the first cell.
    example: String,
    addresses: Vec<Address>,
}

impl CellWarnings {
    /// `example` is called only for the first cell of each kind.
    pub fn add(&mut self, kind: WarningKind, at: Address, example: impl FnOnce() -> String) {
        let affected =
            self.0.entry(kind).or_insert_with(|| AffectedCells { example: example(), addresses: Vec::new() });
        affected.addresses.push(at);
    }

    pub fn into_warnings(self, sheet: &str) -> impl Iterator<Item = DiffWarning> {
        self.0.into_iter().map(move |(kind, AffectedCells { example, mut addresses })| {
            let count = addresses.len() as u64;
            let cells: Vec<_> = join_into_ranges(&mut addresses).take(RANGES_LISTED).collect();
            let ranges = cells[..cells.len().min(RANGES_IN_MESSAGE)].join(", ");
            let more = if cells.len() > RANGES_IN_MESSAGE { ", …" } else { "" };
            let message = format!("{} ({}{ranges}{more}). {example}", headline(kind, count), sheet_prefix(sheet));
            DiffWarning { cells, ..warning(kind, sheet, count, message) }
        })
    }
}

/// The beginning of a warning about cells, such as "3 cells lost leading zeros".
fn headline(kind: WarningKind, count: u64) -> String {
    let (noun, predicate) = match kind {
        WarningKind::StaleFormula if count == 1 => ("formula", "has the same text but now points at other data"),
        WarningKind::StaleFormula => ("formula", "have the same text but now point at other data"),
        WarningKind::FormulaReplaced => ("formula", "replaced by a fixed value, or by nothing"),
        WarningKind::WhitespaceRowRemoved => ("removed row", "only looked empty"),
        WarningKind::LeadingZerosLost => ("cell", "lost leading zeros"),
        WarningKind::PrecisionLost => ("number", "lost digits"),
        _ => ("cell", "changed type"),
    };
    format!("{} {predicate}", counted(count, noun))
}

/// The sheet's name as a formula would write it before an address: `Data!` or `'My data'!`.
fn sheet_prefix(sheet: &str) -> String {
    match sheet {
        "" => String::new(),
        _ if sheet.chars().all(|character| character.is_alphanumeric() || character == '_') => {
            format!("{}!", visible(sheet))
        }
        _ => format!("'{}'!", visible(sheet).replace('\'', "''")),
    }
}
