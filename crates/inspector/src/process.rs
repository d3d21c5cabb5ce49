//! The parent's handle to one inspector process.

use std::{io::Read, os::unix::process::ExitStatusExt, time::Duration};

#[cfg(target_os = "linux")]
use anvil_jail::parser_server::{ForkedParser, ParserServer};
use anvil_jail::{Control, JailUser, Step, StepError, parser_sandbox};
use anvil_policy::{MB, Megabytes};
use anvil_protocol::PIECE_BYTES;
use anvil_sheets::MAX_FILE_BYTES;
use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    process::Child,
    time::{Instant, timeout, timeout_at},
};

use crate::{FileSource, child::DIFFER_MEMORY_BYTES};

const START_STEP: &str = "start the inspector";
pub const KILLED: &str = "the inspector was ended by SIGKILL";
/// The time limit for one preview, or for all the comparisons of one run together.
pub const FILE_TIMEOUT: Duration = Duration::from_secs(300);
/// How long to wait for the exit status of an inspector that has closed its channel.
const EXIT_TIMEOUT: Duration = Duration::from_secs(2);
/// Enough for a precheck's report. A request with files sets its own limit.
const DEFAULT_MAX_REPLY_BYTES: usize = 4 * MB as usize;

pub struct InspectorProcess {
    pub control: Control,
    child: InspectorChild,
}

/// Dropping it kills the process.
enum InspectorChild {
    Spawned(Child),
    /// Its server reaps it, so its exit status is unknown.
    #[cfg(target_os = "linux")]
    Forked {
        _parser: ForkedParser,
    },
}

/// A message and the files whose bytes follow it. An inspector serves only one of these.
pub struct FileRequest<'a, 'f, M> {
    /// Names the work in an error, as in "cannot compare the files".
    pub step: &'static str,
    pub message: M,
    pub files: &'a [&'a FileSource<'f>],
    pub max_reply_bytes: usize,
    pub deadline: Instant,
}

impl InspectorProcess {
    /// Starts an inspector, and waits until it has confined itself. `name` is one of the process names in `child`.
    pub async fn start(name: &str, user: JailUser) -> Result<Self, StepError> {
        let (control, child_end) = Control::pair(DEFAULT_MAX_REPLY_BYTES).step(START_STEP)?;
        Self { control, child: InspectorChild::Spawned(parser_sandbox::spawn(name, user, child_end)?) }.confined().await
    }

    #[cfg(target_os = "linux")]
    pub async fn fork(server: &ParserServer) -> Result<Self, StepError> {
        let (control, child_end) = Control::pair(DEFAULT_MAX_REPLY_BYTES).step(START_STEP)?;
        Self { control, child: InspectorChild::Forked { _parser: server.fork(child_end).await? } }.confined().await
    }

    async fn confined(mut self) -> Result<Self, StepError> {
        self.control.receive::<Result<(), StepError>>().await.step(START_STEP)?.map(|()| self)
    }

    fn into_spawned(self) -> Option<Child> {
        match self.child {
            InspectorChild::Spawned(child) => Some(child),
            #[cfg(target_os = "linux")]
            InspectorChild::Forked { .. } => None,
        }
    }

    /// Whether an inspector that did not reply was ended by SIGKILL. If so, the cause was outside it, such as the
    /// kernel's OOM killer, and not the input that it was parsing.
    pub async fn was_killed(&mut self) -> bool {
        match &mut self.child {
            InspectorChild::Spawned(child) => {
                let exited = timeout(EXIT_TIMEOUT, child.wait()).await;
                matches!(exited, Ok(Ok(status)) if status.signal() == Some(libc::SIGKILL))
            }
            #[cfg(target_os = "linux")]
            InspectorChild::Forked { .. } => false,
        }
    }

    pub async fn explain_exit(&mut self, step: &str) -> StepError {
        if self.was_killed().await {
            return StepError::new(step, KILLED);
        }
        let limit = DIFFER_MEMORY_BYTES / MB;
        StepError::new(step, format_args!("one is damaged, or they need more than the limit of {limit} MB of memory"))
    }
}

impl<M: Serialize> FileRequest<'_, '_, M> {
    /// Sends the request to the inspector that `starting` yields, and returns its answer with any file that it
    /// made. The deadline covers both.
    pub async fn send<T: DeserializeOwned>(
        &self,
        starting: impl Future<Output = Result<InspectorProcess, StepError>>,
    ) -> Result<(T, Option<Vec<u8>>), StepError> {
        let (answer, file, inspector) = self.send_and_keep(starting).await?;
        // Reap the process in the background, so that the caller does not wait for it to exit.
        if let Some(mut child) = inspector.into_spawned() {
            tokio::spawn(async move { child.kill().await });
        }
        Ok((answer, file))
    }

    /// Like `send`, but leaves the inspector running, and returns it too.
    pub async fn send_and_keep<T: DeserializeOwned>(
        &self,
        starting: impl Future<Output = Result<InspectorProcess, StepError>>,
    ) -> Result<(T, Option<Vec<u8>>, InspectorProcess), StepError> {
        let exchange = async { self.exchange(starting.await?).await };
        timeout_at(self.deadline, exchange).await.unwrap_or_else(|_| {
            Err(StepError::new(self.step, format_args!("it took more than the limit of {} s", FILE_TIMEOUT.as_secs())))
        })
    }

    async fn exchange<T: DeserializeOwned>(
        &self,
        mut inspector: InspectorProcess,
    ) -> Result<(T, Option<Vec<u8>>, InspectorProcess), StepError> {
        inspector.control.set_limit(self.max_reply_bytes);
        inspector.control.queue(&self.message);
        // The inspector applies the same size limit, so it does not wait for the bytes of a larger file.
        for file in self.files.iter().filter(|file| file.metadata.size <= MAX_FILE_BYTES) {
            let reading = format!("read {}", file.metadata.name);
            let mut content = (file.open)().step(&reading)?.take(file.metadata.size);
            while content.limit() > 0 {
                let mut piece = vec![0; PIECE_BYTES.min(content.limit() as usize)];
                content.read_exact(&mut piece).step(&reading)?;
                if inspector.control.send_bytes(&piece).await.is_err() {
                    return Err(inspector.explain_exit(self.step).await);
                }
            }
        }
        let Ok((answer, size)) = inspector.control.receive::<(T, Option<usize>)>().await else {
            return Err(inspector.explain_exit(self.step).await);
        };
        if size > Some(MAX_FILE_BYTES as usize) {
            return Err(StepError::new(
                self.step,
                format_args!("the result is larger than the limit of {}", Megabytes(MAX_FILE_BYTES)),
            ));
        }
        let mut file = Vec::new();
        while Some(file.len()) < size {
            let Ok(piece) = inspector.control.receive::<String>().await else {
                return Err(inspector.explain_exit(self.step).await);
            };
            BASE64_STANDARD.decode_vec(piece, &mut file).step(self.step)?;
        }
        Ok((answer, size.map(|_| file), inspector))
    }
}
