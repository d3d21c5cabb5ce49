//! Works out what an edit does to the results of formulas.
//!
//! | Module | Job |
//! |---|---|
//! | `formulas` | Lists a workbook's formulas, and puts them in the order in which they depend on each other |
//! | `precedents` | Finds what one formula reads, from its text |
//! | `engine` | Evaluates one formula. No other module knows the engine |
//! | `reach` | Finds the formulas that an edit reaches |
//! | `recalculation` | Calculates those, and decides which results Anvil vouches for |
//! | `reason` | Why a result is not vouched for |

mod engine;
mod formulas;
mod precedents;
mod reach;
mod reason;
mod recalculation;

pub use reach::SheetEdits;
pub use reason::Reason;
pub use recalculation::{ChangedResult, Recalculation, Side};
