//! The kinds of part that Anvil has plain words for, and how much a change to each matters.

use super::FileFormat;

/// Decides which changes to a part get a warning. Any other change gets a note.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Importance {
    /// No warning.
    Minor,
    /// A warning if it is lost.
    Layout,
    /// Also if it is changed, or left behind when its cells move.
    Content,
    /// Also if it is added, because that is hard to see in the workbook.
    Hidden,
    /// As `Hidden`. It runs code, or fetches data from outside the file.
    Active,
}

/// Each row gives a kind's importance, its noun in the form that `counted` takes, and the names that it has in a
/// package: of an element, of an `element@attribute`, or of a relationship's type.
macro_rules! part_kinds {
    ($($kind:ident $importance:ident $noun:literal [$($name:literal)*])*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum PartKind {
            $($kind,)*
        }

        impl PartKind {
            pub fn importance(self) -> Importance {
                match self {
                    $(Self::$kind => Importance::$importance,)*
                }
            }

            pub fn noun(self) -> &'static str {
                match self {
                    $(Self::$kind => $noun,)*
                }
            }

            pub fn named(name: &str) -> Option<Self> {
                match name {
                    $($($name => Some(Self::$kind),)*)*
                    _ => None,
                }
            }
        }
    };
}

part_kinds! {
    Macros Active "macro project" ["vbaProject" "xlMacrosheet" "xlIntlMacrosheet"]
    Ribbon Active "ribbon extension" ["extensibility"]
    AddIn Active "add-in setting" ["webextensiontaskpanes" "webextension"]
    ExternalLink Active "link to another file|links to other files" ["externalLink"]
    Connection Active "data connection" ["connection" "queryTable"]
    Embedded Active "embedded object or control|embedded objects or controls"
        ["oleObject" "package" "control" "activeXControlBinary" "powerPivotData"]
    Signature Content "digital signature" ["origin" "signature" "vbaProjectSignature"]
    Chart Content "chart" []
    Image Content "image" ["image" "picture" "richValueRel" "cellImage"]
    Shape Content "shape or text box|shapes or text boxes" ["diagramData"]
    Comment Content "comment" ["comment"]
    Thread Content "threaded comment" ["threadedComment"]
    Validation Content "data validation rule" ["dataValidation"]
    ConditionalFormat Content "conditional format" ["cfRule"]
    Hyperlink Content "hyperlink" ["hyperlink"]
    Merge Content "merged range" ["mergeCell"]
    Name Content "defined name" ["definedName"]
    PrintArea Content "print area" ["_xlnm.Print_Area"]
    PrintTitles Content "set of print titles|sets of print titles" ["_xlnm.Print_Titles"]
    PivotTable Content "pivot table" ["pivotTable"]
    PivotSource Content "pivot table source" ["pivotCacheDefinition"]
    Table Content "table definition" ["table"]
    Filter Content "filter" ["autoFilter"]
    Slicer Content "slicer" ["slicer" "timeline" "slicerCache" "timelineCache"]
    Sparkline Content "group of sparklines|groups of sparklines" ["sparklineGroup"]
    ControlSetting Content "form control setting" ["ctrlProp"]
    ArrayFormula Content "array formula" []
    DynamicArray Content "dynamic array" ["c@cm"]
    DataTable Content "data table" []
    RichValue Content "picture or data type in a cell|pictures or data types in cells" ["c@vm"]
    Scenario Content "scenario" ["scenario"]
    Protection Content "protection setting" ["sheetProtection" "workbookProtection"]
    WritePassword Content "password to modify or read-only advice|passwords to modify" ["fileSharing"]
    EditableRange Content "allow-edit range" ["protectedRange"]
    SensitivityLabel Content "sensitivity label" ["classificationlabels"]
    CustomProperty Layout "custom property|custom properties" ["property" "customProperty" "customPr"]
    CustomXml Content "custom XML part" ["customXml" "customXmlProps"]
    XmlMap Content "XML map" ["xmlMaps" "tableSingleCells"]
    CustomView Content "custom view" ["customWorkbookView" "customSheetView" "namedSheetView"]
    RevisionLog Content "revision log" ["revisionHeaders" "revisionLog" "usernames"]
    HeaderFooter Content "page header or footer|page headers or footers"
        ["oddHeader" "oddFooter" "evenHeader" "evenFooter" "firstHeader" "firstFooter"]
    HiddenRow Hidden "hidden row" ["row@hidden"]
    HiddenColumn Hidden "hidden column" ["col@hidden"]
    Calculation Hidden "calculation setting" ["calcPr"]
    RichText Layout "text with mixed formatting|texts with mixed formatting" []
    Phonetic Layout "phonetic guide" []
    FrozenPanes Layout "set of frozen panes|sets of frozen panes" ["pane"]
    ColumnWidth Layout "column width" ["col@width"]
    Outline Layout "grouped row or column|grouped rows or columns"
        ["row@outlineLevel" "row@collapsed" "col@outlineLevel" "col@collapsed"]
    RowHeight Minor "row height" ["row@ht"]
    LineFormat Minor "format of a whole row or column|formats of whole rows or columns" ["row@s" "col@style"]
    NamedStyle Minor "named style" ["cellStyle" "tableStyle" "tableStyles"]
    Colors Minor "theme or palette|themes or palettes" ["theme" "themeOverride" "colors"]
    ChartStyle Minor "chart style" ["chartStyle" "chartColorStyle"]
    CommentBox Minor "comment box|comment boxes" []
    Print Minor "print setting"
        ["pageSetup" "pageMargins" "printOptions" "rowBreaks" "colBreaks" "headerFooter" "pageSetUpPr"]
    Printer Minor "set of printer settings|sets of printer settings" ["printerSettings"]
    View Minor "view setting" ["sheetView" "workbookView" "sheetFormatPr" "tabColor" "outlinePr" "PLV"]
    Setting Minor "setting"
        ["workbookPr" "sheetPr" "dataValidations" "extCalcPr" "webPublishing" "functionGroups" "phoneticPr" "c@ph"]
    SortOrder Minor "remembered sort order" ["sortState"]
    IgnoredError Minor "ignored error check" ["ignoredError"]
    Property Minor "document property|document properties" ["core-properties" "extended-properties"]
    Thumbnail Minor "thumbnail" ["thumbnail"]
    Person Minor "author of threaded comments|authors of threaded comments" ["personList"]
    PivotData Minor "pivot table's copy of its data|pivot tables' copies of their data"
        ["pivotCacheRecords" "pivotCache"]
    CellMetadata Minor "set of cell metadata|sets of cell metadata"
        ["sheetMetadata" "rdRichValue" "rdRichValueStructure" "rdRichValueTypes"]
    Fallback Minor "substitute for older programs|substitutes for older programs" ["Fallback"]
    Unused Minor "unused file in the package|unused files in the package" []
    Other Hidden "other part" []
}

impl PartKind {
    pub fn singular_noun(self) -> &'static str {
        self.noun().split('|').next().unwrap_or_default()
    }

    pub fn plural_noun(self) -> String {
        self.noun().split_once('|').map_or_else(|| format!("{}s", self.noun()), |(_, plural)| plural.to_owned())
    }

    /// What its loss does in Excel, where the noun does not make that plain.
    pub fn effect_of_loss(self) -> Option<&'static str> {
        match self {
            Self::DynamicArray => {
                Some("Excel will show it in {braces}, and it will no longer grow or shrink with its data")
            }
            Self::ArrayFormula => Some("Excel will calculate one value in its place, which may be wrong or an error"),
            Self::DataTable => Some("Its cells will keep their last values, and no longer follow their inputs"),
            Self::RichValue => Some("Excel will show #VALUE! in its place"),
            _ => None,
        }
    }

    /// Whether it is drawn on the sheet. Libraries redraw these in their own way, so only some differences matter.
    pub fn is_drawn(self) -> bool {
        matches!(self, Self::Chart | Self::Image | Self::Shape | Self::Comment | Self::CommentBox)
    }

    /// Whether the reader of this file format looks for this kind of part. If not, finding none says nothing.
    pub fn is_read_in(self, format: FileFormat) -> bool {
        let is_object = matches!(self, Self::Macros | Self::Chart | Self::Image | Self::Shape);
        let is_on_cells = matches!(self, Self::Comment | Self::Validation | Self::Hyperlink | Self::Merge);
        match format {
            FileFormat::Xlsx => true,
            // A CSV file has no parts. Whoever exports one knows that it has no settings either.
            FileFormat::Csv => self.importance() > Importance::Minor,
            FileFormat::Xls | FileFormat::Ods => is_object || is_on_cells,
            FileFormat::Xlsb => is_object || matches!(self, Self::PivotTable | Self::Table | Self::ExternalLink),
            FileFormat::Text | FileFormat::Bytes => false,
        }
    }
}
