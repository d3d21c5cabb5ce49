//! Carries over changes to a sheet's merged ranges, validation rules, conditional formats and hyperlinks.

use std::collections::HashSet;

use super::{
    sheet::{ORDER, SheetPatch, SheetSide},
    source::linked_by,
    styles,
    three_way::{Keys, ListChanges},
    xml::Node,
};
use crate::{
    error::MergeError,
    hash::hash,
    model::{Area, Element, PartKind},
};

/// What a list's entry means, as hashes.
type Key = [u64; 2];

impl SheetPatch<'_, '_> {
    pub(super) fn merge_lists(&mut self) -> Result<(), MergeError> {
        self.merge_merged_ranges()?;
        self.merge_validations();
        self.merge_conditional_formats();
        self.merge_hyperlinks()
    }

    /// The entries of the edited sheet that are to be added, after removing from the merged sheet those that are to go.
    fn remove_and_find_added(
        &mut self,
        (list, kind): (&str, PartKind),
        entries: [Vec<Node>; 2],
        key: impl Fn(&SheetSide, &Node) -> Key,
    ) -> Vec<Node> {
        let changes = self.find_changes(&entries, &key);
        if changes.is_empty() || !(self.takes)(kind) {
            return Vec::new();
        }
        if let Some(own) = self.target.root.child_mut(list) {
            own.children.retain(|entry| !changes.removed.contains(&key(&self.old, entry)));
        }
        self.added(&entries[1], &changes)
    }

    fn find_changes(&self, entries: &[Vec<Node>; 2], key: &impl Fn(&SheetSide, &Node) -> Key) -> ListChanges<Key> {
        let [old, new] = [(&self.old, &entries[0]), (&self.new, &entries[1])].map(|(side, entries)| {
            let keys =
                |entry| Keys { written: key(side, entry), moved: side.moved(entry).map(|moved| key(side, &moved)) };
            Vec::from_iter(entries.iter().map(keys))
        });
        ListChanges::between(&old, &new, self.may_remove)
    }

    fn added(&self, entries: &[Node], changes: &ListChanges<Key>) -> Vec<Node> {
        changes.added.iter().filter_map(|&index| Some(self.import(&self.new.moved(&entries[index])?))).collect()
    }

    fn entries(&self, list: &str) -> [Vec<Node>; 2] {
        [&self.old, &self.new].map(|side| side.xml.root.list(list).to_vec())
    }

    /// Adds entries to a list, and drops the list if it has become empty.
    fn extend(&mut self, list: &str, added: Vec<Node>) {
        let root = &mut self.target.root;
        if added.is_empty() && root.list(list).len() == self.old.xml.root.list(list).len() {
            return;
        }
        let own = root.ensure(list, ORDER);
        own.children.extend(added);
        own.recount();
        root.children.retain(|child| !(child.is(list) && child.children.is_empty()));
    }

    fn merge_merged_ranges(&mut self) -> Result<(), MergeError> {
        let area = |entry: &Node| Area::parse(&entry.get("ref"));
        let key = |_: &SheetSide, entry: &Node| [hash(area(entry)), 0];
        let added = self.remove_and_find_added(("mergeCells", PartKind::Merge), self.entries("mergeCells"), key);
        let kept = Vec::from_iter(self.target.root.list("mergeCells").iter().filter_map(area));
        if added.iter().filter_map(area).any(|new| kept.iter().any(|kept| kept.overlaps(new))) {
            return Err(MergeError::Unsupported("a new merged range overlaps one that has moved"));
        }
        self.extend("mergeCells", added);
        Ok(())
    }

    fn merge_validations(&mut self) {
        let key = |_: &SheetSide, rule: &Node| [rule.normal_form("dataValidations").hash, 0];
        let list = ("dataValidations", PartKind::Validation);
        let added = self.remove_and_find_added(list, self.entries(list.0), key);
        self.extend(list.0, added);
    }

    /// A range can have several rules, and each is an entry of its own here.
    fn merge_conditional_formats(&mut self) {
        const GROUP: &str = "conditionalFormatting";
        let alone = |group: &Node, rule: &Node| group.with_children(vec![rule.clone()]);
        let entries = [&self.old, &self.new].map(|side| {
            let groups = side.xml.root.children.iter().filter(|child| child.is(GROUP));
            groups
                .flat_map(|group| group.children.iter().filter(|rule| rule.is("cfRule")).map(|rule| alone(group, rule)))
                .collect()
        });
        // openpyxl keeps the list of formats in its order, but writes each in its own way.
        let [original, edited] = [self.old.source, self.new.source];
        let has_same_list =
            edited.is_from_openpyxl && edited.styles.list("dxfs").len() >= original.styles.list("dxfs").len();
        let formats = (has_same_list && self.may_remove).then_some(&edited.styles);
        let rule_key = |side: &SheetSide, group: &Node| rule_key(formats.unwrap_or(&side.source.styles), group);
        let changes = self.find_changes(&entries, &rule_key);
        if changes.is_empty() || !(self.takes)(PartKind::ConditionalFormat) {
            return;
        }
        let added = self.added(&entries[1], &changes);
        let root = &mut self.target.root;
        for group in root.children.iter_mut().filter(|child| child.is(GROUP)) {
            let shell = group.shallow();
            group.children.retain(|rule| !changes.removed.contains(&rule_key(&self.old, &alone(&shell, rule))));
        }
        root.children.retain(|child| !child.is(GROUP) || child.child("cfRule").is_some());
        let last_priority = root.descendants().filter_map(|rule| rule.number("priority")).max().unwrap_or_default();
        for mut group in added {
            for rule in &mut group.children {
                rule.set("priority", last_priority.saturating_add(rule.number("priority").unwrap_or(1)));
                rule.assign("dxfId", rule.number("dxfId").and_then(|index| self.patch.styles.import("dxfs", index)));
            }
            root.insert(group, ORDER);
        }
    }

    fn merge_hyperlinks(&mut self) -> Result<(), MergeError> {
        let [old, mut new] = self.entries("hyperlinks");
        let area = |link: &Node| Area::parse(&link.get("ref"));
        // openpyxl makes a link for each cell of a linked range.
        let ranges = old
            .iter()
            .filter_map(|link| Some((area(link).filter(|area| area.size() > 1)?, link_key(&self.old, link)[1])));
        let ranges = Vec::from_iter(ranges);
        for link in new.iter_mut().filter(|_| !ranges.is_empty()) {
            let (cell, target) = (area(link), link_key(&self.new, link)[1]);
            let is_source =
                |(range, own): &&(Area, u64)| cell.is_some_and(|cell| range.contains(cell.first)) && *own == target;
            ranges.iter().find(is_source).into_iter().for_each(|(range, _)| link.set("ref", range));
        }
        let mut added = self.remove_and_find_added(("hyperlinks", PartKind::Hyperlink), [old, new], link_key);
        for entry in &mut added {
            if let Some(link) = linked_by(entry, &self.new.xml.links) {
                entry.set_link(&self.patch.editor.import(&self.target.part, self.new.source, link)?);
            }
        }
        self.extend("hyperlinks", added);
        Ok(())
    }

    /// The address of a link that was removed must not stay in the file.
    pub(super) fn drop_unused_hyperlinks(&mut self) -> Result<(), MergeError> {
        let [before, after] = [&self.old.xml.root, &self.target.root]
            .map(|root| HashSet::<_>::from_iter(root.list("hyperlinks").iter().map(|link| link.link().into_owned())));
        for id in before.difference(&after).filter(|id| !id.is_empty()) {
            self.patch.editor.unlink(&self.target.part, id)?;
        }
        Ok(())
    }
}

/// `group` has one rule. openpyxl numbers rules and formats anew, and drops a rule's extensions.
fn rule_key(styles: &Node, group: &Node) -> Key {
    let mut group = group.clone();
    let mut format = Element::default().hash;
    for rule in &mut group.children {
        let entry = rule.number("dxfId").and_then(|index| styles::entry(styles, "dxfs", index));
        let meaning = entry.map(|entry| entry.normal_form("dxfs")).filter(|meaning| !meaning.is_empty());
        format = meaning.map_or(format, |meaning| meaning.hash);
        rule.unset("priority");
        rule.unset("dxfId");
        rule.remove("extLst");
    }
    [group.normal_form("worksheet").hash, format]
}

/// The first cell, and where the link leads.
fn link_key(side: &SheetSide, link: &Node) -> Key {
    let address = linked_by(link, &side.xml.links).map(|link| &link.target);
    let first = Area::parse(&link.get("ref")).map(|area| area.first);
    [hash(first), hash((address, link.get("location"), link.get("tooltip")))]
}
