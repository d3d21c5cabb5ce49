//! What is easy to miss.

use std::collections::BTreeMap;

use anvil_protocol::DiffWarning;

use crate::{
    address::{Address, ranges},
    render::{counted, visible},
};

const RANGES_IN_MESSAGE: usize = 4;
const RANGES_LISTED: usize = 100;

/// The gravest first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Warning {
    SheetRemoved,
    PartLost,
    StaleFormula,
    FormulaReplaced,
    WhitespaceRowRemoved,
    LeadingZerosLost,
    PrecisionLost,
    TypeChanged,
    DialectChanged,
}

const KINDS: [&str; 9] = [
    "sheet_removed",
    "part_lost",
    "stale_formula",
    "formula_replaced",
    "whitespace_row_removed",
    "leading_zeros_lost",
    "precision_lost",
    "type_changed",
    "dialect_changed",
];

impl Warning {
    pub fn about(self, sheet: &str, count: u64, message: String) -> DiffWarning {
        DiffWarning {
            kind: KINDS[self as usize].to_owned(),
            message,
            sheet: sheet.to_owned(),
            count,
            cells: Vec::new(),
        }
    }

    fn subject(self, count: u64) -> String {
        let (noun, fate) = match self {
            Self::StaleFormula if count == 1 => ("formula", "has the same text but now points at other data"),
            Self::StaleFormula => ("formula", "have the same text but now point at other data"),
            Self::FormulaReplaced => ("formula", "replaced by a fixed value, or by nothing"),
            Self::WhitespaceRowRemoved => ("removed row", "only looked empty"),
            Self::LeadingZerosLost => ("cell", "lost leading zeros"),
            Self::PrecisionLost => ("number", "lost digits"),
            _ => ("cell", "changed type"),
        };
        format!("{} {fate}", counted(count, noun))
    }
}

pub fn sort(warnings: &mut [DiffWarning]) {
    warnings.sort_by_key(|warning| KINDS.iter().position(|kind| *kind == warning.kind));
}

/// One sheet's cells for each warning, with the story of the first.
#[derive(Default)]
pub struct Tally(BTreeMap<Warning, (String, Vec<Address>)>);

impl Tally {
    pub fn note(&mut self, warning: Warning, at: Address, example: impl FnOnce() -> String) {
        self.0.entry(warning).or_insert_with(|| (example(), Vec::new())).1.push(at);
    }

    pub fn into_warnings(self, sheet: &str) -> impl Iterator<Item = DiffWarning> {
        self.0.into_iter().map(move |(warning, (example, mut addresses))| {
            let count = addresses.len() as u64;
            let cells: Vec<_> = ranges(&mut addresses).take(RANGES_LISTED).collect();
            let more = if cells.len() > RANGES_IN_MESSAGE { ", …" } else { "" };
            let place =
                format!("{}{}{more}", sheet_prefix(sheet), cells[..cells.len().min(RANGES_IN_MESSAGE)].join(", "));
            let message = format!("{} ({place}). {example}", warning.subject(count));
            DiffWarning { cells, ..warning.about(sheet, count, message) }
        })
    }
}

/// As a formula would begin an address on that sheet.
pub fn sheet_prefix(sheet: &str) -> String {
    match sheet {
        "" => String::new(),
        _ if sheet.chars().all(|character| character.is_alphanumeric() || character == '_') => {
            format!("{}!", visible(sheet))
        }
        _ => format!("'{}'!", visible(sheet).replace('\'', "''")),
    }
}
