//! The Python programs that the benchmark times.

use std::{collections::BTreeMap, fs, path::Path};

use crate::support::in_checkout;

pub const INPUT: &str = "orders.csv";

pub struct Job {
    pub name: String,
    /// Successive rounds cycle through these programs.
    pub programs: Vec<Program>,
}

#[derive(Clone)]
pub struct Program {
    pub code: String,
    pub input: Option<Vec<u8>>,
}

impl Program {
    pub fn new(code: impl Into<String>) -> Self {
        Self { code: code.into(), input: None }
    }

    pub fn at(path: impl AsRef<Path>) -> Self {
        let code = fs::read_to_string(in_checkout("benches/runs/programs").join(path)).unwrap();
        Self { input: code.contains(INPUT).then(orders), code }
    }
}

pub fn orders() -> Vec<u8> {
    fs::read(in_checkout("examples/sales").join(INPUT)).unwrap()
}

impl Job {
    pub fn print() -> Self {
        Self { name: "print(1)".into(), programs: vec![Program::new("print(1)")] }
    }

    pub fn tables() -> Self {
        Self::in_directory("pandas on 500 rows", "tables")
    }

    pub fn charts() -> Self {
        Self::in_directory("pandas with a chart", "charts")
    }

    /// The programs of a JSON Lines file, as one job for each value of the `library` field. Each line has `code`.
    pub fn by_library(path: &Path) -> Vec<Self> {
        let mut libraries = BTreeMap::<_, Vec<_>>::new();
        // Programs that call `eval` would need a capability.
        for line in fs::read_to_string(path).unwrap().lines().filter(|line| !line.contains("eval(")) {
            let entry: serde_json::Value = serde_json::from_str(line).unwrap();
            let library = entry["library"].as_str().unwrap_or("other").to_lowercase();
            libraries.entry(library).or_default().push(Program::new(entry["code"].as_str().unwrap()));
        }
        libraries.into_iter().map(|(name, programs)| Self { name, programs }).collect()
    }

    /// Picks up to `count` programs at even intervals.
    pub fn sample(&self, count: usize) -> Self {
        let count = count.min(self.programs.len());
        let programs = (0..count).map(|index| self.programs[index * self.programs.len() / count].clone()).collect();
        Self { name: format!("{} (corpus)", self.name), programs }
    }

    fn in_directory(name: &str, directory: &str) -> Self {
        let entries = fs::read_dir(in_checkout("benches/runs/programs").join(directory)).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        Self { name: name.into(), programs: paths.iter().map(Program::at).collect() }
    }
}
