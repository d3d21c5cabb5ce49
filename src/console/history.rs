//! Serves the runs in the store: each one's record, its diffs as grids, and its files.

use anvil_client::{Store, StoredRun, on_own_thread};
use anvil_sheets::{
    PreviewLimits,
    render::grid::{self, DiffGrids},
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

use super::{Problem, answer};

const LISTED_RUNS: usize = 30;
const ARTIFACT: PreviewLimits = PreviewLimits { sheets: 10, rows: 200, columns: 50, cells: 50_000, characters: 500 };
/// The unchanged cells that a diff's grid shows.
const CONTEXT: PreviewLimits =
    PreviewLimits { sheets: 100, rows: usize::MAX, columns: 50, cells: 2_000_000, characters: 40 };

#[derive(Serialize)]
struct Shown {
    code: String,
    result: Value,
    reviews: Vec<DiffGrids>,
}

pub async fn list() -> Response {
    answer(async || {
        let summaries = |store: Store| store.runs().flatten().take(LISTED_RUNS).flat_map(|run| run.summary()).collect();
        Ok::<Vec<_>, _>(summaries(Store::open()?))
    })
    .await
}

pub async fn show(Path(id): Path<String>) -> Response {
    answer(async move || {
        let (run, mut reviews) = (Store::open()?.find(&id)?, Vec::new());
        for diff in run.review(&Default::default()).await? {
            let (old, new) = tokio::try_join!(
                run.preview_input(&diff.old.name, CONTEXT),
                run.preview_output(&diff.new.name, CONTEXT)
            )?;
            reviews.push(grid::review(&diff, &old, &new));
        }
        Ok(Shown { code: run.code()?, result: run.whole_result()?, reviews })
    })
    .await
}

pub async fn preview(Path((id, index)): Path<(String, usize)>) -> Response {
    answer(async move || {
        let (run, name) = artifact(&id, index)?;
        let preview = run.preview_output(&name, ARTIFACT).await?;
        Ok(json!({ "error": preview.error, "lines": preview.lines, "grids": grid::contents(&preview) }))
    })
    .await
}

/// Neither its name nor its type is in a header: a jail chose both.
pub async fn file(Path((id, index)): Path<(String, usize)>) -> Result<Response, Problem> {
    let file = on_own_thread(async move || {
        let (run, name) = artifact(&id, index)?;
        Ok::<_, Problem>(run.open_output(&name)?)
    });
    let body = Body::from_stream(ReaderStream::with_capacity(tokio::fs::File::from(file.await?), 1 << 18));
    Ok(([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")], body).into_response())
}

fn artifact(id: &str, index: usize) -> Result<(StoredRun, String), Problem> {
    let run = Store::open()?.find(id)?;
    let name = run.record.result.artifacts.get(index).ok_or("the run has no such file")?.path.clone();
    Ok((run, name))
}
