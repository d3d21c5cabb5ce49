//! Starts workers that have the same libraries imported, by forking a template or by executing an interpreter for each.

use std::sync::Arc;

use anvil_jail::{Guest, Jail, Step, StepError, Worker};
use anvil_policy::{Layout, Profile, Roots, top_level};
use anvil_protocol::ProfileStatus;
use serde_json::json;
use tokio::sync::OnceCell;

#[cfg(target_os = "linux")]
use super::template::TemplateManager;
use super::{
    font_cache::FontCache,
    host::Host,
    host_files::HostFiles,
    worker_spec::{self, ReadyWorker, START_DEADLINE},
};

pub struct WorkerFactory {
    pub host: Arc<Host>,
    pub profile: Arc<Profile>,
    pub roots: Arc<Roots>,
    /// The host's files as they were before any template started.
    pub host_files: Arc<HostFiles>,
    pub is_learned: bool,
    preload: Vec<String>,
    font_cache: Arc<OnceCell<FontCache>>,
    #[cfg(target_os = "linux")]
    templates: TemplateManager,
}

impl WorkerFactory {
    /// The factory whose workers have the profile's whole `preload` list.
    pub fn new(host: Arc<Host>, profile: Arc<Profile>) -> Self {
        let host_files = HostFiles::snapshot(&host.interpreter, &profile.files.read_only).into();
        let interpreter_paths = [worker_spec::interpreter_paths(&host, &profile), host.interpreter.listable.clone()];
        let roots = Roots::new(&interpreter_paths.concat(), &profile.files, Layout::default_for(host.isolation));
        let roots = Arc::new(if profile.processes.allow { roots.with_processes() } else { roots });
        Self {
            #[cfg(target_os = "linux")]
            templates: TemplateManager::new(
                host.clone(),
                profile.clone(),
                roots.clone(),
                Some(profile.preload.clone()),
            ),
            preload: profile.preload.clone(),
            host,
            profile,
            roots,
            host_files,
            is_learned: false,
            font_cache: Arc::default(),
        }
    }

    /// The factory whose workers have only the standard library's part of that list. It may be this same one.
    pub fn light(self: &Arc<Self>) -> Arc<Self> {
        let is_standard = |name: &&String| self.host.interpreter.standard_modules.contains(top_level(name));
        let preload = Vec::from_iter(self.preload.iter().filter(is_standard).cloned());
        if preload == self.preload { self.clone() } else { self.with_preload(preload).into() }
    }

    /// Starts a learned template, and returns the factory for its workers. They have `imports` on top of this one's.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub async fn with_imports(&self, imports: &[String]) -> Result<Self, StepError> {
        #[cfg(target_os = "linux")]
        return Ok(Self {
            templates: self.templates.fork_template(imports).await?,
            is_learned: true,
            ..self.with_preload(Vec::new())
        });
        #[cfg(not(target_os = "linux"))]
        Err(StepError::new("fork a template", "this system has no templates"))
    }

    fn with_preload(&self, preload: Vec<String>) -> Self {
        let (host, profile, roots) = (self.host.clone(), self.profile.clone(), self.roots.clone());
        Self {
            #[cfg(target_os = "linux")]
            templates: TemplateManager::new(host.clone(), profile.clone(), roots.clone(), Some(preload.clone())),
            host,
            profile,
            roots,
            host_files: self.host_files.clone(),
            preload,
            is_learned: false,
            font_cache: self.font_cache.clone(),
        }
    }

    pub async fn spawn_worker(&self) -> Result<ReadyWorker, StepError> {
        #[cfg(target_os = "linux")]
        if self.host.isolation != anvil_policy::Isolation::Seatbelt {
            return self.templates.fork_worker(&self.host_files).await;
        }
        // The first worker builds the font cache, and the others wait for it and get a copy.
        let mut first = None;
        let build =
            async { self.spawn_exec(None).await.map(|worker| FontCache::read_from(&first.insert(worker).jail)) };
        let font_cache = self.font_cache.get_or_try_init(|| build).await?;
        let worker = match first {
            Some(worker) => worker,
            None => self.spawn_exec(Some(font_cache)).await?,
        };
        Ok(ReadyWorker { worker, notices: Vec::new() })
    }

    async fn spawn_exec(&self, font_cache: Option<&FontCache>) -> Result<Worker, StepError> {
        let Self { host, profile, .. } = self;
        let capacity = (&profile.limits.defaults()).into();
        let jail = Jail::on_host(&host.host_dirs, profile.files.writable_subdirectory(), capacity)?;
        if let Some(font_cache) = font_cache {
            font_cache.write_to(&jail).step("copy the font cache")?;
        }
        let cache_directory = FontCache::directory(&jail).display().to_string();
        // A light worker would not build the font cache.
        let preload = if font_cache.is_some() { &self.preload } else { &profile.preload };
        let guest = worker_spec::guest(host, json!({ "preload": preload }));
        let environment = &[guest.environment, &[("MPLCONFIGDIR", cache_directory.as_str())]].concat();
        let paths = worker_spec::visible_paths(host, profile);
        Worker::spawn_exec(jail, host.isolation, &paths, Guest { environment, ..guest }, START_DEADLINE, &host.cleanup)
            .await
    }

    pub fn status(&self) -> ProfileStatus {
        #[cfg(target_os = "linux")]
        if let Some(status) = self.templates.status() {
            return status;
        }
        ProfileStatus { name: self.profile.name.clone(), ..ProfileStatus::default() }
    }

    /// A template that a signal or a debugger has stopped would keep a run waiting.
    pub fn discard_template_if_stopped(&self) {
        #[cfg(target_os = "linux")]
        self.templates.discard_if_stopped();
    }

    /// The memory that the template has allocated. `None` if no template is running.
    pub fn template_bytes(&self) -> Option<u64> {
        #[cfg(target_os = "linux")]
        return Some(anvil_jail::read_status(self.templates.status()?.template_pid?)?.rssanon? * 1024);
        #[cfg(not(target_os = "linux"))]
        None
    }

    pub fn has_template(&self) -> bool {
        self.python_version().is_some()
    }

    /// The version that the template is running. The host may have upgraded Python since the daemon started.
    pub fn python_version(&self) -> Option<String> {
        #[cfg(target_os = "linux")]
        return self.templates.python_version();
        #[cfg(not(target_os = "linux"))]
        None
    }
}
