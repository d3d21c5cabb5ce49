//! Adds the formats that an edit needs to the original's styles. Existing entries are never changed.

use std::collections::HashMap;

use super::xml::Node;
use crate::model::StyleAspects;

const ORDER: &str = "numFmts fonts fills borders cellStyleXfs cellXfs cellStyles dxfs tableStyles colors extLst";
const FORMAT_ORDER: &str = "alignment protection extLst";
/// Lower ids are those of built-in number formats.
const FIRST_CUSTOM_FORMAT: u32 = 164;

pub struct StyleTable<'a> {
    /// The root of the original's styles, with what has been added.
    pub root: Node,
    edited: &'a Node,
    formats: HashMap<(u32, u32, StyleAspects), u32>,
    /// For each list that has been added to, its entries' indexes by the hash of their normal form.
    indexes: HashMap<&'static str, HashMap<u64, u32>>,
}

impl<'a> StyleTable<'a> {
    pub fn new(original: &Node, edited: &'a Node) -> Self {
        Self { root: original.clone(), edited, formats: HashMap::new(), indexes: HashMap::new() }
    }

    /// The index of a cell format that is the original's `old`, with some aspects taken from the edited file's `new`.
    pub fn combine(&mut self, old: u32, new: u32, aspects: StyleAspects) -> u32 {
        if let Some(&known) = self.formats.get(&(old, new, aspects)) {
            return known;
        }
        let mut format = entry(&self.root, "cellXfs", old).cloned().unwrap_or_else(|| self.root.create("xf"));
        let source = entry(self.edited, "cellXfs", new).cloned().unwrap_or_default();
        self.take_aspects(&mut format, &source, |aspect| aspects.contains(aspect));
        if aspects.contains(StyleAspects::NAMED_STYLE) {
            format.set("xfId", self.named_style(source.number("xfId").unwrap_or_default()));
            format.assign("quotePrefix", source.attribute("quotePrefix").filter(|value| value != "0"));
        }
        let index = self.add("cellXfs", format);
        self.formats.insert((old, new, aspects), index);
        index
    }

    fn take_aspects(&mut self, format: &mut Node, source: &Node, is_taken: impl Fn(StyleAspects) -> bool) {
        if is_taken(StyleAspects::NUMBER_FORMAT) {
            format.set("numFmtId", self.number_format(source.number("numFmtId").unwrap_or_default()));
            format.set("applyNumberFormat", 1);
        }
        for (aspect, list, id, flag) in [
            (StyleAspects::FONT, "fonts", "fontId", "applyFont"),
            (StyleAspects::FILL, "fills", "fillId", "applyFill"),
            (StyleAspects::BORDER, "borders", "borderId", "applyBorder"),
        ] {
            if let Some(index) = is_taken(aspect).then(|| self.import(list, source.number(id).unwrap_or(0))).flatten() {
                format.set(id, index);
                format.set(flag, 1);
            }
        }
        for (aspect, name, flag) in [
            (StyleAspects::ALIGNMENT, "alignment", "applyAlignment"),
            (StyleAspects::PROTECTION, "protection", "applyProtection"),
        ] {
            if is_taken(aspect) {
                format.remove(name);
                format.set(flag, 1);
                if let Some(child) = source.child(name) {
                    format.insert(child.imported(self.edited, &self.root), FORMAT_ORDER);
                }
            }
        }
    }

    /// Copies an entry of one of the edited file's lists, such as `dxfs`, and returns its new index.
    pub fn import(&mut self, list: &'static str, index: u32) -> Option<u32> {
        let mut copy = entry(self.edited, list, index)?.imported(self.edited, &self.root);
        // The number format of a rule is spelt out, but its id must not mean another format in this file.
        if let Some(format) =
            copy.child_mut("numFmt").filter(|format| format.number("numFmtId") >= Some(FIRST_CUSTOM_FORMAT))
        {
            format.set("numFmtId", self.custom_format(&format.get("formatCode")));
        }
        Some(self.add(list, copy))
    }

    /// Adds an entry to a list, unless it has an equal one. Returns its index.
    fn add(&mut self, name: &'static str, entry: Node) -> u32 {
        // Every cell uses a list's first entry unless it says otherwise, so a new entry must not become the first.
        if self.root.list(name).is_empty() && name != "dxfs" {
            let defaults = self.edited.list(name).iter().take(if name == "fills" { 2 } else { 1 });
            let defaults = Vec::from_iter(defaults.map(|entry| entry.imported(self.edited, &self.root)));
            self.root.ensure(name, ORDER).children = defaults;
        }
        let list = self.root.ensure(name, ORDER);
        // The normal form leaves out the flags that say which aspects of a format apply.
        let key = |entry: &Node| {
            let flags = entry.attribute_names().filter(|name| name.starts_with("apply") && entry.get(name) != "0");
            entry.normal_form(name).hash.wrapping_add(flags.map(crate::hash::hash).fold(0, u64::wrapping_add))
        };
        let existing =
            || list.children.iter().enumerate().rev().map(|(index, entry)| (key(entry), index as u32)).collect();
        let indexes = self.indexes.entry(name).or_insert_with(existing);
        *indexes.entry(key(&entry)).or_insert_with(|| {
            list.children.push(entry);
            list.set("count", list.children.len());
            list.children.len() as u32 - 1
        })
    }

    /// The id in the original of one of the edited file's number formats.
    fn number_format(&mut self, id: u32) -> u32 {
        let custom = self.edited.list("numFmts").iter().find(|format| format.number("numFmtId") == Some(id));
        custom.map_or(id, |format| self.custom_format(&format.get("formatCode")))
    }

    fn custom_format(&mut self, code: &str) -> u32 {
        let same = self.root.list("numFmts").iter().find(|format| format.get("formatCode") == code);
        if let Some(id) = same.and_then(|format| format.number("numFmtId")) {
            return id;
        }
        let ids = self.root.descendants().filter_map(|node| node.number("numFmtId"));
        let id = ids.map(|id| id.saturating_add(1)).fold(FIRST_CUSTOM_FORMAT, u32::max);
        let list = self.root.ensure("numFmts", ORDER);
        list.children.push(list.create("numFmt").with("numFmtId", id).with("formatCode", code));
        list.set("count", list.children.len());
        id
    }

    /// The index in the original of one of the edited file's named styles, which is copied if it is new.
    fn named_style(&mut self, index: u32) -> u32 {
        let named = self.edited.list("cellStyles").iter().find(|style| style.number("xfId") == Some(index));
        let Some((named, source)) = named.zip(entry(self.edited, "cellStyleXfs", index)) else { return 0 };
        if let Some(own) = self.root.list("cellStyles").iter().find(|own| own.get("name") == named.get("name")) {
            return own.number("xfId").unwrap_or_default();
        }
        let mut format = self.root.create("xf");
        self.take_aspects(&mut format, source, |_| true);
        let index = self.root.list("cellStyleXfs").len() as u32;
        let style = named.imported(self.edited, &self.root).with("xfId", index);
        for (name, entry) in [("cellStyleXfs", format), ("cellStyles", style)] {
            let list = self.root.ensure(name, ORDER);
            list.children.push(entry);
            list.set("count", list.children.len());
        }
        index
    }
}

pub fn entry<'a>(styles: &'a Node, list: &str, index: u32) -> Option<&'a Node> {
    styles.list(list).get(index as usize)
}
