//! Counts the parts of an xls file, which calamine does not read. Record and object numbers are from [MS-XLS].

use std::io::{Cursor, Read};

use crate::{
    error::ReadError,
    model::{PartKind, Parts},
};

const OBJECT: u16 = 0x005D;
const MERGED_CELLS: u16 = 0x00E5;
const HYPERLINK: u16 = 0x01B8;
const VALIDATION: u16 = 0x01BE;

pub fn count_parts(bytes: &[u8]) -> Result<Parts, ReadError> {
    let mut file = cfb::CompoundFile::open(Cursor::new(bytes)).map_err(ReadError::damaged)?;
    // A password-protected xlsx file is wrapped in the same container as xls.
    if file.exists("EncryptedPackage") {
        return Err(ReadError::Encrypted);
    }
    let mut parts = Parts::default();
    if file.exists("_VBA_PROJECT_CUR") {
        parts.add_one(PartKind::Macros);
    }
    let name = if file.exists("Workbook") { "Workbook" } else { "Book" };
    let mut stream = Vec::new();
    file.open_stream(name).and_then(|mut records| records.read_to_end(&mut stream)).map_err(ReadError::damaged)?;
    let mut rest = stream.as_slice();
    // A record is a 16-bit type, a 16-bit length, and a body. An object's own type is at offset 4 of its body.
    while let (Some(record), Some(length)) = (u16_at(rest, 0), u16_at(rest, 2))
        && let Some((body, next)) = rest[4..].split_at_checked(length.into())
    {
        match (record, u16_at(body, 4)) {
            (OBJECT, Some(0x05)) => parts.add_one(PartKind::Chart),
            (OBJECT, Some(0x08)) => parts.add_one(PartKind::Image),
            (OBJECT, Some(0x19)) => parts.add_one(PartKind::Comment),
            // A group of objects, or the drop-down arrow of a filter or a list.
            (OBJECT, Some(0x00 | 0x14)) => {}
            (OBJECT, _) => parts.add_one(PartKind::Shape),
            (MERGED_CELLS, _) => (0..body.len() / 8).for_each(|_| parts.add_one(PartKind::Merge)),
            (HYPERLINK, _) => parts.add_one(PartKind::Hyperlink),
            (VALIDATION, _) => parts.add_one(PartKind::Validation),
            _ => {}
        }
        rest = next;
    }
    Ok(parts)
}

fn u16_at(bytes: &[u8], offset: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(offset..)?.first_chunk()?))
}
