//! Starts a template, and has it fork workers into new jails. `fork_server.py` and `confine.py` are the other side.

use std::{
    io,
    os::fd::{AsFd, OwnedFd},
    process::Stdio,
    sync::Arc,
};

use anvil_policy::{Layout, TEMPORARY_DIRECTORIES};
use rustix::pipe::{PipeFlags, pipe_with};
use serde::de::DeserializeOwned;
use serde_json::json;
use tokio::{process::Child, sync::watch};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use super::{
    copies::Copies,
    worker::{MAX_MESSAGE_BYTES, Worker, WorkerExit, output_pipe},
};
use crate::{
    control::Control,
    error::{Step, StepError},
    files::{Disk, HostDirs, JailDir, WorkDir},
    jail::{Backend, Jail},
    linux::{
        channel::{Channel, receive_answer},
        confinement,
        keeper_client::{JailPlan, KeeperServer, NamedDescriptors},
        landlock,
        launcher::{self, LaunchPlan},
    },
    lockdown::{self, Guest},
    processes::{Cgroup, Cgroups, Process, ProcessTree, helper, is_running},
    syscalls::{WorkerMemory, filter, handler, listener::Listener},
};

const STEP: &str = "fork a worker";

/// A warm interpreter that never sees a user's code or data. It exits when this is dropped, or the daemon dies.
pub struct TemplateProcess {
    /// The owner of the child process cancels this once it has reaped it. Its workers are then the daemon's children.
    pub reaped: CancellationToken,
    channel: Channel,
    plan: JailPlan,
    /// `None` without namespaces.
    keepers: Option<Arc<KeeperServer>>,
    host_dirs: Arc<HostDirs>,
    /// Without namespaces the template has no `/tmp` of its own, and uses this.
    home: Option<Arc<JailDir>>,
    /// Templates that are forked from a learned one inherit its Landlock rules. The kernel stacks only 16 sets.
    is_learned: bool,
}

/// The channel to a copy of a template that forks further templates. It ends with its template.
pub struct TemplateServer(Channel);

impl TemplateServer {
    pub async fn wait_for_end(&self) {
        while self.0.receive::<()>().await.is_ok() {}
    }
}

impl TemplateProcess {
    /// The child's stderr is a pipe.
    pub async fn launch(
        plan: JailPlan,
        host_dirs: Arc<HostDirs>,
        guest: Guest<'_>,
    ) -> Result<(Self, Child), StepError> {
        const STEP: &str = "start the launcher";
        let has_namespaces = plan.isolation.has_namespaces();
        if plan.has_processes && !has_namespaces {
            return Err(StepError::new(STEP, "only a jail with namespaces can hold processes"));
        }
        let home = (!has_namespaces).then(|| host_dirs.create_dir()).transpose()?;
        let program =
            guest.program("template", home.as_ref().map_or(TEMPORARY_DIRECTORIES[0].as_ref(), |home| &home.path));
        let (channel, helper_end) = Channel::pair().step(STEP)?;
        let child = helper::command(launcher::NAME, helper_end).stderr(Stdio::piped()).spawn().step(STEP)?;
        let launch_plan =
            LaunchPlan { user: plan.user, program, namespaces: has_namespaces.then(|| plan.paths.clone()) };
        let namespaces = launcher::launch(&channel, &launch_plan, STEP).await?;
        let filters = plan
            .isolation
            .has_seccomp()
            .then(|| filter::compile_for_worker(plan.isolation, plan.has_processes))
            .transpose()?;
        let lockdown_plan = json!({
            "filters": Vec::from_iter(filters.into_iter().flatten().map(hex::encode)),
            "has_namespaces": has_namespaces,
        });
        for message in guest.startup_messages(lockdown_plan) {
            // If this cannot be sent, the process has failed, and `receive_report` says how.
            let _ = channel.send(&message, &[]).await;
        }
        let keepers = if has_namespaces { Some(KeeperServer::start(&plan, &namespaces).await?.into()) } else { None };
        Ok((
            Self {
                reaped: CancellationToken::new(),
                channel,
                plan,
                keepers,
                host_dirs,
                home: home.map(Arc::new),
                is_learned: false,
            },
            child,
        ))
    }

    /// Has this template's `server` fork a new template, which imports `names`. Its jails are built as this one's are.
    pub async fn fork_template(&self, server: &TemplateServer, names: &[String]) -> Result<(Self, Process), StepError> {
        const STEP: &str = "fork a template";
        let (channel, template_end) = Channel::pair().step(STEP)?;
        let Self { plan, keepers, host_dirs, home, .. } = self;
        // A script has chosen the names. Where no mounts hide the host, Landlock keeps their imports away from it.
        let on_host = home.as_ref().filter(|_| !self.is_learned);
        let ruleset = on_host.map(|home| landlock::ruleset_for_template(plan, &home.root.path));
        let ends = Vec::from_iter([template_end].into_iter().chain(ruleset.transpose()?));
        server.0.send(&names, &Vec::from_iter(ends.iter().map(OwnedFd::as_fd))).await.step(STEP)?;
        drop(ends);
        let process = receive_process(&channel, STEP).await?;
        let (plan, keepers, host_dirs, home) = (plan.clone(), keepers.clone(), host_dirs.clone(), home.clone());
        Ok((
            Self { reaped: CancellationToken::new(), channel, plan, keepers, host_dirs, home, is_learned: true },
            process,
        ))
    }

    /// Whether the interpreter or its keeper server has ended. No more workers can then be forked.
    pub fn has_ended(&self) -> bool {
        self.reaped.is_cancelled() || self.keepers.as_ref().is_some_and(|keepers| keepers.has_ended())
    }

    /// The template's first message, or the launcher's error. `None` if the process ended without a word. A template
    /// that is ready sends its server too.
    pub async fn receive_report<T: DeserializeOwned>(&self) -> Result<Option<(T, Option<TemplateServer>)>, StepError> {
        let Ok((report, mut server)) = self.channel.receive::<Result<T, StepError>>().await else { return Ok(None) };
        let server = server.pop().map(Channel::new).transpose().step("connect to the template server")?;
        Ok(Some((report?, server.map(TemplateServer))))
    }

    /// Returns a worker that is locked in and waiting for code. Tasks in `cleanup` reap it and its keeper.
    pub async fn spawn_fork(&self, cgroups: Option<&Cgroups>, cleanup: &TaskTracker) -> Result<Worker, StepError> {
        let cgroup = cgroups.map(|cgroups| cgroups.create(self.plan.has_processes).map(Arc::new));
        let cgroup = cgroup.transpose().step("create the jail's cgroup")?;
        let (mut jail, jail_descriptors) = self.build_jail(cgroup.clone(), cleanup).await?;
        let (reports, reports_end) = Channel::pair().step(STEP)?;
        let (handover, handover_end) = Channel::pair().step(STEP)?;
        let (mut control, control_end) = Control::pair(MAX_MESSAGE_BYTES).step(STEP)?;
        let (stack_pipe, stack_end) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK).step(STEP)?;
        let ((stdout, stdout_end), (stderr, stderr_end)) = (output_pipe().step(STEP)?, output_pipe().step(STEP)?);
        let mut ends =
            vec![("reports", reports_end), ("control", control_end), ("stdout", stdout_end), ("stderr", stderr_end)];
        if self.plan.isolation.has_seccomp() {
            ends.extend([("handover", handover_end), ("stacks", stack_end)]);
        }
        if let Some(cgroup) = &cgroup {
            ends.extend(
                ["cgroup", "cpu_cgroup"].into_iter().zip(cgroup.open_procs_files().step("open the jail's cgroup")?),
            );
        }
        let process = self.request_fork(&jail, &jail_descriptors, ends, &reports).await?;

        let (announce_exit, exit) = watch::channel(None);
        let until_reaped = Arc::new((cgroup.clone(), jail.register_worker(&process)?));
        // Other processes could resume or kill a frozen copy.
        let can_freeze = self.plan.isolation.has_seccomp() && !self.plan.has_processes;
        let copies = can_freeze.then(|| Copies::new(&process, &until_reaped, cleanup));
        let reaped = wait_for_exit(reports, process.clone(), self.reaped.clone());
        cleanup.spawn(async move {
            announce_exit.send_replace(Some(reaped.await));
            drop(until_reaped);
        });

        // The worker waits for this in the template's process group, so that it is reaped even if the template dies.
        control.send(&()).await.step(STEP)?;
        let (stack_pipe, handler) = (Some(stack_pipe), Default::default());
        let mut worker = Worker {
            process,
            jail,
            control,
            stdout,
            stderr,
            exit,
            stack_pipe,
            cgroup,
            handler,
            copies,
            prefaulted_bytes: 0,
        };
        self.await_lockdown(&mut worker, &handover, &jail_descriptors).await?;
        Ok(worker)
    }

    /// Also returns what a worker needs to enter the jail: its namespaces and its Landlock ruleset, if it has them.
    async fn build_jail(
        &self,
        cgroup: Option<Arc<Cgroup>>,
        cleanup: &TaskTracker,
    ) -> Result<(Jail, NamedDescriptors), StepError> {
        let JailPlan { isolation, user, ref paths, capacity, .. } = self.plan;
        let Some(keepers) = &self.keepers else {
            let jail = Jail::on_host(&self.host_dirs, paths.writable_subdirectory.as_deref(), capacity)?;
            let ruleset = isolation.has_landlock().then(|| landlock::ruleset(&self.plan, &jail.layout));
            return Ok((
                jail,
                ruleset.transpose()?.map(|ruleset| ("ruleset".to_owned(), ruleset)).into_iter().collect(),
            ));
        };
        let (keeper, mut descriptors) = keepers.start_keeper(cgroup, cleanup).await?;
        // This descriptor is writable whatever the mounts say, so the worker must not get it.
        let directory = descriptors.remove("work").ok_or("the working directory is missing").step(STEP)?;
        let jail = Jail {
            user,
            layout: Layout::default_for(isolation),
            disk: Disk::Tmpfs(directory.try_clone().step(STEP)?).into(),
            work_dir: WorkDir { user, directory }.into(),
            tree: descriptors.remove("proc").map(|proc| ProcessTree::new(proc, user).into()),
            has_own_user_namespace: descriptors.contains_key("user"),
            backend: Backend::Namespaces(keeper),
        };
        Ok((jail, descriptors))
    }

    async fn request_fork(
        &self,
        jail: &Jail,
        jail_descriptors: &NamedDescriptors,
        ends: Vec<(&str, OwnedFd)>,
        reports: &Channel,
    ) -> Result<Arc<Process>, StepError> {
        let of_jail = jail_descriptors.iter().map(|(name, descriptor)| (name.as_str(), descriptor.as_fd()));
        let (names, descriptors): (Vec<_>, Vec<_>) =
            of_jail.chain(ends.iter().map(|(name, end)| (*name, end.as_fd()))).unzip();
        self.channel
            .send(&(names, lockdown::directories(&jail.layout, &self.plan.paths)), &descriptors)
            .await
            .step(STEP)?;
        // With the daemon's copies closed, each channel ends when the process at its other end dies.
        drop(ends);
        Ok(receive_process(reports, STEP).await?.into())
    }

    async fn await_lockdown(
        &self,
        worker: &mut Worker,
        handover: &Channel,
        jail: &NamedDescriptors,
    ) -> Result<(), StepError> {
        let (JailPlan { isolation, user, .. }, pid) = (&self.plan, worker.process.pid);
        // The worker's calls wait for the handler from its first filter on, so the handler starts first.
        let handling = if isolation.has_seccomp() { start_syscall_handler(worker, handover).await } else { Ok(false) };
        // If the worker failed before it had a filter, its own error names the step.
        worker.control.receive::<Result<(), StepError>>().await.step("lock the worker in")??;
        let checked = handling.step("observe the worker").and_then(|can_be_signalled| {
            worker.stack_pipe.take_if(|_| !can_be_signalled);
            confinement::check(pid, *isolation, *user, jail)
        });
        checked.map_err(|error| if is_running(pid) { error } else { StepError::new(STEP, "the worker has died") })
    }
}

async fn receive_process(channel: &Channel, step: &str) -> Result<Process, StepError> {
    let (pid, mut pidfd) = receive_answer(channel, step).await?;
    Process::new(pid, pidfd.pop().ok_or("no pidfd came").step(step)?).step(step)
}

/// Takes the worker's seccomp listener. Returns whether the worker can be signalled while one of its calls waits.
async fn start_syscall_handler(worker: &Worker, handover: &Channel) -> io::Result<bool> {
    let (can_be_signalled, mut listener) = handover.receive().await?;
    let listener = Listener::new(listener.pop().ok_or(io::ErrorKind::InvalidData)?);
    let memory = {
        let _ids = worker.jail.user.use_for_files();
        WorkerMemory::open(worker.process.pid, worker.jail.layout.own_proc.clone())?
    };
    handler::start(listener, memory, &worker.jail, worker.handler.clone())?;
    Ok(can_be_signalled)
}

/// The template reaps its workers and reports each exit. If the template dies first, the daemon reaps the worker.
async fn wait_for_exit(reports: Channel, worker: Arc<Process>, template_reaped: CancellationToken) -> WorkerExit {
    if let Ok(((exit, usage), _)) = reports.receive().await {
        return WorkerExit { exit: Some(exit), usage: Some(usage) };
    }
    template_reaped.cancelled().await;
    WorkerExit { exit: worker.wait().await, usage: None }
}
