//! Parses the files of a grid. A text file becomes a sheet with one line in each row.

use std::borrow::Cow;

use anvil_protocol::{Dialect, DiffFile};

use super::GridRequest;
use crate::{
    limits::MAX_FILE_BYTES,
    model::{Address, Cell, CellBudget, CellType, FileFormat, Parts, Sheet, Workbook},
    read::{Document, ParsedFile, RawFile},
};

pub struct GridFiles {
    pub(super) old: Option<Workbook>,
    pub(super) new: Workbook,
}

impl GridFiles {
    /// `content` is called for the old file's bytes and then for the new file's, unless a file is larger than
    /// [`MAX_FILE_BYTES`]. The inner error is a sentence that says why the files cannot be shown.
    pub fn read<E>(
        request: &GridRequest,
        mut content: impl FnMut(&DiffFile) -> Result<Vec<u8>, E>,
    ) -> Result<Result<Self, String>, E> {
        let mut bytes_of = |file: &DiffFile| (file.size <= MAX_FILE_BYTES).then(|| content(file)).transpose();
        let old_bytes = request.old.as_ref().map(&mut bytes_of).transpose()?.flatten();
        let new_bytes = bytes_of(&request.new)?;
        Ok(Self::parse(request, old_bytes, new_bytes.as_deref()))
    }

    fn parse(request: &GridRequest, old_bytes: Option<Vec<u8>>, new_bytes: Option<&[u8]>) -> Result<Self, String> {
        let GridRequest { old: old_info, new: info, dialects: [old_dialect, new_dialect], .. } = request;
        let Some(old_info) = old_info else {
            let new = RawFile::new(info, info, new_bytes.map(Cow::Borrowed), new_dialect).parse();
            return Ok(Self { old: None, new: into_workbook(new)? });
        };
        let mut old = RawFile::new(old_info, info, old_bytes.map(Cow::Owned), old_dialect).parse();
        let parse_new = |dialect: &Dialect| {
            let raw = RawFile::new(info, old_info, new_bytes.map(Cow::Borrowed), dialect);
            raw.parse_in(raw.encoding_to_match(&old))
        };
        let mut new = parse_new(new_dialect);
        // A merge writes a CSV file in the original's dialect, and does not detect it again. Detection can differ.
        if let Some((_, Some(own))) = old.table().filter(|_| new.info.dialect != info.dialect) {
            let (delimiter, encoding) = (char::from(own.delimiter).into(), own.text_format.encoding.name().to_owned());
            let like_original = parse_new(&Dialect { delimiter, encoding, ..Dialect::default() });
            if like_original.document.is_ok() {
                new = like_original;
            }
        }
        old.set_decimal_mark(&new);
        new.set_decimal_mark(&old);
        Ok(Self { old: Some(into_workbook(old)?), new: into_workbook(new)? })
    }
}

fn into_workbook(ParsedFile { info, document }: ParsedFile) -> Result<Workbook, String> {
    let text = match document? {
        Document::Table(workbook, _) => return Ok(workbook),
        Document::Text(text) => text,
        Document::Bytes => return Err(format!("{} is neither a table nor text, or is too large", info.name)),
    };
    let (mut sheet, mut budget) = (Sheet::default(), CellBudget::default());
    for (row, line) in (0..).zip(text.content.lines()) {
        let cell = Cell::new(Address { column: 0, row }, CellType::Text, line);
        sheet.push(cell, &mut budget).map_err(|error| format!("{} {error}", info.name))?;
        sheet.height = row + 1;
    }
    Ok(Workbook::new(FileFormat::Text, vec![sheet], Parts::default()))
}
