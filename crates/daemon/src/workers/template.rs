//! Keeps a template running. A template is the warm interpreter that workers are forked from.

use std::{
    path::Path,
    sync::{
        Arc, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anvil_jail::{JailPlan, Process, Step, StepError, TemplateProcess, TemplateServer, UsageMonitor};
use anvil_policy::{JAIL_VENV, Profile, Roots, Rules, SCRIPT_WRAPPERS, WORK_DIR};
use anvil_protocol::ProfileStatus;
use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Child, time::timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    host::Host,
    host_files::HostFiles,
    run_config::HookPlan,
    worker_spec::{self, ReadyWorker, START_DEADLINE},
};

/// The deadline for each try at a worker. A process that builds the jail may have been killed, or the template may hang.
const FORK_DEADLINES: [Duration; 3] = [Duration::from_secs(10), Duration::from_secs(30), Duration::from_secs(60)];
/// A template's channel closes a moment before the process is reaped.
const REAPING_TIME: Duration = Duration::from_millis(50);
const BUILD_STEP: &str = "build a jail";
const START_STEP: &str = "start the interpreter";
const STDERR_BYTES_IN_ERROR: usize = 2000;

/// Starts a template when it is first needed, and again whenever it has died or gone bad.
pub struct TemplateManager {
    host: Arc<Host>,
    profile: Arc<Profile>,
    roots: Arc<Roots>,
    /// `None` for a learned template, which is forked from another and cannot be started again.
    preload: Option<Vec<String>>,
    current: std::sync::Mutex<Option<Arc<Template>>>,
    /// Locked while a template starts, so that only one does.
    unforkable_steps: tokio::sync::Mutex<Vec<UnforkableStep>>,
}

struct Template {
    process: TemplateProcess,
    server: Arc<TemplateServer>,
    pid: Option<u32>,
    preloaded: Preloaded,
    /// Cancelling it kills the template. Its workers live on.
    discarded: CancellationToken,
    _discard_on_drop: DropGuard,
    has_forked: AtomicBool,
}

/// The template's first message.
#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum StartReport {
    Ready(Preloaded),
    Unforkable(UnforkableStep),
}

#[derive(Clone, Deserialize)]
struct Preloaded {
    /// Python's version.
    version: String,
    modules: Vec<String>,
    notices: Vec<String>,
}

/// A preload step that made the template unsafe to fork. Later templates leave it out.
#[derive(Deserialize)]
struct UnforkableStep {
    step: String,
    /// What the step does, such as "starts threads".
    obstacle: String,
}

impl TemplateManager {
    pub fn new(host: Arc<Host>, profile: Arc<Profile>, roots: Arc<Roots>, preload: Option<Vec<String>>) -> Self {
        Self { host, profile, roots, preload, current: None.into(), unforkable_steps: Vec::new().into() }
    }

    /// Forks a learned template, which has all that this one has and also `imports`.
    pub async fn fork_template(&self, imports: &[String]) -> Result<Self, StepError> {
        let parent = self.running_template().await?;
        let (process, child) = parent.process.fork_template(&parent.server, imports).await?;
        let (pid, discarded) = (Some(child.pid), CancellationToken::new().drop_guard());
        tokio::spawn(reap_learned_template(child, process.reaped.clone(), discarded.token().clone()));
        let Some((StartReport::Ready(_), Some(server))) = process.receive_report().await? else {
            return Err(StepError::new(START_STEP, "an import failed, or made it unsafe to fork"));
        };
        let template = Template::new(process, server, pid, parent.preloaded.clone(), discarded);
        let learned = Self::new(self.host.clone(), self.profile.clone(), self.roots.clone(), None);
        Ok(Self { current: Some(template.into()).into(), ..learned })
    }

    pub async fn fork_worker(&self, host_files: &HostFiles) -> Result<ReadyWorker, StepError> {
        let mut last_error = StepError::new(BUILD_STEP, "it was not tried");
        for (earlier_failures, deadline) in FORK_DEADLINES.into_iter().enumerate() {
            let template = self.running_template().await?;
            let (is_template_bad, error) = match timeout(deadline, self.fork_from(&template)).await.step(BUILD_STEP) {
                Ok(Ok(ready)) => return Ok(ready),
                // If this template has never forked, the host is at fault, and a new template would fail too.
                Ok(Err(error)) => (earlier_failures > 0 && template.has_forked.load(Relaxed), error),
                Err(timed_out) => (true, timed_out),
            };
            if is_template_bad || host_files.first_changed().is_some() {
                template.discard(&error.to_string());
            }
            let _ = timeout(REAPING_TIME, template.process.reaped.cancelled()).await;
            last_error = error;
        }
        Err(last_error)
    }

    pub fn discard_if_stopped(&self) {
        let Some(template) = self.usable_template() else { return };
        if template.pid.and_then(anvil_jail::read_status).is_some_and(|status| status.state.starts_with(['T', 't'])) {
            template.discard("it has been stopped");
        }
    }

    /// Returns `None` if no template is running.
    pub fn status(&self) -> Option<ProfileStatus> {
        self.discard_if_stopped();
        let template = self.usable_template()?;
        Some(ProfileStatus {
            name: self.profile.name.clone(),
            template_pid: template.pid,
            preloaded: template.preloaded.modules.clone(),
            notices: template.preloaded.notices.clone(),
            ..ProfileStatus::default()
        })
    }

    pub fn python_version(&self) -> Option<String> {
        self.usable_template().map(|template| template.preloaded.version.clone())
    }

    async fn fork_from(&self, template: &Template) -> Result<ReadyWorker, StepError> {
        let worker = template.process.spawn_fork(self.host.cgroups.as_deref(), &self.host.cleanup).await?;
        // This does the slow part of measuring a worker now, while no request is waiting for it.
        UsageMonitor::start(&worker, &self.profile.limits.defaults())?;
        template.has_forked.store(true, Relaxed);
        Ok(ReadyWorker { worker, notices: template.preloaded.notices.clone() })
    }

    fn usable_template(&self) -> Option<Arc<Template>> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner).clone().filter(|template| template.is_usable())
    }

    async fn running_template(&self) -> Result<Arc<Template>, StepError> {
        let mut unforkable_steps = self.unforkable_steps.lock().await;
        loop {
            if let Some(template) = self.usable_template() {
                return Ok(template);
            }
            if let Some(template) =
                timeout(START_DEADLINE, self.start(&mut unforkable_steps)).await.step(START_STEP)??
            {
                for notice in &template.preloaded.notices {
                    tracing::warn!(profile = %self.profile.name, "{notice}");
                }
                let template = Arc::new(template);
                *self.current.lock().unwrap_or_else(PoisonError::into_inner) = Some(template.clone());
                return Ok(template);
            }
        }
    }

    /// Returns `None` if it has found one more step to skip, and has added that to `skipped`.
    async fn start(&self, skipped: &mut Vec<UnforkableStep>) -> Result<Option<Template>, StepError> {
        let (process, child) = self.launch(skipped).await?;
        let (pid, discarded) = (child.id(), CancellationToken::new().drop_guard());
        let ended = tokio::spawn(reap_template(child, process.reaped.clone(), discarded.token().clone()));
        match process.receive_report().await? {
            Some((StartReport::Unforkable(step), _)) => {
                skipped.push(step);
                Ok(None)
            }
            Some((StartReport::Ready(mut preloaded), Some(server))) => {
                preloaded.notices.extend(skipped.iter().map(|UnforkableStep { step, obstacle }| {
                    format!("runs are slower than they could be: '{step}' is left out of the warm interpreter, since it {obstacle}")
                }));
                Ok(Some(Template::new(process, server, pid, preloaded, discarded)))
            }
            _ => Err(StepError::new(START_STEP, ended.await.step(START_STEP)?)),
        }
    }

    async fn launch(&self, skipped: &[UnforkableStep]) -> Result<(TemplateProcess, Child), StepError> {
        let Self { host, profile, roots, .. } = self;
        let default_rules = Rules::new(profile, host.isolation, roots, &[], &[]).step(START_STEP)?;
        let guest_plan = json!({
            "hook": HookPlan::new(&default_rules),
            "preload": self.preload.as_ref().ok_or("the learned template has ended").step(START_STEP)?,
            "work_directory": host.isolation.has_namespaces().then_some(WORK_DIR),
            "workbench": profile.processes.allow.then(|| {
                json!({ "venv": JAIL_VENV, "scripts": [Path::new(SCRIPT_WRAPPERS), &host.interpreter.scripts_directory] })
            }),
            "skipped": Vec::from_iter(skipped.iter().map(|unforkable| &unforkable.step)),
        });
        let jail_plan = JailPlan {
            isolation: host.isolation,
            user: host.user,
            paths: worker_spec::visible_paths(host, profile),
            capacity: (&profile.limits.defaults()).into(),
            has_processes: profile.processes.allow,
        };
        TemplateProcess::launch(jail_plan, host.host_dirs.clone(), worker_spec::guest(host, guest_plan)).await
    }
}

impl Template {
    fn new(
        process: TemplateProcess,
        server: TemplateServer,
        pid: Option<u32>,
        preloaded: Preloaded,
        discard_on_drop: DropGuard,
    ) -> Self {
        let (server, discarded) = (Arc::new(server), discard_on_drop.token().clone());
        // A template does not reap its server, so it goes when the server does.
        let (watched, token) = (server.clone(), discarded.clone());
        tokio::spawn(async move {
            watched.wait_for_end().await;
            token.cancel();
        });
        Self { process, server, pid, preloaded, discarded, _discard_on_drop: discard_on_drop, has_forked: false.into() }
    }

    fn is_usable(&self) -> bool {
        !(self.process.has_ended() || self.discarded.is_cancelled())
    }

    fn discard(&self, why: &str) {
        if self.is_usable() {
            tracing::warn!(pid = self.pid, why, "discarding the warm interpreter");
            self.discarded.cancel();
        }
    }
}

/// Waits for a template to end, or kills it once it is `discarded`. Returns how it ended, with the end of its stderr.
async fn reap_template(mut child: Child, reaped: CancellationToken, discarded: CancellationToken) -> String {
    let stderr = child.stderr.take();
    let read_stderr = async {
        let (mut tail, mut buffer) = (Vec::new(), [0; 1024]);
        let Some(mut stderr) = stderr else { return tail };
        while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
            tail.extend(&buffer[..count]);
            tail.drain(..tail.len().saturating_sub(STDERR_BYTES_IN_ERROR));
        }
        tail
    };
    let wait = async {
        let pid = child.id();
        if discarded.run_until_cancelled(child.wait()).await.is_none() {
            let _ = child.start_kill();
        }
        let status = child.wait().await;
        reaped.cancel();
        tokio::spawn(anvil_jail::reap_process_group(pid));
        status.map_or_else(|error| error.to_string(), |status| status.to_string())
    };
    let (stderr, status) = tokio::join!(read_stderr, wait);
    format!("the interpreter ended ({status}) {}", String::from_utf8_lossy(&stderr).trim())
}

async fn reap_learned_template(template: Process, reaped: CancellationToken, discarded: CancellationToken) {
    discarded.run_until_cancelled(template.wait()).await;
    template.kill();
    template.wait().await;
    reaped.cancel();
    anvil_jail::reap_process_group(Some(template.pid)).await;
}
