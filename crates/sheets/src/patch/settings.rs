//! Carries over changes to a sheet's settings: its view, its protection, its filter and how it is printed.

use std::sync::LazyLock;

use regex::Regex;

use super::{
    sheet::{ORDER, SheetPatch},
    three_way::ThreeWay,
    xml::Node,
};
use crate::model::PartKind;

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

/// A hash of what a setting says. `None` if it says nothing, as a list of default views does.
fn meaning(setting: Option<&Node>) -> Option<u64> {
    let normal = setting?.normal_form("worksheet");
    normal
        .descendants()
        .any(|element| !(element.attributes.is_empty() && element.text.is_empty()))
        .then_some(normal.hash)
}

/// Whether openpyxl writes a setting at all. It leaves out options that have nothing to apply to.
fn is_saved(setting: &Node) -> bool {
    match setting.local_name() {
        "sheetProtection" => matches!(&*setting.get("sheet"), "1" | "true"),
        "headerFooter" => setting.children.iter().any(|child| !child.text().is_empty()),
        "rowBreaks" | "colBreaks" | "scenarios" => !setting.children.is_empty(),
        _ => true,
    }
}

impl SheetPatch<'_, '_> {
    pub(super) fn merge_settings(&mut self) {
        for (name, kind) in SETTINGS {
            if let Some(merged) = self.merged_setting(name).filter(|_| (self.takes)(kind)) {
                self.target.root.remove(name);
                if !merged.is_empty() {
                    self.target.root.insert(merged, ORDER);
                }
            }
        }
    }

    /// `None` if the script did not change the setting.
    fn merged_setting(&self, name: &str) -> Option<Node> {
        let base = self.baseline.as_ref().unwrap_or(&self.old).xml.root.child(name).filter(|_| self.may_remove);
        let own = self.target.root.child(name);
        let edited = self.new.xml.root.child(name).map(|edited| without_mangling(edited, base));
        let is_library = match &edited {
            Some(edited) => base.is_none() && self.old.index.is_some() && is_default(edited, self.may_remove),
            None => base.is_none_or(|base| !is_saved(base)),
        };
        let moved = edited.as_ref().and_then(|edited| self.new.moved(edited));
        if is_library || meaning(edited.as_ref()) == meaning(base) || meaning(moved.as_ref()) == meaning(own) {
            return None;
        }
        let empty = self.target.root.create(name);
        let Some(moved) = moved else { return Some(empty) };
        let mut merged = own.unwrap_or(&empty).clone();
        let is_removal = &|name: &str| !DROPPED.contains(&name);
        let base = base.and_then(|base| self.new.moved(base)).unwrap_or(empty);
        ThreeWay { roots: [&self.new.xml.root, &self.target.root], is_removal }.merge(
            "worksheet",
            &mut merged,
            [&base, &moved],
        );
        let merged = complete(merged, own, &moved);
        (meaning(Some(&merged)) != meaning(own)).then_some(merged)
    }
}

/// Whether a library writes this setting for a sheet that has none. `is_resaved` is false if it built the sheet anew.
fn is_default(setting: &Node, is_resaved: bool) -> bool {
    match setting.local_name() {
        "pageMargins" if is_resaved => ["left", "top", "header"].map(|side| setting.get(side)) == ["0.75", "1", "0.5"],
        name => !is_resaved && ALWAYS_WRITTEN.contains(&name),
    }
}

/// openpyxl takes a page header apart and puts it together again, which changes its codes or loses its text. This puts
/// the base's header back unless the words differ in another way.
fn without_mangling(edited: &Node, base: Option<&Node>) -> Node {
    static CODE: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"&("[^"]*"|K[0-9A-Fa-f+-]{6}|\d+|[LCR])|_x000[aAdD]_|\s"#).expect("the pattern is fixed")
    });
    let words = |text: &str| {
        let mut characters = Vec::from_iter(CODE.replace_all(text, "").chars());
        characters.sort_unstable();
        characters
    };
    let mut restored = edited.clone();
    for text in restored.children.iter_mut().filter(|_| edited.is("headerFooter")) {
        let Some(before) = base.and_then(|base| base.child(text.local_name())).map(Node::text) else { continue };
        let sections = |text: &str| ["&L", "&C", "&R"].map(|code| text.contains(code));
        let after = text.text();
        let is_unreadable = !["&L", "&C", "&R"].iter().any(|code| before.starts_with(code)) || before.contains('\n');
        let is_respelt = words(&before) == words(&after)
            && (is_unreadable || sections(&before) == sections(&after) || after.is_empty());
        if is_respelt || (is_unreadable && words(&after).is_empty()) {
            text.set_text(&before);
        }
    }
    restored
}

/// Adds what a merge by meaning leaves out, because the schema or Excel needs it.
fn complete(mut merged: Node, own: Option<&Node>, edited: &Node) -> Node {
    match merged.local_name() {
        "rowBreaks" | "colBreaks" if merged.children.is_empty() => merged.create(merged.local_name()),
        "rowBreaks" | "colBreaks" => {
            let count = merged.children.len();
            merged.with("count", count).with("manualBreakCount", count)
        }
        "sheetFormatPr" if merged.attribute("defaultRowHeight").is_none() => merged.with("defaultRowHeight", 15),
        "sheetFormatPr" if own.is_some_and(|own| own.get("defaultRowHeight") != merged.get("defaultRowHeight")) => {
            merged.with("customHeight", 1)
        }
        "sheetViews" => {
            let panes = |views: &Node| meaning(views.find("pane"));
            let has_new_panes = panes(&merged) != own.and_then(panes);
            for (view, edited) in merged.children.iter_mut().zip(&edited.children) {
                if own.is_none() {
                    view.unset("tabSelected");
                }
                // A selection names the pane that it is in.
                view.children.retain(|child| !(has_new_panes && (child.is("pane") || child.is("selection"))));
                if let Some(mut pane) = edited.child("pane").filter(|_| has_new_panes).map(Node::shallow) {
                    pane.name = view.create("pane").name;
                    view.children.insert(0, pane);
                }
            }
            merged
        }
        _ => merged,
    }
}
