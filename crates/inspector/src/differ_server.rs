//! Starts the inspectors for small comparisons, where starting a process would take most of the time.

#[cfg(target_os = "linux")]
use std::sync::{Arc, Mutex, PoisonError};

#[cfg(target_os = "linux")]
use anvil_jail::parser_server::ParserServer;
use anvil_jail::{JailUser, StepError};

use crate::{child, process::InspectorProcess};

/// The server starts when it is first needed. It sees no file, so it can fork inspectors for any caller.
#[derive(Default)]
pub struct DifferServer(#[cfg(target_os = "linux")] Mutex<Option<Arc<ParserServer>>>);

#[cfg(target_os = "linux")]
impl DifferServer {
    pub async fn start_inspector(&self, user: JailUser) -> Result<InspectorProcess, StepError> {
        InspectorProcess::fork(&*self.running(user)?).await
    }

    fn running(&self, user: JailUser) -> Result<Arc<ParserServer>, StepError> {
        let mut server = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(match server.as_ref().filter(|server| !server.has_ended()) {
            Some(server) => server.clone(),
            None => server.insert(ParserServer::start(child::DIFFER_SERVER, user)?.into()).clone(),
        })
    }
}

/// macOS cannot fork safely.
#[cfg(not(target_os = "linux"))]
impl DifferServer {
    pub async fn start_inspector(&self, user: JailUser) -> Result<InspectorProcess, StepError> {
        InspectorProcess::start(child::DIFFER, user).await
    }
}
