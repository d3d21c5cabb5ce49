//! Carries over the charts and images that a script added, changed, moved or removed.
//!
//! openpyxl redraws every chart in its own way, and drops what it cannot read. The baseline shows what it does to this
//! workbook. Without one, a chart counts as changed only if its type, its text or its data differs.

use std::{collections::HashSet, sync::Arc};

use sha2::{Digest, Sha256};

use super::{
    sheet::{ORDER, SheetPatch, SheetSide},
    source::linked_by,
    three_way::ThreeWay,
    xml::Node,
};
use crate::{
    error::{MergeError, ReadError},
    formula::Moves,
    model::{Element, Part, PartKind},
    read::{package::Relationship, xlsx::normal_form},
    wording::counted,
};

/// The children of an anchor that say where its object is.
const PLACE: [&str; 4] = ["from", "to", "pos", "ext"];

/// A chart or an image.
#[derive(Clone)]
struct Drawn {
    /// Its index in the drawing.
    index: usize,
    kind: PartKind,
    link: Relationship,
    /// False if it is in a group, or is of a newer kind. openpyxl keeps only plain objects.
    is_plain: bool,
    /// For a chart, its types. For an image, the hash of its bytes.
    identity: Vec<String>,
    text: String,
    formulas: Vec<String>,
    /// Hashes of its top left corner, and of its whole place.
    corner: u64,
    place: u64,
}

#[derive(Default)]
struct Drawing {
    part: String,
    root: Node,
    links: Vec<Relationship>,
    objects: Vec<Drawn>,
}

impl Drawing {
    fn of(side: &SheetSide) -> Result<Self, ReadError> {
        let Some(part) = side.xml.link_of("drawing").map(|link| link.target.clone()) else {
            return Ok(Self::default());
        };
        let (root, links) = (side.source.xml(&part)?, side.source.package.relationships(&part)?);
        let mut objects = Vec::new();
        for (index, anchor) in root.children.iter().enumerate() {
            let holders = anchor.descendants().filter(|node| node.is("chart") || node.is("blip"));
            let Some(link) = holders.filter_map(|node| linked_by(node, &links)).find(|link| !link.is_external) else {
                continue;
            };
            let bytes = side.source.package.bytes(&link.target)?;
            let kind = if link.kind == "image" { PartKind::Image } else { PartKind::Chart };
            let content = if kind == PartKind::Chart { normal_form::parse(&bytes)? } else { Arc::default() };
            let types = content.descendants().filter(|element| element.name.ends_with("Chart"));
            let mut identity = Vec::from_iter(types.map(|element| element.name.clone()));
            identity.extend((kind == PartKind::Image).then(|| hex::encode(Sha256::digest(&bytes))));
            identity.sort_unstable();
            let text = content.visible_text().split_whitespace().collect();
            let mut formulas = Vec::from_iter(Part { content, ..Part::default() }.formulas());
            formulas.sort_unstable();
            let hash = |names: &[&str]| {
                let children = anchor.children.iter().filter(|child| names.contains(&child.local_name()));
                Element::new("", Vec::new(), String::new(), children.map(|child| child.normal_form("anchor")).collect())
                    .hash
            };
            let is_plain = anchor.child("graphicFrame").or(anchor.child("pic")).is_some() && link.kind != "chartEx";
            let (link, corner, place) = (link.clone(), hash(&["from", "pos"]), hash(&PLACE));
            objects.push(Drawn { index, kind, link, is_plain, identity, text, formulas, corner, place });
        }
        Ok(Self { part, root, links, objects })
    }

    /// For each object of this drawing, the object of `other` that is a version of it.
    fn partners<'a>(&self, other: &'a Self) -> Vec<Option<&'a Drawn>> {
        let tests: [fn(&Drawn, &Drawn) -> bool; 5] = [
            |one, other| one.says_the_same_as(other) && one.corner == other.corner,
            Drawn::says_the_same_as,
            |one, other| one.kind == other.kind && one.corner == other.corner && one.formulas == other.formulas,
            |one, other| one.kind == other.kind && one.corner == other.corner && one.is_plain,
            |one, other| one.identity == other.identity && one.formulas == other.formulas,
        ];
        let mut partners = vec![None; self.objects.len()];
        let mut free = Vec::from_iter(&other.objects);
        for is_version in tests {
            for (object, partner) in self.objects.iter().zip(&mut partners).filter(|(_, partner)| partner.is_none()) {
                *partner = free.iter().position(|other| is_version(object, other)).map(|index| free.remove(index));
            }
        }
        partners
    }
}

impl Drawn {
    fn says_the_same_as(&self, other: &Self) -> bool {
        (&self.identity, &self.text, &self.formulas) == (&other.identity, &other.text, &other.formulas)
    }

    /// openpyxl converts other images to PNG, or drops them.
    fn is_saved_unchanged(&self) -> bool {
        [".png", ".jpg", ".jpeg", ".gif"].iter().any(|extension| self.link.target.ends_with(extension))
    }
}

/// What the script did to one of the original's objects.
enum Fate<'a> {
    Removed,
    Replaced(&'a Drawn),
    /// The baseline's chart, and the edited one.
    Changed([&'a Drawn; 2]),
    Moved(&'a Drawn),
}

impl SheetPatch<'_, '_> {
    pub(super) fn merge_drawing(&mut self) -> Result<(), MergeError> {
        let (old, new) = (Drawing::of(&self.old)?, Drawing::of(&self.new)?);
        let baseline = self.baseline.as_ref().filter(|_| self.may_remove).map(Drawing::of).transpose()?;
        let base = baseline.as_ref().unwrap_or(&old);
        let twins =
            baseline.as_ref().map_or_else(|| old.objects.iter().map(Some).collect(), |baseline| old.partners(baseline));
        let partners = base.partners(&new);
        let mut fates = Vec::new();
        for (object, twin) in old.objects.iter().zip(twins) {
            let Some(twin) = twin else { continue };
            let partner =
                base.objects.iter().position(|other| other.index == twin.index).and_then(|index| partners[index]);
            let found = match partner {
                Some(edited) => self.changes(twin, edited)?,
                None if self.may_remove && (baseline.is_some() || self.is_surely_removed(object, &old, &partners)) => {
                    vec![Fate::Removed]
                }
                None => Vec::new(),
            };
            fates.extend(found.into_iter().map(|fate| (object, fate)));
        }
        let paired: HashSet<_> = partners.iter().flatten().map(|object| object.index).collect();
        let mut added = Vec::from_iter(new.objects.iter().filter(|object| !paired.contains(&object.index)));
        fates.retain(|(object, _)| (self.takes)(object.kind));
        added.retain(|object| (self.takes)(object.kind));
        if fates.is_empty() && added.is_empty() {
            return Ok(());
        }
        self.rewrite_drawing([&old, &new], fates, added)
    }

    fn changes<'d>(&mut self, base: &'d Drawn, edited: &'d Drawn) -> Result<Vec<Fate<'d>>, MergeError> {
        let mut fates = Vec::new();
        if let Some(baseline) = self.baseline.as_ref().filter(|_| base.kind == PartKind::Chart) {
            if base.identity != edited.identity {
                return Ok(vec![Fate::Replaced(edited)]);
            }
            let is_changed = baseline.source.package.bytes(&base.link.target)?
                != self.new.source.package.bytes(&edited.link.target)?;
            fates.extend(is_changed.then_some(Fate::Changed([base, edited])));
        } else if !base.says_the_same_as(edited) && (base.kind == PartKind::Chart || base.is_saved_unchanged()) {
            return Ok(vec![Fate::Replaced(edited)]);
        } else if base.kind == PartKind::Chart
            && self.old.source.package.bytes(&base.link.target)?
                != self.new.source.package.bytes(&edited.link.target)?
        {
            let note = "charts keep the original's look, as an edit of it cannot be told from the library's redrawing";
            self.patch.notes.push(note.to_owned());
        }
        // On a sheet that is only a chart, the chart has no place of its own.
        fates.extend((base.place != edited.place && self.target.root.is("worksheet")).then_some(Fate::Moved(edited)));
        Ok(fates)
    }

    /// Decides without a baseline. openpyxl drops a whole drawing if it cannot read a shape in it, and every image if
    /// Pillow is not installed.
    fn is_surely_removed(&mut self, object: &Drawn, old: &Drawing, partners: &[Option<&Drawn>]) -> bool {
        let is_all_plain = old.objects.iter().filter(|object| object.is_plain).count() == old.root.children.len();
        let was_read = is_all_plain || partners.iter().any(Option::is_some);
        let has_images = || self.new.source.package.names().any(|name| name.contains("/media/"));
        let is_sure = was_read && (object.kind == PartKind::Chart || (object.is_saved_unchanged() && has_images()));
        if object.is_plain && !is_sure {
            let what = counted(1, object.kind.noun());
            self.patch
                .notes
                .push(format!("{what} that the edited file lacks was kept, as a library may have dropped it"));
        }
        object.is_plain && is_sure
    }

    fn rewrite_drawing(
        &mut self,
        [old, new]: [&Drawing; 2],
        fates: Vec<(&Drawn, Fate)>,
        added: Vec<&Drawn>,
    ) -> Result<(), MergeError> {
        let part = if old.part.is_empty() { self.add_drawing(new)? } else { old.part.clone() };
        let mut root = self.patch.editor.xml(&part)?;
        let mut removed = HashSet::new();
        for (object, fate) in fates {
            let own = match fate {
                Fate::Removed => {
                    removed.insert(object.index);
                    continue;
                }
                Fate::Changed(charts) => {
                    self.merge_chart(object, charts)?;
                    continue;
                }
                Fate::Replaced(edited) => {
                    let mut anchor = self.import_object(&part, &root, new, edited, &object.formulas)?;
                    if object.place == edited.place {
                        take_place(&mut anchor, &root.children[object.index]);
                    }
                    anchor
                }
                Fate::Moved(edited) => {
                    let (mut own, anchor) = (root.children[object.index].clone(), &new.root.children[edited.index]);
                    take_place(&mut own, self.new.moved(anchor).as_ref().unwrap_or(anchor));
                    own
                }
            };
            root.children[object.index] = own;
        }
        let mut indexes = 0..;
        root.children.retain(|_| indexes.next().is_some_and(|index| !removed.contains(&index)));
        for object in added {
            root.children.push(self.import_object(&part, &root, new, object, &[])?);
        }
        self.save_drawing(&part, root, old)
    }

    fn add_drawing(&mut self, new: &Drawing) -> Result<String, MergeError> {
        let (element, link) = (self.new.xml.root.child("drawing").zip(self.new.xml.link_of("drawing")))
            .ok_or(MergeError::NotCarried("drawing".to_owned()))?;
        let content_type = self.new.source.content_types.of(&new.part);
        let part = self.patch.editor.add(&new.part, content_type, new.root.shallow().to_part())?;
        let mut element = self.import(element);
        element.set_link(&self.patch.editor.link(&self.target.part, link, &part)?);
        self.target.root.remove("drawing");
        self.target.root.insert(element, ORDER);
        Ok(part)
    }

    /// Also unlinks what the drawing no longer shows.
    fn save_drawing(&mut self, part: &str, root: Node, old: &Drawing) -> Result<(), MergeError> {
        let [before, after] =
            [&old.root, &root].map(|root| HashSet::<_>::from_iter(root.descendants().map(Node::link)));
        for id in before.difference(&after).filter(|id| !id.is_empty()) {
            self.patch.editor.unlink(part, id)?;
        }
        if let Some(link) = self.old.xml.link_of("drawing").filter(|_| root.children.is_empty()) {
            self.patch.editor.unlink(&self.target.part, &link.id)?;
            self.target.root.remove("drawing");
        }
        Ok(self.patch.editor.edit(part, |own| *own = root.clone())?)
    }

    /// The anchor of an object of the edited file, for the drawing `part` with this `root`. Its `inherited` formulas
    /// came from the original, and so still have the original's coordinates.
    fn import_object(
        &mut self,
        part: &str,
        root: &Node,
        new: &Drawing,
        object: &Drawn,
        inherited: &[String],
    ) -> Result<Node, MergeError> {
        let anchor = &new.root.children[object.index];
        let mut anchor = self.new.moved(anchor).as_ref().unwrap_or(anchor).imported(&new.root, root);
        let ids = root.descendants().filter(|node| node.is("cNvPr")).filter_map(|node| node.number("id"));
        let mut last_id = u64::from(ids.max().unwrap_or(1));
        let mut failure = Ok(());
        anchor.visit_mut(&mut |node| {
            if node.is("cNvPr") {
                last_id += 1;
                node.set("id", last_id);
            }
            match linked_by(node, &new.links).map(|link| self.patch.editor.import(part, self.new.source, link)) {
                Some(Ok(id)) => node.set_link(&id),
                Some(Err(error)) => failure = Err(error),
                None => {}
            }
        });
        failure?;
        if object.kind == PartKind::Chart {
            let copy = self.patch.editor.copy_of(&object.link.target);
            let moves = [self.old.moves, self.new.moves];
            self.patch.editor.edit(&copy, |chart| move_chart_data(chart, inherited, moves))?;
        }
        Ok(anchor)
    }

    fn merge_chart(&mut self, own: &Drawn, [base, edited]: [&Drawn; 2]) -> Result<(), MergeError> {
        let Some(baseline) = &self.baseline else { return Ok(()) };
        let mut charts = [baseline.source.xml(&base.link.target)?, self.new.source.xml(&edited.link.target)?];
        for chart in &mut charts {
            move_chart_data(chart, &base.formulas, [self.old.moves, self.new.moves]);
        }
        self.patch.editor.edit(&own.link.target, |root| {
            ThreeWay { roots: [&charts[1], &root.shallow()], is_removal: &|_| true }.merge(
                "chart",
                root,
                charts.each_ref(),
            );
        })?;
        Ok(())
    }
}

/// `moves` lead to the merged file from the original, and from the edited file.
fn move_chart_data(chart: &mut Node, inherited: &[String], moves: [&Moves; 2]) {
    chart.visit_mut(&mut |node| {
        if node.is("f") {
            let is_own = !inherited.contains(&node.normal_form("chart").text);
            let moved = moves[usize::from(is_own)].formula(&node.text(), None).into_owned();
            node.set_text(&moved);
        }
    });
}

/// Gives an anchor the kind and the place of another.
fn take_place(anchor: &mut Node, other: &Node) {
    let mut moved = anchor.create(other.local_name());
    for name in anchor.attribute_names().filter(|name| name.starts_with("xmlns")) {
        moved.set(name, anchor.get(name));
    }
    moved.assign("editAs", other.attribute("editAs"));
    moved.children.extend(other.children.iter().filter(|child| PLACE.contains(&child.local_name())).cloned());
    moved.visit_mut(&mut |node| node.name = anchor.create(node.local_name()).name);
    moved.children.extend(anchor.children.drain(..).filter(|child| !PLACE.contains(&child.local_name())));
    *anchor = moved;
}
