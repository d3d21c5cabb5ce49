//! Shows a diff to a person: as lines of `text`, as an `html` page, or as a `summary` for the console.
//!
//! All text that came from a file passes through [`visible`], and is never interpreted as markup or escape codes.

mod cell_text;
mod html;
mod overview;
mod phrases;
mod results;
mod split;
mod summary;
mod text;

pub(crate) use cell_text::cell_text;
pub use html::page;
pub use overview::with_overview;
pub(crate) use phrases::{column_name, group_title};
pub(crate) use results::old_and_new_value;
pub use split::split_lines;
pub use summary::Summary;
pub use text::{Detail, Tone, lines};

pub use crate::wording::{Thousands, abbreviated_list, counted, quoted, visible};
