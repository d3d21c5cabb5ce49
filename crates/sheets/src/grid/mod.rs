//! Lays an old and a new file over each other as one grid, and answers the console's queries about it.
//!
//! The grid has the new file's rows and columns, with the removed ones put back among them. It is built in an
//! inspector, which keeps it, so that the console loads only the part that is in view.
//!
//! | Module | Job |
//! |---|---|
//! | `request` | What the grid needs to know of a diff. This is the only part that runs outside an inspector |
//! | `files` | Parses the files |
//! | `build` | Aligns the sheets as the diff did, and finds every edited cell |
//! | `axis` | Converts between the grid's rows or columns and those of the files |
//! | `sheet`, `cell` | One sheet's windows, changes and search, and how a cell is shown |
//! | `query` | The queries, and their answers |

mod axis;
mod build;
mod cell;
mod files;
mod query;
mod request;
mod sheet;
#[cfg(test)]
mod tests;

pub use files::GridFiles;
pub use query::{Grid, GridQuery, Place};
pub use request::GridRequest;
