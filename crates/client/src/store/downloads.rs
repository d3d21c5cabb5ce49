//! The format of `downloads.json`, which lists the files of a run that the user took from the console.

use std::fs::File;

use serde::{Deserialize, Serialize};

use super::{
    StoredRun,
    directory::{CODE, DOWNLOADS},
    json_file::{self, Durability},
};
use crate::ClientError;

const FORMAT: u32 = 1;

#[derive(Deserialize, PartialEq, Serialize)]
pub struct Download {
    /// The output's name.
    pub name: String,
    /// The hash of the bytes that were downloaded, which may be those of a merged file.
    pub sha256: String,
    /// The ids of the groups that the user left out.
    pub left_out: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct Downloads {
    format: u32,
    files: Vec<Download>,
}

impl StoredRun {
    /// From the first to the last.
    pub fn downloads(&self) -> Result<Vec<Download>, ClientError> {
        let path = self.directory.path.join(DOWNLOADS);
        if !path.exists() {
            return Ok(Vec::new());
        }
        Ok(json_file::load(&path, FORMAT, |downloads: &Downloads| downloads.format)?.files)
    }

    pub fn record_download(&self, download: Download) -> Result<(), ClientError> {
        self.output(&download.name)?;
        let path = self.directory.path.join(DOWNLOADS);
        let cannot_write = |cause| ClientError::Output { path: path.clone(), cause };
        // Saving replaces the list's file, so writers take turns by locking one that is never replaced.
        let lock = File::open(self.directory.path.join(CODE)).map_err(cannot_write)?;
        let _ = lock.lock();
        let mut files = self.downloads()?;
        files.retain(|earlier| *earlier != download);
        files.push(download);
        json_file::save(&path, &Downloads { format: FORMAT, files }, Durability::Unsynced).map_err(cannot_write)
    }
}
