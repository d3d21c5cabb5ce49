//! Asks the person, through their client, whether a run's files may replace theirs.

use rmcp::{Peer, RoleServer, schemars, service::ElicitationError};
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

use super::{Problem, report::diff_text};
use crate::{
    client::{Proposal, StoredRun, still_to_apply},
    diff::show::{Detail, visible},
};

#[derive(Deserialize, schemars::JsonSchema)]
#[schemars(crate = "rmcp::schemars")]
struct Approval {
    /// Replace my files with these versions
    replace: bool,
}

rmcp::elicit_safe!(Approval);

pub async fn apply(
    run: &StoredRun,
    client: &Peer<RoleServer>,
    cancelled: &CancellationToken,
) -> Result<String, Problem> {
    let (id, diffs) = (&run.record.run_id, run.review(&Default::default()).await?);
    let Proposal { replacements, obstacles } = run.propose(&diffs);
    if replacements.is_empty() {
        return Err([vec!["this run has nothing that could replace a file".to_owned()], obstacles]
            .concat()
            .join("\n")
            .into());
    }
    if still_to_apply(&replacements)?.is_empty() {
        return Ok("this has been applied already".to_owned());
    }
    let mut question = Vec::from_iter(replacements.iter().map(|replacement| {
        format!(
            "{} would replace {}",
            visible(&replacement.output.name),
            visible(&replacement.target.to_string_lossy())
        )
    }));
    if let Some(outcome) = run.record.result["outcome"].as_str().filter(|outcome| *outcome != "ok") {
        question.push(format!("The run ended as {outcome}, so its files may be unfinished."));
    }
    question.push(format!("\n{}", diff_text(&diffs, Detail { hint: "", ..Detail::USUAL })));
    question.push(format!("\nTo see the code and every change: anvil show {id} --all"));
    match cancelled.run_until_cancelled(client.elicit::<Approval>(question.join("\n"))).await {
        Some(Ok(Some(Approval { replace: true }))) => {}
        None | Some(Ok(_) | Err(ElicitationError::UserDeclined | ElicitationError::UserCancelled)) => {
            return Err("the user did not approve, so nothing was replaced".into());
        }
        Some(Err(_)) => {
            let advice = format!("Tell the user to run `anvil apply {id}` in a terminal. Do not run it yourself.");
            return Err(format!("nothing was replaced: this client cannot ask the user. {advice}").into());
        }
    }
    let mut lines = Vec::new();
    let applied = run.apply(&replacements, |path: &std::path::Path| lines.push(format!("replaced {}", path.display())));
    lines.extend((!lines.is_empty()).then(|| format!("the user can take this back with `anvil undo {id}`")));
    lines.extend(obstacles);
    match applied {
        Ok(()) => Ok(lines.join("\n")),
        Err(error) => Err(format!("{error}\n{}", lines.join("\n")).into()),
    }
}
