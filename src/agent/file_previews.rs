//! Shows the model the start of each file, and tells the user exactly which of their data that is.

use std::path::Path;

use anvil_client::{ClientError, Inputs};
use anvil_sheets::{
    Preview, PreviewLimits,
    render::{counted, quoted},
};
use serde_json::{Value, json};

use super::transcript::estimate_tokens;

/// How much of the files is shown.
struct Size {
    previewed_files: usize,
    /// After the previewed files, this many more are given by name alone.
    named_files: usize,
    limits: PreviewLimits,
}

const fn size(files: [usize; 2], sheets: usize, rows: usize, columns: u32, characters: usize) -> Size {
    let limits = PreviewLimits { sheets, rows, columns, cells: 900, characters };
    Size { previewed_files: files[0], named_files: files[1], limits }
}

/// The largest that fits is used. Rows go before columns do, because code needs the headings most.
const SIZES: [Size; 8] = [
    size([10, 200], 5, 10, 30, 100),
    size([10, 100], 5, 6, 30, 60),
    size([10, 50], 5, 4, 30, 40),
    size([5, 30], 5, 2, 30, 30),
    size([3, 20], 3, 2, 15, 24),
    size([2, 10], 2, 1, 10, 16),
    size([1, 5], 1, 1, 5, 12),
    size([0, 3], 0, 0, 0, 0),
];

pub struct FilePreviews {
    previews: Vec<Preview>,
    /// The name of every file. The previewed ones come first.
    names: Vec<String>,
    named_files: usize,
}

impl FilePreviews {
    pub async fn read(files: &Inputs) -> Result<Self, ClientError> {
        let Size { previewed_files, named_files, limits } = SIZES[0];
        let names = files.names().map(ToString::to_string).collect();
        Ok(Self { previews: files.previews(previewed_files, limits).await?, names, named_files })
    }

    /// Shrinks the previews until they take at most `tokens`. They never grow again.
    pub fn fit(&mut self, tokens: usize) {
        for Size { previewed_files, named_files, limits } in SIZES {
            if estimate_tokens(&self.json()) <= tokens {
                return;
            }
            self.previews.truncate(previewed_files);
            self.previews.iter_mut().for_each(|preview| preview.truncate(limits));
            self.named_files = self.named_files.min(named_files);
        }
    }

    /// A table to give as an example. One in `output_directory` is a later version, so it is preferred.
    pub fn table(&self, output_directory: &str) -> Option<&Preview> {
        let tables = self.previews.iter().filter(|preview| !preview.sheets.is_empty());
        tables.min_by_key(|preview| !Path::new(&preview.file.name).starts_with(output_directory))
    }

    fn names_without_preview(&self) -> impl Iterator<Item = &String> {
        self.names.iter().skip(self.previews.len()).take(self.named_files)
    }

    /// One line of JSON, so that no cell's text can pass for the request.
    pub fn json(&self) -> String {
        let described = self.previews.iter().map(|Preview { file, error, sheet_count, sheets, lines, names }| {
            let sheets = sheets.iter().map(|sheet| {
                object([
                    ("name", json!(sheet.name)),
                    ("rows", json!(sheet.height)),
                    ("columns", json!(sheet.width)),
                    ("headings", sheet.headings().map(|(letters, heading)| (letters, heading.clone())).collect()),
                    ("numbered_rows", json!(sheet.rows)),
                    ("formulas", json!(sheet.formulas)),
                    ("tables", json!(sheet.tables)),
                ])
            });
            object([
                ("path", json!(file.name)),
                ("dialect", json!(file.dialect)),
                ("error", json!(error)),
                ("sheet_count", json!(sheet_count)),
                ("sheets", sheets.collect()),
                ("defined_names", json!(names)),
                ("first_lines", json!(lines)),
            ])
        });
        let named = self.names_without_preview().map(|name| json!({ "path": name }));
        let unnamed = self.names.len().saturating_sub(self.previews.len() + self.named_files);
        let unnamed = (unnamed > 0).then(|| json!({ "more_files": unnamed }));
        Value::from_iter(described.chain(named).chain(unnamed)).to_string()
    }

    /// Lists for the user everything that `json` holds.
    pub fn disclosure(&self) -> impl Iterator<Item = String> {
        let files = self.previews.iter().map(|Preview { file, sheets, lines, names, .. }| {
            let ranges = sheets.iter().filter_map(|sheet| match sheet.name.as_str() {
                "" => Some(format!("cells {}", sheet.range()?)),
                name => Some(format!("cells {} of {}", sheet.range()?, quoted(name))),
            });
            let lines = (!lines.is_empty()).then(|| format!("lines 1 to {}", lines.len()));
            let formulas = sheets.iter().map(|sheet| sheet.formulas.len()).sum();
            let tables = sheets.iter().map(|sheet| sheet.tables.len()).sum();
            let counts = [
                (formulas, "formula and its result|formulas and their results"),
                (tables, "table's name and range|tables' names and ranges"),
                (names.len(), "defined name"),
            ];
            let counts = counts.into_iter().filter(|(count, _)| *count > 0);
            let counts = counts.map(|(count, noun)| counted(count as u64, noun));
            let parts = Vec::from_iter(ranges.chain(lines).chain(counts)).join(", ");
            format!("{}: {}", file.name, if parts.is_empty() { "its name alone" } else { &parts })
        });
        let others = self.names_without_preview().count() as u64;
        files.chain((others > 0).then(|| format!("the names of {}", counted(others, "more file"))))
    }
}

/// Leaves out the fields that are empty.
fn object<const N: usize>(fields: [(&str, Value); N]) -> Value {
    Value::from_iter(
        fields.into_iter().filter(|(_, value)| ![json!(""), json!([]), json!({}), json!(0)].contains(value)),
    )
}
