//! Carries over changes to a sheet's comments. Each comment has an entry in one part, and a box in a VML drawing.

use std::collections::{HashMap, HashSet};

use super::{
    references::commented_cell,
    sheet::{ORDER, SheetPatch, SheetSide},
    source::{linked_by, target_of},
    three_way::{Keys, ListChanges},
    xml::Node,
};
use crate::{
    error::{MergeError, ReadError},
    model::{Address, PartKind},
    read::xlsx::strings::unescape,
};

const VML: &str = r##"<xml xmlns:v="urn:schemas-microsoft-com:vml" xmlns:o="urn:schemas-microsoft-com:office:office"
    xmlns:x="urn:schemas-microsoft-com:office:excel"><o:shapelayout v:ext="edit"><o:idmap v:ext="edit" data="1"/>
    </o:shapelayout><v:shapetype id="_x0000_t202" coordsize="21600,21600" o:spt="202"
    path="m,l,21600r21600,l21600,xe"><v:stroke joinstyle="miter"/><v:path gradientshapeok="t" o:connecttype="rect"/>
    </v:shapetype></xml>"##;
const BOX: &str = r##"<v:shape type="#_x0000_t202" fillcolor="#ffffe1" o:insetmode="auto"><v:fill color2="#ffffe1"/>
    <v:shadow color="black" obscured="t"/><v:path o:connecttype="none"/><v:textbox><div/></v:textbox>
    <x:ClientData ObjectType="Note"><x:MoveWithCells/><x:SizeWithCells/><x:AutoFill>False</x:AutoFill><x:Row/>
    <x:Column/></x:ClientData></v:shape>"##;
const BOX_STYLE: &str = "position:absolute;width:144px;height:79px;visibility:hidden";
/// The shapes of the first block have ids above this.
const FIRST_SHAPE_ID: u32 = 1024;

/// The cell and the text. openpyxl keeps no more of a comment than that and its author.
fn key(comment: &Node) -> (String, String) {
    let runs = comment.list("text").iter().filter(|run| !run.is("rPh"));
    let text: String = runs.filter_map(|run| run.find("t")).map(|text| text.text()).collect();
    (comment.get("ref").into_owned(), unescape(&text).split_whitespace().collect::<Vec<_>>().join(" "))
}

fn comments_of(side: &SheetSide) -> Result<Node, ReadError> {
    side.source.xml(target_of(&side.xml.links, "comments").unwrap_or_default())
}

impl SheetPatch<'_, '_> {
    pub(super) fn merge_comments(&mut self) -> Result<(), MergeError> {
        let (original, edited) = (comments_of(&self.old)?, comments_of(&self.new)?);
        let [old, new] = [(&self.old, &original), (&self.new, &edited)].map(|(side, root)| {
            let keys = |comment| Keys { written: key(comment), moved: side.moved(comment).as_ref().map(key) };
            Vec::from_iter(root.list("commentList").iter().map(keys))
        });
        let changes = ListChanges::between(&old, &new, self.may_remove);
        if !changes.is_empty() && (self.takes)(PartKind::Comment) {
            let added = changes.added.iter().filter_map(|&index| self.new.moved(&edited.list("commentList")[index]));
            let added = Vec::from_iter(added);
            // A cell has one comment at most.
            let cells = changes.removed.into_iter().map(|key| key.0).chain(added.iter().map(|comment| key(comment).0));
            self.remove_comments(&cells.collect())?;
            if !added.is_empty() {
                self.add_comments(&edited, &added)?;
                self.add_boxes(&added)?;
            }
        }
        if old.is_empty() { Ok(()) } else { self.drop_empty_parts() }
    }

    fn remove_comments(&mut self, cells: &HashSet<String>) -> Result<(), ReadError> {
        let is_removed = |node: &Node| {
            let in_box = node.child("ClientData").and_then(commented_cell).map(|at| at.to_string());
            cells.contains(in_box.as_deref().unwrap_or(&node.get("ref")))
        };
        let kinds = ["comments", "threadedComment", "vmlDrawing"];
        for link in self.old.xml.links.iter().filter(|link| kinds.contains(&link.kind.as_str())) {
            let remove = &mut |node: &mut Node| node.children.retain(|child| !is_removed(child));
            self.patch.editor.edit(&link.target, |root| root.visit_mut(remove))?;
        }
        Ok(())
    }

    /// `edited` is the root of the part that the comments come from.
    fn add_comments(&mut self, edited: &Node, added: &[Node]) -> Result<(), MergeError> {
        let editor = &mut self.patch.editor;
        let part = match (
            target_of(&self.old.xml.links, "comments"),
            self.new.xml.links.iter().find(|link| link.kind == "comments"),
        ) {
            (Some(part), _) => part.to_owned(),
            (None, Some(link)) => {
                let content_type = self.new.source.content_types.of(&link.target);
                let part = editor.add("xl/comments.xml", content_type, edited.shallow().to_part())?;
                editor.link(&self.target.part, link, &part)?;
                part
            }
            (None, None) => return Ok(()),
        };
        editor.edit(&part, |root| {
            const ORDER: &str = "authors commentList extLst";
            for comment in added {
                let author = comment.number("authorId").and_then(|index| edited.list("authors").get(index as usize));
                let name = author.map(Node::text).unwrap_or_default();
                let authors = root.ensure("authors", ORDER);
                let index = authors.children.iter().position(|author| author.text() == name).unwrap_or_else(|| {
                    authors.children.push(authors.create("author").with_text(&name));
                    authors.children.len() - 1
                });
                let comment = comment.imported(edited, root).with("authorId", index);
                root.ensure("commentList", ORDER).children.push(comment);
            }
        })?;
        Ok(())
    }

    /// Excel reads VML by its usual prefixes, which openpyxl does not use. So the boxes are written here.
    fn add_boxes(&mut self, added: &[Node]) -> Result<(), MergeError> {
        let Some((element, link)) = self.new.xml.root.child("legacyDrawing").zip(self.new.xml.link_of("legacyDrawing"))
        else {
            return Ok(());
        };
        let (template, edited) = (Node::parse(VML)?, self.new.source.xml(&link.target).unwrap_or_default());
        let part = match self.old.xml.link_of("legacyDrawing") {
            Some(own) => own.target.clone(),
            None => {
                let content_type = self.new.source.content_types.of(&link.target);
                let part = self.patch.editor.add("xl/drawings/vmldrawing.vml", content_type, template.to_part())?;
                let mut element = self.import(element);
                element.set_link(&self.patch.editor.link(&self.target.part, link, &part)?);
                self.target.root.insert(element, ORDER);
                part
            }
        };
        let sheet = self.new.index.map(|index| &self.new.moves.sheets[index]);
        let cell_of = |shape: &Node| sheet?.destination(commented_cell(shape.child("ClientData")?)?);
        let styles: HashMap<_, _> =
            edited.children.iter().filter_map(|shape| Some((cell_of(shape)?, shape.attribute("style")?))).collect();
        let model = Node::parse(BOX)?;
        self.patch.editor.edit(&part, |root| {
            if root.children.iter().all(|child| child.get("id") != "_x0000_t202") {
                root.children
                    .extend(template.child("shapetype").map(|shape_type| shape_type.imported(&template, root)));
            }
            let ids = root.children.iter().flat_map(|shape| [shape.get("id"), shape.get("o:spid")]);
            let last_id = ids.filter_map(|id| id.strip_prefix("_x0000_s")?.parse().ok()).fold(FIRST_SHAPE_ID, u32::max);
            for (at, id) in
                added.iter().filter_map(|comment| Address::parse(&comment.get("ref"))).zip(u64::from(last_id) + 1..)
            {
                let mut shape = model.imported(&template, root).with("id", format!("_x0000_s{id}"));
                shape.set("style", styles.get(&at).map_or(BOX_STYLE, |style| style));
                shape.visit_mut(&mut |node| match node.local_name() {
                    "Row" => node.set_text(&at.row.to_string()),
                    "Column" => node.set_text(&at.column.to_string()),
                    _ => {}
                });
                root.children.push(shape);
            }
        })?;
        Ok(())
    }

    /// Removes the parts that have lost their last comment.
    fn drop_empty_parts(&mut self) -> Result<(), MergeError> {
        let boxes = self.target.root.child("legacyDrawing").and_then(|element| linked_by(element, &self.old.xml.links));
        for link in &self.old.xml.links {
            let entry = match link.kind.as_str() {
                "comments" => "comment",
                "threadedComment" => "threadedComment",
                _ if boxes.is_some_and(|boxes| boxes.id == link.id) => "shape",
                _ => continue,
            };
            if self.patch.editor.is_part_changed(&link.target)
                && self.patch.editor.xml(&link.target)?.find(entry).is_none()
            {
                self.patch.editor.unlink(&self.target.part, &link.id)?;
                self.target.root.children.retain(|child| child.link() != link.id);
            }
        }
        Ok(())
    }
}
