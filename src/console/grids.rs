//! Passes the page's queries to the inspectors that hold its grids. The console itself parses no file.

use std::sync::Arc;

use anvil_client::{Store, view_bytes};
use anvil_inspector::Viewer;
use anvil_sheets::grid::GridQuery;
use axum::{
    Json,
    extract::{Multipart, State},
    response::Response,
};
use bytes::Bytes;
use serde::Deserialize;
use serde_json::Value;

use super::{
    cache::Cache,
    response::{ApiError, json_response, read_form},
    reviews::{ReviewedFile, Reviews},
};

/// Each viewer holds two parsed files in memory.
const OPEN_VIEWERS: usize = 3;

pub struct Grids {
    viewers: Cache<GridSource, Viewer>,
    reviews: Arc<Reviews>,
}

/// Every query names its source, so a viewer that has been closed can be opened again.
#[derive(Clone, Deserialize, PartialEq)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum GridSource {
    Review {
        run_id: String,
        file: ReviewedFile,
    },
    Input {
        run_id: String,
        name: String,
    },
    Output {
        run_id: String,
        name: String,
    },
    /// A file that only the page has.
    Upload {
        name: String,
        sha256: String,
    },
}

impl Grids {
    pub fn new(reviews: Arc<Reviews>) -> Self {
        Self { viewers: Cache::new(OPEN_VIEWERS), reviews }
    }

    pub fn drop_idle(&self) {
        self.viewers.drop_idle();
    }

    /// Answers `null` if the source is an upload, and its `content` is needed.
    async fn answer(&self, source: GridSource, query: &GridQuery, content: Option<Bytes>) -> Result<Value, ApiError> {
        let slot = self.viewers.slot(source.clone());
        let mut slot = slot.lock().await;
        // A viewer that fails may only have been killed while it was idle, so a new one gets a try.
        if let Some(mut viewer) = slot.take()
            && let Ok(answer) = viewer.ask(query).await
        {
            *slot = Some(viewer);
            return Ok(answer?);
        }
        let Some(mut viewer) = self.open(&source, content).await? else { return Ok(Value::Null) };
        let answer = viewer.ask(query).await?;
        *slot = Some(viewer);
        Ok(answer?)
    }

    async fn open(&self, source: &GridSource, content: Option<Bytes>) -> Result<Option<Viewer>, ApiError> {
        let find = |id| Store::open()?.find(id);
        Ok(Some(match (source, content) {
            (GridSource::Review { run_id, file }, _) => {
                let run = find(run_id)?;
                run.view_diff(&self.reviews.get(&run, &file.choice).await?.find(file)?.grid).await?
            }
            (GridSource::Input { run_id, name }, _) => find(run_id)?.view_input(name).await?,
            (GridSource::Output { run_id, name }, _) => find(run_id)?.view_output(name).await?,
            (GridSource::Upload { name, .. }, Some(content)) => view_bytes(name, content).await?,
            (GridSource::Upload { .. }, None) => return Ok(None),
        }))
    }
}

pub async fn query(State(grids): State<Arc<Grids>>, Json((source, query)): Json<(GridSource, GridQuery)>) -> Response {
    json_response(async move || grids.answer(source, &query, None).await).await
}

/// Like `query`, with the content of an upload.
pub async fn query_upload(State(grids): State<Arc<Grids>>, form: Multipart) -> Result<Response, ApiError> {
    let ((source, query), mut contents): ((GridSource, GridQuery), _) = read_form(form).await?;
    Ok(json_response(async move || grids.answer(source, &query, contents.pop()).await).await)
}
