//! Formulas as text: their tokens and references, their syntax, whether they still point at the same data, and how to
//! move their references so that they do.

mod formula_refs;
mod moves;
mod reference;
mod syntax;
mod tokens;

pub use formula_refs::FormulaRefs;
pub use moves::{Moves, SheetMove};
pub use reference::{Reference, shifted, with_needed_quotes};
pub use syntax::{lacks_prefix, outside_access, why_broken};
pub use tokens::{TokenKind, function_name, references, tokens};
