use super::{convert_all, v1};
use crate::policy::{DaemonStatus, ProfileStatus};

impl From<DaemonStatus> for v1::StatusResponse {
    fn from(status: DaemonStatus) -> Self {
        Self {
            version: status.version,
            pid: status.pid,
            isolation: status.isolation,
            python: status.python,
            python_version: status.python_version,
            memory_backstop: status.memory_backstop,
            running: status.running,
            queued: status.queued,
            max_running: status.max_running,
            max_queued: status.max_queued,
            profiles: convert_all(status.profiles),
        }
    }
}

impl From<v1::StatusResponse> for DaemonStatus {
    fn from(status: v1::StatusResponse) -> Self {
        Self {
            version: status.version,
            pid: status.pid,
            isolation: status.isolation,
            python: status.python,
            python_version: status.python_version,
            memory_backstop: status.memory_backstop,
            running: status.running,
            queued: status.queued,
            max_running: status.max_running,
            max_queued: status.max_queued,
            profiles: convert_all(status.profiles),
        }
    }
}

super::same_fields!(ProfileStatus { name, template_pid, preloaded, notices });
