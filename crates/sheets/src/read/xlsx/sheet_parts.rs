//! Reads the XML of a workbook's sheets side by side. A sheet that two workbooks have in common is read only once.

use std::{
    collections::{HashMap, HashSet},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use rayon::prelude::*;

use super::{
    cells::{CellReader, SharedState},
    normal_form::TreeBuilder,
    splitting::PartSplitter,
    strings::CellText,
    styles::Styles,
};
use crate::{
    error::ReadError,
    model::{Area, CellBudget, Element, Parts, Sheet},
    read::{
        package::{Checksum, Package},
        xml::Node,
    },
};

/// All that one sheet's XML holds.
#[derive(Clone)]
pub struct SheetPart {
    /// It has no name yet.
    pub sheet: Sheet,
    /// What its rows and cells hold besides their content.
    pub parts: Parts,
    /// The XML around the cells.
    pub root: Option<Arc<Element>>,
    /// Whether a cell names a shared string that does not exist.
    pub lacks_strings: bool,
}

/// What reading a sheet depends on, besides its own XML.
pub struct Context<'a> {
    pub package: &'a Package<'a>,
    pub strings: &'a [CellText],
    pub styles: Arc<Styles>,
    pub is_1904: bool,
    /// The names of the parts for the strings, the styles and the theme.
    pub sources: [Option<&'a str>; 3],
}

/// Holds a sheet from when one workbook has read it until the other takes it. It is locked during the reading.
type Slot = Arc<Mutex<Option<SheetPart>>>;

/// The sheets that two files have in common. The default has none.
#[derive(Default)]
pub struct CommonSheets {
    checksums: HashSet<Checksum>,
    /// By the hashes of the sheet and of its context. A script could forge a zip file's checksum, but not these.
    slots: Mutex<HashMap<(String, Arc<str>), Slot>>,
}

impl CommonSheets {
    pub fn of(files: [&[u8]; 2]) -> Self {
        let [old, new] = files.map(|bytes| Package::open(bytes).map(|package| package.checksums()).unwrap_or_default());
        Self { checksums: &old & &new, slots: Mutex::default() }
    }

    /// `None` unless the other file has a part with the same checksum.
    fn hash(&self, package: &Package, part: &str) -> Option<String> {
        package.checksum(part).filter(|checksum| self.checksums.contains(checksum))?;
        package.sha256(part).ok()
    }
}

/// Returns a result for each of `names`.
pub fn read_all(context: &Context, names: &[&str], common: &CommonSheets) -> Result<Vec<SheetPart>, ReadError> {
    let hashes: Option<Vec<_>> = context
        .sources
        .iter()
        .map(|part| part.map_or(Some(String::new()), |part| common.hash(context.package, part)))
        .collect();
    let context_hash = hashes.map(|hashes| Arc::<str>::from(format!("{} {}", hashes.join(" "), context.is_1904)));
    let slot_of = |name: &str| {
        let key =
            context_hash.clone().and_then(|context_hash| Some((common.hash(context.package, name)?, context_hash)))?;
        Some(lock(&common.slots).entry(key).or_default().clone())
    };
    let budget = Mutex::new(CellBudget::default());
    let take_or_read = |name: &str, mut slot: Option<MutexGuard<Option<SheetPart>>>| {
        let part = match slot.as_mut().and_then(|slot| slot.take()) {
            Some(part) => part,
            None => {
                let budget_so_far = *lock(&budget);
                let part = read(context, name, budget_so_far)?;
                slot.iter_mut().for_each(|slot| **slot = Some(part.clone()));
                part
            }
        };
        lock(&budget).add_sheet(&part.sheet).map(|()| part)
    };
    // A sheet that the other workbook is reading just now is put off, so that this thread can read another meanwhile.
    let first_try = |name: &&str| match slot_of(name) {
        None => take_or_read(name, None).map(Ok),
        Some(slot) => {
            let read = slot.try_lock().ok().map(|held| take_or_read(name, Some(held))).transpose()?;
            Ok(read.ok_or(slot))
        }
    };
    let tried: Vec<Result<Result<SheetPart, Slot>, ReadError>> =
        names.par_iter().with_max_len(1).map(first_try).collect();
    let finish = |(name, tried): (&&str, Result<Result<_, Slot>, _>)| {
        tried?.or_else(|slot| take_or_read(name, Some(lock(&slot))))
    };
    names.iter().zip(tried).map(finish).collect()
}

fn read(context: &Context, name: &str, budget: CellBudget) -> Result<SheetPart, ReadError> {
    let mut shared = SharedState { strings: context.strings, is_1904: context.is_1904, budget, lacks_strings: false };
    let mut splitter = PartSplitter { styles: context.styles.clone(), ..PartSplitter::default() };
    let mut builder = TreeBuilder::default();
    let mut cells = CellReader::new(Sheet::default(), &mut shared, &mut splitter);
    let (mut is_in_cells, mut stated_end) = (false, None);
    context.package.walk(name, |node| {
        match node {
            Node::Open("sheetData", _) if builder.depth() == 1 => is_in_cells = true,
            Node::Close("sheetData") if is_in_cells => is_in_cells = false,
            _ if is_in_cells => cells.visit(&node)?,
            _ => builder.visit(&node)?,
        }
        match node {
            Node::Open("col", tag) => cells.set_column_style(tag),
            Node::Open("dimension", tag) => stated_end = Area::parse(&tag.text("ref")).map(|area| area.last),
            _ => {}
        }
        Ok(())
    })?;
    let mut sheet = cells.finish()?;
    sheet.stated_end = stated_end;
    Ok(SheetPart { sheet, parts: splitter.parts, root: builder.finished.pop(), lacks_strings: shared.lacks_strings })
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
