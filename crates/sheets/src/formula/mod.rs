//! Formulas: finding their cell references, and checking those against an alignment.

mod formula_refs;
mod parse;

pub use formula_refs::FormulaRefs;
