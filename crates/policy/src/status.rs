//! What a daemon says about itself. The field names are the keys of `anvil status --json`.

use serde::Serialize;

#[derive(Debug, Serialize)]
pub struct DaemonStatus {
    pub version: String,
    pub pid: u32,
    pub isolation: String,
    pub rejected: Vec<RejectedRung>,
    pub jail_uid: u32,
    pub jail_gid: u32,
    pub notices: Vec<String>,
    pub python: String,
    pub python_version: String,
    pub memory_backstop: String,
    pub memory_budget_bytes: u64,
    pub running: u32,
    pub queued: u32,
    pub max_running: u32,
    pub max_queued: u32,
    pub sessions: u32,
    pub max_sessions: u32,
    pub profiles: Vec<ProfileStatus>,
}

#[derive(Debug, Default, Serialize)]
pub struct ProfileStatus {
    pub name: String,
    pub template_pid: Option<u32>,
    pub preloaded: Vec<String>,
    pub notices: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub struct RejectedRung {
    pub isolation: String,
    pub reason: String,
}

/// A run or a session that has not ended. The field names are the keys of `anvil ps --json`.
#[derive(Debug, Serialize)]
pub struct LiveRun {
    pub run_id: String,
    pub uid: u32,
    pub profile: String,
    pub state: String,
    pub age_seconds: f64,
    pub memory_bytes: u64,
}
