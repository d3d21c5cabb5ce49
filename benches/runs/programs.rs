//! The Python programs that the benchmark times.

use std::{fs, path::Path};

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

    /// Picks `count` programs at even intervals from a JSON Lines file, in which each line has a `code` field.
    pub fn sample(path: &Path, count: usize) -> Self {
        let text = fs::read_to_string(path).unwrap();
        let program =
            |line| Program::new(serde_json::from_str::<serde_json::Value>(line).unwrap()["code"].as_str().unwrap());
        // Programs that call `eval` would need a capability.
        let lines: Vec<_> = text.lines().filter(|line| !line.contains("eval(")).collect();
        let programs = lines.iter().copied().step_by((lines.len() / count).max(1)).take(count).map(program).collect();
        Self { name: path.file_name().unwrap().to_string_lossy().into(), programs }
    }

    fn in_directory(name: &str, directory: &str) -> Self {
        let entries = fs::read_dir(in_checkout("benches/runs/programs").join(directory)).unwrap();
        let mut paths: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
        paths.sort();
        Self { name: name.into(), programs: paths.iter().map(Program::at).collect() }
    }
}
