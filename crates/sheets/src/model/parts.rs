//! What a workbook holds besides cells, and which of that was lost.

use std::collections::BTreeMap;

use anvil_protocol::Diff;

use crate::{
    book::Book,
    read::Format,
    render::{counted, quoted},
    warnings::Warning,
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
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

impl Part {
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

    /// Whether a file of this format is known to have none when none was found.
    fn is_read_in(self, format: Format) -> bool {
        let is_drawn = matches!(self, Self::Macros | Self::Chart | Self::Image | Self::Shape);
        let is_on_cells = matches!(self, Self::Comment | Self::Validation | Self::Hyperlink | Self::Merge);
        match format {
            Format::Xlsx | Format::Csv => true,
            Format::Xls | Format::Ods => is_drawn || is_on_cells,
            Format::Xlsb => is_drawn || matches!(self, Self::PivotTable | Self::Table | Self::ExternalLink),
        }
    }
}

/// One part, as far as its content is compared.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Content {
    /// What a person would know it by.
    pub text: String,
    /// Formulas that say where its data is.
    pub formulas: Vec<String>,
    pub digest: String,
}

impl Content {
    pub fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

#[derive(Default)]
pub struct Parts(BTreeMap<Part, BTreeMap<Content, u64>>);

impl Parts {
    pub fn add(&mut self, part: Part, content: Content) {
        *self.0.entry(part).or_default().entry(content).or_default() += 1;
    }

    pub fn count(&mut self, part: Part) {
        self.add(part, Content::default());
    }

    /// Those that `other` has too, unchanged.
    pub fn kept_in<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (Part, &'a Content)> {
        let all = self.0.iter().flat_map(|(part, contents)| contents.keys().map(|content| (*part, content)));
        all.filter(|(part, content)| other.copies(*part, content) > 0)
    }

    fn copies(&self, part: Part, content: &Content) -> u64 {
        self.0.get(&part).and_then(|contents| contents.get(content)).copied().unwrap_or_default()
    }

    fn total(&self, part: Part) -> u64 {
        self.0.get(&part).map_or(0, |contents| contents.values().sum())
    }

    /// How many `other` lacks, and the text of a few.
    fn beyond(&self, other: &Self, part: Part) -> (u64, String) {
        let contents = self.0.get(&part).into_iter().flatten();
        let extra = contents.map(|(content, count)| (content, count.saturating_sub(other.copies(part, content))));
        let extra: Vec<_> = extra.filter(|(_, count)| *count > 0).collect();
        let texts = extra.iter().map(|(content, _)| content.text.trim()).filter(|text| !text.is_empty());
        let texts = texts.take(3).map(quoted).collect::<Vec<_>>().join(", ");
        (extra.iter().map(|(_, count)| count).sum(), if texts.is_empty() { texts } else { format!(": {texts}") })
    }
}

pub fn compare(old: &Book, new: &Book, diff: &mut Diff) {
    let mut parts: Vec<_> = old.parts.0.keys().chain(new.parts.0.keys()).copied().collect();
    parts.sort();
    parts.dedup();
    // Each format spells content its own way, so across formats only the numbers tell.
    let has_same_spelling = old.format == new.format || new.format == Format::Csv;
    for part in parts.into_iter().filter(|part| part.is_read_in(old.format) && part.is_read_in(new.format)) {
        let (before, after) = (old.parts.total(part), new.parts.total(part));
        let ((lost, lost_texts), (gained, gained_texts)) = if has_same_spelling {
            (old.parts.beyond(&new.parts, part), new.parts.beyond(&old.parts, part))
        } else {
            ((before.saturating_sub(after), String::new()), (after.saturating_sub(before), String::new()))
        };
        if lost > 0 {
            let fate = match part {
                Part::HiddenRow | Part::HiddenColumn => "removed or no longer hidden",
                _ if gained > 0 => "lost or changed",
                _ => "lost",
            };
            let what = if part == Part::Macros { "the macros were".to_owned() } else { counted(lost, part.noun()) };
            diff.warnings.push(Warning::PartLost.about("", lost, format!("{what} {fate}{lost_texts}")));
        }
        if gained > 0 {
            let fate = if lost > 0 { "added or changed" } else { "added" };
            diff.notes.push(format!("{} {fate}{gained_texts}", counted(gained, part.noun())));
        }
    }
}

/// What a comparison of two such files cannot see.
pub fn not_compared(formats: [Format; 2]) -> Vec<String> {
    let has = |format| formats.contains(&format);
    let gaps = [
        (formats == [Format::Xlsx; 2], "the format of empty cells"),
        (has(Format::Csv) && formats != [Format::Csv; 2], "types and formats, which CSV does not have"),
        (!has(Format::Csv) && formats != [Format::Xlsx; 2], "cell formats, which are read from xlsx and xlsm alone"),
        (
            has(Format::Xls) || has(Format::Ods),
            "in xls and ods, all but cells and the number of macros, charts, images, shapes, comments, validation \
             rules, hyperlinks and merged ranges",
        ),
        (has(Format::Xlsb), "in xlsb, all but cells, macros, charts, images, shapes, tables and outside links"),
        (
            formats == [Format::Xlsx; 2],
            "the place and look of charts, images, comments, rules and merged ranges; row and column sizes; print \
             settings; document properties",
        ),
    ];
    gaps.into_iter().filter(|(applies, _)| *applies).map(|(_, gap)| gap.to_owned()).collect()
}
