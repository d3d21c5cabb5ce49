//! Patches the workbook's own part: its list of sheets, and its settings.

use std::collections::HashSet;

use super::{
    Patch,
    references::Mover,
    source::{SheetXml, Source, target_of},
    three_way::ThreeWay,
    xml::Node,
};
use crate::{
    error::MergeError,
    formula::Moves,
    model::PartKind,
    read::xlsx::strings::{escape, unescape},
};

pub const ORDER: &str = "fileVersion fileSharing workbookPr AlternateContent revisionPtr workbookProtection bookViews \
    sheets functionGroups externalReferences definedNames calcPr oleSize customWorkbookViews pivotCaches smartTagPr \
    smartTagTypes webPublishing fileRecoveryPr webPublishObjects extLst";

/// A sheet of the merged workbook.
#[derive(Clone)]
pub struct SheetEntry {
    /// Its index in the original, and in the edited file.
    pub old: Option<usize>,
    pub new: Option<usize>,
    pub name: String,
    /// As the file writes it. Empty for a visible sheet.
    pub state: String,
    /// False if the script built the sheet anew, or never had it.
    pub may_remove: bool,
}

pub struct WorkbookPatch<'a, 'p> {
    pub patch: &'a mut Patch<'p>,
    /// The root of the merged workbook's part. It starts as the original's.
    pub root: Node,
    /// The original and the edited file, and the moves that lead from each to the merged one.
    pub sources: [&'a Source<'a>; 2],
    pub moves: [&'a Moves; 2],
    pub sheets: &'a [SheetEntry],
    /// False if the script built the workbook anew.
    pub may_remove: bool,
    /// Is asked once a change to this kind of part has been found.
    pub takes: &'a dyn Fn(PartKind) -> bool,
}

impl WorkbookPatch<'_, '_> {
    /// Lists the sheets, and returns for each the XML to start from: the original's, or else a blank sheet.
    pub fn list_sheets(&mut self) -> Result<Vec<Option<SheetXml>>, MergeError> {
        let [original, edited] = self.sources;
        let editor = &mut self.patch.editor;
        let kept: HashSet<_> = self.sheets.iter().filter_map(|sheet| sheet.old).collect();
        for (_, removed) in original.root.list("sheets").iter().enumerate().filter(|(index, _)| !kept.contains(index)) {
            editor.unlink(&original.main_part, &removed.link())?;
        }
        let mut last_id = original.root.list("sheets").iter().filter_map(|sheet| sheet.number("sheetId")).max();
        let (mut entries, mut blanks) = (Vec::new(), Vec::new());
        for sheet in self.sheets {
            let (mut entry, blank) = match (sheet.old, sheet.new.zip(sheet.new.and_then(|new| edited.sheet_link(new))))
            {
                (Some(old), _) => (original.root.list("sheets")[old].clone(), None),
                (None, Some((new, link))) => {
                    let part = editor.add(&link.target, edited.content_types.of(&link.target), Vec::new())?;
                    let mut entry = edited.root.list("sheets")[new].imported(&edited.root, &self.root);
                    entry.set_link(&editor.link(&original.main_part, link, &part)?);
                    last_id = Some(last_id.unwrap_or_default().saturating_add(1));
                    entry.assign("sheetId", last_id);
                    (
                        entry,
                        Some(SheetXml { part, root: blank_sheet(&edited.sheet(Some(new))?.0.root), links: Vec::new() }),
                    )
                }
                (None, None) => return Err(MergeError::NotCarried("sheets".to_owned())),
            };
            if unescape(&entry.get("name")) != sheet.name {
                entry.set("name", escape(&sheet.name));
            }
            if entry.get("state").replace("visible", "") != sheet.state {
                entry.assign("state", Some(&sheet.state).filter(|state| !state.is_empty()));
            }
            entries.push(entry);
            blanks.push(blank);
        }
        self.root.ensure("sheets", ORDER).children = entries;
        Ok(blanks)
    }

    /// The index of the sheet that the merged workbook opens on, if that is not the one that the original opened on.
    pub fn choose_active_sheet(&mut self) -> Result<Option<usize>, MergeError> {
        let is_visible = |sheet: &SheetEntry| sheet.state.is_empty();
        let first_visible =
            self.sheets.iter().position(is_visible).ok_or(MergeError::Unsupported("no sheet would be visible"))?;
        let [old, new] = self.sources.map(|source| {
            source.root.find("workbookView").and_then(|view| view.number("activeTab")).unwrap_or_default() as usize
        });
        let previous = self.sheets.iter().position(|sheet| sheet.old == Some(old));
        // openpyxl keeps the index when sheets move, so only another index shows a choice.
        let chosen =
            self.sheets.iter().position(|sheet| sheet.new == Some(new)).filter(|_| self.may_remove && new != old);
        let is_usable = |index: &usize| is_visible(&self.sheets[*index]);
        let chosen =
            chosen.filter(|index| is_usable(index) && Some(*index) != previous && (self.takes)(PartKind::View));
        let is_untouched = self.sheets.get(old).is_some_and(|sheet| sheet.old == Some(old))
            && self.sources[0].root.list("sheets")[old].get("state").replace("visible", "") == self.sheets[old].state;
        let active = chosen.or(previous.filter(|index| is_untouched || is_usable(index))).unwrap_or(first_visible);
        for view in self.root.child_mut("bookViews").into_iter().flat_map(|views| views.children.first_mut()) {
            if active != old {
                view.set("activeTab", active);
            }
            if view.number("firstSheet").is_some_and(|first| first as usize >= self.sheets.len()) {
                view.unset("firstSheet");
            }
        }
        Ok((Some(active) != previous).then_some(active))
    }

    pub fn finish(mut self) -> Result<(), MergeError> {
        let [original, _] = self.sources;
        self.merge_names();
        self.merge_settings();
        self.merge_properties()?;
        let mut mover = Mover::new(self.moves[0], None);
        let editor = &mut self.patch.editor;
        for link in
            original.links.iter().filter(|link| link.kind == "pivotCacheDefinition" && !self.moves[0].is_empty())
        {
            // A source that the script set is already in the new coordinates.
            let before = original.xml(&link.target)?;
            editor.edit(&link.target, |root| {
                let source =
                    root.child_mut("cacheSource").filter(|source| Some(&**source) == before.child("cacheSource"));
                source.map(|source| mover.apply(source))
            })?;
        }
        self.patch.moved_references += mover.count;
        if self.patch.styles.root != original.styles {
            let part = target_of(&original.links, "styles")
                .ok_or(MergeError::Unsupported("the original has no styles to add to"))?;
            editor.put(part, self.patch.styles.root.to_part());
        }
        Ok(editor.edit(&original.main_part, |root| *root = self.root)?)
    }

    fn merge_settings(&mut self) {
        let [original, edited] = self.sources;
        for (name, kind) in [("workbookProtection", PartKind::Protection), ("calcPr", PartKind::Calculation)] {
            let empty = self.root.create(name);
            let base = original.root.child(name).filter(|_| self.may_remove).unwrap_or(&empty);
            let mut merged = self.root.child(name).unwrap_or(&empty).clone();
            let before = merged.normal_form("workbook").hash;
            let three_way = ThreeWay { roots: [&edited.root, &self.root], is_removal: &|_| true };
            three_way.merge("workbook", &mut merged, [base, edited.root.child(name).unwrap_or(&empty)]);
            if merged.normal_form("workbook").hash != before && (self.takes)(kind) {
                *self.root.ensure(name, ORDER) = merged;
            }
        }
    }
}

/// A sheet of the same kind as `model`, with only what its schema requires.
fn blank_sheet(model: &Node) -> Node {
    let mut root = model.shallow();
    for name in ["dimension", "sheetViews", "sheetData"] {
        root.children.extend(model.child(name).map(Node::shallow));
    }
    if let Some(views) = root.child_mut("sheetViews") {
        views.children.push(views.create("sheetView").with("workbookViewId", 0));
    }
    root
}
