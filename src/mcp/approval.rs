//! Asks the user, through the MCP client, whether a run's changes may be made to their files.

use anvil_client::{Audience, Proposal, ReviewOptions, StoredRun, has_pending_changes};
use anvil_policy::escape_line;
use anvil_sheets::Selection;
use rmcp::{
    Peer, RoleServer,
    model::{CallToolResult, ContentBlock},
    schemars,
    service::ElicitationError,
};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{
    arguments::ApplyArguments,
    error::ToolError,
    report::{USUAL_DETAIL, proposal_text},
};

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Approval {
    /// Make these changes to my files
    replace: bool,
}

rmcp::elicit_safe!(Approval);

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
    require_approval(id, &proposal, client, cancelled).await?;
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

/// Fails unless the user approves.
async fn require_approval(
    id: &str,
    proposal: &Proposal,
    client: &Peer<RoleServer>,
    cancelled: &CancellationToken,
) -> Result<(), ToolError> {
    let shown = proposal_text(proposal, USUAL_DETAIL, Audience::Person);
    let declined = proposal.declined_message();
    let question = format!("{shown}\n\nTo see the code and every change: anvil show {id} --all");
    match cancelled.run_until_cancelled(client.elicit::<Approval>(question)).await {
        Some(Ok(Some(Approval { replace: true }))) => Ok(()),
        None | Some(Ok(_) | Err(ElicitationError::UserDeclined | ElicitationError::UserCancelled)) => {
            Err(format!("the user did not approve, so {declined}").into())
        }
        Some(Err(_)) => {
            let advice = format!("Tell the user to run `anvil apply {id}` in a terminal. Do not run it yourself.");
            Err(format!("{declined}: this client cannot ask the user. {advice}").into())
        }
    }
}
