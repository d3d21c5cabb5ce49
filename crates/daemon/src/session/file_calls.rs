//! Answers the calls with which a caller reads, writes, lists and deletes a session's files between steps.

use std::io::{self, ErrorKind};

use anvil_policy::RelativePath;
use anvil_protocol::{File, FilesDone, ListedFile, StepRefused, session_response::Event};
use tokio::sync::mpsc::Sender;

use super::Session;
use crate::{error::RunError, execution::send};

/// Each path is as the caller wrote it.
pub enum FileCall {
    Read(String),
    List(String),
    Delete(String),
    /// The files have been written as their pieces came.
    Write,
}

enum FileCallError {
    Refused { reason: String, not_found: bool },
    Ended(RunError),
}

impl From<RunError> for FileCallError {
    fn from(error: RunError) -> Self {
        match error {
            RunError::BadInput(error) => Self::Refused { reason: error.to_string(), not_found: false },
            other => Self::Ended(other),
        }
    }
}

impl Session {
    pub async fn answer_file_call(&mut self, call: FileCall, events: &Sender<Event>) -> Result<(), RunError> {
        let files_taken = self.interpreter.executor.workspace.end_batch_of_inputs() as u32;
        // The limits are not checked until the call has been answered.
        self.interpreter.executor.worker.set_paused(true);
        let answered = match (self.input_error.take(), call) {
            (Some(error), _) => Err(RunError::from(error).into()),
            (None, FileCall::Read(path)) => self.read_file(&path, events).await,
            (None, FileCall::List(path)) => self.list_files(&path, events).await,
            (None, FileCall::Delete(path)) => self.delete_file(&path).await,
            (None, FileCall::Write) => Ok(()),
        };
        // A caller that polls for a file must not keep the process that writes it from running.
        let worker = &self.interpreter.executor.worker;
        if worker.jail.tree.as_ref().is_some_and(|tree| !tree.others().is_empty()) {
            worker.set_paused(false);
        }
        match answered {
            Ok(()) => send(events, Event::FilesDone(FilesDone {})).await,
            Err(FileCallError::Refused { reason, not_found }) => {
                send(events, Event::Refused(StepRefused { reason, files_taken, not_found })).await
            }
            Err(FileCallError::Ended(error)) => Err(error),
        }
    }

    async fn read_file(&mut self, name: &str, events: &Sender<Event>) -> Result<(), FileCallError> {
        let (executor, refuse) = (&self.interpreter.executor, |error| refusal("read", name, &error));
        let file = executor.worker.jail.work_dir.open(&parse(name)?).map_err(refuse)?;
        let size = file.metadata().map_err(refuse)?.len();
        // A sparse file can be of any size.
        if size > executor.limits.disk_bytes {
            return Err(refuse(ErrorKind::FileTooLarge.into()));
        }
        for piece in File::read_pieces(name.to_owned(), false, file, size) {
            send(events, Event::File(piece.map_err(refuse)?)).await?;
        }
        Ok(())
    }

    async fn list_files(&mut self, name: &str, events: &Sender<Event>) -> Result<(), FileCallError> {
        let root = (!["", "."].contains(&name)).then(|| parse(name)).transpose()?;
        let wanted = root.clone();
        let listed = self.interpreter.executor.while_paused(move |work_dir| {
            wanted.map_or(Ok(()), |path| work_dir.check_exists(&path)).map(|()| work_dir.list().files)
        });
        let mut files = listed.await.map_err(|error| refusal("list", name, &error))?;
        files.retain(|file| root.as_ref().is_none_or(|root| file.path.is_within(root)));
        files.sort_by(|one, other| one.path.cmp(&other.path));
        for file in files {
            send(events, Event::Listed(ListedFile { path: file.path.to_string(), size: file.size })).await?;
        }
        Ok(())
    }

    async fn delete_file(&mut self, name: &str) -> Result<(), FileCallError> {
        let (executor, path) = (&mut self.interpreter.executor, parse(name)?);
        // A profile's output directory is a mount of its own.
        if executor.grant.rules.output_directory() == path.as_str() {
            return Err(refusal("delete", name, &ErrorKind::PermissionDenied.into()));
        }
        self.saved.has_new_inputs = true;
        let removed = path.clone();
        let removed = executor.while_paused(move |work_dir| work_dir.remove_all(&removed)).await;
        removed.map_err(|error| refusal("delete", name, &error))?;
        executor.workspace.forget(&path);
        Ok(())
    }
}

fn parse(name: &str) -> Result<RelativePath, RunError> {
    Ok(RelativePath::new(name)?)
}

fn refusal(verb: &str, name: &str, error: &io::Error) -> FileCallError {
    let cause = match error.raw_os_error() {
        Some(libc::ELOOP) => "it is a symbolic link".to_owned(),
        _ => error.to_string(),
    };
    FileCallError::Refused {
        reason: format!("cannot {verb} '{name}': {cause}"),
        not_found: error.kind() == ErrorKind::NotFound,
    }
}
