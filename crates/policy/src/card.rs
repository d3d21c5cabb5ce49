//! What a run was seen to do, and when. The field names are the keys of `--json`.

use serde::Serialize;

#[derive(Clone, Debug, Default, Serialize)]
pub struct BlastRadius {
    pub files_read: Vec<String>,
    pub files_written: Vec<String>,
    pub hosts_reached: Vec<String>,
    pub capabilities: Vec<String>,
    pub denials: u64,
    pub peaks: Vec<Peak>,
    pub layers: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct Peak {
    pub limit: String,
    pub peak: f64,
    pub cap: f64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Connection {
    pub target: String,
    pub allowed: bool,
    pub address: Option<String>,
    pub count: u64,
}

#[derive(Clone, Debug, Serialize)]
pub struct Stage {
    pub stage: String,
    pub start_ms: f64,
    pub duration_ms: f64,
}
