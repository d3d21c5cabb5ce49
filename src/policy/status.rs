//! What a daemon says about itself. The field names are the keys of `anvil status --json`.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct DaemonStatus {
    pub version: String,
    pub pid: u32,
    pub isolation: String,
    pub python: String,
    pub python_version: String,
    pub memory_backstop: String,
    pub running: u32,
    pub queued: u32,
    pub max_running: u32,
    pub max_queued: u32,
    pub sessions: u32,
    pub max_sessions: u32,
    pub profiles: Vec<ProfileStatus>,
}

#[derive(Debug, Serialize)]
pub struct ProfileStatus {
    pub name: String,
    pub template_pid: Option<u32>,
    pub preloaded: Vec<String>,
    pub notices: Vec<String>,
}
