//! Runs the mutation test on each public workbook.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use rayon::prelude::*;

use crate::{
    support::mutation::{Outcome, excuses, mutate_everywhere},
    workbooks_in,
};

pub fn measure(directory: &Path) -> bool {
    let paths = workbooks_in(&directory.join("workbooks"));
    // For each place: how many mutations were reported, and a description of each that was not.
    let mut places = BTreeMap::<String, (usize, Vec<String>)>::new();
    let mutate = |path: &PathBuf| {
        let name = path.file_name().unwrap().to_str().unwrap();
        let outcomes = mutate_everywhere(name, &fs::read(path).unwrap(), 1).into_iter();
        Vec::from_iter(outcomes.map(|outcome| Outcome { action: format!("{name}: {}", outcome.action), ..outcome }))
    };
    for outcome in paths.par_iter().with_max_len(1).flat_map_iter(mutate).collect::<Vec<_>>() {
        let (reported, unreported) = places.entry(outcome.place).or_default();
        *reported += usize::from(outcome.is_reported);
        unreported.extend((!outcome.is_reported).then_some(outcome.action));
    }
    let (mut reported, mut equivalent, mut missed) = (0, 0, 0);
    for (place, (count, unreported)) in &places {
        reported += count;
        // An attribute that may be left out must still be reported when it is altered.
        let is_compared = places.get(place.trim_end_matches("/remove")).is_some_and(|(count, _)| *count > 0);
        if excuses::is_indirect(place) && is_compared {
            equivalent += unreported.len();
        } else if let Some(first) = unreported.first() {
            missed += unreported.len();
            println!("{place}: {} of {} unreported, such as {first}", unreported.len(), unreported.len() + count);
        }
    }
    println!(
        "{} workbooks, {} places: {reported} mutations reported, {equivalent} unreported at indirect places, \
         {missed} missed",
        paths.len(),
        places.len()
    );
    missed == 0
}
