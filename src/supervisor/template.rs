//! A profile's template: the warm interpreter that its workers are forked from.

use std::{
    sync::{Arc, PoisonError},
    time::Duration,
};

use serde::Deserialize;
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Child, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{Host, output::Capture, worker::Worker};
use crate::{
    jail::{self, Step, StepError, TemplateProcess, View},
    policy::{Profile, ProfileStatus, Roots, WORK_DIR},
    runtime::{GUEST_MODULES, template_program},
};

const START: &str = "start the template";
const START_DEADLINE: Duration = Duration::from_secs(300);
const WORKER_DEADLINE: Duration = Duration::from_secs(60);
const LAST_WORDS_BYTES: u64 = 2000;

pub struct Template {
    pub process: TemplateProcess,
    /// Fires once it has been reaped, by when its workers are the daemon's children.
    pub ended: CancellationToken,
    pub notices: Vec<String>,
    pid: Option<u32>,
    preloaded: Vec<String>,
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

/// Raises one profile's workers. It starts the template when first needed, and again whenever that has died.
pub struct Nursery {
    pub host: Arc<Host>,
    pub profile: Arc<Profile>,
    pub roots: Arc<Roots>,
    current: std::sync::Mutex<Option<Arc<Template>>>,
    /// Locked while a template starts.
    obstacles: tokio::sync::Mutex<Vec<Obstacle>>,
}

impl Nursery {
    pub fn new(host: Arc<Host>, profile: Profile) -> Self {
        let roots = Roots::new(&[&host.interpreter.readable[..], &host.interpreter.listable].concat(), &profile.files);
        Self {
            host,
            profile: profile.into(),
            roots: roots.into(),
            current: Default::default(),
            obstacles: Default::default(),
        }
    }

    pub async fn raise_worker(&self) -> Result<Worker, StepError> {
        let template = self.template().await?;
        match self.fork(&template).await {
            // A template's channel closes a moment before it is seen to have ended.
            Err(_) if timeout(Duration::from_millis(100), template.ended.cancelled()).await.is_ok() => {
                self.fork(&*self.template().await?).await
            }
            forked => forked,
        }
    }

    pub fn status(&self) -> ProfileStatus {
        let template = self.living();
        ProfileStatus {
            name: self.profile.name.clone(),
            template_pid: template.as_ref().and_then(|template| template.pid),
            preloaded: template.as_ref().map(|template| template.preloaded.clone()).unwrap_or_default(),
            notices: template.as_ref().map(|template| template.notices.clone()).unwrap_or_default(),
        }
    }

    async fn fork(&self, template: &Template) -> Result<Worker, StepError> {
        let worker = Worker::new(&self.host, template, (&self.profile.limits.defaults()).into());
        timeout(WORKER_DEADLINE, worker).await.step("build a jail")?
    }

    fn living(&self) -> Option<Arc<Template>> {
        let current = self.current.lock().unwrap_or_else(PoisonError::into_inner);
        current.clone().filter(|template| !template.ended.is_cancelled())
    }

    async fn template(&self) -> Result<Arc<Template>, StepError> {
        let mut obstacles = self.obstacles.lock().await;
        loop {
            if let Some(template) = self.living() {
                return Ok(template);
            }
            match timeout(START_DEADLINE, self.start(&obstacles)).await.step(START)?? {
                Err(obstacle) => obstacles.push(obstacle),
                Ok(template) => {
                    for notice in &template.notices {
                        tracing::warn!(profile = %self.profile.name, "{notice}");
                    }
                    let template = Arc::new(template);
                    *self.current.lock().unwrap_or_else(PoisonError::into_inner) = Some(template.clone());
                    return Ok(template);
                }
            }
        }
    }

    async fn start(&self, known: &[Obstacle]) -> Result<Result<Template, Obstacle>, StepError> {
        let (interpreter, files) = (&self.host.interpreter, &self.profile.files);
        let readable = [interpreter.readable.as_slice(), &files.read_only].concat();
        let view = View::new(&readable, &interpreter.listable, files.writable_subdirectory());
        let (process, child) = TemplateProcess::launch(self.host.user, view, template_program(interpreter)).await?;
        let (pid, ended) = (child.id(), CancellationToken::new());
        let last_words = tokio::spawn(attend(child, ended.clone()));
        let plan = json!({
            "preload": self.profile.preload,
            "skipped": known.iter().map(|Obstacle(step, _)| step).collect::<Vec<_>>(),
            "filters": jail::compile_filters()?.map(hex::encode),
            "work_directory": WORK_DIR,
            "figure_directory": files.writable_subdirectory().map_or(WORK_DIR.into(), |name| format!("{WORK_DIR}/{name}")),
        });
        // If these cannot be sent the process has failed, and its answer says how.
        let _ = process.channel.send(&GUEST_MODULES, &[]).await;
        let _ = process.channel.send(&plan, &[]).await;
        let Ok((answer, _)) = process.channel.receive::<Result<Answer, StepError>>().await else {
            return Err(StepError::new(START, last_words.await.step(START)?));
        };
        Ok(match answer? {
            Answer::Unforkable(obstacle) => Err(obstacle),
            Answer::Ready { modules, mut notices } => {
                notices.extend(known.iter().map(|Obstacle(step, what)| {
                    format!("runs are slower than they could be: '{step}' is left out of the warm interpreter, since it {what}")
                }));
                Ok(Template { process, ended, notices, pid, preloaded: modules })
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
        let status = child.wait().await;
        ended.cancel();
        status.map_or_else(|error| error.to_string(), |status| status.to_string())
    };
    let ((), status) = tokio::join!(read, wait);
    format!("the interpreter ended ({status}) {}", String::from_utf8_lossy(&capture.finish().kept).trim())
}
