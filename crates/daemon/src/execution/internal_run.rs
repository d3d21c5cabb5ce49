//! Runs a script of Anvil's own in a jail, with no precheck and no audit hook. It is neither queued nor logged.

use std::{future::pending, sync::Arc};

use anvil_policy::Rules;
use anvil_protocol::{RunRequest, run_stream_response::Event};

use super::{
    code_end::CodeEnd,
    executor::{Executor, Grant},
    single_script::Script,
};
use crate::{error::RunError, workers::Pool};

pub async fn run(pool: &Arc<Pool>, source: &str, args: &[String]) -> Result<CodeEnd, RunError> {
    let factory = &pool.factory;
    let rules = Rules::kernel_only(&factory.profile, factory.host.isolation, &factory.roots).into();
    let grant = Grant { uid: 0, rules, pool: pool.clone() };
    let mut executor = Executor::new(grant, factory.profile.limits.defaults(), None).await?;
    let script = Script { source, name: RunRequest::DEFAULT_SCRIPT_NAME, args, whole_stdout: false };
    let end = executor.run_script::<Event>(script, None, pending()).await?;
    executor.retire(source);
    Ok(end)
}
