//! A profile's template: the warm interpreter that its workers are forked from.

use std::{
    sync::{
        Arc, PoisonError,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anvil_guest::GUEST_MODULES;
use anvil_jail::{Plot, Site, Step, StepError, TemplateProcess};
use anvil_policy::{Rules, TEMPORARY_DIRECTORIES};
use anvil_protocol::ProfileStatus;
use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Child, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Worker,
    factory::{START, START_DEADLINE, WorkerFactory},
    program::guest_program,
    run_config::HookPlan,
};
use crate::execution::output::Capture;

/// For each try at a worker. Any of the processes that build a jail may have been killed, and the template may hang.
const WORKER_DEADLINES: [Duration; 3] = [Duration::from_secs(10), Duration::from_secs(30), Duration::from_secs(60)];
const BUILD: &str = "build a jail";
const LAST_WORDS_BYTES: u64 = 2000;

pub struct Template {
    pub process: TemplateProcess,
    /// Fires once it has been reaped, by when its workers are the daemon's children.
    pub ended: CancellationToken,
    pub notices: Vec<String>,
    /// Cancelling it kills the template. Its workers live on.
    discarded: CancellationToken,
    has_forked: AtomicBool,
    pid: Option<u32>,
    version: String,
    preloaded: Vec<String>,
    /// Its home, where it has no /tmp of its own.
    _home: Option<Plot>,
}

impl Template {
    fn discard(&self, why: &str) {
        if !(self.ended.is_cancelled() || self.discarded.is_cancelled()) {
            tracing::warn!(pid = self.pid, why, "discarding the warm interpreter");
            self.discarded.cancel();
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Ready { version: String, modules: Vec<String>, notices: Vec<String> },
    Unforkable(Obstacle),
}

/// A step of preloading, and what it did that makes forking unsafe.
#[derive(Deserialize)]
struct Obstacle(String, String);

/// Starts a profile's template when it is first needed, and again whenever it has died or gone bad.
#[derive(Default)]
pub struct Templates {
    current: std::sync::Mutex<Option<Arc<Template>>>,
    /// Locked while a template starts.
    obstacles: tokio::sync::Mutex<Vec<Obstacle>>,
}

impl Templates {
    pub async fn spawn_worker(&self, factory: &WorkerFactory) -> Result<Worker, StepError> {
        let mut failure = StepError::new(BUILD, "it was not tried");
        for (failures, deadline) in WORKER_DEADLINES.into_iter().enumerate() {
            let template = self.template(factory).await?;
            let (is_bad, error) = match timeout(deadline, Worker::fork(factory, &template)).await.step(BUILD) {
                Ok(Ok(worker)) => {
                    template.has_forked.store(true, Relaxed);
                    return Ok(worker);
                }
                // If it never forked, the host is at fault, and a new template would fare no better.
                Ok(Err(error)) => (failures > 0 && template.has_forked.load(Relaxed), error),
                Err(timed_out) => (true, timed_out),
            };
            if is_bad || factory.host_files.changed().is_some() {
                template.discard(&error.to_string());
            }
            // A template's channel closes a moment before it is seen to have ended.
            let _ = timeout(Duration::from_millis(50), template.ended.cancelled()).await;
            failure = error;
        }
        Err(failure)
    }

    pub fn describe(&self, status: ProfileStatus) -> ProfileStatus {
        if let Some(template) = self.living().filter(|template| template.pid.is_some_and(anvil_jail::is_stopped)) {
            template.discard("it has been stopped");
        }
        let Some(template) = self.living() else { return status };
        let (preloaded, notices) = (template.preloaded.clone(), template.notices.clone());
        ProfileStatus { template_pid: template.pid, preloaded, notices, ..status }
    }

    pub fn python_version(&self) -> Option<String> {
        self.living().map(|template| template.version.clone())
    }

    fn living(&self) -> Option<Arc<Template>> {
        let current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        current.clone().filter(|template| !(template.ended.is_cancelled() || template.discarded.is_cancelled()))
    }

    async fn template(&self, factory: &WorkerFactory) -> Result<Arc<Template>, StepError> {
        let mut obstacles = self.obstacles.lock().await;
        loop {
            if let Some(template) = self.living() {
                return Ok(template);
            }
            match timeout(START_DEADLINE, Self::start(factory, &obstacles)).await.step(START)?? {
                Err(obstacle) => obstacles.push(obstacle),
                Ok(template) => {
                    for notice in &template.notices {
                        tracing::warn!(profile = %factory.profile.name, "{notice}");
                    }
                    let template = Arc::new(template);
                    *self.current.lock().unwrap_or_else(PoisonError::into_inner) = Some(template.clone());
                    return Ok(template);
                }
            }
        }
    }

    async fn start(factory: &WorkerFactory, known: &[Obstacle]) -> Result<Result<Template, Obstacle>, StepError> {
        let (host, isolation) = (&factory.host, factory.host.isolation);
        let yard = (!isolation.has_namespaces()).then(|| host.yard.clone());
        let home = yard.as_ref().map(|yard| yard.plot()).transpose()?;
        let program = guest_program(
            &host.interpreter,
            "template",
            home.as_ref().map_or(TEMPORARY_DIRECTORIES[0].as_ref(), |home| &home.path),
        );
        let (process, child) =
            TemplateProcess::launch(Site { isolation, user: host.user, view: factory.view(), yard }, program).await?;
        let (pid, ended, discarded) = (child.id(), CancellationToken::new(), CancellationToken::new());
        let last_words = tokio::spawn(attend(child, ended.clone(), discarded.clone()));
        let filters = isolation.has_seccomp().then(|| anvil_jail::compile_filters(isolation)).transpose()?;
        let usual = Rules::new(&factory.profile, isolation, &factory.roots, &[], &[]).step(START)?;
        let plan = json!({
            "hook": HookPlan::new(&usual),
            "preload": factory.profile.preload,
            "skipped": known.iter().map(|Obstacle(step, _)| step).collect::<Vec<_>>(),
            "filters": filters.into_iter().flatten().map(hex::encode).collect::<Vec<_>>(),
            "own_pid": anvil_jail::OWN_PID,
            "has_namespaces": isolation.has_namespaces(),
        });
        // If this cannot be sent the process has failed, and its answer says how.
        let _ = process.channel.send(&(GUEST_MODULES, plan), &[]).await;
        let Ok((answer, _)) = process.channel.receive::<Result<Answer, StepError>>().await else {
            return Err(StepError::new(START, last_words.await.step(START)?));
        };
        Ok(match answer? {
            Answer::Unforkable(obstacle) => Err(obstacle),
            Answer::Ready { version, modules: preloaded, mut notices } => {
                notices.extend(known.iter().map(|Obstacle(step, what)| {
                    format!("runs are slower than they could be: '{step}' is left out of the warm interpreter, since it {what}")
                }));
                let has_forked = false.into();
                Ok(Template { process, ended, notices, discarded, has_forked, pid, version, preloaded, _home: home })
            }
        })
    }
}

/// Reaps a template, and returns how it ended with the end of its stderr.
async fn attend(mut child: Child, ended: CancellationToken, discarded: CancellationToken) -> String {
    let mut capture = Capture::new(LAST_WORDS_BYTES);
    let stderr = child.stderr.take();
    let read = async {
        let (Some(mut stderr), mut buffer) = (stderr, [0; 1024]) else { return };
        while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
            capture.push(&buffer[..count]);
        }
    };
    let wait = async {
        let pid = child.id();
        if discarded.run_until_cancelled(child.wait()).await.is_none() {
            let _ = child.start_kill();
        }
        let status = child.wait().await;
        ended.cancel();
        tokio::spawn(anvil_jail::reap_strays(pid));
        status.map_or_else(|error| error.to_string(), |status| status.to_string())
    };
    let ((), status) = tokio::join!(read, wait);
    format!("the interpreter ended ({status}) {}", String::from_utf8_lossy(&capture.finish().kept).trim())
}
