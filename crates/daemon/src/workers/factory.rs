//! Raises one profile's workers, in the way that the isolation allows.

use std::{sync::Arc, time::Duration};

use anvil_jail::{Capacity, StepError, View};
use anvil_policy::{Layout, Profile, Roots};
use anvil_protocol::ProfileStatus;
use serde_json::{Value, json};
use tokio::sync::OnceCell;

use super::{Worker, font_cache::FontCache, host_files::HostFiles};
use crate::supervisor::Host;

#[cfg(target_os = "linux")]
use super::template::Templates;

/// For an interpreter to start and import the profile's libraries.
pub const START_DEADLINE: Duration = Duration::from_secs(300);
pub const START: &str = "start the interpreter";

pub struct WorkerFactory {
    pub host: Arc<Host>,
    pub profile: Arc<Profile>,
    pub roots: Arc<Roots>,
    /// As they were when `roots` was made, which is before any template started.
    pub host_files: HostFiles,
    pub font_cache: OnceCell<FontCache>,
    #[cfg(target_os = "linux")]
    templates: Templates,
}

impl WorkerFactory {
    pub fn new(host: Arc<Host>, profile: Arc<Profile>) -> Self {
        let interpreter = [&host.interpreter.readable[..], &host.interpreter.listable].concat();
        Self {
            host_files: HostFiles::as_they_are(&host.interpreter, &profile.files.read_only),
            font_cache: OnceCell::new(),
            roots: Roots::new(&interpreter, &profile.files, Layout::usual(host.isolation)).into(),
            host,
            profile,
            #[cfg(target_os = "linux")]
            templates: Templates::default(),
        }
    }

    pub async fn spawn_worker(&self) -> Result<Worker, StepError> {
        // macOS cannot safely fork a process that has loaded its frameworks.
        #[cfg(target_os = "linux")]
        if self.host.isolation != anvil_policy::Isolation::Seatbelt {
            return self.templates.spawn_worker(self).await;
        }
        Worker::start(self).await
    }

    pub fn status(&self) -> ProfileStatus {
        let status = ProfileStatus { name: self.profile.name.clone(), ..ProfileStatus::default() };
        #[cfg(target_os = "linux")]
        let status = self.templates.describe(status);
        status
    }

    /// That of the interpreter which is running, since the host may have upgraded it.
    pub fn python_version(&self) -> Option<String> {
        #[cfg(target_os = "linux")]
        return self.templates.python_version();
        #[cfg(not(target_os = "linux"))]
        None
    }

    pub fn view(&self) -> View {
        let (interpreter, files) = (&self.host.interpreter, &self.profile.files);
        let readable = [interpreter.readable.as_slice(), &files.read_only].concat();
        View::new(&readable, &interpreter.listable, files.writable_subdirectory())
    }

    pub fn capacity(&self) -> Capacity {
        (&self.profile.limits.defaults()).into()
    }

    /// A jail's directories, as its worker is told of them.
    pub fn place(&self, layout: &Layout) -> Value {
        json!({
            "work": layout.work,
            "figures": layout.writable(self.profile.files.writable_subdirectory()).first(),
            "temporary": layout.temporary.first(),
        })
    }
}
