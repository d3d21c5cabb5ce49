//! A run's review with the groups that the user has ticked, and the download of exactly that file.

use std::sync::Arc;

use anvil_client::{ReviewOptions, Store, StoredRun, run_on_blocking_thread};
use anvil_inspector::{change_groups, is_merged};
use anvil_protocol::{Diff, DiffFile};
use anvil_sheets::{
    Selection,
    grid::GridRequest,
    render::{Summary, Tone, split_lines},
};
use axum::{
    Json,
    extract::{Path, State},
    response::Response,
};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{
    cache::Cache,
    response::{ApiError, attachment, json_response},
};

const CACHED_REVIEWS: usize = 8;

/// By the run's id and the user's choice. A diff can take seconds to load, and more to merge.
pub struct Reviews(Cache<(String, Choice), Arc<Review>>);

#[derive(Serialize)]
pub struct Review {
    files: Vec<FileReview>,
    /// Lines about each table that was split into several files, and whether each is a warning.
    splits: Vec<(String, bool)>,
}

#[derive(Serialize)]
pub struct FileReview {
    /// The output, or that output merged into its original.
    file: DiffFile,
    /// The name of the input that it is compared with.
    original: String,
    summary: Summary,
    /// False if the ticked groups could not be merged. The file then has changes that the user left out.
    can_download: bool,
    #[serde(skip)]
    group_ids: Vec<String>,
    #[serde(skip)]
    pub grid: GridRequest,
}

/// The default takes every group.
#[derive(Clone, Default, Deserialize, PartialEq)]
pub struct Choice {
    /// The ids of the groups that are not ticked.
    left_out: Vec<String>,
    /// Merge nothing.
    as_written: bool,
}

/// A file as the page has shown it.
#[derive(Clone, Deserialize, PartialEq)]
pub struct ReviewedFile {
    name: String,
    sha256: String,
    #[serde(flatten)]
    pub choice: Choice,
}

impl Reviews {
    pub fn new() -> Self {
        Self(Cache::new(CACHED_REVIEWS))
    }

    pub fn drop_idle(&self) {
        self.0.drop_idle();
    }

    pub async fn get(&self, run: &StoredRun, choice: &Choice) -> Result<Arc<Review>, ApiError> {
        let whole = self.load(run, &Choice::default(), None).await?;
        if *choice == Choice::default() { Ok(whole) } else { self.load(run, choice, Some(&whole)).await }
    }

    async fn load(&self, run: &StoredRun, choice: &Choice, whole: Option<&Review>) -> Result<Arc<Review>, ApiError> {
        let slot = self.0.slot((run.record.run_id.clone(), choice.clone()));
        let mut slot = slot.lock().await;
        // The store may have deleted a merged file to make room. Comparing again makes it anew.
        let is_stored = |review: &&Arc<Review>| review.files.iter().all(|each| run.open_reviewed(&each.file).is_ok());
        if let Some(review) = slot.as_ref().filter(is_stored) {
            return Ok(review.clone());
        }
        let selection = Selection { only: Vec::new(), except: choice.left_out.clone() };
        let options = ReviewOptions { selection, as_written: choice.as_written, ..ReviewOptions::default() };
        let comparison = run.comparison_for(&options).await?;
        let files = comparison.diffs.iter().map(|diff| FileReview::of(run, diff, &choice.left_out, whole));
        let splits = comparison.splits.iter().flat_map(split_lines);
        let splits = splits.map(|(tone, line)| (line, matches!(tone, Tone::Warning)));
        let review = Arc::new(Review { files: files.collect(), splits: splits.collect() });
        *slot = (!comparison.is_incomplete).then(|| review.clone());
        Ok(review)
    }
}

impl Review {
    pub fn find(&self, shown: &ReviewedFile) -> Result<&FileReview, ApiError> {
        let is_shown = |each: &&FileReview| each.file.name == shown.name && each.file.sha256 == shown.sha256;
        Ok(self
            .files
            .iter()
            .find(is_shown)
            .ok_or("This is no longer the file that was reviewed. Open the run again.")?)
    }
}

impl FileReview {
    fn of(run: &StoredRun, diff: &Diff, left_out: &[String], whole: Option<&Review>) -> Self {
        let whole = whole.and_then(|whole| whole.files.iter().find(|each| each.file.name == diff.new.name));
        let is_partial = whole.is_some_and(|whole| whole.group_ids.iter().any(|id| left_out.contains(id)));
        Self {
            file: diff.new.clone(),
            original: diff.old.name.clone(),
            summary: Summary::of(diff, whole.filter(|_| is_partial).map(|whole| &whole.summary)),
            can_download: !is_partial || is_merged(diff),
            group_ids: change_groups(diff).iter().map(|group| group.id.clone()).collect(),
            grid: run.grid_request(diff),
        }
    }
}

pub async fn show(State(reviews): State<Arc<Reviews>>, Path(id): Path<String>, Json(choice): Json<Choice>) -> Response {
    json_response(async move || Ok(json!(*reviews.get(&Store::open()?.find(&id)?, &choice).await?))).await
}

/// The bytes that a review was made from. The page names them by their hash, so it cannot be given any others.
pub async fn download(
    State(reviews): State<Arc<Reviews>>,
    Path(id): Path<String>,
    Json(shown): Json<ReviewedFile>,
) -> Result<Response, ApiError> {
    let file = run_on_blocking_thread(async move || {
        let run = Store::open()?.find(&id)?;
        let review = reviews.get(&run, &shown.choice).await?;
        let reviewed = review.find(&shown)?;
        if !reviewed.can_download {
            return Err(ApiError::from("The ticked groups cannot be merged alone."));
        }
        Ok(run.open_reviewed(&reviewed.file)?)
    });
    Ok(attachment(file.await?))
}
