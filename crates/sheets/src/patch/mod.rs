//! Writes edits into the original file, and leaves the rest of it as it is. `merge` decides what the edits are.
//!
//! | Modules | Job |
//! |---|---|
//! | `xml`, `source`, `package` | Read and edit the parts of a package without losing anything |
//! | `references` | Moves the references in a part |
//! | `three_way` | Finds a script's change to some XML, and makes it in the original's |
//! | `cells`, `columns`, `styles` | Write cells, rows, columns and their formats |
//! | `sheet`, `settings`, `lists`, `comments`, `drawings`, `tables`, `pivots` | Carry over changes to what else is on a sheet |
//! | `workbook`, `names`, `properties` | The same for the workbook as a whole |
//! | `bookkeeping` | Updates what follows from the edits: the shared strings, the calculation chain and the signature |
//! | `delimited` | Writes a CSV file |

pub mod bookkeeping;
pub mod cells;
mod columns;
mod comments;
pub mod delimited;
mod drawings;
mod lists;
mod names;
mod package;
mod pivots;
mod properties;
mod references;
mod settings;
mod sheet;
mod source;
mod styles;
mod tables;
mod three_way;
mod workbook;
mod xml;

pub use package::PackageEditor;
pub use sheet::{SheetPatch, SheetSide};
pub use source::{SheetXml, Source};
pub use styles::StyleTable;
pub use tables::TablePlan;
pub use workbook::{SheetEntry, WorkbookPatch};
pub use xml::Node;

/// The original, with the edits so far.
pub struct Patch<'a> {
    pub editor: PackageEditor<'a>,
    pub styles: StyleTable<'a>,
    pub moved_references: u64,
    /// Sentences about differences that were left out, because they may be the library's work.
    pub notes: Vec<String>,
}

impl<'a> Patch<'a> {
    pub fn new(original: &'a Source, edited: &'a Source) -> Self {
        let styles = StyleTable::new(&original.styles, &edited.styles);
        Self { editor: PackageEditor::new(original), styles, moved_references: 0, notes: Vec::new() }
    }
}
