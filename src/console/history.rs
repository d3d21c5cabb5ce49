//! Serves the stored runs: the list, each run's conversation and result, and its files.

use std::fs::File;

use anvil_client::{ClientError, Download, Session, Store, StoredRun, run_on_blocking_thread};
use axum::{Json, extract::Path, response::Response};
use serde_json::{Value, json};

use super::response::{ApiError, attachment, json_response};

const STATEMENT_CHARACTERS: usize = 80;

/// The newest `count` runs, and whether there are more.
pub async fn list(Path(count): Path<usize>) -> Response {
    json_response(async move || {
        let store = Store::open()?;
        let mut entries = store.runs().flatten().flat_map(|run| entry(&run));
        let runs = Vec::from_iter(entries.by_ref().take(count));
        Ok(json!({ "runs": runs, "has_more": entries.next().is_some() }))
    })
    .await
}

fn entry(run: &StoredRun) -> Result<Value, ClientError> {
    let mut entry = run.summary()?;
    // A damaged list of downloads is no reason to hide the run.
    entry["downloads"] = json!(run.downloads().unwrap_or_default());
    if entry["request"].is_null() {
        entry["first_statement"] = first_statement(&run.code().unwrap_or_default()).into();
    }
    Ok(entry)
}

/// All pasted code has the same name, so this tells one such run from another.
fn first_statement(code: &str) -> String {
    let is_telling =
        |line: &&str| !line.is_empty() && ["import ", "from ", "# %%"].iter().all(|start| !line.starts_with(start));
    code.lines().map(str::trim).find(is_telling).unwrap_or_default().chars().take(STATEMENT_CHARACTERS).collect()
}

pub async fn show(Path(id): Path<String>) -> Response {
    json_response(async move || {
        let run = Store::open()?.find(&id)?;
        let mut details = entry(&run)?;
        details["inputs"] = json!(run.record.inputs);
        let code = run.code()?;
        details["has_several_steps"] = Session::has_several_steps(&code).into();
        details["code"] = code.into();
        details["result"] = run.result_json()?;
        details["turns"] = json!(run.turns()?);
        Ok(details)
    })
    .await
}

/// An artifact as the code wrote it.
pub async fn output(Path((id, index)): Path<(String, usize)>) -> Result<Response, ApiError> {
    file(id, move |run| Some(run.open_output(&run.record.result.artifacts.get(index)?.path))).await
}

pub async fn input(Path((id, index)): Path<(String, usize)>) -> Result<Response, ApiError> {
    file(id, move |run| Some(run.open_input(&run.record.inputs.get(index)?.name))).await
}

async fn file(
    id: String,
    open: impl FnOnce(&StoredRun) -> Option<Result<File, ClientError>> + Send + 'static,
) -> Result<Response, ApiError> {
    let opened = async move || Ok(attachment(open(&Store::open()?.find(&id)?).ok_or("the run has no such file")??));
    run_on_blocking_thread(opened).await
}

/// The page calls this once it has all of a file's bytes, so a download that failed is not recorded.
pub async fn record_download(Path(id): Path<String>, Json(download): Json<Download>) -> Response {
    json_response(async move || Ok(Store::open()?.find(&id)?.record_download(download)?)).await
}
