//! Has files compared or previewed, each time by a new inspector. Both the daemon and the client come here.

use std::{
    io::{self, Read},
    time::Duration,
};

use anvil_jail::{Control, JailUser, Step, StepError};
use anvil_policy::MB;
use anvil_protocol::{Diff, DiffFile, PIECE_BYTES, mirrors::DiffOptions};
use anvil_sheets::{BestMatch, Candidates, CompareRequest, MAX_FILE_BYTES, PairedBy, Preview, PreviewLimits};
use serde::{Serialize, de::DeserializeOwned};
use tokio::{
    process::Child,
    time::{Instant, timeout_at},
};

use crate::{helper, spare::Spare};

/// For all the diffs of one run.
const DEADLINE: Duration = Duration::from_secs(300);
const LEAST_ROOM_BYTES: usize = 4096;
/// Besides what is listed: the warnings, and the headings of all sheets and groups.
const UNLISTED_BYTES: usize = 32 * MB as usize;
const MAX_PREVIEW_BYTES: usize = 256 * MB as usize;

/// A file to read.
pub struct Subject<'a> {
    pub facts: DiffFile,
    pub open: Box<dyn Fn() -> io::Result<Box<dyn Read + Send + 'a>> + Send + Sync + 'a>,
}

impl<'a> Subject<'a> {
    pub fn new<R: Read + Send + 'a>(
        name: &str,
        (size, sha256): (u64, String),
        open: impl Fn() -> io::Result<R> + Send + Sync + 'a,
    ) -> Self {
        let facts = DiffFile { name: name.to_owned(), size, sha256, ..DiffFile::default() };
        Self { facts, open: Box::new(move || Ok(Box::new(open()?))) }
    }
}

pub struct Differ<'a> {
    user: JailUser,
    options: &'a DiffOptions,
    room_bytes: usize,
    deadline: Instant,
    spare: Option<&'a Spare>,
}

impl<'a> Differ<'a> {
    /// Its diffs together list about `room_bytes`.
    pub fn new(user: JailUser, options: &'a DiffOptions, room_bytes: usize) -> Self {
        Self { user, options, room_bytes, deadline: Instant::now() + DEADLINE, spare: None }
    }

    pub(super) fn with_spare(self, spare: &'a Spare) -> Self {
        Self { spare: Some(spare), ..self }
    }

    pub async fn diff<'s>(&self, old: &Subject<'s>, new: &Subject<'s>) -> Diff {
        let answer = self.ask(&[old], new, PairedBy::Named, self.room_bytes).await;
        answer
            .and_then(|answer| answer.ok_or("it gave no answer").step("ask the inspector"))
            .map_or_else(|error| failed(old, new, &error), |best| best.diff)
    }

    /// A diff for each output that is a new version of an input.
    pub async fn review<'s>(&self, inputs: &[Subject<'s>], outputs: &[Subject<'s>]) -> Vec<Diff> {
        let [input_names, output_names] = [names(inputs), names(outputs)];
        let all = anvil_sheets::candidates(
            &input_names,
            &output_names,
            &self.options.against,
            &self.options.output_directory,
        );
        let (mut diffs, room_bytes) = (Vec::new(), (self.room_bytes / all.len().max(1)).max(LEAST_ROOM_BYTES));
        for Candidates { output, inputs: indexes, paired_by } in all {
            let (old, new): (Vec<_>, _) = (indexes.iter().map(|&index| &inputs[index]).collect(), &outputs[output]);
            let diff = match self.ask(&old, new, paired_by, room_bytes).await {
                Ok(answer) => answer.map(|best| best.diff),
                Err(error) => (paired_by < PairedBy::Content).then(|| failed(old[0], new, &error)),
            };
            diffs.extend(diff.map(|diff| Diff { paired_by: paired_by.name().to_owned(), ..diff }));
        }
        diffs
    }

    async fn ask<'s>(
        &self,
        old: &[&Subject<'s>],
        new: &Subject<'s>,
        paired_by: PairedBy,
        room_bytes: usize,
    ) -> Result<Option<BestMatch>, StepError> {
        const STEP: &str = "compare the files";
        let request = CompareRequest {
            old: old.iter().map(|old| old.facts.clone()).collect(),
            new: new.facts.clone(),
            paired_by,
            dialects: [self.options.old.clone(), self.options.new.clone()],
            max_listed_bytes: room_bytes,
        };
        // JSON takes up to six bytes for one.
        let (subjects, most_bytes) = ([&[new], old].concat(), 6 * room_bytes + UNLISTED_BYTES);
        let started = async {
            let Some(spare) = self.spare.and_then(Spare::take) else {
                return super::start(helper::DIFFER, self.user).await;
            };
            Ok(spare)
        };
        let answer = consult(started, STEP, &request, &subjects, most_bytes, self.deadline).await;
        self.spare.inspect(|spare| spare.replace(self.user));
        let mut answer: Option<BestMatch> = answer?;
        // The inspector has read hostile bytes, and has no say in which files these are.
        if let Some(BestMatch { old_index: index, diff }) = &mut answer {
            let old = old.get(*index).ok_or("it chose a file that it was not given").step(STEP)?;
            for (told, known) in [(&mut diff.old, &old.facts), (&mut diff.new, &new.facts)] {
                (told.name, told.size, told.sha256) = (known.name.clone(), known.size, known.sha256.clone());
            }
        }
        Ok(answer)
    }
}

pub async fn preview(user: JailUser, subject: &Subject<'_>, extent: PreviewLimits) -> Preview {
    let (started, deadline) = (super::start(helper::PREVIEWER, user), Instant::now() + DEADLINE);
    let request = (&subject.facts, extent);
    let answer = consult(started, "read the file", &request, &[subject], MAX_PREVIEW_BYTES, deadline).await;
    let mut preview = answer.unwrap_or_else(|error| Preview { error: error.to_string(), ..Preview::default() });
    (preview.file.name, preview.file.size) = (subject.facts.name.clone(), subject.facts.size);
    preview
}

/// Gives a new inspector its one request, which the files' bytes follow.
async fn consult<T: DeserializeOwned>(
    started: impl Future<Output = Result<(Control, Child), StepError>>,
    step: &str,
    request: &impl Serialize,
    subjects: &[&Subject<'_>],
    max_answer_bytes: usize,
    deadline: Instant,
) -> Result<T, StepError> {
    let conversation = async {
        let (mut control, mut process) = started.await?;
        control.set_limit(max_answer_bytes);
        control.queue(request);
        for subject in subjects.iter().filter(|subject| subject.facts.size <= MAX_FILE_BYTES) {
            let reading = format!("read {}", subject.facts.name);
            let mut content = (subject.open)().step(&reading)?.take(subject.facts.size);
            while content.limit() > 0 {
                let mut piece = vec![0; PIECE_BYTES.min(content.limit() as usize)];
                content.read_exact(&mut piece).step(&reading)?;
                if control.send_bytes(&piece).await.is_err() {
                    return Err(died(step, &mut process).await);
                }
            }
        }
        let Ok(answer) = control.receive().await else { return Err(died(step, &mut process).await) };
        // Its end is not waited for.
        tokio::spawn(async move { process.kill().await });
        Ok(answer)
    };
    let late = |_| format!("it took more than the limit of {} s", DEADLINE.as_secs());
    timeout_at(deadline, conversation).await.map_err(late).step(step)?
}

fn names<'a>(subjects: &'a [Subject]) -> Vec<&'a str> {
    subjects.iter().map(|subject| subject.facts.name.as_str()).collect()
}

async fn died(step: &str, process: &mut Child) -> StepError {
    if super::was_killed(process).await {
        return StepError::new(step, super::KILLED);
    }
    let limit = helper::DIFFER_MEMORY_BYTES / MB;
    StepError::new(step, format_args!("one is damaged, or they need more than the limit of {limit} MB of memory"))
}

fn failed(old: &Subject, new: &Subject, error: &StepError) -> Diff {
    let error = format!("cannot {}: {}", error.step, error.cause);
    Diff { old: old.facts.clone(), new: new.facts.clone(), error, ..Diff::default() }
}
