//! Recognises a table that a script split into several files, and checks that every row went somewhere.

use std::{borrow::Cow, collections::HashMap};

use anvil_protocol::{Dialect, DiffFile, Split, SplitFile};
use serde::{Deserialize, Serialize};

use crate::{
    hash::hash,
    limits::MAX_FILE_BYTES,
    model::{Row, Sheet},
    read::{Document, RawFile, set_decimal_mark},
};

const LISTED_MISSING_ROWS: usize = 100;

#[derive(Deserialize, Serialize)]
pub struct SplitRequest {
    pub input: DiffFile,
    /// The new tables that may hold its rows.
    pub outputs: Vec<DiffFile>,
    /// What the user said about how the files are written: the input, then the outputs.
    pub dialects: [Dialect; 2],
}

/// `None` unless two or more outputs each hold a different share of the rows of one of the input's sheets.
///
/// `content` is called for the input's bytes and then for each output's, except for a file above [`MAX_FILE_BYTES`].
pub fn find_split<E>(
    request: &SplitRequest,
    mut content: impl FnMut(&DiffFile) -> Result<Vec<u8>, E>,
) -> Result<Option<Split>, E> {
    let mut sheets_of = |file: &DiffFile, dialect| {
        let bytes = (file.size <= MAX_FILE_BYTES).then(|| content(file).map(Cow::Owned)).transpose()?;
        let Ok(Document::Table(mut workbook, csv_dialect)) = RawFile::new(file, file, bytes, dialect).parse().document
        else {
            return Ok(Vec::new());
        };
        csv_dialect.inspect(|csv_dialect| set_decimal_mark(&mut workbook, csv_dialect, None));
        Ok(workbook.sheets)
    };
    let input = sheets_of(&request.input, &request.dialects[0])?;
    let mut tallies: Vec<_> = input.iter().filter_map(Tally::new).collect();
    for output in &request.outputs {
        if let [sheet] = &sheets_of(output, &request.dialects[1])?[..] {
            tallies.iter_mut().any(|tally| tally.add(&output.name, sheet));
        }
    }
    Ok(tallies.into_iter().find_map(|tally| tally.finish(&request.input.name)))
}

/// Counts where the rows of one sheet of the input went.
struct Tally<'a> {
    sheet: &'a Sheet,
    header: Row<'a>,
    /// The input's columns that the outputs have, with the hash of each one's header. The first output decides.
    columns: Vec<(u32, u64)>,
    /// For each row's hash, how often it is in the input and how often in the outputs.
    counts: HashMap<u64, [u64; 2]>,
    files: Vec<SplitFile>,
}

impl<'a> Tally<'a> {
    fn new(sheet: &'a Sheet) -> Option<Self> {
        Some(Self { sheet, header: sheet.header()?, columns: Vec::new(), counts: HashMap::new(), files: Vec::new() })
    }

    /// Returns false, and counts nothing, unless most of the output's rows are from this sheet.
    fn add(&mut self, name: &str, output: &Sheet) -> bool {
        let Some(header) = output.header() else { return false };
        let by_name: HashMap<_, _> = header.cells().map(|cell| (cell.value.loose_hash(), cell.at.column)).collect();
        if self.files.is_empty() {
            let names = self.header.cells().map(|cell| (cell.at.column, cell.value.loose_hash()));
            let shared: Vec<_> = names.filter(|(_, name)| by_name.contains_key(name)).collect();
            // A script may drop the column that it splits by, and no other.
            if shared.is_empty() || shared.len() + 1 < self.header.cells().len() {
                return false;
            }
            self.columns = shared;
            self.counts.clear();
            for (_, row) in self.input_rows() {
                self.counts.entry(row).or_default()[0] += 1;
            }
        }
        let Some(columns) = self.columns.iter().map(|(_, name)| by_name.get(name).copied()).collect::<Option<Vec<_>>>()
        else {
            return false;
        };
        let rows = row_hashes(output, header, &columns);
        let rows_new = rows.iter().filter(|(_, row)| !self.counts.contains_key(row)).count();
        let is_whole_copy = rows.len() as u64 >= self.counts.values().map(|counts| counts[0]).sum();
        if rows_new * 2 > rows.len() || is_whole_copy {
            return false;
        }
        for (_, row) in &rows {
            self.counts.entry(*row).and_modify(|counts| counts[1] += 1);
        }
        self.files.push(SplitFile { name: name.to_owned(), rows: rows.len() as u64, rows_new: rows_new as u64 });
        true
    }

    fn input_rows(&self) -> Vec<(u32, u64)> {
        row_hashes(self.sheet, self.header, &Vec::from_iter(self.columns.iter().map(|(column, _)| *column)))
    }

    fn finish(mut self, input: &str) -> Option<Split> {
        let rows = self.input_rows();
        let mut missing = Vec::new();
        for (number, row) in &rows {
            match self.counts.get_mut(row) {
                Some([_, unused]) if *unused > 0 => *unused -= 1,
                _ => missing.push(number + 1),
            }
        }
        let (rows, rows_missing) = (rows.len() as u64, missing.len() as u64);
        let rows_repeated = self.counts.values().map(|counts| counts[1]).sum();
        missing.truncate(LISTED_MISSING_ROWS);
        // Files that mostly repeat each other are versions of one extract.
        (self.files.len() >= 2 && rows_repeated * 2 < rows - rows_missing).then(|| Split {
            input: input.to_owned(),
            rows,
            files: self.files,
            rows_missing,
            missing,
            rows_repeated,
        })
    }
}

/// The number and the hash of each row below the header. A number that lost its leading zeros has another hash.
fn row_hashes(sheet: &Sheet, header: Row, columns: &[u32]) -> Vec<(u32, u64)> {
    let row_hash = |row: Row| {
        let values = columns.iter().map(|column| row.cell(*column).value);
        values.fold(0, |so_far, value| {
            hash((so_far, value.loose_hash(), value.number().map(|number| number.leading_zeros)))
        })
    };
    sheet.rows().filter(|row| row.number > header.number).map(|row| (row.number, row_hash(row))).collect()
}
