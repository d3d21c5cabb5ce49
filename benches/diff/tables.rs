//! Generates two versions of a large table.

use std::{
    fs::File,
    io::{BufWriter, Write},
    path::Path,
};

use serde_json::{Value, json};

/// A linear congruential generator, so that every run of the benchmark uses the same tables.
struct Random(u64);

impl Random {
    fn below(&mut self, end: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.0 >> 33) % end
    }

    fn cell(&mut self, column: usize) -> String {
        match column {
            0 => format!("C{:06}", self.below(50_000)),
            1 => format!("2024-{:02}-{:02}", 1 + self.below(12), 1 + self.below(28)),
            2 => ["north", "south", "east", "west"][self.below(4) as usize].to_owned(),
            3 => format!("item {}", self.below(2000)),
            4 => (1 + self.below(20)).to_string(),
            5 | 6 => format!("{}.{:02}", self.below(1000), self.below(100)),
            7 => ["yes", "no"][self.below(2) as usize].to_owned(),
            8 => format!("user{}@example.com", self.below(20_000)),
            _ => self.below(1_000_000).to_string(),
        }
    }
}

/// Writes `old.csv` and `new.csv`. The new file has 1% of the cells edited, one row in a thousand removed, and as many
/// added. Returns the summary that a correct diff has.
pub fn write_pair(directory: &Path, rows: u64) -> Value {
    let [mut old, mut new] =
        ["old.csv", "new.csv"].map(|name| BufWriter::new(File::create(directory.join(name)).unwrap()));
    let (mut random, mut edits) = (Random(rows), 0);
    for file in [&mut old, &mut new] {
        writeln!(file, "customer,date,region,item,quantity,price,cost,paid,email,reference").unwrap();
    }
    let (mut removed, mut added) = (0, 0);
    for number in 0..rows {
        if number % 1000 == 0 {
            (removed, added) = (random.below(1000), random.below(1000));
        }
        if number % 1000 == added {
            writeln!(new, "{}", (0..10).map(|column| random.cell(column)).collect::<Vec<_>>().join(",")).unwrap();
        }
        let mut row: Vec<_> = (0..10).map(|column| random.cell(column)).collect();
        writeln!(old, "{}", row.join(",")).unwrap();
        if number % 1000 != removed {
            for (column, cell) in row.iter_mut().enumerate() {
                if random.below(100) == 0 {
                    *cell = std::iter::repeat_with(|| random.cell(column)).find(|edited| edited != cell).unwrap();
                    edits += 1;
                }
            }
            writeln!(new, "{}", row.join(",")).unwrap();
        }
    }
    json!({"cells_changed": edits, "rows_added": rows / 1000, "rows_removed": rows / 1000, "rows_moved": 0})
}
