//! Writes edits into a CSV file. A row or a field that no edit touches keeps its bytes.

use csv_core::{ReadFieldResult, ReaderBuilder};
use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};

use super::cells::SheetCells;
use crate::{
    align::Mapping,
    error::MergeError,
    formula::SheetMove,
    read::{TextFormat, split_declaration},
};

/// The text of a CSV file, cut into rows as `read` numbers them.
pub struct Records<'a> {
    /// A line such as `sep=;`.
    declaration: &'a str,
    rows: Vec<Record<'a>>,
    delimiter: u8,
}

#[derive(Clone, Copy, Default)]
struct Record<'a> {
    text: &'a str,
    line_end: &'a str,
}

/// Finds where fields end, as the reader of the cells does.
struct Splitter(csv_core::Reader);

impl Splitter {
    fn new(delimiter: u8) -> Self {
        Self(ReaderBuilder::new().delimiter(delimiter).build())
    }

    /// Calls `visit` for each field of the record that `text` starts with, quotes included. Returns the record's length.
    fn split<'a>(&mut self, text: &'a str, mut visit: impl FnMut(&'a str)) -> usize {
        if text.is_empty() || text.starts_with(['\r', '\n']) {
            return 0;
        }
        self.0.reset();
        let (mut start, mut end, mut unquoted) = (0, 0, [0; 256]);
        while end < text.len() {
            let (result, length, _) = self.0.read_field(&text.as_bytes()[end..], &mut unquoted);
            end += length;
            if let ReadFieldResult::Field { record_end } = result {
                visit(&text[start..end - 1]);
                if record_end {
                    return end - 1;
                }
                start = end;
            }
        }
        visit(&text[start..]);
        end
    }

    fn fields<'a>(&mut self, record: &'a str) -> Vec<&'a str> {
        let mut fields = Vec::new();
        self.split(record, |field| fields.push(field));
        fields
    }
}

impl<'a> Records<'a> {
    pub fn new(text: &'a str, delimiter: u8) -> Self {
        let (declaration, mut rest) = text.split_at(text.len() - split_declaration(text.as_bytes()).1.len());
        let (mut rows, mut splitter) = (Vec::new(), Splitter::new(delimiter));
        while !rest.is_empty() {
            let (text, after) = rest.split_at(splitter.split(rest, |_| {}));
            let line_end;
            (line_end, rest) = after.split_at(if after.starts_with("\r\n") { 2 } else { after.len().min(1) });
            rows.push(Record { text, line_end });
        }
        Self { declaration, rows, delimiter }
    }

    /// Whether a row has not even a delimiter. pandas skips such a line.
    pub fn is_blank_line(&self, row: u32) -> bool {
        self.rows.get(row as usize).is_some_and(|record| record.text.trim_matches(' ').is_empty())
    }

    /// The text of the merged file. `old_width` is the number of the original's columns.
    pub fn write(&self, cells: &SheetCells, moves: &SheetMove, old_width: u32) -> String {
        let mut splitter = Splitter::new(self.delimiter);
        let is_full = |fields: &Vec<&str>| fields.len() as u32 >= old_width;
        let model = self.rows.iter().rev().map(|record| splitter.fields(record.text)).find(is_full).unwrap_or_default();
        let writer = RowWriter { records: self, cells, columns: &moves.columns, old_width, model };
        let usual_end = self.rows.first().map(|record| record.line_end).filter(|end| !end.is_empty()).unwrap_or("\n");
        let kept = (self.rows.len() as u32).checked_sub(1).and_then(|last| moves.rows.slots.span(&(0..=last)));
        let has_same_columns = moves.columns.is_identity() && cells.expected.width <= old_width;
        let (mut text, mut line_end) = (self.declaration.to_owned(), "");
        for row in 0..kept.map_or(0, |rows| rows.end() + 1).max(cells.expected.height) {
            text.push_str(line_end);
            let record = moves.rows.origin(row).and_then(|origin| self.rows.get(origin as usize));
            let is_untouched = has_same_columns && cells.patches.range((row, 0)..=(row, u32::MAX)).next().is_none();
            match record {
                Some(record) if is_untouched => text.push_str(record.text),
                _ => writer.write(row, record.map(|record| splitter.fields(record.text)).as_deref(), &mut text),
            }
            line_end = record.map(|record| record.line_end).filter(|end| !end.is_empty()).unwrap_or(usual_end);
        }
        if self.rows.last().is_none_or(|record| !record.line_end.is_empty()) {
            text.push_str(line_end);
        }
        text
    }
}

struct RowWriter<'a> {
    records: &'a Records<'a>,
    cells: &'a SheetCells,
    columns: &'a Mapping,
    old_width: u32,
    /// The fields of the original's last full row. A new row is quoted like it.
    model: Vec<&'a str>,
}

impl RowWriter<'_> {
    /// `fields` are those that the row has in the original, if it is there.
    fn write(&self, row: u32, fields: Option<&[&str]>, text: &mut String) {
        let (values, peers) = (self.cells.expected.row(row), fields.unwrap_or(&self.model));
        let places = (0..peers.len() as u32).filter_map(|old| self.columns.destination(old));
        // A row that had all columns gets all columns. A title keeps its length.
        let least = if peers.len() as u32 >= self.old_width { self.cells.expected.width } else { 0 };
        let width =
            values.cells().map(|cell| cell.at.column).chain(places).map(|column| column + 1).fold(least, u32::max);
        for column in 0..width {
            text.extend((column > 0).then_some(char::from(self.records.delimiter)));
            let peer = self.columns.origin(column).and_then(|origin| peers.get(origin as usize));
            if !self.cells.patches.contains_key(&(row, column)) {
                text.push_str(peer.filter(|_| fields.is_some()).unwrap_or(&""));
                continue;
            }
            let is_all_quoted = || !peers.is_empty() && peers.iter().all(|peer| peer.starts_with('"'));
            let is_needlessly_quoted = |peer: &&str| {
                peer.strip_prefix('"')
                    .and_then(|peer| peer.strip_suffix('"'))
                    .is_some_and(|inner| !self.needs_quotes(inner))
            };
            let value = values.cell(column).value.text;
            if self.needs_quotes(value) || peer.is_some_and(is_needlessly_quoted) || is_all_quoted() {
                text.extend(["\"", &value.replace('"', "\"\""), "\""]);
            } else {
                text.push_str(value);
            }
        }
    }

    fn needs_quotes(&self, value: &str) -> bool {
        value.contains([char::from(self.records.delimiter), '"', '\r', '\n'])
    }
}

/// The bytes of a text in the encoding of `format`, with its byte-order mark.
pub fn encode(text: &str, format: &TextFormat) -> Result<Vec<u8>, MergeError> {
    let text = [if format.has_bom { "\u{feff}" } else { "" }, text].concat();
    let encoding: &'static Encoding = format.encoding;
    // encoding_rs does not write UTF-16.
    Ok(match encoding {
        _ if encoding == UTF_8 => text.into_bytes(),
        _ if encoding == UTF_16LE => text.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        _ if encoding == UTF_16BE => text.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        _ => match encoding.encode(&text) {
            (bytes, _, false) => bytes.into_owned(),
            _ => return Err(MergeError::Unencodable(encoding.name())),
        },
    })
}
