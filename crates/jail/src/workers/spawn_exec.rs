//! A worker that is an interpreter of its own, started ahead of demand: under Seatbelt, or on macOS with no isolation.

use std::{process::Stdio, sync::Arc};

use anvil_guest::GUEST_MODULES;
use anvil_jail::{Control, Exit, Jail, Process, Program, Step, StepError, seatbelt};
use anvil_policy::Isolation;
use serde_json::json;
use tokio::{io::AsyncReadExt, process::Command, sync::watch, time::timeout};

use super::{
    Death, MAX_MESSAGE_BYTES, Worker,
    factory::{START, START_DEADLINE, WorkerFactory},
    font_cache::FontCache,
    output_pipe,
    program::guest_program,
};
use crate::observations::{Journal, observer::Observer};

const LAST_WORDS_BYTES: u64 = 2000;

impl Worker {
    /// The others wait for the first, which builds the font cache.
    pub(crate) async fn start(factory: &WorkerFactory) -> Result<Self, StepError> {
        let mut first = None;
        let build = async {
            Self::start_with(factory, None).await.map(|worker| FontCache::read_from(&first.insert(worker).jail))
        };
        let font_cache = factory.font_cache.get_or_try_init(|| build).await?;
        match first {
            Some(worker) => Ok(worker),
            None => Self::start_with(factory, Some(font_cache)).await,
        }
    }

    async fn start_with(factory: &WorkerFactory, font_cache: Option<&FontCache>) -> Result<Self, StepError> {
        let (host, profile) = (&factory.host, &factory.profile);
        let mut jail = host.yard.build_jail(profile.files.writable_subdirectory(), factory.capacity())?;
        font_cache.map_or(Ok(()), |cache| cache.write_to(&jail)).step("copy the font cache")?;
        let Program { path, args, environment } = program(factory, &jail)?;
        let (mut control, control_end) = Control::pair(MAX_MESSAGE_BYTES).step(START)?;
        let ((stdout, stdout_end), (mut stderr, stderr_end)) = (output_pipe().step(START)?, output_pipe().step(START)?);
        let mut command = Command::new(&path);
        command.args(args).env_clear().envs(environment).current_dir(&jail.layout.work).process_group(0);
        host.user.impose_on(command.stdin(control_end).stdout(Stdio::from(stdout_end)).stderr(Stdio::from(stderr_end)));
        let mut child = command.kill_on_drop(true).spawn().step(format_args!("start {}", path.display()))?;
        drop(command);

        let process = Arc::new(Process::open(child.id().unwrap_or_default()).step(START)?);
        let (tenancy, reaped, (announce, death)) = (jail.admit(&process)?, process.clone(), watch::channel(None));
        host.cleanup.spawn(async move {
            let status = child.wait().await.ok();
            reaped.note_reaped();
            drop(tenancy);
            let signal = status.and_then(|status| std::os::unix::process::ExitStatusExt::signal(&status));
            let exit = status.and_then(|status| status.code()).map(Exit::Code).or(signal.map(Exit::Signal));
            announce.send_replace(Some(Death { exit, usage: None }));
        });
        control.queue(&(GUEST_MODULES, json!({ "preload": profile.preload, "place": factory.place(&jail.layout) })));
        let Ok(ready) = timeout(START_DEADLINE, control.receive::<Result<(), StepError>>()).await.step(START)? else {
            let mut last_words = Vec::new();
            process.kill();
            let _ = (&mut stderr).take(LAST_WORDS_BYTES).read_to_end(&mut last_words).await;
            return Err(StepError::new(
                START,
                format_args!("it ended: {}", String::from_utf8_lossy(&last_words).trim()),
            ));
        };
        ready?;
        let (observer, notices) = (Observer::new(Journal::new(None), false), Vec::new());
        Ok(Self { process, cgroup: None, jail, control, observer, stdout, stderr, death, notices, is_paused: false })
    }
}

fn program(factory: &WorkerFactory, jail: &Jail) -> Result<Program, StepError> {
    let interpreter = &factory.host.interpreter;
    let mut program = guest_program(interpreter, "standalone", &jail.layout.temporary[0]);
    program.environment.push(("MPLCONFIGDIR".to_owned(), FontCache::directory(jail).display().to_string()));
    match factory.host.isolation {
        Isolation::Seatbelt => seatbelt::wrap(program, &interpreter.programs, &factory.view(), &jail.layout),
        _ => Ok(program),
    }
}
