//! `anvil ask`.

use std::{
    path::{Path, PathBuf},
    process::ExitCode,
};

use anvil_client::{ClientError, Ending, Inputs, Proposal, ReviewOptions, Store, StoredRun};

use super::{
    approval::{self, Answer},
    ask_output,
    connect::connect,
    failure::{Failure, REFUSED},
    options::{InputOptions, ModelOptions, RunOptions},
    terminal::{eprint, notify},
};
use crate::agent::{self, AskError, AskEvent, AskSettings, Conversation, Endpoint, TurnResult};

const LEAVING_WORDS: [&str; 4] = ["", "q", "quit", "exit"];

#[derive(clap::Args)]
pub struct Args {
    /// What you want, in plain words
    request: String,
    /// Files and directories to work on copies of
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Build on an earlier run, or answer its question. Give a run's id, the start of one, or "last"
    #[arg(long = "continue", value_name = "RUN_ID")]
    earlier: Option<String>,
    /// How many times the model's code may run for each request
    #[arg(long, value_name = "COUNT", default_value_t = agent::DEFAULT_STEPS, value_parser = clap::value_parser!(u32).range(1..=50))]
    steps: u32,
    /// Print the result, with its code, as one JSON object
    #[arg(long)]
    pub json: bool,
    /// Show every change, and long texts whole
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    inputs: InputOptions,
    #[command(flatten)]
    model: ModelOptions,
    #[command(flatten)]
    options: RunOptions,
}

struct Asker<'a> {
    socket: Option<&'a Path>,
    endpoint: Endpoint,
    settings: AskSettings,
    conversation: Conversation,
    show_all: bool,
}

/// The result that the user is looking at.
#[derive(Default)]
struct Shown {
    offer: Option<(StoredRun, Proposal)>,
    exit_code: u8,
}

pub async fn ask(socket: Option<&Path>, args: Args) -> Result<ExitCode, Failure> {
    let endpoint = Endpoint::find(&args.model.choice())?;
    let inputs = Inputs::from_paths(&args.files, args.inputs.hidden())?;
    let conversation = match &args.earlier {
        Some(run_id) => resume(run_id, &inputs)?,
        None => Conversation::new(&inputs)?,
    };
    let settings = AskSettings {
        policy: args.options.request(""),
        steps: args.steps,
        reply_timeout: args.model.reply_timeout(),
        context_tokens: args.model.context_tokens,
    };
    let mut asker = Asker { socket, endpoint, settings, conversation, show_all: args.all };
    inputs.notices().for_each(|notice| notify(&notice));
    let mut result = asker.ask(&args.request).await?;
    if args.json {
        let exit_code = exit_code(&mut result);
        return ask_output::print_json(&result, asker.conversation.turns()).map(|()| exit_code.into());
    }
    // The notices about the inputs were shown at the start.
    let input_notices: Vec<_> = inputs.notices().collect();
    result.report.result.notices.retain(|notice| !input_notices.contains(notice));
    let shown = asker.show(result).await?;
    Ok(if approval::can_ask() { asker.converse(shown).await? } else { asker.leave(&shown) }.into())
}

fn resume(run_id: &str, more_files: &Inputs) -> Result<Conversation, Failure> {
    let run = Store::open()?.find_to_apply(run_id)?;
    if run.journal()?.done().next().is_some() {
        return Err(Failure::usage(format_args!(
            "run {0} has been applied, so ask about your files as they now are; or first run `anvil undo {0}`",
            run.record.run_id
        )));
    }
    let mut conversation = Conversation::resume(&run)?;
    conversation.add_inputs(more_files)?;
    Ok(conversation)
}

fn exit_code(result: &mut TurnResult) -> u8 {
    match result.failure.take() {
        Some(error) => Failure::from(error).exit_code,
        None if result.turn.ending == Ending::Question => REFUSED,
        None => 0,
    }
}

impl Asker<'_> {
    async fn ask(&mut self, request: &str) -> Result<TurnResult, Failure> {
        // The daemon may have exited while the user was reading.
        let client = connect(self.socket).await?;
        let Self { endpoint, settings, conversation, .. } = self;
        let on_event = |event: AskEvent| ask_output::show_event(endpoint, event);
        tokio::select! {
            result = conversation.ask(&client, endpoint, settings, request, on_event) => Ok(result?),
            _ = tokio::signal::ctrl_c() => Err(ClientError::Cancelled.into()),
        }
    }

    async fn show(&self, mut result: TurnResult) -> Result<Shown, Failure> {
        ask_output::show_turn(&mut result)?;
        let exit_code = exit_code(&mut result);
        let TurnResult { mut report, turn, .. } = result;
        // The answer to a question has just been printed. Do not offer to create its file as well.
        let is_only_an_answer = !turn.answer.is_empty() && report.changed_paths().count() == 1;
        let offer = if is_only_an_answer { None } else { approval::show_changes(&mut report, self.show_all).await? };
        Ok(Shown { offer, exit_code })
    }

    /// Takes follow-ups until the user applies the result or leaves. Returns the exit code.
    async fn converse(&mut self, mut shown: Shown) -> Result<u8, Failure> {
        loop {
            let typed = match self.read_answer(&shown).await? {
                Answer::Approved(approved) => return self.apply(&shown, &approved).map(|()| 0),
                Answer::Other(typed) if LEAVING_WORDS.contains(&typed.as_str()) => return Ok(self.leave(&shown)),
                Answer::Other(typed) => typed,
            };
            let next = match turn_to_take_back(&typed, self.conversation.turns().len()) {
                Some(number) => self.take_back(number).await,
                None => match self.ask(&typed).await {
                    Ok(result) => self.show(result).await,
                    Err(failure) => Err(failure),
                },
            };
            match next {
                Ok(next) => shown = next,
                Err(failure) => notify(&format!("{}; the last result stands", failure.message)),
            }
        }
    }

    async fn read_answer(&self, shown: &Shown) -> Result<Answer, Failure> {
        let turns = self.conversation.turns();
        let is_question = turns.last().is_some_and(|turn| turn.ending == Ending::Question);
        match turns.len() {
            0 => {}
            1 => notify("type a follow-up to go on from here, or `back` to take this turn back"),
            count => notify(&format!(
                "this is turn {count}; type a follow-up, or `back` or `back NUMBER` to take turns back"
            )),
        }
        match &shown.offer {
            // "yes" would otherwise approve the changes so far, and not answer the model.
            Some((run, proposal)) if !is_question => {
                approval::ask_user(run, proposal.clone(), ReviewOptions::default(), &[]).await
            }
            _ => {
                let label = if is_question { "Your answer" } else { "Next request" };
                approval::read_answer(&format!("{label} (or Enter to stop): ")).await.map(Answer::Other)
            }
        }
    }

    /// Takes back the turn with this number and those after it, and shows the changes that are left.
    async fn take_back(&mut self, number: usize) -> Result<Shown, Failure> {
        let (Some(run), Some(index)) = (self.last_run()?, number.checked_sub(1)) else {
            return Err(AskError::NoSuchTurn(number).into());
        };
        let earlier = Conversation::before(&run, index)?;
        for turn in &self.conversation.turns()[index..] {
            notify(&format!("taken back: {}", turn.request));
        }
        self.conversation = earlier;
        let Some(run) = self.last_run()? else { return Ok(Shown::default()) };
        let proposal = run.review(&ReviewOptions::default(), &[]).await?;
        approval::show(&proposal, self.show_all)?;
        Ok(Shown { offer: (!proposal.offers.is_empty()).then_some((run, proposal)), exit_code: 0 })
    }

    fn last_run(&self) -> Result<Option<StoredRun>, ClientError> {
        self.conversation.run_id().map(|run_id| Store::open()?.find(run_id)).transpose()
    }

    fn apply(&self, shown: &Shown, approved: &Proposal) -> Result<(), Failure> {
        shown.offer.iter().try_for_each(|(run, _)| {
            approval::apply_approved(run, approved)?;
            ask_output::say_how_to_repeat(run);
            Ok(())
        })
    }

    /// Says how to come back to the result. Returns the exit code.
    fn leave(&self, shown: &Shown) -> u8 {
        if let Some(run_id) = self.conversation.run_id() {
            eprint("");
            ask_output::say_how_to_continue(run_id, &self.settings.policy.profile);
        }
        if let Some((run, _)) = &shown.offer {
            ask_output::say_how_to_repeat(run);
            approval::say_how_to_accept(&run.record.run_id);
        }
        shown.exit_code
    }
}

/// The number in `back NUMBER`, or that of the last turn for `back` alone.
fn turn_to_take_back(typed: &str, turn_count: usize) -> Option<usize> {
    match typed.to_lowercase().split_whitespace().collect::<Vec<_>>()[..] {
        ["back" | "undo"] => Some(turn_count),
        ["back" | "undo", number] => number.parse().ok(),
        _ => None,
    }
}
