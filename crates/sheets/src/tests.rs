//! Property tests of the diff, on random tables with random changes, and of how it reads formulas and dates.

use std::{collections::BTreeMap, convert::Infallible};

use anvil_policy::Fingerprint;
use anvil_protocol::{Cell, Dialect, Diff, DiffFile, DiffSummary};
use proptest::{prelude::*, sample::Index, test_runner::RngSeed};

use crate::{
    CompareRequest, PairedBy, compare, formula, hash,
    model::{Address, DateOrder, WrittenDate, column_index},
};

pub(crate) type Grid = Vec<Vec<String>>;
/// The text of each non-empty cell, by row and column, counting from 0.
type Cells = BTreeMap<(u32, u32), String>;

fn diff(old: &Grid, new: &Grid) -> Diff {
    let csv = |grid: &Grid| grid.iter().map(|row| row.join(",") + "\n").collect::<String>().into_bytes();
    let file = |name: &str, grid| {
        let (size, sha256) = Fingerprint::of(csv(grid).as_slice()).unwrap().finish();
        DiffFile { name: name.into(), size, sha256, ..DiffFile::default() }
    };
    let dialect = Dialect { delimiter: ",".into(), ..Dialect::default() };
    let request = CompareRequest {
        old: vec![file("old.csv", old)],
        new: file("new.csv", new),
        paired_by: PairedBy::Named,
        dialects: [dialect.clone(), dialect],
        max_listed_bytes: usize::MAX,
    };
    let content = |file: &DiffFile| Ok::<_, Infallible>(csv(if file.name == "old.csv" { old } else { new }));
    compare(&request, content).unwrap().unwrap().diff
}

fn cells(grid: &Grid) -> Cells {
    let all =
        grid.iter().zip(0..).flat_map(|(row, y)| row.iter().zip(0..).map(move |(text, x)| ((y, x), text.clone())));
    all.filter(|(_, text)| !text.is_empty()).collect()
}

fn position(cell: &Cell) -> (u32, u32) {
    let Address { column, row } = Address::parse(&cell.address).unwrap();
    (row, column)
}

/// Maps each old position to its new one, or to `None` if it was removed. `changes` are the reported additions,
/// removals and moves. All other positions fill the remaining places in order.
fn destinations(length: u32, changes: Vec<(Option<u32>, Option<u32>)>) -> BTreeMap<u32, Option<u32>> {
    let stated: BTreeMap<_, _> = changes.iter().filter_map(|(old, new)| Some(((*old)?, *new))).collect();
    let mut free = (0..).filter(|new| changes.iter().all(|change| change.1 != Some(*new)));
    (0..length).map(|old| (old, stated.get(&old).copied().unwrap_or_else(|| free.next()))).collect()
}

/// Applies a diff to the old cells, using only what the diff reports. Also checks each old value that the diff shows.
fn patched(mut old: Cells, diff: &Diff) -> Cells {
    let sheet = &diff.sheets[0];
    let edits = || sheet.edits.iter().flat_map(|group| &group.cells);
    let listed = |change: &'static str| {
        let in_rows = sheet.rows.iter().filter(move |row| row.change == change).flat_map(|row| &row.cells);
        in_rows
            .chain(sheet.columns.iter().filter(move |column| column.change == change).flat_map(|column| &column.cells))
    };
    let gone: Vec<_> = listed("removed").chain(edits().map(|edit| &edit.old)).collect();
    gone.iter().for_each(|cell| assert_eq!(old.get(&position(cell)).map_or("", |text| text), cell.value));
    gone.iter().for_each(|cell| drop(old.remove(&position(cell))));

    let rows = sheet.rows.iter().flat_map(|row| {
        (row.row - 1..row.row - 1 + row.count)
            .map(|at| if row.change == "added" { (None, Some(at)) } else { (Some(at), None) })
    });
    let moves =
        sheet.moves.iter().flat_map(|run| (0..run.count).map(|at| (Some(run.old - 1 + at), Some(run.new - 1 + at))));
    let columns = sheet.columns.iter().flat_map(|column| {
        let at = |letters: &str, offset| column_index(letters).map(|first| first + offset);
        (0..column.count).map(move |offset| (at(&column.old, offset), at(&column.new, offset)))
    });
    let (rows, columns) = (destinations(400, rows.chain(moves).collect()), destinations(20, columns.collect()));
    let mut new: Cells =
        old.into_iter().map(|((y, x), text)| ((rows[&y].unwrap(), columns[&x].unwrap()), text)).collect();
    new.extend(listed("added").chain(edits().map(|edit| &edit.new)).map(|cell| (position(cell), cell.value.clone())));
    new.retain(|_, text| !text.is_empty());
    new
}

#[derive(Clone, Debug)]
pub(crate) enum Change {
    Edit(Index, Index, String),
    InsertRow(Index, Vec<String>),
    RemoveRow(Index),
    MoveRow(Index, Index),
    Sort(Index),
    InsertColumn(Index, String),
    RemoveColumn(Index),
    MoveColumn(Index, Index),
}

pub(crate) fn change(grid: &mut Grid, change: Change) {
    let (height, width) = (grid.len(), grid[0].len());
    match change {
        Change::Edit(y, x, text) => grid[y.index(height)][x.index(width)] = text,
        Change::InsertRow(y, row) => grid.insert(y.index(height + 1), row.into_iter().cycle().take(width).collect()),
        Change::RemoveRow(y) if height > 1 => drop(grid.remove(y.index(height))),
        Change::MoveRow(from, to) => {
            let row = grid.remove(from.index(height));
            grid.insert(to.index(height), row);
        }
        Change::Sort(x) => grid[1..].sort_by_key(|row| row[x.index(width)].clone()),
        Change::InsertColumn(x, text) => grid.iter_mut().for_each(|row| row.insert(x.index(width + 1), text.clone())),
        Change::RemoveColumn(x) if width > 1 => grid.iter_mut().for_each(|row| drop(row.remove(x.index(width)))),
        Change::MoveColumn(from, to) => grid.iter_mut().for_each(|row| {
            let text = row.remove(from.index(width));
            row.insert(to.index(width), text);
        }),
        Change::RemoveRow(_) | Change::RemoveColumn(_) => {}
    }
}

/// A random table with a header. Column `x` draws from `values[x]` different values.
pub(crate) fn tables_and_changes() -> impl Strategy<Value = (Grid, Vec<Change>)> {
    let alphabets = prop::sample::select(vec!["[ab]", "[ab]?", "[abAB 01]{0,2}", "[a-z]{3}", "(x|[0-9]{1,3})?"]);
    (alphabets, 1..7usize, prop_oneof![1..8usize, 1..200usize]).prop_flat_map(|(text, width, height)| {
        let at = any::<Index>;
        let change = prop_oneof![
            8 => (at(), at(), text).prop_map(|(y, x, text)| Change::Edit(y, x, text)),
            4 => (at(), prop::collection::vec(text, 1..7)).prop_map(|(y, row)| Change::InsertRow(y, row)),
            1 => at().prop_map(|y| Change::InsertRow(y, vec![String::new()])),
            4 => at().prop_map(Change::RemoveRow),
            1 => (at(), at()).prop_map(|(from, to)| Change::MoveRow(from, to)),
            1 => at().prop_map(Change::Sort),
            1 => (at(), text).prop_map(|(x, text)| Change::InsertColumn(x, text)),
            1 => at().prop_map(Change::RemoveColumn),
            1 => (at(), at()).prop_map(|(from, to)| Change::MoveColumn(from, to)),
        ];
        (prop::collection::vec(prop::collection::vec(text, width), height), prop::collection::vec(change, 0..10))
    })
}

/// A header, and rows whose columns each have one of `values` values.
fn table(seed: u64, height: usize, values: &[u64]) -> Grid {
    let text = |y: usize, x: usize| match y {
        0 => format!("column {x}"),
        _ => format!("v{}", hash::hash((seed, y, x)) % values[x]),
    };
    (0..=height).map(|y| (0..values.len()).map(|x| text(y, x)).collect()).collect()
}

#[test]
fn the_new_file_is_read_in_the_code_page_of_the_candidate_that_is_chosen() {
    let files = BTreeMap::from([
        ("russian.csv", b"a,b\n7,\xcf\xf0\xe8\xe2\xe5\xf2\n8,\xcc\xee\xf1\xea\xe2\xe0\n".as_slice()),
        ("german.csv", b"k,v\n1,M\xfcller\n2,K\xf6ln\n"),
        // By itself, this file is guessed to be in windows-1250.
        ("new.csv", b"k,v\n1,n\xe9\n"),
    ]);
    let file = |name: &str| DiffFile { name: name.into(), ..DiffFile::default() };
    for candidates in [["russian.csv", "german.csv"], ["german.csv", "russian.csv"]] {
        let request = CompareRequest {
            old: candidates.map(file).into(),
            new: file("new.csv"),
            paired_by: PairedBy::SimilarName,
            dialects: Default::default(),
            max_listed_bytes: usize::MAX,
        };
        let best = compare(&request, |file| Ok::<_, Infallible>(files[file.name.as_str()].to_vec())).unwrap().unwrap();
        assert_eq!(candidates[best.old_index], "german.csv");
        assert_eq!(best.diff.new.dialect, "comma-separated, windows-1252, LF line ends");
    }
}

pub(crate) fn config(cases: u32) -> ProptestConfig {
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(5), failure_persistence: None, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(config(3000))]

    #[test]
    fn applying_a_diff_to_the_old_grid_gives_the_new_one((old, changes) in tables_and_changes()) {
        let mut new = old.clone();
        changes.into_iter().for_each(|each| change(&mut new, each));
        let diff = diff(&old, &new);
        prop_assert_eq!(patched(cells(&old), &diff), cells(&new));
        prop_assert!(!diff.same || cells(&old) == cells(&new));
    }
}

proptest! {
    #![proptest_config(config(60))]

    #[test]
    fn edits_among_few_distinct_values_are_edits(seed: u64, values in prop::collection::vec(2..6u64, 1..7)) {
        let old = table(seed, 2000, &values);
        let mut new = old.clone();
        for edit in 0..20 {
            let (y, x) = (1 + edit * 100 + hash::hash((seed, edit)) as usize % 100, edit % values.len());
            new[y][x] = if old[y][x] == "v0" { "v1" } else { "v0" }.into();
        }
        prop_assert_eq!(diff(&old, &new).summary, DiffSummary { cells_changed: 20, ..DiffSummary::default() });
    }

    #[test]
    fn counts_are_exact_whatever_else_changed(seed: u64, is_sorted: bool, is_column_rewritten: bool, height in 100..3000usize) {
        let values = [u64::MAX, 3, 1000, 50, u64::MAX, 2];
        let (old, unrelated) = (table(seed, height, &values), table(seed ^ 1, height, &values));
        let (mut new, mut expected) = (vec![old[0].clone()], DiffSummary::default());
        for (y, row) in old.iter().enumerate().skip(1) {
            let (roll, mut row) = (hash::hash((seed, y)) % 50, row.clone());
            if roll == 0 {
                expected.rows_removed += 1;
                continue;
            }
            if roll == 1 {
                new.push(unrelated[y].clone());
                expected.rows_added += 1;
            }
            if (2..7).contains(&roll) {
                row[[0, 1, 3, 4, 5][roll as usize - 2]] = format!("edit {y}");
                expected.cells_changed += 1;
            }
            if is_column_rewritten {
                row[2] = format!("new {y}");
                expected.cells_changed += 1;
            }
            new.push(row);
        }
        if is_sorted {
            new[1..].sort_by_key(|row| row[3].clone());
        }
        let diff = diff(&old, &new);
        prop_assert_eq!(DiffSummary { rows_moved: 0, ..diff.summary }, expected);
        let notes = &diff.sheets[0].notes;
        prop_assert_eq!(notes.iter().filter(|note| note.contains("sorted by column D")).count(), usize::from(is_sorted));
        prop_assert_eq!(notes.len(), usize::from(is_sorted));
    }

    #[test]
    fn sorting_or_filtering_repeated_rows_edits_nothing(seed: u64, values in prop::collection::vec(2..5u64, 1..4)) {
        let old = table(seed, 1500, &values);
        let (mut sorted, mut filtered) = (old.clone(), old.clone());
        sorted[1..].sort();
        filtered.retain(|row| row[0] != "v0");
        prop_assert_eq!(DiffSummary { rows_moved: 0, ..diff(&old, &sorted).summary }, DiffSummary::default());
        let rows_removed = (old.len() - filtered.len()) as u64;
        prop_assert_eq!(diff(&old, &filtered).summary, DiffSummary { rows_removed, ..DiffSummary::default() });
    }
}

proptest! {
    #![proptest_config(config(5000))]

    #[test]
    fn any_text_can_be_cut_into_tokens_and_checked(text in r#"([A-C1$!:'"\[\]#(){},;+<= é.|]|SUM\(|#REF!|1E){0,14}"#) {
        prop_assert_eq!(String::from_iter(formula::tokens(&text).map(|token| token.text)), text.as_str());
        let doubled = format!("({text}");
        let is_valid = |text: &str| formula::why_broken(text, |_| true).is_none();
        prop_assert!(!(is_valid(&text) && is_valid(&doubled)));
    }

    #[test]
    fn a_formula_copied_away_and_back_is_the_same(
        text in r"(\$?[A-C]\$?[1-9](:\$?[A-C]\$?[1-9])?\+|'Q1'!B2\*|A:\$C,|LOG10\(){1,6}",
        column in 0..16_384u32,
        row in 0..1_048_576u32,
    ) {
        let (home, away) = (Address { column: 5, row: 5 }, Address { column, row });
        prop_assert_eq!(formula::shifted(&formula::shifted(&text, home, away), away, home), text);
    }

    #[test]
    fn a_date_reads_the_same_however_it_is_written(days in 0..36_000i64) {
        let date = jiff::civil::date(1930, 1, 1) + jiff::Span::new().days(days);
        for (format, order) in [
            ("%Y-%m-%d", DateOrder::MonthFirst),
            ("%d/%m/%Y", DateOrder::DayFirst),
            ("%-m/%-d/%y 12:00 AM", DateOrder::MonthFirst),
            ("%-d.%-m.%Y 00:00", DateOrder::MonthFirst),
            ("%d-%b-%y", DateOrder::MonthFirst),
            ("%B %-d, %Y", DateOrder::DayFirst),
        ] {
            let text = date.strftime(format).to_string();
            prop_assert_eq!(WrittenDate::parse(&text).and_then(|written| written.read(order)), Some(date.into()), "{}", text);
        }
    }
}
