//! What a workbook holds besides cells: charts, images, comments, defined names and so on.

use std::collections::BTreeMap;

use super::FileFormat;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum PartKind {
    Macros,
    Chart,
    Image,
    Shape,
    Comment,
    Validation,
    ConditionalFormat,
    Hyperlink,
    Merge,
    Name,
    PivotTable,
    Table,
    Filter,
    Slicer,
    Sparkline,
    ExternalLink,
    Embedded,
    RichText,
    Protection,
    FrozenPanes,
    ColumnWidths,
    HiddenRow,
    HiddenColumn,
}

impl PartKind {
    /// The name for this kind of part, in the form that `counted` takes.
    pub fn noun(self) -> &'static str {
        match self {
            Self::Macros => "macro project",
            Self::Chart => "chart",
            Self::Image => "image",
            Self::Shape => "shape or text box|shapes or text boxes",
            Self::Comment => "comment",
            Self::Validation => "data validation rule",
            Self::ConditionalFormat => "conditional format",
            Self::Hyperlink => "hyperlink",
            Self::Merge => "merged range",
            Self::Name => "defined name",
            Self::PivotTable => "pivot table",
            Self::Table => "table definition",
            Self::Filter => "filter",
            Self::Slicer => "slicer",
            Self::Sparkline => "sparkline",
            Self::ExternalLink => "link to outside data|links to outside data",
            Self::Embedded => "embedded object or control|embedded objects or controls",
            Self::RichText => "text with mixed formatting|texts with mixed formatting",
            Self::Protection => "protection setting",
            Self::FrozenPanes => "set of frozen panes|sets of frozen panes",
            Self::ColumnWidths => "set of column widths|sets of column widths",
            Self::HiddenRow => "hidden row",
            Self::HiddenColumn => "hidden column",
        }
    }

    /// Whether the reader of this file format looks for this kind of part. If not, finding none says nothing.
    pub fn is_read_in(self, format: FileFormat) -> bool {
        let is_drawn = matches!(self, Self::Macros | Self::Chart | Self::Image | Self::Shape);
        let is_on_cells = matches!(self, Self::Comment | Self::Validation | Self::Hyperlink | Self::Merge);
        match format {
            FileFormat::Xlsx | FileFormat::Csv => true,
            FileFormat::Xls | FileFormat::Ods => is_drawn || is_on_cells,
            FileFormat::Xlsb => is_drawn || matches!(self, Self::PivotTable | Self::Table | Self::ExternalLink),
            FileFormat::Text | FileFormat::Bytes => false,
        }
    }
}

/// As much of a part's content as is compared.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct PartContent {
    /// The text by which a person would recognise the part, such as a comment's text or a defined name.
    pub text: String,
    /// The formulas that say where a chart's or a name's data is.
    pub formulas: Vec<String>,
    /// The SHA-256 of a binary part, such as an image.
    pub digest: String,
}

impl PartContent {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

/// For each kind of part, how many parts have each content.
#[derive(Default)]
pub struct Parts(BTreeMap<PartKind, BTreeMap<PartContent, u64>>);

impl Parts {
    pub fn add(&mut self, kind: PartKind, content: PartContent) {
        *self.0.entry(kind).or_default().entry(content).or_default() += 1;
    }

    /// Adds a part whose content is not compared.
    pub fn add_one(&mut self, kind: PartKind) {
        self.add(kind, PartContent::default());
    }

    /// The parts that `other` also has, unchanged.
    pub fn kept_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (PartKind, &'a PartContent)> {
        let all = self.0.iter().flat_map(|(kind, contents)| contents.keys().map(|content| (*kind, content)));
        all.filter(|(kind, content)| other.copies(*kind, content) > 0)
    }

    fn copies(&self, kind: PartKind, content: &PartContent) -> u64 {
        self.0.get(&kind).and_then(|contents| contents.get(content)).copied().unwrap_or_default()
    }

    pub fn total(&self, kind: PartKind) -> u64 {
        self.0.get(&kind).map_or(0, |contents| contents.values().sum())
    }

    /// The parts of one kind that `other` lacks or has fewer copies of, each with the number of missing copies.
    pub fn missing_from(&self, other: &Self, kind: PartKind) -> Vec<(&PartContent, u64)> {
        let contents = self.0.get(&kind).into_iter().flatten();
        let extra = contents.map(|(content, count)| (content, count.saturating_sub(other.copies(kind, content))));
        extra.filter(|(_, count)| *count > 0).collect()
    }

    pub fn kinds(&self) -> impl Iterator<Item = PartKind> {
        self.0.keys().copied()
    }
}
