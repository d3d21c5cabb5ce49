//! Enums for the fields of a `Diff` that are strings in the proto. This is the only file that spells those strings.

/// Declares an enum with conversions to and from the strings that the proto uses for it.
macro_rules! string_enum {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $text:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum $name {
            $($(#[$variant_doc])* $variant,)*
        }

        impl $name {
            pub fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $text,)*
                }
            }

            pub fn parse(name: &str) -> Option<Self> {
                match name {
                    $($text => Some(Self::$variant),)*
                    _ => None,
                }
            }
        }
    };
}

string_enum! {
    /// The `format` of a `DiffFile`.
    FileFormat {
        Xlsx = "xlsx",
        Xlsb = "xlsb",
        Xls = "xls",
        Ods = "ods",
        Csv = "csv",
        Text = "text",
        /// Neither a table nor text, or unreadable.
        Bytes = "bytes",
    }
}

string_enum! {
    /// The `type` of a `Cell`.
    CellType {
        Empty = "empty",
        Text = "text",
        Number = "number",
        Boolean = "boolean",
        /// Also a time or a duration.
        Date = "date",
        Error = "error",
        /// From CSV, which has no types.
        Untyped = "untyped",
    }
}

string_enum! {
    /// The `change` of a sheet, column, row or line.
    Change {
        Same = "same",
        Changed = "changed",
        Added = "added",
        Removed = "removed",
        Moved = "moved",
    }
}

impl Change {
    /// Parses a `change` field. An unknown value counts as `Changed`, so that it is still shown.
    pub fn of(field: &str) -> Self {
        Self::parse(field).unwrap_or(Self::Changed)
    }
}

string_enum! {
    /// The `kind` of an `EditGroup`.
    EditKind {
        Cleared = "cleared",
        Filled = "filled",
        Spaces = "spaces",
        Case = "case",
        LeadingZeros = "leading_zeros",
        Precision = "precision",
        Rounded = "rounded",
        Type = "type",
        Value = "value",
        FormulaReplaced = "formula_replaced",
        FormulaAdded = "formula_added",
        Formula = "formula",
        Result = "result",
        FormulaAdjusted = "formula_adjusted",
        Format = "format",
    }
}

string_enum! {
    /// The `kind` of a `DiffWarning`. Warnings are listed in this order, the most serious first.
    WarningKind {
        InvalidPackage = "invalid_package",
        ActiveContentAdded = "active_content_added",
        BrokenFormula = "broken_formula",
        SheetRemoved = "sheet_removed",
        PartLost = "part_lost",
        StaleFormula = "stale_formula",
        OutsideRange = "outside_range",
        StaleAnchor = "stale_anchor",
        DateChanged = "date_changed",
        FormulaReplaced = "formula_replaced",
        PartChanged = "part_changed",
        WhitespaceRowRemoved = "whitespace_row_removed",
        LeadingZerosLost = "leading_zeros_lost",
        PrecisionLost = "precision_lost",
        OddCell = "odd_cell",
        TypeChanged = "type_changed",
        DialectChanged = "dialect_changed",
    }
}
