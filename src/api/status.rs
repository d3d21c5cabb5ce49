use super::{convert_all, same_fields, v1};
use crate::policy::{DaemonStatus as StatusResponse, ProfileStatus};

same_fields!(StatusResponse {
    version, pid, isolation, python, python_version, memory_backstop, running, queued, max_running, max_queued, sessions, max_sessions;
    profiles
});
same_fields!(ProfileStatus { name, template_pid, preloaded, notices });
