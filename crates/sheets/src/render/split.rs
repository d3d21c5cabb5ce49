//! Shows how a table was split into several files.

use anvil_protocol::Split;

use super::text::Tone;
use crate::wording::{Thousands, counted, visible};

const LISTED_ROWS: usize = 5;

/// A line for each file that a table was split into, after one that says whether every row went somewhere.
pub fn split_lines(split: &Split) -> Vec<(Tone, String)> {
    let files = counted(split.files.len() as u64, "file");
    let mut lines = vec![(Tone::Heading, format!("{} was split into {files}", visible(&split.input)))];
    if split.rows_missing > 0 {
        let numbers: Vec<_> = split.missing.iter().map(u32::to_string).collect();
        let listed = numbers[..numbers.len().min(LISTED_ROWS)].join(", ")
            + if numbers.len() > LISTED_ROWS { ", …" } else { "" };
        let missing = counted(split.rows_missing, "row is|rows are");
        lines.push((
            Tone::Warning,
            format!("! Of its {}, {missing} missing from them: row {listed}", counted(split.rows, "row")),
        ));
    }
    if split.rows_repeated > 0 {
        lines.push((
            Tone::Warning,
            format!("! {} written more than once", counted(split.rows_repeated, "row was|rows were")),
        ));
    }
    if lines.len() == 1 {
        lines.push((Tone::Plain, format!("Every row is in exactly one of them ({} in all)", Thousands(split.rows))));
    }
    lines.extend(split.files.iter().map(|file| {
        let line = format!("  {}: {}", visible(&file.name), counted(file.rows, "row"));
        match file.rows_new {
            0 => (Tone::Plain, line),
            new => (Tone::Warning, format!("{line}, of which {} new or changed", Thousands(new))),
        }
    }));
    lines
}
