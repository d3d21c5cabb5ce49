//! Carries over changes to pivot tables. openpyxl cannot create one, but a script can remove one or change its settings.

use super::{
    sheet::{SheetPatch, SheetSide},
    source::target_of,
    three_way::ThreeWay,
    xml::Node,
};
use crate::{
    error::{MergeError, ReadError},
    model::PartKind,
    read::package::Relationship,
};

struct PivotTable {
    link: Relationship,
    /// The name and the root of two parts: the table, and its source.
    parts: [(String, Node); 2],
}

impl PivotTable {
    fn all(side: &SheetSide) -> Result<Vec<Self>, ReadError> {
        let read = |link: &Relationship| {
            let links = side.source.package.relationships(&link.target)?;
            let source = target_of(&links, "pivotCacheDefinition").unwrap_or_default();
            let parts =
                [(link.target.clone(), side.source.xml(&link.target)?), (source.to_owned(), side.source.xml(source)?)];
            Ok(Self { link: link.clone(), parts })
        };
        side.xml.links.iter().filter(|link| link.kind == "pivotTable").map(read).collect()
    }

    fn namesake<'a>(&self, others: &'a [Self]) -> Option<&'a Self> {
        others.iter().find(|other| other.parts[0].1.get("name") == self.parts[0].1.get("name"))
    }
}

/// Only the settings that openpyxl is known to save as they were.
fn refresh_settings(root: &Node) -> Node {
    let mut settings = root.create(root.local_name());
    settings.assign("refreshOnLoad", root.attribute("refreshOnLoad"));
    settings.children.extend(root.child("cacheSource").cloned());
    settings
}

impl SheetPatch<'_, '_> {
    fn has_several_pivot_sources(&self) -> bool {
        self.old.source.links.iter().filter(|link| link.kind == "pivotCacheDefinition").count() > 1
    }

    pub(super) fn merge_pivot_tables(&mut self) -> Result<(), MergeError> {
        if !self.may_remove {
            return Ok(());
        }
        let (old, new) = (PivotTable::all(&self.old)?, PivotTable::all(&self.new)?);
        let baseline = self.baseline.as_ref().map(PivotTable::all).transpose()?;
        for own in &old {
            let Some(base) = baseline.as_ref().map_or(Some(own), |baseline| own.namesake(baseline)) else { continue };
            let Some(edited) = own.namesake(&new) else {
                if (self.takes)(PartKind::PivotTable) {
                    self.patch.editor.unlink(&self.target.part, &own.link.id)?;
                }
                continue;
            };
            // openpyxl can mix up the sources of several tables.
            let source = |table: &PivotTable| {
                table.parts[1].1.child("cacheSource").map(|source| source.normal_form("pivot").hash)
            };
            if baseline.is_none() && source(edited) != source(own) && self.has_several_pivot_sources() {
                continue;
            }
            for ((part, _), (before, after)) in own.parts.iter().zip(base.parts.iter().zip(&edited.parts)) {
                let roots = [&before.1, &after.1]
                    .map(|root| if baseline.is_some() { root.clone() } else { refresh_settings(root) });
                // The id only links the table to its source.
                let roots = roots.map(|root| root.with("cacheId", 0));
                if roots[0].normal_form("pivot").hash != roots[1].normal_form("pivot").hash
                    && (self.takes)(PartKind::PivotTable)
                {
                    self.patch.editor.edit(part, |root| {
                        ThreeWay { roots: [&after.1, &root.shallow()], is_removal: &|_| true }.merge(
                            "pivot",
                            root,
                            roots.each_ref(),
                        );
                    })?;
                }
            }
        }
        Ok(())
    }
}
