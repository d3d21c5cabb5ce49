//! Runs a script of Anvil's own in a jail, with no precheck and no audit hook. It is neither queued nor logged.

use std::sync::Arc;

use anvil_guest::{BASELINE_INPUT, baseline_script};
use anvil_policy::Rules;
use anvil_protocol::{File, Outcome, RunRequest, run_stream_response::Event};
use futures_util::{StreamExt, stream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

use super::{
    code_end::CodeEnd,
    executor::{Executor, Grant},
    single_script::Script,
};
use crate::{error::RunError, observations::Observations, workers::Pool};

pub async fn run(pool: &Arc<Pool>, source: &str, args: &[String]) -> Result<CodeEnd, RunError> {
    let mut executor = start(pool).await?;
    let end = execute(&mut executor, source, args).await?;
    executor.retire();
    Ok(end)
}

pub struct ObservedRun {
    pub end: CodeEnd,
    pub observed: Observations,
    /// How many the worker had at the end.
    pub threads: u64,
}

/// Like `run`, but leaves the pool's waiting workers to the caller's own runs.
pub async fn run_observed(pool: &Arc<Pool>, source: &str, args: &[String]) -> Result<ObservedRun, RunError> {
    let worker = pool.factory.spawn_worker().await?;
    let mut executor = Executor::with_worker(worker, grant(pool), pool.factory.profile.limits.defaults(), None).await?;
    let end = execute(&mut executor, source, args).await?;
    let observed = executor.log.take(&executor.grant.rules);
    let threads = executor.worker.process.sample().unwrap_or_default().threads;
    executor.retire();
    Ok(ObservedRun { end, observed, threads })
}

/// Loads and saves a workbook with openpyxl. That gives the baseline of a merge.
pub async fn resave(pool: &Arc<Pool>, workbook: &[u8]) -> Option<Vec<u8>> {
    let mut executor = start(pool).await.ok()?;
    executor.add_input(&File::piece(BASELINE_INPUT, workbook.to_vec())).await.ok()?;
    let source = baseline_script(&executor.grant.rules.output_directory());
    execute(&mut executor, &source, &[]).await.ok().filter(|end| end.verdict.outcome == Outcome::Ok)?;
    // The file is read from the jail below, so its pieces are dropped.
    let (events, received) = mpsc::channel::<Event>(1);
    let collecting = async { executor.collect(&{ events }).await };
    let (collected, _) = tokio::join!(collecting, ReceiverStream::new(received).count());
    let baseline = executor.workspace.output_source(collected.ok()?.artifacts.first()?).read().ok();
    executor.retire();
    baseline
}

async fn start(pool: &Arc<Pool>) -> Result<Executor, RunError> {
    Executor::new(grant(pool), pool.factory.profile.limits.defaults(), None).await
}

fn grant(pool: &Arc<Pool>) -> Grant {
    let factory = &pool.factory;
    let rules = Rules::kernel_only(&factory.profile, factory.host.isolation, &factory.roots).into();
    Grant { uid: 0, rules, pool: pool.clone() }
}

async fn execute(executor: &mut Executor, source: &str, args: &[String]) -> Result<CodeEnd, RunError> {
    let script = Script {
        source: Some(source),
        name: RunRequest::DEFAULT_SCRIPT_NAME,
        args,
        whole_stdout: false,
        options: Default::default(),
    };
    executor.run_script(script, None, stream::empty()).await
}
