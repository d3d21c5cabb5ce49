//! Undoes a step, and returns to a mark. Words what the caller is told of either.

use anvil_protocol::{Outcome, RunResult, Step, StepResult, new_run_id, session_response::Event};
use tokio::sync::mpsc::{self, Sender};

use super::{Session, interpreter::NumberedStep, saved_states::SavedState, unrestorable::Unrestorable};
use crate::{
    error::RunError,
    execution::{CodeEnd, Collected, Trace, send},
    verdict::Verdict,
};

const ROLLED_BACK: &str = "this step was rolled back: the variables and files are as they were before it";
const VARIABLES_NOT_SET: &str = "the variables that came with this step could not be set, and are not defined";

impl Session {
    /// Answers `checkpoint`.
    pub async fn checkpoint(&mut self, events: &Sender<Event>) -> Result<(), RunError> {
        let files_taken = self.interpreter.executor.workspace.end_batch_of_inputs();
        if let Some(error) = self.input_error.take() {
            return self.refuse(error, files_taken, events).await;
        }
        match self.saved.mark(&mut self.interpreter).await {
            Ok(mark) => {
                self.histories.insert(mark, self.history.clone());
                send(events, Event::Marked(mark)).await
            }
            Err(why) => self.refuse(format!("no checkpoint was made: {why}"), files_taken, events).await,
        }
    }

    /// Answers `restore`. The result lists the files that now differ from those that the caller had.
    pub async fn restore(&mut self, mark: u32, events: &Sender<Event>) -> Result<(), RunError> {
        let files_taken = self.interpreter.executor.workspace.end_batch_of_inputs();
        self.input_error = None;
        let state = match self.saved.restorable(Some(mark)) {
            Ok(state) => state,
            Err(why) => return self.refuse(format!("nothing was restored: {why}"), files_taken, events).await,
        };
        let mut trace = Trace::start();
        // Tools are the caller's, so those that it has added since the mark stay.
        let tools = Step { tools: self.tools.values().cloned().collect(), ..Step::default() };
        self.history = self.histories.get(&mark).cloned().unwrap_or_default();
        tools.tools.iter().for_each(|tool| self.history.define(&tool.name));
        let restored = self.return_to(state, tools).await;
        trace.finish("rollback");
        let executor = &mut self.interpreter.executor;
        let (verdict, collected) = match &restored {
            Ok(_) => (Verdict::new(Outcome::Ok, ""), executor.collect(events).await?),
            Err(why) => {
                (Verdict::new(Outcome::Error, format!("the mark was not restored: {why}")), Collected::default())
            }
        };
        let mut result = executor.build_result(&new_run_id(), CodeEnd::without_running(verdict), collected, &mut trace);
        let state_lost = restored.is_err();
        result.notices.splice(..0, restored.unwrap_or_else(|why| vec![describe_loss(Some(why))]));
        self.send_result(StepResult { result, state_lost, ..StepResult::default() }, "", events).await
    }

    /// Undoes `step`, and says so in its result. Returns whether that worked.
    pub(super) async fn roll_back(&mut self, state: SavedState, step: Step, result: &mut RunResult) -> bool {
        let returned = self.return_to(state, step).await;
        let notices = match &returned {
            Ok(notices) => [&[ROLLED_BACK.to_owned()], &notices[..]].concat(),
            Err(why) => vec![describe_loss(Some(why.clone()))],
        };
        result.notices.splice(..0, notices);
        returned.is_ok()
    }

    /// Returns to `state`, and then defines the tools and variables of `definitions`. Returns any notices.
    async fn return_to(&mut self, state: SavedState, definitions: Step) -> Result<Vec<String>, Unrestorable> {
        let replayed = self.saved.return_to(&mut self.interpreter, state.clone()).await?;
        let mut notices = Vec::from_iter((replayed > 0).then(|| describe_replay(replayed)));
        let tools = Step { tools: definitions.tools.clone(), ..Step::default() };
        if !self.define(definitions).await {
            // The variables may be what took the step past its memory limit.
            self.saved.return_to(&mut self.interpreter, state).await?;
            if !self.define(tools).await {
                return Err(Unrestorable::Failed("the tools could not be defined again".to_owned()));
            }
            notices.push(VARIABLES_NOT_SET.to_owned());
        }
        Ok(notices)
    }

    /// Runs a step with none of its code. Returns false if that ended the interpreter.
    async fn define(&mut self, step: Step) -> bool {
        if step.tools.is_empty() && step.variables.is_empty() {
            return true;
        }
        self.saved.replace_resumed_copy(&mut self.interpreter).await;
        let step = NumberedStep { step: Step { code: "pass".into(), ..step }, number: 0, limits: self.limits };
        let (events, _) = mpsc::channel(1);
        let end = self.interpreter.run(&step, &events, false, &mut futures_util::stream::empty()).await;
        if end.keeps_state {
            self.saved.record(&mut self.interpreter, step, end.verdict.outcome);
        }
        end.keeps_state
    }
}

pub fn describe_loss(why: Option<Unrestorable>) -> String {
    let why = why.map(|why| format!(", and could not be rolled back: {why}")).unwrap_or_default();
    format!("the session's variables are gone, because its interpreter ended{why}")
}

fn describe_replay(steps: usize) -> String {
    let steps = if steps == 1 { "1 earlier step".to_owned() } else { format!("{steps} earlier steps") };
    format!(
        "the variables were rebuilt by running {steps} again, with the same seeds and tool results; \
         values that came from the clock, uuid or secrets may differ"
    )
}
