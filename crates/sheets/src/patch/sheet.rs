//! Patches all of a sheet but its cells. It first moves the original's references, and then makes the script's changes.

use super::{
    Patch,
    references::Mover,
    source::{SheetXml, Source},
    tables::TablePlan,
    xml::Node,
};
use crate::{error::MergeError, formula::Moves, model::PartKind};

/// The children of a sheet, in the order of the schema. Excel puts controls and objects into an `AlternateContent`.
pub const ORDER: &str = "sheetPr dimension sheetViews sheetFormatPr cols sheetData sheetCalcPr sheetProtection \
    protectedRanges scenarios autoFilter sortState dataConsolidate customSheetViews mergeCells phoneticPr \
    conditionalFormatting dataValidations hyperlinks printOptions pageMargins pageSetup headerFooter rowBreaks \
    colBreaks customProperties cellWatches ignoredErrors smartTags drawing legacyDrawing legacyDrawingHF drawingHF \
    picture oleObjects AlternateContent controls webPublishItems tableParts extLst";

/// The types of relationship that lead from a sheet to a part with references.
const REFERRING: &str = "drawing vmlDrawing comments threadedComment table pivotTable ctrlProp tableSingleCells \
    namedSheetView queryTable chart chartEx";

/// A sheet as one of the files has it.
pub struct SheetSide<'a> {
    pub source: &'a Source<'a>,
    pub xml: SheetXml,
    /// Leads from this file to the merged one.
    pub moves: &'a Moves,
    /// `None` if the file has no such sheet.
    pub index: Option<usize>,
}

impl SheetSide<'_> {
    /// An element of this sheet as it would be in the merged file. `None` if its cells are gone.
    pub fn moved(&self, node: &Node) -> Option<Node> {
        Mover::new(self.moves, self.index).copy(node)
    }
}

pub struct SheetPatch<'a, 'p> {
    pub patch: &'a mut Patch<'p>,
    /// The sheet of the merged file. It starts as the original's.
    pub target: SheetXml,
    pub old: SheetSide<'a>,
    pub new: SheetSide<'a>,
    /// The original as the library saves it with no edit.
    pub baseline: Option<SheetSide<'a>>,
    /// False if the script built the sheet anew. What the sheet then lacks was never in the script's hands.
    pub may_remove: bool,
    /// Is asked once a change to this kind of part has been found.
    pub takes: &'a dyn Fn(PartKind) -> bool,
}

impl SheetPatch<'_, '_> {
    pub fn apply(mut self, tables: &[TablePlan]) -> Result<SheetXml, MergeError> {
        if !self.old.moves.is_empty() && self.old.index.is_some() {
            let mut mover = Mover::new(self.old.moves, self.old.index);
            mover.apply(&mut self.target.root);
            self.move_linked_parts(&self.target.part.clone(), &mut mover)?;
            self.patch.moved_references += mover.count;
        }
        if self.new.index.is_some() {
            self.merge_settings();
            self.merge_lists()?;
            self.merge_drawing()?;
            self.merge_pivot_tables()?;
        }
        self.merge_comments()?;
        self.merge_tables(tables)?;
        self.drop_unused_hyperlinks()?;
        Ok(self.target)
    }

    fn move_linked_parts(&mut self, part: &str, mover: &mut Mover) -> Result<(), MergeError> {
        for link in self.old.source.package.relationships(part)? {
            if link.is_external || REFERRING.split(' ').all(|kind| kind != link.kind) {
                continue;
            }
            let survives = self.patch.editor.edit(&link.target, |root| mover.apply(root))?;
            if !survives && link.kind == "pivotTable" {
                return Err(MergeError::Unsupported("the cells of a pivot table were removed"));
            }
            if link.kind == "drawing" && part == self.target.part {
                self.move_linked_parts(&link.target, mover)?;
            }
        }
        Ok(())
    }

    /// A copy of an element of the edited sheet, for the merged one.
    pub(super) fn import(&self, node: &Node) -> Node {
        node.imported(&self.new.xml.root, &self.target.root)
    }
}
