//! Asks the person, through their client, whether a run's changes may be made to their files.

use anvil_client::{Proposal, Reader, StoredRun, is_still_to_apply};
use anvil_policy::inert_line;
use rmcp::{
    Peer, RoleServer,
    model::{CallToolResult, ContentBlock},
    schemars,
    service::ElicitationError,
};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{
    Problem,
    report::{USUAL, proposal_text},
};

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Approval {
    /// Make these changes to my files
    replace: bool,
}

rmcp::elicit_safe!(Approval);

/// With `named` files, only those are offered.
pub async fn apply(
    run: &StoredRun,
    named: &[String],
    client: &Peer<RoleServer>,
    cancelled: &CancellationToken,
) -> Result<CallToolResult, Problem> {
    let (id, proposal) = (&run.record.run_id, run.propose(run.review(&Default::default()).await?, named).await?);
    let reply = |lines: Vec<String>| {
        let lines = Vec::from_iter(lines.iter().chain(&proposal.notes).map(|line| inert_line(line)));
        vec![ContentBlock::text(lines.join("\n"))]
    };
    if proposal.offers.is_empty() {
        return Ok(CallToolResult::error(reply(vec![Proposal::NOTHING_TO_APPLY.to_owned()])));
    }
    if !is_still_to_apply(&proposal.changes())? {
        return Ok(CallToolResult::success(reply(vec!["this has been applied already".to_owned()])));
    }
    ask(id, &proposal, client, cancelled).await?;
    let mut lines = Vec::new();
    let applied = run.apply(&proposal.changes(), |line| lines.push(line));
    lines.extend((!lines.is_empty()).then(|| format!("the user can take this back with `anvil undo {id}`")));
    Ok(match applied {
        Ok(()) => CallToolResult::success(reply(lines)),
        Err(error) => CallToolResult::error(reply([vec![error.to_string()], lines].concat())),
    })
}

/// Fails unless the person approves.
async fn ask(
    id: &str,
    proposal: &Proposal,
    client: &Peer<RoleServer>,
    cancelled: &CancellationToken,
) -> Result<(), Problem> {
    let (shown, declined) = (proposal_text(proposal, USUAL, Reader::Person), proposal.when_declined());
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
