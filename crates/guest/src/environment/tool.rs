//! Runs venv, pip or uv, and reports its progress.

use std::{
    fs::File,
    io::{self, BufRead, BufReader},
    process::Command,
};

use super::EnvironmentError;

const LINES_IN_AN_ERROR: usize = 12;

/// A callback that receives each line of progress.
pub type Progress<'a> = &'a dyn Fn(ProgressLine);

#[derive(Clone, Copy)]
pub enum ProgressLine<'a> {
    /// Something slow has begun. The user should be told even if there is no terminal to show a spinner on.
    SlowStep(&'a str),
    /// Something has failed, and the work goes on without it. The line should outlast the spinner.
    Warning(&'a str),
    /// Anything else.
    Detail(&'a str),
}

impl<'a> ProgressLine<'a> {
    /// The tools announce their slow steps only in their ordinary output.
    fn from_tool_output(line: &'a str) -> Self {
        let is_slow_step = ["Building", "Installing"].iter().any(|verb| line.starts_with(verb));
        if is_slow_step { Self::SlowStep(line) } else { Self::Detail(line) }
    }
}

pub struct ToolRunner<'a> {
    /// The environment's lock, which is held.
    pub lock: File,
    pub progress: Progress<'a>,
}

impl ToolRunner<'_> {
    pub fn run(&self, tool: &'static str, command: Command) -> Result<(), EnvironmentError> {
        let mut lines = Vec::new();
        match self.run_with_progress(command, &mut lines) {
            Ok(true) => Ok(()),
            Ok(false) => Err(failure(tool, &lines.join("\n"))),
            Err(cause) => Err(EnvironmentError::CannotRun { tool, cause }),
        }
    }

    /// Runs a quick command that changes nothing.
    pub fn stdout_of(&self, tool: &'static str, command: &mut Command) -> Result<String, EnvironmentError> {
        let output = command.output().map_err(|cause| EnvironmentError::CannotRun { tool, cause })?;
        if !output.status.success() {
            return Err(failure(tool, &String::from_utf8_lossy(&output.stderr)));
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    /// Returns whether the command succeeded. `lines` gets both its stdout and its stderr.
    fn run_with_progress(&self, mut command: Command, lines: &mut Vec<String>) -> io::Result<bool> {
        let (reader, writer) = io::pipe()?;
        // The tool inherits the lock as its stdin. If it outlives this process, the next installer still waits for it.
        let mut child = command.stdin(self.lock.try_clone()?).stdout(writer.try_clone()?).stderr(writer).spawn()?;
        // `command` holds the pipe's write end, so the loop below would never reach the end of the output.
        drop(command);
        for line in BufReader::new(reader).split(b'\n') {
            let line = String::from_utf8_lossy(&line?).into_owned();
            (self.progress)(ProgressLine::from_tool_output(line.trim()));
            lines.push(line);
        }
        Ok(child.wait()?.success())
    }
}

fn failure(tool: &'static str, output: &str) -> EnvironmentError {
    let lines = Vec::from_iter(output.lines());
    EnvironmentError::Tool { tool, output: lines[lines.len().saturating_sub(LINES_IN_AN_ERROR)..].join("\n") }
}
