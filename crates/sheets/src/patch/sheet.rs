//! Patches all of a sheet but its cells. It first moves the original's references, and then makes the script's changes.

use super::{
    Patch,
    references::Mover,
    source::{SheetXml, Source},
    tables::TablePlan,
    three_way::ThreeWay,
    xml::Node,
};
use crate::{error::MergeError, formula::Moves, model::PartKind};

/// The children of a sheet, in the order of the schema. Excel puts controls and objects into an `AlternateContent`.
pub const ORDER: &str = "sheetPr dimension sheetViews sheetFormatPr cols sheetData sheetCalcPr sheetProtection \
    protectedRanges scenarios autoFilter sortState dataConsolidate customSheetViews mergeCells phoneticPr \
    conditionalFormatting dataValidations hyperlinks printOptions pageMargins pageSetup headerFooter rowBreaks \
    colBreaks customProperties cellWatches ignoredErrors smartTags drawing legacyDrawing legacyDrawingHF drawingHF \
    picture oleObjects AlternateContent controls webPublishItems tableParts extLst";

/// The settings that a script can change, with the kind of part that each is.
const SETTINGS: [(&str, PartKind); 12] = [
    ("sheetPr", PartKind::View),
    ("sheetViews", PartKind::View),
    ("sheetFormatPr", PartKind::View),
    ("sheetProtection", PartKind::Protection),
    ("scenarios", PartKind::Scenario),
    ("autoFilter", PartKind::Filter),
    ("printOptions", PartKind::Print),
    ("pageMargins", PartKind::Print),
    ("pageSetup", PartKind::Print),
    ("headerFooter", PartKind::HeaderFooter),
    ("rowBreaks", PartKind::Print),
    ("colBreaks", PartKind::Print),
];
/// Every library writes these for a new sheet, with values of its own.
const ALWAYS_WRITTEN: [&str; 2] = ["sheetFormatPr", "pageMargins"];
/// What openpyxl drops from those settings.
const DROPPED: [&str; 2] = ["extLst", "pivotSelection"];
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

    fn merge_settings(&mut self) {
        let blank = Node::default();
        let base_root = if self.may_remove { &self.baseline.as_ref().unwrap_or(&self.old).xml.root } else { &blank };
        let is_rebuilt = !self.may_remove && self.old.index.is_some();
        for (name, kind) in SETTINGS.into_iter().filter(|(name, _)| !(is_rebuilt && ALWAYS_WRITTEN.contains(name))) {
            let edited = self.new.xml.root.child(name);
            let meaning = |node: Option<&Node>| node.map(|node| node.normal_form("worksheet").hash);
            let moved = edited.and_then(|edited| self.new.moved(edited));
            let (base, own) = (base_root.child(name), self.target.root.child(name));
            if meaning(edited) == meaning(base) || meaning(moved.as_ref()) == meaning(own) {
                continue;
            }
            let empty = self.target.root.create(name);
            let mut merged = own.unwrap_or(&empty).clone();
            let is_removal = |name: &str| !DROPPED.contains(&name);
            let three_way = ThreeWay { roots: [&self.new.xml.root, &self.target.root], is_removal: &is_removal };
            let base = base.and_then(|base| self.new.moved(base));
            three_way.merge(
                "worksheet",
                &mut merged,
                [base.as_ref(), moved.as_ref()].map(|node| node.unwrap_or(&empty)),
            );
            let merged = finish_setting(merged, own, moved.as_ref());
            let says_nothing = |node: &Node| node.normal_form("worksheet").name.is_empty();
            let is_same = meaning(Some(&merged)) == meaning(own) || (says_nothing(&merged) && own.is_none());
            if !is_same && (self.takes)(kind) {
                self.target.root.remove(name);
                if edited.is_some() || !merged.is_empty() {
                    self.target.root.insert(merged, ORDER);
                }
            }
        }
    }
}

/// Mends what a merge by meaning leaves out, because the schema or Excel needs it.
fn finish_setting(mut merged: Node, own: Option<&Node>, edited: Option<&Node>) -> Node {
    let Some(edited) = edited else { return merged.create(merged.local_name()) };
    match merged.local_name() {
        "rowBreaks" | "colBreaks" => {
            let count = merged.children.len();
            merged.with("count", count).with("manualBreakCount", count)
        }
        "sheetFormatPr" if merged.attribute("defaultRowHeight").is_none() => merged.with("defaultRowHeight", 15),
        "sheetFormatPr" if own.is_some_and(|own| own.get("defaultRowHeight") != merged.get("defaultRowHeight")) => {
            merged.with("customHeight", 1)
        }
        "sheetViews" => {
            let pane = |views: &Node| views.find("pane").map(|pane| pane.normal_form("sheetView").hash);
            let has_new_panes = pane(&merged) != own.and_then(pane);
            for (view, edited) in merged.children.iter_mut().zip(&edited.children).filter(|_| has_new_panes) {
                // A selection names the pane that it is in.
                view.children.retain(|child| !(child.is("pane") || child.is("selection")));
                if let Some(mut pane) = edited.child("pane").map(Node::shallow) {
                    pane.name = view.create("pane").name;
                    view.children.insert(0, pane);
                }
            }
            if own.is_none() {
                merged.children.iter_mut().for_each(|view| view.unset("tabSelected"));
            }
            merged
        }
        _ => merged,
    }
}
