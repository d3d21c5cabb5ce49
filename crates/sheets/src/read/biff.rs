//! Counts the parts of an xls file, which calamine does not read. Record numbers are those of [MS-XLS].

use std::io::{Cursor, Read};

use super::Problem;
use crate::parts::{Part, Parts};

const OBJECT: u16 = 0x005D;
const MERGED_CELLS: u16 = 0x00E5;
const HYPERLINK: u16 = 0x01B8;
const VALIDATION: u16 = 0x01BE;

pub fn parts(bytes: &[u8]) -> Result<Parts, Problem> {
    let mut file = cfb::CompoundFile::open(Cursor::new(bytes)).map_err(Problem::damaged)?;
    // An xlsx file with a password is wrapped in the older container.
    if file.exists("EncryptedPackage") {
        return Err(Problem::Encrypted);
    }
    let (mut parts, mut stream) = (Parts::default(), Vec::new());
    if file.exists("_VBA_PROJECT_CUR") {
        parts.count(Part::Macros);
    }
    let name = if file.exists("Workbook") { "Workbook" } else { "Book" };
    file.open_stream(name).and_then(|mut records| records.read_to_end(&mut stream)).map_err(Problem::damaged)?;
    let mut rest = stream.as_slice();
    while let (Some(record), Some(length)) = (word(rest, 0), word(rest, 2))
        && let Some((body, next)) = rest[4..].split_at_checked(length.into())
    {
        match (record, word(body, 4)) {
            (OBJECT, Some(0x05)) => parts.count(Part::Chart),
            (OBJECT, Some(0x08)) => parts.count(Part::Image),
            (OBJECT, Some(0x19)) => parts.count(Part::Comment),
            // A group, or the arrow of a filter or a list.
            (OBJECT, Some(0x00 | 0x14)) => {}
            (OBJECT, _) => parts.count(Part::Shape),
            (MERGED_CELLS, _) => (0..body.len() / 8).for_each(|_| parts.count(Part::Merge)),
            (HYPERLINK, _) => parts.count(Part::Hyperlink),
            (VALIDATION, _) => parts.count(Part::Validation),
            _ => {}
        }
        rest = next;
    }
    Ok(parts)
}

fn word(bytes: &[u8], at: usize) -> Option<u16> {
    Some(u16::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}
