use super::{convert_all, v1};
use crate::policy::{
    Cell, CellChange, ColumnChange, Dialect, Diff, DiffFile, DiffOptions, DiffSummary, DiffWarning, EditGroup,
    LineChange, RowChange, RowMove, SheetDiff,
};

/// Converts a type to the message of the same name: its plain fields, its messages, and its lists of messages.
macro_rules! into_message {
    ($name:ident { $($field:ident),* ; $($message:ident),* ; $($list:ident),* }) => {
        impl From<$name> for v1::$name {
            fn from($name { $($field,)* $($message,)* $($list),* }: $name) -> Self {
                Self { $($field,)* $($message: Some($message.into()),)* $($list: convert_all($list)),* }
            }
        }
    };
}

into_message!(Diff { same, notes, not_compared, truncated, error, paired_by; old, new, summary; warnings, sheets, lines });
into_message!(DiffFile { name, format, dialect, size, sha256;; });
into_message!(DiffSummary {
    cells_changed, rows_added, rows_removed, rows_moved, columns_added, columns_removed, columns_moved, formats_changed,
    formulas_adjusted, sheets_added, sheets_removed, sheets_renamed, lines_added, lines_removed;;
});
into_message!(DiffWarning { kind, message, sheet, count, cells;; });
into_message!(SheetDiff { name, old_name, change, notes, rows_added, rows_removed;; columns, rows, moves, edits });
into_message!(ColumnChange { change, old, new, count, header, cell_count;; cells });
into_message!(RowChange { change, row, count;; cells });
into_message!(RowMove { old, new, count;; });
into_message!(EditGroup { column, header, kind, description, count, odd;; cells });
into_message!(CellChange { ; old, new; });
into_message!(Cell { address, r#type, value, formula, format;; });
into_message!(LineChange { change, old, new, text;; });
super::same_fields!(Dialect { delimiter, encoding, decimal });

impl From<v1::DiffOptions> for DiffOptions {
    fn from(v1::DiffOptions { against, old, new }: v1::DiffOptions) -> Self {
        let [old, new] = [old, new].map(|dialect| dialect.unwrap_or_default().into());
        Self { against: against.into_iter().collect(), old, new, output_directory: String::new() }
    }
}

impl From<DiffOptions> for v1::DiffOptions {
    fn from(DiffOptions { against, old, new, .. }: DiffOptions) -> Self {
        Self { against: against.into_iter().collect(), old: Some(old.into()), new: Some(new.into()) }
    }
}
