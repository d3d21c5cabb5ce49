//! `anvil serve`.

use std::{path::PathBuf, process::ExitCode, time::Duration};

use anvil_client::{ClientError, Places, choose_python};
use anvil_daemon::{Listen, ServeError};
use anvil_policy::{Config, Isolation};

use super::{
    Failure, log,
    terminal::{self, Spinner},
};

/// The daemon only moves bytes and waits. With a second thread, waking each other takes a fifth of an empty step.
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
    let config = match (&args.config, Places::find()) {
        (Some(path), _) => Config::load(path),
        (None, Ok(places)) => Config::load_if_present(&places.config()),
        (None, Err(_)) => Ok(Config::default()),
    };
    let config = config.map_err(ClientError::from)?;
    if args.check {
        return super::block_on(async {
            let profiles = anvil_daemon::check(&config, args.python.or(config.named_python())).await;
            let profiles = profiles.map_err(|error| Failure::internal(error).with_lines())?;
            terminal::tell(&format!("the configuration is in order, with the profiles {}", profiles.join(", ")));
            Ok(ExitCode::SUCCESS)
        });
    }
    let listen = match (anvil_jail::inherited_listener().map_err(Failure::internal)?, socket) {
        (Some(listener), _) => Listen::Inherited(listener),
        (None, Some(socket)) => Listen::At(socket),
        (None, None) => Listen::At(Places::find().and_then(|places| places.runtime().map(|_| places.socket()))?),
    };
    let python = |config: &Config| {
        let spinner = Spinner::default();
        choose_python(args.python, config, &|line| spinner.report(line))
            .map_err(|error| ServeError::NoInterpreter(error.into()))
    };
    log::start(args.log.as_deref()).map_err(|error| Failure::usage(format_args!("cannot open the log: {error}")))?;
    anvil_jail::heap::keep_in_one_piece();
    let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(THREADS).enable_all().build();
    let idle_exit = args.idle_exit.map(|seconds| Duration::from_secs(seconds.into()));
    let runtime = runtime.map_err(Failure::internal)?;
    // Reported while the runtime still holds the connections, since a client reads the log when its own is closed.
    Ok(match runtime.block_on(anvil_daemon::serve(listen, python, config, args.isolation, idle_exit)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => Failure::internal(error).with_lines().report(false),
    })
}
