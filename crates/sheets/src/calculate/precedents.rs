//! Finds what a formula reads, and whether Anvil can calculate it, from its text alone.

use std::{cell::RefCell, collections::HashMap, rc::Rc};

use super::{Reason, engine};
use crate::{
    formula::{Reference, TokenKind, function_name, lacks_prefix, references, tokens},
    model::{Address, Area, LAST_ROW, Part, PartKind, Workbook},
};

/// The functions on which the engine has been checked: against Excel's stored results in public workbooks
/// (benches/review), or in tests/fixtures/formula-results.tsv.
const PROVEN: &str = include_str!("proven_functions.txt");
const VOLATILE: [&str; 5] = ["NOW", "TODAY", "RAND", "RANDBETWEEN", "RANDARRAY"];
/// A formula that reaches more areas than this through names is taken to read any cell.
const MAX_AREAS: usize = 4096;

#[derive(Clone, Default)]
pub struct Precedents {
    /// Each area with the index of its sheet.
    pub areas: Vec<(usize, Area)>,
    /// It may also read other cells, as `INDIRECT` does.
    pub reads_anywhere: bool,
    /// It depends on what a name or a table stands for, or on which rows are hidden.
    pub uses_definitions: bool,
    /// It calls `SUBTOTAL` or `AGGREGATE`.
    pub is_subtotal: bool,
    /// Why it is never calculated.
    pub obstacle: Option<Reason>,
    /// Why its result counts only if it can be checked against a stored one.
    pub doubt: Option<Reason>,
}

/// What the names in a workbook's formulas stand for. Every key is in lower case.
pub struct Definitions<'a> {
    pub sheets: HashMap<String, usize>,
    /// By their scope, which is a sheet or else the whole workbook, and their name.
    pub names: HashMap<(Option<usize>, String), &'a Part>,
    pub tables: HashMap<String, Table<'a>>,
    name_precedents: RefCell<HashMap<(usize, String), Rc<Precedents>>>,
    /// What each function adds to the precedents of a formula that calls it.
    functions: RefCell<HashMap<String, Rc<Precedents>>>,
}

pub struct Table<'a> {
    pub part: &'a Part,
    pub sheet: usize,
    pub area: Area,
    pub columns: Vec<&'a str>,
}

impl<'a> Definitions<'a> {
    pub fn of(workbook: &'a Workbook) -> Self {
        let names = workbook.parts.of(PartKind::Name).iter();
        let tables = workbook.parts.of(PartKind::Table).iter().filter_map(|part| {
            let columns = part.content.list("tableColumns").iter().map(|column| column.get("name")).collect();
            Some((
                part.label.to_lowercase(),
                Table { part, sheet: part.sheet?, area: Area::parse(&part.anchor)?, columns },
            ))
        });
        Self {
            sheets: workbook.sheets.iter().map(|sheet| sheet.name.to_lowercase()).zip(0..).collect(),
            names: names.map(|name| ((name.sheet, name.label.to_lowercase()), name)).collect(),
            tables: tables.collect(),
            name_precedents: RefCell::default(),
            functions: RefCell::default(),
        }
    }

    pub fn precedents(&self, formula: &str, sheet: usize, at: Address) -> Precedents {
        let mut found = Precedents::default();
        // For each open parenthesis: the token before it, and how many areas had been found by then.
        let mut calls = Vec::new();
        let mut previous = "";
        for token in tokens(formula) {
            match &token.kind {
                TokenKind::Reference(reference) => self.add_reference(reference, sheet, &mut found),
                TokenKind::Function => found.extend(&self.of_function(token.text)),
                TokenKind::Name => self.add_name(token.text, sheet, at, &mut found),
                TokenKind::Bracketed => self.add_table(token.text, at, &mut found),
                TokenKind::Symbol => match token.text {
                    ":" => found.reads_anywhere = true,
                    "(" => calls.push((previous, found.areas.len())),
                    ")" => {
                        calls.pop().into_iter().for_each(|(function, first)| found.resize_sum_range(function, first))
                    }
                    _ => {}
                },
                _ => {}
            }
            previous = token.text;
        }
        found
    }

    fn add_reference(&self, reference: &Reference, home: usize, found: &mut Precedents) {
        let name = reference.sheet.as_ref();
        match name.map_or(Some(home), |name| self.sheets.get(&name.to_lowercase()).copied()) {
            Some(sheet) => found.areas.push((sheet, reference.area())),
            None if reference.is_in_other_workbook() => found.obstacle = Some(Reason::OtherFile),
            None => {
                found.reads_anywhere = true;
                if name.is_some_and(|name| name.contains(':')) {
                    found.obstacle = Some(Reason::unsupported("a range of sheets"));
                }
            }
        }
    }

    fn of_function(&self, text: &str) -> Rc<Precedents> {
        let describe = || {
            let name = function_name(text);
            let is_subtotal = matches!(name.as_str(), "SUBTOTAL" | "AGGREGATE");
            let obstacle = match name.as_str() {
                name if VOLATILE.contains(&name) => Some(Reason::Volatile),
                _ if lacks_prefix(text) => Some(Reason::Unparsable),
                name => (!engine::implements(text)).then(|| Reason::unsupported(name)),
            };
            let is_defined = self.names.contains_key(&(None, text.to_lowercase()));
            Rc::new(Precedents {
                areas: Vec::new(),
                reads_anywhere: is_defined || matches!(name.as_str(), "INDIRECT" | "OFFSET" | "TABLE" | "ANCHORARRAY"),
                uses_definitions: is_subtotal,
                is_subtotal,
                obstacle,
                doubt: PROVEN.split_whitespace().all(|proven| proven != name).then(|| Reason::Unproven(name.into())),
            })
        };
        self.functions.borrow_mut().entry(text.to_owned()).or_insert_with(describe).clone()
    }

    fn add_name(&self, text: &str, home: usize, at: Address, found: &mut Precedents) {
        let name = text.to_lowercase();
        if matches!(name.as_str(), "true" | "false") || name.starts_with("_xlpm.") {
            return;
        }
        if self.tables.contains_key(&name) {
            return self.add_table(text, at, found);
        }
        found.uses_definitions = true;
        let (scope, name) = name.rsplit_once('!').unwrap_or(("", &name));
        let scope = self.sheets.get(scope.trim_matches('\'')).copied().unwrap_or(home);
        let defined = [Some(scope), None].into_iter().find_map(|scope| self.names.get(&(scope, name.to_owned())));
        // Excel has names of its own, such as `_xleta.SUM`, that Anvil does not know.
        let Some(defined) = defined else { return found.doubt = Some(Reason::Unproven("an undefined name".into())) };
        let key = (scope, name.to_owned());
        let known = self.name_precedents.borrow().get(&key).cloned();
        let of_name = known.unwrap_or_else(|| {
            // A name that is met again while it is being resolved refers to itself.
            let circular = Precedents { obstacle: Some(Reason::Circular), ..Precedents::default() };
            self.name_precedents.borrow_mut().insert(key.clone(), Rc::new(circular));
            let of_name = Rc::new(self.of_defined_name(&defined.content.text, scope, at));
            self.name_precedents.borrow_mut().insert(key, of_name.clone());
            of_name
        });
        found.extend(&of_name);
    }

    fn of_defined_name(&self, formula: &str, scope: usize, at: Address) -> Precedents {
        let mut found = self.precedents(formula, scope, at);
        let is_relative = |reference: Reference| {
            [reference.rows, reference.columns].iter().flatten().any(|span| span.is_absolute.contains(&false))
        };
        // Such a name stands for different cells in each formula that uses it.
        if references(formula).any(is_relative) || formula.contains("#This Row") {
            (found.reads_anywhere, found.obstacle) =
                (true, Some(Reason::unsupported("a name with a relative reference")));
        }
        found
    }

    /// `text` is a table's name, or a reference such as `Sales[[#This Row],[Price]:[Cost]]`.
    fn add_table(&self, text: &str, at: Address, found: &mut Precedents) {
        found.uses_definitions = true;
        let mut pieces = text.split(['[', ']']);
        let Some(table) = pieces.next().and_then(|name| self.tables.get(&name.to_lowercase())) else {
            found.obstacle = Some(if text.contains('!') { Reason::OtherFile } else { Reason::unsupported(text) });
            return found.reads_anywhere |= !text.contains('!');
        };
        let mut area = table.area;
        if text.contains("[#This Row]") {
            (area.first.row, area.last.row) = (at.row, at.row);
        }
        let names = pieces.filter(|piece| !(piece.trim_matches([',', ':', ' ']).is_empty() || piece.starts_with('#')));
        let offset = |name| table.columns.iter().position(|column| column.eq_ignore_ascii_case(name));
        let offsets: Option<Vec<_>> = names.map(offset).collect();
        if let Some((first, last)) = offsets.iter().flatten().min().zip(offsets.iter().flatten().max()) {
            (area.first.column, area.last.column) =
                (area.first.column + *first as u32, area.first.column + *last as u32);
        }
        found.areas.push((table.sheet, area));
    }
}

impl Precedents {
    fn extend(&mut self, other: &Self) {
        let fits = self.areas.len() + other.areas.len() <= MAX_AREAS;
        self.areas.extend(other.areas.iter().filter(|_| fits));
        self.reads_anywhere |= other.reads_anywhere || !fits;
        self.uses_definitions |= other.uses_definitions;
        self.is_subtotal |= other.is_subtotal;
        self.obstacle = self.obstacle.take().or(other.obstacle.clone());
        self.doubt = self.doubt.take().or(other.doubt.clone());
    }

    /// `SUMIF(A2:A9, "x", B2)` adds up `B2:B9`. `first` is the index of the call's first area.
    fn resize_sum_range(&mut self, function: &str, first: usize) {
        if ["SUMIF", "AVERAGEIF"].iter().any(|name| name.eq_ignore_ascii_case(function))
            && let [(_, tested), .., (_, summed)] = &mut self.areas[first..]
        {
            summed.last.row = summed.last.row.max(summed.first.row + tested.height() - 1).min(LAST_ROW);
            summed.last.column = summed.last.column.max(summed.first.column + tested.width() - 1);
        }
    }
}
