//! Shows a cell's content as text.

use anvil_protocol::Cell;

use crate::{
    model::CellType,
    wording::{QUOTED_CHARACTERS, excerpt},
};

/// The beginning of a cell's content, for use in a sentence.
pub fn cell_text(cell: &Cell) -> String {
    cell_excerpt(cell, 0, QUOTED_CHARACTERS)
}

/// An excerpt of the cell's formula, or else of its value. Text is quoted, so that "8" is not mistaken for the number
/// 8, nor "=A1" for a formula.
pub fn cell_excerpt(cell: &Cell, start: usize, length: usize) -> String {
    let looks_numeric =
        |text: &str| text.chars().all(|character| character.is_ascii_digit() || ".,:-".contains(character));
    match CellType::parse(&cell.r#type) {
        _ if !cell.formula.is_empty() => excerpt(&cell.formula, start, length),
        Some(CellType::Empty) => "(empty)".to_owned(),
        Some(CellType::Untyped) if looks_numeric(&cell.value) => excerpt(&cell.value, start, length),
        Some(CellType::Text | CellType::Untyped) => format!("\"{}\"", excerpt(&cell.value, start, length)),
        _ => excerpt(&cell.value, start, length),
    }
}
