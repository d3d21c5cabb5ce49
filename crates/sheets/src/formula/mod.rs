//! Formulas as text: their tokens and references, their syntax, and whether they still point at the same data.

mod formula_refs;
mod reference;
mod syntax;
mod tokens;

pub use formula_refs::FormulaRefs;
pub use reference::{Reference, shifted, without_needless_quotes};
pub use syntax::{lacks_prefix, outside_access, why_broken};
pub use tokens::{TokenKind, function_name, references, tokens};
