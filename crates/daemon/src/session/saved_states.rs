//! The states that a session can return to: the one before the current step, and its marks.
//!
//! A state is a base, the steps that have run since, and the files. The base is a frozen copy of the worker, or else a
//! new worker. A copy is made after each step where that is possible, so there is usually no step to replay.

use std::{collections::BTreeMap, io, sync::Arc};

use anvil_jail::FileSnapshot;
use anvil_policy::MB;
use anvil_protocol::Outcome;

use super::{
    forking::{self, FrozenCopy},
    interpreter::{Interpreter, NumberedStep},
    replay::RecordedStep,
    unrestorable::Unrestorable,
};
use crate::execution::Executor;

const MAX_MARKS: usize = 16;
/// A session's copies may hold this many times its memory limit, and its saved files as many times its disk limit.
const BUDGET_FACTOR: u64 = 4;
/// About what a step copies of the pages that a worker shares with its template.
const COPY_OVERHEAD_BYTES: u64 = 32 * MB;
const MAX_REPLAYED_STEPS: usize = 10_000;

#[derive(Clone, Default)]
pub struct SavedState {
    /// The key of a frozen copy. `None` for a new worker.
    copy: Option<u64>,
    /// The files as they were when the copy was made.
    base_files: Arc<FileSnapshot>,
    steps: Vec<Arc<RecordedStep>>,
    files: Arc<FileSnapshot>,
}

pub struct SavedStates {
    /// The state that the interpreter is in, if it can be returned to.
    pub current: Result<SavedState, Unrestorable>,
    marks: Vec<SavedState>,
    copies: BTreeMap<u64, FrozenCopy>,
    copies_made: u64,
    /// The key of the copy that has become the worker, until it has been replaced.
    resumed: Option<u64>,
    /// What the marks' copies held when the last was made. They cannot come to hold more.
    marks_bytes: u64,
    /// The most that the current state's copy can come to hold.
    copy_bytes: u64,
    /// Whether the files have changed other than by a step, since the last step or copy.
    pub has_new_inputs: bool,
}

impl Default for SavedStates {
    fn default() -> Self {
        Self {
            current: Ok(SavedState::default()),
            marks: Vec::new(),
            copies: BTreeMap::new(),
            copies_made: 0,
            resumed: None,
            marks_bytes: 0,
            copy_bytes: 0,
            has_new_inputs: false,
        }
    }
}

impl SavedStates {
    /// Brings the current state up to date, with a new copy if one can be made.
    pub async fn save(&mut self, interpreter: &mut Interpreter) {
        let Some(files) = self.save_files(interpreter).await else { return };
        if self.current.as_ref().is_ok_and(|state| state.steps.is_empty() && self.has_copy(state)) {
            return;
        }
        let sample = interpreter.executor.worker.process.sample().unwrap_or_default();
        let copy_bytes = interpreter.monitor.usage.growth_bytes(&sample) + COPY_OVERHEAD_BYTES;
        let fresh = SavedState { copy: Some(self.copies_made), base_files: files.clone(), steps: Vec::new(), files };
        if self.reserve(interpreter, Some(&fresh), self.marks_bytes + copy_bytes).is_ok()
            && let Some(copy) = self.fork(interpreter).await
        {
            self.copies.insert(self.copies_made, copy);
            self.copies_made += 1;
            (self.current, self.copy_bytes, self.has_new_inputs) = (Ok(fresh), copy_bytes, false);
        }
        self.release_unused(interpreter);
    }

    /// Updates the current state's files, and returns them.
    pub async fn save_files(&mut self, interpreter: &mut Interpreter) -> Option<Arc<FileSnapshot>> {
        let previous = self.current.as_ref().ok().or(self.marks.last()).map(|state| state.files.clone());
        let saved = interpreter.executor.save_files(previous.unwrap_or_default()).await.map(Arc::new);
        match (&saved, &mut self.current) {
            (Ok(files), Ok(state)) => state.files = files.clone(),
            (Ok(_), Err(_)) => {}
            (Err(error), _) => self.current = Err(file_error("save", error)),
        }
        self.release_unused(interpreter);
        saved.ok()
    }

    /// Notes a step whose effects are kept.
    pub fn record(&mut self, interpreter: &mut Interpreter, step: NumberedStep, outcome: Outcome) {
        let Ok(state) = &mut self.current else { return };
        // A frozen copy keeps its connections. Where there are no copies, a step can only use those that it makes.
        let Executor { grant, proxy, .. } = &interpreter.executor;
        let may_have_used_network =
            proxy.as_ref().is_some_and(|proxy| !grant.rules.allows_processes || proxy.was_used());
        let obstacle = match interpreter.tool_calls.recorded.take() {
            _ if may_have_used_network => "a step that may have used the network",
            _ if !matches!(outcome, Outcome::Ok | Outcome::Error | Outcome::Blocked) => "a step that was interrupted",
            _ if state.steps.len() == MAX_REPLAYED_STEPS => "so many steps",
            None => "a step whose tools returned so much",
            Some(calls) => {
                let files = std::mem::take(&mut self.has_new_inputs).then(|| state.files.clone());
                return state.steps.push(RecordedStep::new(step, outcome, calls, files).into());
            }
        };
        self.current = Err(Unrestorable::NotReplayable(obstacle));
    }

    /// Keeps the current state until the session ends, and returns its number.
    pub async fn mark(&mut self, interpreter: &mut Interpreter) -> Result<u32, Unrestorable> {
        if self.marks.len() == MAX_MARKS {
            return Err(Unrestorable::TooManyMarks(MAX_MARKS));
        }
        self.save(interpreter).await;
        let state = self.restorable(None)?;
        let bytes = interpreter.measure_with(self.copies.values().collect()).await;
        let limit = interpreter.executor.limits.memory_bytes;
        if bytes > BUDGET_FACTOR * (limit + COPY_OVERHEAD_BYTES) {
            return Err(Unrestorable::SessionBudget { factor: BUDGET_FACTOR, limit_bytes: limit });
        }
        self.reserve(interpreter, Some(&state), bytes + self.copy_bytes)?;
        self.marks_bytes = bytes;
        self.marks.push(state);
        Ok(self.marks.len() as u32)
    }

    /// A mark's state, or else the current one, unless it is already known that it cannot be returned to.
    pub fn restorable(&self, mark: Option<u32>) -> Result<SavedState, Unrestorable> {
        let state = match mark {
            None => self.current.clone()?,
            Some(mark) => {
                self.marks.get((mark as usize).wrapping_sub(1)).ok_or(Unrestorable::NoSuchMark(mark))?.clone()
            }
        };
        if state.copy.is_some() && !self.has_copy(&state) { Err(Unrestorable::CopyDied) } else { Ok(state) }
    }

    /// Kills the worker, and puts the session in `state`. Returns how many steps it replayed.
    /// After an error, the session has no state.
    pub async fn return_to(&mut self, interpreter: &mut Interpreter, state: SavedState) -> Result<usize, Unrestorable> {
        let failed = |error: &dyn std::error::Error| Unrestorable::Failed(error.to_string());
        let worker = &mut interpreter.executor.worker;
        worker.process.kill();
        worker.wait_for_exit().await.ok_or_else(|| Unrestorable::Failed("the interpreter did not end".into()))?;
        if let Some(key) = state.copy {
            let copy = self.copies.remove(&key).ok_or(Unrestorable::CopyDied)?;
            // The copy looks for its open files at once.
            restore_files(interpreter, if state.steps.is_empty() { &state.files } else { &state.base_files }).await?;
            interpreter.resume(copy).await.map_err(|error| failed(&error))?;
            self.resumed = Some(key);
            if !state.steps.is_empty() {
                self.replace_resumed_copy(interpreter).await;
            }
        } else {
            self.copies.clear();
            interpreter.restart().await.map_err(|error| failed(&error))?;
        }
        replay(interpreter, &state).await?;
        let replayed = state.steps.len();
        (self.current, self.has_new_inputs) = (Ok(state), true);
        self.release_unused(interpreter);
        Ok(replayed)
    }

    /// A state may be wanted again, so call this after `return_to` and before any code runs.
    pub async fn replace_resumed_copy(&mut self, interpreter: &mut Interpreter) {
        if let Some(key) = self.resumed.take()
            && let Some(copy) = self.fork(interpreter).await
        {
            self.copies.insert(key, copy);
        }
    }

    async fn fork(&self, interpreter: &mut Interpreter) -> Option<FrozenCopy> {
        let of_marks = self.copies.keys().filter(|key| self.marks.iter().any(|mark| mark.copy == Some(**key))).count();
        interpreter.fork(of_marks as u64 + 1, self.marks_bytes).await
    }

    fn has_copy(&self, state: &SavedState) -> bool {
        state.copy.and_then(|key| self.copies.get(&key)).is_some_and(forking::is_alive)
    }

    /// Gives up the current state if it is over a budget, and kills the copies that no state needs.
    fn release_unused(&mut self, interpreter: &Interpreter) {
        if let Ok(state) = &self.current
            && let Err(error) = self.reserve(interpreter, Some(state), self.marks_bytes + self.copy_bytes)
        {
            self.current = Err(error);
        }
        if self.current.is_err() {
            // This asks for no more than before, so it succeeds.
            let _ = self.reserve(interpreter, None, self.marks_bytes);
        }
        self.copies.retain(|key, _| self.marks.iter().chain(&self.current).any(|state| state.copy == Some(*key)));
    }

    /// Counts the marks and `current` against the budgets. Their copies hold `copies_bytes`.
    fn reserve(
        &self,
        interpreter: &Interpreter,
        current: Option<&SavedState>,
        copies_bytes: u64,
    ) -> Result<(), Unrestorable> {
        let states = || self.marks.iter().chain(current);
        let steps = BTreeMap::from_iter(states().flat_map(|state| &state.steps).map(|step| (Arc::as_ptr(step), step)));
        let files = states()
            .flat_map(|state| [&state.base_files, &state.files])
            .chain(steps.values().flat_map(|step| &step.files));
        let files = BTreeMap::from_iter(files.map(|files| (Arc::as_ptr(files), &**files)));
        let file_bytes = FileSnapshot::total_bytes(files.into_values());
        let (limits, slot) = (&interpreter.executor.limits, &interpreter.executor.slot);
        if file_bytes > BUDGET_FACTOR * limits.disk_bytes + COPY_OVERHEAD_BYTES {
            return Err(Unrestorable::SessionBudget { factor: BUDGET_FACTOR, limit_bytes: limits.disk_bytes });
        }
        let bytes = copies_bytes + file_bytes + steps.values().map(|step| step.bytes).sum::<u64>();
        if slot.as_ref().is_none_or(|slot| slot.reserve_for_rollback(bytes)) {
            Ok(())
        } else {
            Err(Unrestorable::DaemonBudget)
        }
    }
}

async fn replay(interpreter: &mut Interpreter, state: &SavedState) -> Result<(), Unrestorable> {
    interpreter.executor.proxy.iter().for_each(|proxy| proxy.set_closed(true));
    for step in &state.steps {
        if let Some(files) = &step.files {
            restore_files(interpreter, files).await?;
        }
        if !step.replay(interpreter).await {
            return Err(Unrestorable::Diverged);
        }
    }
    interpreter.executor.proxy.iter().for_each(|proxy| proxy.set_closed(false));
    // The steps may have written other bytes this time, such as the date. A new worker has no files yet.
    if !state.steps.is_empty() || state.copy.is_none() {
        restore_files(interpreter, &state.files).await?;
    }
    // The caller has already been told what these steps did.
    interpreter.executor.log.take(&interpreter.executor.grant.rules);
    Ok(())
}

async fn restore_files(interpreter: &mut Interpreter, files: &Arc<FileSnapshot>) -> Result<(), Unrestorable> {
    interpreter.executor.restore_files(files.clone()).await.map_err(|error| file_error("restore", &error))
}

fn file_error(verb: &str, error: &io::Error) -> Unrestorable {
    Unrestorable::Failed(format!("cannot {verb} the session's files: {}", error.kind()))
}
