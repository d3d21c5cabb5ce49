//! Asks the user, through the MCP client, whether a run's changes may be made to their files.

use anvil_client::{Proposal, ReviewOptions, StoredRun, UserDirs, has_pending_changes};
use anvil_policy::escape_line;
use anvil_sheets::Selection;
use rmcp::{
    Peer, RoleServer,
    model::{
        CallToolResult, ClientResult, ContentBlock, ElicitRequest, ElicitRequestParams, ElicitationAction,
        ElicitationSchema,
    },
    service::{ElicitationMode, PeerRequestOptions},
};
use tokio_util::sync::CancellationToken;

use super::{arguments::ApplyArguments, error::ToolError, question::question};

/// The name of the form's tick box.
const APPROVAL_FIELD: &str = "replace";

/// Applies a run if the user approves.
pub async fn apply(
    run: &StoredRun,
    call: &ApplyArguments,
    client: &Peer<RoleServer>,
    cancelled: &CancellationToken,
) -> Result<CallToolResult, ToolError> {
    let id = &run.record.run_id;
    let selection = Selection { only: call.only.clone(), except: call.except.clone() };
    let options = ReviewOptions { as_written: call.as_written, selection, ..ReviewOptions::default() };
    let proposal = run.review(&options, &call.outputs).await?;
    let reply = |lines: Vec<String>| {
        let lines = Vec::from_iter(lines.iter().chain(&proposal.notes).map(|line| escape_line(line)));
        vec![ContentBlock::text(lines.join("\n"))]
    };
    if proposal.offers.is_empty() {
        return Ok(CallToolResult::error(reply(vec![Proposal::NOTHING_TO_APPLY.to_owned()])));
    }
    if !has_pending_changes(&proposal.changes())? {
        return Ok(CallToolResult::success(reply(vec!["this has been applied already".to_owned()])));
    }
    let flags = review_flags(call);
    let refusal = match ask_user(question(&proposal, &format!("anvil show {id}{flags} --all")), client, cancelled).await
    {
        Ok(true) => None,
        Ok(false) => Some("the user did not approve, or the client declined without asking".to_owned()),
        Err(error) => Some(format!("this client cannot ask the user ({error})")),
    };
    if let Some(refusal) = refusal {
        let advice = terminal_advice(&format!("anvil apply {id}{flags}{}", output_arguments(call)))?;
        return Err(format!("{}: {refusal}. {advice}", proposal.declined_message()).into());
    }
    let mut lines = Vec::new();
    let applied = run.apply(&proposal.changes(), |line| lines.push(line));
    if !lines.is_empty() {
        lines.push(format!("the user can take this back with `anvil undo {id}`"));
    }
    Ok(match applied {
        Ok(()) => CallToolResult::success(reply(lines)),
        Err(error) => CallToolResult::error(reply([vec![error.to_string()], lines].concat())),
    })
}

/// Returns whether the user approves. If the call is cancelled first, the question is withdrawn.
async fn ask_user(
    message: String,
    client: &Peer<RoleServer>,
    cancelled: &CancellationToken,
) -> Result<bool, ToolError> {
    if !client.supported_elicitation_modes().contains(&ElicitationMode::Form) {
        return Err("it does not support elicitation".into());
    } else if cancelled.is_cancelled() {
        return Ok(false);
    }
    // A derived schema would have a `title` at its top, and Codex cancels a form that has one.
    let requested_schema = ElicitationSchema::builder()
        .required_bool_with(APPROVAL_FIELD, |field| field.title("Make these changes to my files"))
        .build()?;
    let form = ElicitRequest::new(ElicitRequestParams::FormElicitationParams { meta: None, message, requested_schema });
    let mut request = client.send_cancellable_request(form.into(), PeerRequestOptions::no_options()).await?;
    let response = tokio::select! {
        biased;
        () = cancelled.cancelled() => {
            request.cancel(Some("the call was cancelled".to_owned())).await?;
            return Ok(false);
        }
        response = &mut request.rx => response??,
    };
    let ClientResult::ElicitResult(answer) = response else { return Err("its answer was malformed".into()) };
    Ok(answer.action == ElicitationAction::Accept && answer.content.is_some_and(|form| form[APPROVAL_FIELD] == true))
}

fn terminal_advice(command: &str) -> Result<String, ToolError> {
    let mut advice =
        format!("If the user wants the changes, they can run `{command}` in a terminal. Do not run it yourself.");
    // The user's shell may have a variable that the client kept from this server, and so look in another store.
    if let Some(state_home) = UserDirs::find()?.implied_state_home() {
        let variable = format!("XDG_STATE_HOME={}", shell_word(&state_home.to_string_lossy()));
        advice += &format!(" If that finds no such run, they should put `{variable}` before it.");
    }
    Ok(advice)
}

/// The flags that make `anvil show` and `anvil apply` choose the same changes as `call`.
fn review_flags(call: &ApplyArguments) -> String {
    let groups = [("only", &call.only), ("except", &call.except)].into_iter();
    let groups = groups.flat_map(|(flag, ids)| ids.iter().map(move |id| format!(" --{flag} {}", shell_word(id))));
    call.as_written.then(|| " --as-written".to_owned()).into_iter().chain(groups).collect()
}

fn output_arguments(call: &ApplyArguments) -> String {
    // The model chose these names, and one such as `--yes` must not become a flag.
    let separator = (!call.outputs.is_empty()).then(|| " --".to_owned());
    separator.into_iter().chain(call.outputs.iter().map(|name| format!(" {}", shell_word(name)))).collect()
}

fn shell_word(word: &str) -> String {
    escape_line(&shlex::try_quote(word).unwrap_or_default())
}
