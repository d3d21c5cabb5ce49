//! Merges edited files into their originals, for the `Merge` call and for a run that asks for it.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, PoisonError},
};

use anvil_inspector::{Comparison, Differ, FileSource, Merging};
use anvil_policy::Megabytes;
use anvil_protocol::DiffFile;
use anvil_sheets::{MAX_FILE_BYTES, Selection};
use bytes::Bytes;

use crate::{execution::internal_run, workers::Pool};

/// Like `Differ::compare_outputs`, but merges. Also returns each merged file. Baselines are made in jails of `pool`.
pub async fn merge_outputs<'f>(
    differ: Differ<'_>,
    pool: Option<&Arc<Pool>>,
    [inputs, outputs]: [&[FileSource<'f>]; 2],
    output_directory: &str,
    selection: Selection,
) -> (Comparison, Vec<(DiffFile, Bytes)>) {
    let mut baselines = HashMap::new();
    if let Some(pool) = pool {
        for (name, workbook) in differ.baseline_inputs(inputs, outputs, output_directory).await {
            let baseline = internal_run::resave(pool, &workbook).await;
            baselines.extend(baseline.map(|baseline| (name, baseline.into())));
        }
    }
    let merged = Mutex::new((Vec::<(DiffFile, Bytes)>::new(), 0));
    let save = &|file: &DiffFile, bytes: Vec<u8>| {
        let (merged, total_bytes) = &mut *merged.lock().unwrap_or_else(PoisonError::into_inner);
        // They are held in memory until the caller has them.
        if *total_bytes + file.size > MAX_FILE_BYTES {
            return Err(std::io::Error::other(format!("the merged files are more than {}", Megabytes(MAX_FILE_BYTES))));
        }
        *total_bytes += file.size;
        merged.push((file.clone(), bytes.into()));
        Ok(())
    };
    let merging = Merging { selection, baselines, guessed: Default::default(), save };
    let comparison = differ.merging(&merging).compare_outputs(inputs, outputs, output_directory).await;
    drop(merging);
    let (mut merged, _) = merged.into_inner().unwrap_or_else(PoisonError::into_inner);
    merged.sort_by(|(one, _), (other, _)| one.name.cmp(&other.name));
    (comparison, merged)
}
