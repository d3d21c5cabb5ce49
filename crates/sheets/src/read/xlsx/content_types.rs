//! The list in which a package declares the type of each part. Excel refuses a part whose type is not what it expects.

use std::collections::HashMap;

use crate::{
    error::ReadError,
    read::{
        package::{Package, normalize_name},
        xml::Node,
    },
};

/// The types of relationship whose name is also in the content type of the part that they lead to.
const CHECKED_KINDS: &str = "worksheet chartsheet styles sharedStrings theme drawing vmlDrawing chart table comments \
    pivotTable pivotCacheDefinition pivotCacheRecords externalLink connections vbaProject image core-properties \
    extended-properties custom-properties relationships";
/// The end of a workbook's content type, and the only extension under which Excel opens that type.
const EXTENSIONS: [(&str, &str); 4] = [
    ("spreadsheetml.sheet.main+xml", "xlsx"),
    ("sheet.macroenabled.main+xml", "xlsm"),
    ("spreadsheetml.template.main+xml", "xltx"),
    ("template.macroenabled.main+xml", "xltm"),
];

/// The keys are in lower case.
#[derive(Default)]
pub struct ContentTypes {
    by_part: HashMap<String, String>,
    by_extension: HashMap<String, String>,
}

impl ContentTypes {
    pub fn read(package: &Package) -> Result<Self, ReadError> {
        let mut types = Self::default();
        package.walk("[Content_Types].xml", |node| {
            let (map, key, tag) = match node {
                Node::Open("Override", tag) => (&mut types.by_part, "PartName", tag),
                Node::Open("Default", tag) => (&mut types.by_extension, "Extension", tag),
                _ => return Ok(()),
            };
            map.insert(normalize_name(&tag.text(key)), tag.text("ContentType"));
            Ok(())
        })?;
        Ok(types)
    }

    pub fn of(&self, part: &str) -> &str {
        let by_extension = || self.by_extension.get(part.rsplit('.').next()?);
        self.by_part.get(part).or_else(by_extension).map_or("", String::as_str)
    }

    /// Whether a part has a type, and one that suits the kind of relationship that leads to it.
    pub fn fits(&self, part: &str, kind: &str) -> bool {
        let is_checked = CHECKED_KINDS.split(' ').any(|checked| checked == kind);
        let content_type = self.of(part).to_lowercase();
        !content_type.is_empty() && (!is_checked || content_type.contains(&kind.to_lowercase()))
    }

    /// If Excel will not open the workbook `main_part` from a file with this extension, a sentence that says why.
    pub fn extension_mismatch(&self, main_part: &str, extension: &str) -> Option<String> {
        let is_judged = EXTENSIONS.iter().any(|(_, known)| *known == extension);
        match EXTENSIONS.iter().find(|(end, _)| self.of(main_part).to_lowercase().ends_with(end)) {
            Some((_, right)) if *right == extension || !is_judged => None,
            Some((_, right)) => {
                Some(format!("it has the content of an {right} file, but its name ends in .{extension}"))
            }
            None => Some("its content type is not that of a workbook".to_owned()),
        }
    }
}
