//! Shows a diff to a person. Whatever came from a file passes through `visible`, and stays text.

pub mod grid;
mod html;
mod outline;
mod text;
mod words;

pub use html::page;
pub use outline::column_name;
pub use text::{Detail, Tone, lines};
pub use words::{Thousands, abbreviated_list, cell_text, counted, is_invisible, quoted, visible};
