//! `anvil serve`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anvil_client::{ClientError, UserDirs, choose_python};
use anvil_daemon::{Listen, ServeError};
use anvil_policy::{Config, Isolation};

use super::{
    daemon_log,
    failure::Failure,
    runtime::block_on,
    terminal::{self, Spinner},
};

/// The daemon only moves bytes and waits. With two threads, the time that they spend waking each other is a fifth of
/// the latency of an empty session step.
const THREADS: usize = 1;

#[derive(clap::Args)]
pub struct Args {
    /// The configuration [default: ~/.config/anvil/config.toml, if it exists]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The interpreter [default: ANVIL_PYTHON, then the configuration's, then a private environment]
    #[arg(long, value_name = "PATH")]
    python: Option<PathBuf>,
    /// Use this isolation and no other: full, namespaces, landlock, seatbelt, or rlimit-only, which confines nothing
    #[arg(long, value_name = "LEVEL")]
    isolation: Option<Isolation>,
    /// Only check the configuration, the profiles and any interpreter that is named
    #[arg(long)]
    check: bool,
    /// Exit after this long without a run
    #[arg(long, value_name = "SECONDS")]
    idle_exit: Option<u32>,
    /// Log to this file, and not to stderr. At 4 MB it becomes FILE.1
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Leave the terminal and the descriptors of whoever started the daemon
    #[arg(long, hide = true)]
    detach: bool,
}

pub fn serve(socket: Option<PathBuf>, args: Args) -> Result<ExitCode, Failure> {
    if args.detach {
        anvil_jail::close_stray_descriptors().map_err(Failure::internal)?;
        nix::unistd::setsid().map_err(Failure::internal)?;
    }
    let config = match (&args.config, UserDirs::find()) {
        (Some(path), _) => Config::load(path),
        (None, Ok(dirs)) => Config::load_if_present(&dirs.config()),
        (None, Err(_)) => Ok(Config::default()),
    };
    let config = config.map_err(ClientError::from)?;
    if args.check {
        return block_on(|| check_config(&config, args.python));
    }
    let listen = match (anvil_jail::inherited_listener().map_err(Failure::internal)?, socket) {
        (Some(listener), _) => Listen::Inherited(listener),
        (None, Some(socket)) => Listen::At(socket),
        (None, None) => Listen::At(UserDirs::find().and_then(|dirs| dirs.runtime().map(|_| dirs.socket()))?),
    };
    let python = |config: &Config| {
        let spinner = Spinner::default();
        choose_python(args.python, config, &|line| spinner.report(line))
            .map_err(|error| ServeError::NoInterpreter(error.into()))
    };
    daemon_log::start(args.log.as_deref())
        .map_err(|error| Failure::usage(format_args!("cannot open the log: {error}")))?;
    anvil_jail::heap::use_single_arena();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(THREADS).enable_all().build();
    let idle_exit = args.idle_exit.map(|seconds| Duration::from_secs(seconds.into()));
    let runtime = runtime.map_err(Failure::internal)?;
    // Log an error while the runtime still holds the connections open. A client that started this daemon reads the log
    // as soon as its connection closes.
    Ok(match runtime.block_on(anvil_daemon::serve(listen, python, config, args.isolation, idle_exit)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => terminal::report_failure(&Failure::internal(error).with_lines(), false),
    })
}

async fn check_config(config: &Config, python: Option<PathBuf>) -> Result<ExitCode, Failure> {
    let profiles = anvil_daemon::check(config, python.or(config.configured_python())).await;
    let profiles = profiles.map_err(|error| Failure::internal(error).with_lines())?;
    terminal::notify(&format!("the configuration is in order, with the profiles {}", profiles.join(", ")));
    Ok(ExitCode::SUCCESS)
}
