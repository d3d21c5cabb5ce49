//! A profile's template: the warm interpreter that its workers are forked from.

use std::{
    sync::{Arc, PoisonError},
    time::Duration,
};

use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Child, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    briefing::HookPlan,
    nursery::{Nursery, START, START_DEADLINE},
    output::Capture,
    worker::Worker,
};
use crate::{
    jail::{self, Plot, Site, Step, StepError, TemplateProcess},
    policy::{ProfileStatus, Rules, RunSpec, TEMPORARY_DIRECTORIES},
    runtime::{GUEST_MODULES, guest_program},
};

const WORKER_DEADLINE: Duration = Duration::from_secs(60);
/// Any of the processes that build a jail may have been killed.
const TRIES: u32 = 3;
const LAST_WORDS_BYTES: u64 = 2000;

pub struct Template {
    pub process: TemplateProcess,
    /// Fires once it has been reaped, by when its workers are the daemon's children.
    pub ended: CancellationToken,
    pub notices: Vec<String>,
    pid: Option<u32>,
    preloaded: Vec<String>,
    /// Its home, where it has no /tmp of its own.
    _home: Option<Plot>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum Answer {
    Ready { modules: Vec<String>, notices: Vec<String> },
    Unforkable(Obstacle),
}

/// A step of preloading, and what it did that makes forking unsafe.
#[derive(Deserialize)]
struct Obstacle(String, String);

/// Starts a profile's template when it is first needed, and again whenever it has died.
#[derive(Default)]
pub struct Templates {
    current: std::sync::Mutex<Option<Arc<Template>>>,
    /// Locked while a template starts.
    obstacles: tokio::sync::Mutex<Vec<Obstacle>>,
}

impl Templates {
    pub async fn raise_worker(&self, nursery: &Nursery) -> Result<Worker, StepError> {
        let mut tries = 1;
        loop {
            let template = self.template(nursery).await?;
            match timeout(WORKER_DEADLINE, Worker::fork(nursery, &template)).await.step("build a jail")? {
                // A template's channel closes a moment before it is seen to have ended.
                Err(_) if tries < TRIES => drop(timeout(Duration::from_millis(50), template.ended.cancelled()).await),
                forked => return forked,
            }
            tries += 1;
        }
    }

    pub fn describe(&self, status: ProfileStatus) -> ProfileStatus {
        let Some(template) = self.living() else { return status };
        let (preloaded, notices) = (template.preloaded.clone(), template.notices.clone());
        ProfileStatus { template_pid: template.pid, preloaded, notices, ..status }
    }

    fn living(&self) -> Option<Arc<Template>> {
        let current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        current.clone().filter(|template| !template.ended.is_cancelled())
    }

    async fn template(&self, nursery: &Nursery) -> Result<Arc<Template>, StepError> {
        let mut obstacles = self.obstacles.lock().await;
        loop {
            if let Some(template) = self.living() {
                return Ok(template);
            }
            match timeout(START_DEADLINE, Self::start(nursery, &obstacles)).await.step(START)?? {
                Err(obstacle) => obstacles.push(obstacle),
                Ok(template) => {
                    for notice in &template.notices {
                        tracing::warn!(profile = %nursery.profile.name, "{notice}");
                    }
                    let template = Arc::new(template);
                    *self.current.lock().unwrap_or_else(PoisonError::into_inner) = Some(template.clone());
                    return Ok(template);
                }
            }
        }
    }

    async fn start(nursery: &Nursery, known: &[Obstacle]) -> Result<Result<Template, Obstacle>, StepError> {
        let (host, rung) = (&nursery.host, nursery.host.rung);
        let yard = (!rung.has_namespaces()).then(|| host.yard.clone());
        let home = yard.as_ref().map(|yard| yard.plot()).transpose()?;
        let program = guest_program(
            &host.interpreter,
            "template",
            home.as_ref().map_or(TEMPORARY_DIRECTORIES[0].as_ref(), |home| &home.path),
        );
        let (process, child) =
            TemplateProcess::launch(Site { rung, user: host.user, view: nursery.view(), yard }, program).await?;
        let (pid, ended) = (child.id(), CancellationToken::new());
        let last_words = tokio::spawn(attend(child, ended.clone()));
        let filters = rung.has_seccomp().then(|| jail::compile_filters(rung)).transpose()?;
        let usual = Rules::new(&nursery.profile, rung, &nursery.roots, &RunSpec::new("")).step(START)?;
        let plan = json!({
            "hook": HookPlan::new(&usual),
            "preload": nursery.profile.preload,
            "skipped": known.iter().map(|Obstacle(step, _)| step).collect::<Vec<_>>(),
            "filters": filters.into_iter().flatten().map(hex::encode).collect::<Vec<_>>(),
            "own_pid": jail::OWN_PID,
            "has_namespaces": rung.has_namespaces(),
        });
        // If this cannot be sent the process has failed, and its answer says how.
        let _ = process.channel.send(&(GUEST_MODULES, plan), &[]).await;
        let Ok((answer, _)) = process.channel.receive::<Result<Answer, StepError>>().await else {
            return Err(StepError::new(START, last_words.await.step(START)?));
        };
        Ok(match answer? {
            Answer::Unforkable(obstacle) => Err(obstacle),
            Answer::Ready { modules, mut notices } => {
                notices.extend(known.iter().map(|Obstacle(step, what)| {
                    format!("runs are slower than they could be: '{step}' is left out of the warm interpreter, since it {what}")
                }));
                Ok(Template { process, ended, notices, pid, preloaded: modules, _home: home })
            }
        })
    }
}

/// Reaps a template, and returns how it ended with the end of its stderr.
async fn attend(mut child: Child, ended: CancellationToken) -> String {
    let mut capture = Capture::new(LAST_WORDS_BYTES);
    let stderr = child.stderr.take();
    let read = async {
        let (Some(mut stderr), mut buffer) = (stderr, [0; 1024]) else { return };
        while let Ok(count @ 1..) = stderr.read(&mut buffer).await {
            capture.push(&buffer[..count]);
        }
    };
    let wait = async {
        let (pid, status) = (child.id(), child.wait().await);
        ended.cancel();
        tokio::spawn(jail::reap_strays(pid));
        status.map_or_else(|error| error.to_string(), |status| status.to_string())
    };
    let ((), status) = tokio::join!(read, wait);
    format!("the interpreter ended ({status}) {}", String::from_utf8_lossy(&capture.finish().kept).trim())
}
