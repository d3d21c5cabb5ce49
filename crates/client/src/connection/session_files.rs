//! What a session's steps have done to its files, so that the session can be stored as one run.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use anvil_policy::RelativePath;
use anvil_protocol::{Artifact, Outcome};

use crate::{Inputs, RunReport};

/// The combined effect of a session's steps on its files.
#[derive(Clone, Default)]
pub struct SessionFiles {
    /// The inputs, with the content that was sent.
    pub inputs: Inputs,
    /// The latest version of each file that a step wrote, with its content.
    pub outputs: BTreeMap<String, Artifact>,
    /// The inputs that a step deleted.
    pub deleted: BTreeSet<String>,
    /// The files that were last written or deleted by a step that failed or was stopped.
    pub unfinished: BTreeSet<String>,
}

impl SessionFiles {
    /// Notes that the first `count` of `sent` reached the jail, where they replaced whatever the steps had written.
    pub fn add_inputs(&mut self, sent: Inputs, count: usize) {
        for name in sent.names().take(count) {
            self.outputs.remove(name.as_str());
            self.deleted.remove(name.as_str());
            self.unfinished.remove(name.as_str());
        }
        self.inputs.extend(sent, count);
    }

    /// Notes what one step wrote and deleted. `contents` has the bytes of its artifacts, by path.
    pub fn add_changes(&mut self, report: &RunReport, mut contents: BTreeMap<String, Vec<u8>>) {
        let result = &report.result;
        for name in &result.deleted {
            self.outputs.remove(name);
            if self.inputs.contains(name) {
                self.deleted.insert(name.clone());
            }
        }
        self.note_unfinished(report);
        for artifact in &result.artifacts {
            let content = contents.remove(&artifact.path).unwrap_or_default().into();
            self.add_output(Artifact { content, ..artifact.clone() });
        }
    }

    /// Notes which files a step has finished, and which it has left unfinished.
    pub fn note_unfinished(&mut self, report: &RunReport) {
        if report.result.outcome() == Outcome::Ok {
            // A file that was rewritten with the same bytes is not an artifact, but it is in `files_written`.
            for name in report.changed_paths().chain(&report.result.blast_radius.files_written) {
                self.unfinished.remove(name);
            }
        } else {
            self.unfinished.extend(report.changed_paths().cloned());
        }
    }

    /// Notes that the client has written or deleted what is at `path`.
    pub fn note_edit(&mut self, path: &RelativePath) {
        self.unfinished.retain(|name| !Path::new(name).starts_with(path.as_str()));
    }

    pub fn add_output(&mut self, artifact: Artifact) {
        self.deleted.remove(&artifact.path);
        // The daemon's `change` is relative to the previous step. This one is relative to the inputs.
        let change = if self.inputs.contains(&artifact.path) { "modified" } else { "created" }.to_owned();
        self.outputs.insert(artifact.path.clone(), Artifact { change, ..artifact });
    }
}
