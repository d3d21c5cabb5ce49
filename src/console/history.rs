//! Serves the stored runs: each run's result, its diffs as grids, and its files.

use anvil_client::{Session, Store, StoredRun, run_on_blocking_thread};
use anvil_inspector::is_merged;
use anvil_sheets::{
    PreviewLimits, is_table,
    render::{
        grid::{self, DiffGrids},
        split_lines,
    },
};
use axum::{
    body::Body,
    extract::Path,
    http::header::{CONTENT_DISPOSITION, CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use serde::Serialize;
use serde_json::{Value, json};
use tokio_util::io::ReaderStream;

use super::response::{ApiError, json_response};

const MAX_LISTED_RUNS: usize = 30;
const ARTIFACT_LIMITS: PreviewLimits =
    PreviewLimits { sheets: 10, rows: 200, columns: 50, cells: 50_000, characters: 500 };
/// How much of each file is read for the unchanged cells that a diff's grid shows beside the changed ones.
const CONTEXT_LIMITS: PreviewLimits =
    PreviewLimits { sheets: 100, rows: usize::MAX, columns: 50, cells: 2_000_000, characters: 40 };

#[derive(Serialize)]
struct RunDetails {
    code: String,
    /// The code is that of a session, and a denial's line number refers to its last step only.
    has_several_steps: bool,
    result: Value,
    /// Lines about each table that was split into several files.
    splits: Vec<String>,
    reviews: Vec<DiffGrids>,
}

pub async fn list() -> Response {
    json_response(async || {
        let summaries =
            |store: Store| store.runs().flatten().take(MAX_LISTED_RUNS).flat_map(|run| run.summary()).collect();
        Ok::<Vec<_>, _>(summaries(Store::open()?))
    })
    .await
}

pub async fn show(Path(id): Path<String>) -> Response {
    json_response(async move || {
        let run = Store::open()?.find(&id)?;
        let mut reviews = Vec::new();
        let comparison = run.comparison().await?;
        for diff in comparison.diffs {
            // A diff has only the changed cells. The previews supply their neighbours, and nothing is compared again.
            let (old, new) = tokio::try_join!(
                run.preview_input(&diff.old.name, CONTEXT_LIMITS),
                run.preview_reviewed(&diff, CONTEXT_LIMITS)
            )?;
            reviews.push(grid::review(&diff, &old, &new));
        }
        let code = run.code()?;
        Ok(RunDetails {
            has_several_steps: Session::has_several_steps(&code),
            code,
            result: run.result_json()?,
            splits: comparison.splits.iter().flat_map(split_lines).map(|(_, line)| line).collect(),
            reviews,
        })
    })
    .await
}

pub async fn preview(Path((id, index)): Path<(String, usize)>) -> Response {
    json_response(async move || {
        let (run, name) = find_artifact(&id, index)?;
        let preview = run.preview_output(&name, ARTIFACT_LIMITS).await?;
        Ok(json!({ "error": preview.error, "lines": preview.lines, "grids": grid::contents(&preview) }))
    })
    .await
}

/// An artifact's bytes, or those of the merged file that its review shows. The jail chose the file's name, so neither
/// that nor a type derived from it goes into a header.
pub async fn file(Path((id, index)): Path<(String, usize)>) -> Result<Response, ApiError> {
    let file = run_on_blocking_thread(async move || {
        let (run, name) = find_artifact(&id, index)?;
        let diffs = if is_table(&name) { run.comparison().await?.diffs } else { Vec::new() };
        let merged = diffs.iter().find(|diff| diff.new.name == name && is_merged(diff));
        Ok::<_, ApiError>(merged.map_or_else(|| run.open_output(&name), |diff| run.open_reviewed(&diff.new))?)
    });
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from(file.await?), 1 << 18));
    Ok(([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")], body).into_response())
}

fn find_artifact(id: &str, index: usize) -> Result<(StoredRun, String), ApiError> {
    let run = Store::open()?.find(id)?;
    let name = run.record.result.artifacts.get(index).ok_or("the run has no such file")?.path.clone();
    Ok((run, name))
}
