//! Logs what a worker's system calls touch or are refused. The jail crate has already decided each call's answer.

use std::{cell::LazyCell, net::SocketAddr, path::Path, sync::Arc};

use anvil_jail::syscalls::{Advice, PathArgument, Syscall, SyscallAnswer, SyscallObserver, WorkerMemory};
use anvil_policy::{Access, Layer, PROXY, Refusal, Rule, Rules};
use rustix::{
    fs::{FileType, fstat},
    io::Errno,
};

use super::{
    log::ObservationLog,
    proc_files::ProcFiles,
    programs,
    syscall_arguments::{Attempt, DNS_PORT, FileUse, SocketAddress, decode, describe},
};

/// Calls outside the allowlist that numeric libraries and allocators try from C code, even when the script calls that
/// code directly.
const ROUTINE_CALLS: [&str; 9] = [
    "arch_prctl",
    "capget",
    "futex_waitv",
    "mlock",
    "munlock",
    "openat2",
    "sched_getattr",
    "sched_setaffinity",
    "set_mempolicy",
];

pub struct DenialExplainer {
    pub log: Arc<ObservationLog>,
    pub rules: Arc<Rules>,
    /// The worker's pid. It matters only in a jail with processes, where no copy ever replaces the worker.
    pub worker: u32,
    pub proc_files: ProcFiles,
}

impl SyscallObserver for DenialExplainer {
    fn observe(&self, call: &Syscall, answer: SyscallAnswer, memory: &WorkerMemory) -> Advice {
        let Self { log, rules, worker, proc_files } = self;
        let program = LazyCell::new(|| rules.allows_processes.then(|| programs::program_of(call.thread, *worker))?);
        let program = || LazyCell::force(&program).clone();
        let observed = ObservedCall { log, rules, proc_files, memory, thread: call.thread, program: &program };
        match answer {
            SyscallAnswer::Continue => return observed.continued(decode(call, memory)),
            SyscallAnswer::Refuse(Errno::NOSYS) => observed.absent(call),
            // The process limit gives this, and it has an outcome of its own.
            SyscallAnswer::Refuse(Errno::AGAIN) => {}
            SyscallAnswer::Refuse(_) => observed.refused(decode(call, memory)),
            SyscallAnswer::Emulated(result) => observed.emulated(decode(call, memory), result),
        }
        Advice::None
    }
}

struct ObservedCall<'a> {
    log: &'a ObservationLog,
    rules: &'a Rules,
    proc_files: &'a ProcFiles,
    memory: &'a WorkerMemory,
    thread: u32,
    /// The calling program, unless it is the worker. Finding it is slow.
    program: &'a dyn Fn() -> Option<String>,
}

/// The daemon sees a call before the kernel runs it, and never sees its result. So it predicts that from the roots.
enum Prediction {
    Allowed,
    /// The call will be refused, but libraries try it as a matter of routine.
    RoutineProbe,
    Refused(Refusal),
}

impl ObservedCall<'_> {
    /// For a call that goes on to the kernel.
    fn continued(&self, attempt: Attempt) -> Advice {
        match attempt {
            Attempt::UseFiles(files) => self.supply_proc_file(&files).unwrap_or_else(|| self.use_files(&files)),
            Attempt::ChangeMetadata(file) => self.use_files(file.as_slice()),
            Attempt::Stat(Some(file)) => match self.predict(&file) {
                Prediction::Allowed => Advice::None,
                Prediction::RoutineProbe => self.hide(),
                Prediction::Refused(refusal) => {
                    match (self.program)() {
                        None => self.log.note_stat(refusal, self.thread),
                        program => self.log.note_lookup(Refusal { program, ..refusal }),
                    }
                    self.hide()
                }
            },
            Attempt::Access(Some(file)) if !matches!(self.predict(&file), Prediction::Allowed) => self.hide(),
            Attempt::Connect(None | Some(SocketAddress::Internet(SocketAddr::V4(PROXY)))) => Advice::None,
            // Nothing else listens in the jail's network. A refusal tells the script why, and names the address.
            Attempt::Connect(address) => {
                self.refused(Attempt::Connect(address));
                Advice::Refuse(Errno::PERM)
            }
            Attempt::Send(address @ Some(SocketAddress::Internet(to))) if !to.ip().to_canonical().is_loopback() => {
                self.refused(Attempt::Send(address));
                Advice::None
            }
            Attempt::Execute(path) => {
                let argument = PathArgument { directory: libc::AT_FDCWD, path, follows_link: true };
                self.continued(Attempt::Stat(Some(FileUse { access: Access::Read, argument })))
            }
            Attempt::SharedMapping => {
                self.log.note_shared_mapping((self.program)().is_none());
                Advice::None
            }
            _ => Advice::None,
        }
    }

    /// For a call that is outside the allowlist.
    fn absent(&self, call: &Syscall) {
        let name = if call.name.is_empty() { call.number.to_string() } else { call.name.to_owned() };
        let (refusal, is_routine) = (Refusal::new(Rule::SystemCall, name), ROUTINE_CALLS.contains(&call.name));
        match (self.program)() {
            None => self.log.note_system_call(refusal, is_routine, self.thread),
            Some(_) if is_routine || programs::is_routine_call(call.name) => {}
            Some(_) => self.note(refusal),
        }
    }

    /// For a call that the daemon has made on the jail's behalf.
    fn emulated(&self, attempt: Attempt, result: Result<(), Errno>) {
        let unreachable = [Errno::CONNREFUSED, Errno::NETUNREACH, Errno::ADDRNOTAVAIL];
        match attempt {
            // A rename or a link, whose files belong in the blast radius.
            Attempt::UseFiles(files) if result.is_ok() => drop(self.use_files(&files)),
            // The code most likely meant a server of the host's.
            Attempt::Connect(_) if result.is_err_and(|errno| unreachable.contains(&errno)) => self.refused(attempt),
            Attempt::Connect(Some(SocketAddress::Internet(address))) if result.is_ok() => match address.port() {
                port if port == PROXY.port() => self.log.note_proxy_client(self.thread, (self.program)()),
                // A UDP socket connects whether or not anything listens.
                DNS_PORT => self.refused(attempt),
                port => self.log.withdraw_connect_denials(&[
                    address.to_string(),
                    format!("127.0.0.1:{port}"),
                    format!("[::1]:{port}"),
                ]),
            },
            Attempt::Connect(address) if result.is_ok() => self.log.withdraw_connect_denials(&[describe(address)]),
            _ => {}
        }
    }

    /// For a call that the jail crate has refused.
    fn refused(&self, attempt: Attempt) {
        let refusal = match attempt {
            Attempt::ChangeMetadata(Some(file)) => match self.predict(&file) {
                Prediction::Refused(refusal) => refusal,
                _ => return,
            },
            Attempt::Connect(address) => {
                // libc tries sockets such as nscd's whatever the script does.
                let is_unix = matches!(address, Some(SocketAddress::Other(..)));
                let target = describe(address);
                if is_unix && self.rules.roots.is_probe(Path::new(&target)) {
                    return;
                }
                Refusal::new(Rule::Connect, target)
            }
            Attempt::Send(address) => Refusal::new(Rule::Connect, describe(address)),
            Attempt::CreateSocket(kind) => Refusal::new(Rule::Connect, kind),
            Attempt::Listen(address) => Refusal::new(Rule::Listen, describe(address)),
            Attempt::Fork => Refusal::new(Rule::Process, "fork"),
            Attempt::Execute(program) => Refusal::new(Rule::Process, format_args!("execve('{}')", program.display())),
            Attempt::Signal(pid) => Refusal::new(Rule::Signal, format_args!("process {pid}")),
            _ => return,
        };
        self.note(refusal);
    }

    fn note(&self, refusal: Refusal) {
        let refusal = Refusal { program: (self.program)(), ..refusal };
        match refusal.program {
            None => self.log.note_refusal_and_find_line(Layer::Kernel, refusal, Some(self.thread)),
            Some(_) if refusal.rule == Rule::Read && programs::may_hold_settings(Path::new(&refusal.target)) => {
                self.log.note_lookup(refusal);
            }
            // The script's main thread is most likely waiting for that program.
            Some(_) => self.log.note_refusal_and_find_line(Layer::Kernel, refusal, None),
        }
    }

    /// Makes a path outside the roots look missing, which libraries cope with. With namespaces, the mounts do that.
    fn hide(&self) -> Advice {
        if self.rules.isolation.has_namespaces() { Advice::None } else { Advice::Refuse(Errno::NOENT) }
    }

    /// Stands in for a file in `/proc` that the jail lacks. scikit-learn reads the memory map, and psutil the others.
    fn supply_proc_file(&self, files: &[FileUse]) -> Option<Advice> {
        let [FileUse { access: Access::Read, argument }] = files else { return None };
        let path = argument.path.starts_with("/proc").then(|| self.memory.resolve(self.thread, argument))??;
        if path.parent() != Some(&self.rules.roots.layout.own_proc) {
            return self.proc_files.content(&path, self.thread).map(Advice::Text);
        }
        let has_no_proc = !self.rules.isolation.has_namespaces() || self.file_type(Path::new("/proc/self")).is_none();
        path.file_name().filter(|_| has_no_proc).map(|name| Advice::OwnProcFile(name.to_owned()))
    }

    fn use_files(&self, files: &[FileUse]) -> Advice {
        for file in files {
            match self.predict(file) {
                Prediction::Allowed => {}
                Prediction::RoutineProbe => return self.hide(),
                Prediction::Refused(refusal) => {
                    self.note(refusal);
                    // Landlock lets a process enter any directory, so the call would otherwise succeed.
                    // It also refuses a read only if the file exists, so its error would depend on the host. A request
                    // that skips the hook is testing the kernel, and gets that error.
                    let is_read = file.access == Access::Read && self.rules.applies(Layer::Hook);
                    return if file.access == Access::Enter || is_read { self.hide() } else { Advice::None };
                }
            }
        }
        Advice::None
    }

    /// Also logs the file for the blast radius, if it is allowed.
    fn predict(&self, FileUse { access, argument }: &FileUse) -> Prediction {
        let roots = &self.rules.roots;
        if matches!(access, Access::Read | Access::Enter) && roots.is_library(&argument.path) {
            return Prediction::Allowed;
        }
        let Some(path) = self.memory.resolve(self.thread, argument) else { return Prediction::Allowed };
        if let Some(refusal) = roots.check(*access, &path, &argument.path) {
            let is_device_or_cache = path.starts_with("/dev") || roots.without_prefix(&path).starts_with("/var");
            let is_routine = roots.is_probe(&path) && (refusal.rule == Rule::Read || is_device_or_cache);
            // Without namespaces a template would find the file. A library that finds a program goes on to use it.
            let is_program = path.parent().is_some_and(|directory| directory.ends_with("bin"));
            if !self.rules.isolation.has_namespaces() && (!is_routine || is_program) {
                self.log.note_dependence_on_files();
            }
            if is_routine {
                return Prediction::RoutineProbe;
            }
            let base = || self.memory.resolve(self.thread, &PathArgument { path: ".".into(), ..*argument });
            let has_other_base = argument.path.is_relative() && base().as_ref() != Some(&roots.layout.work);
            return Prediction::Refused(Refusal { has_other_base, ..refusal });
        }
        let own_proc = &roots.layout.own_proc;
        // Landlock cannot grant a process only its own part of the host's /proc, so it grants none.
        if *access == Access::Read && path.starts_with(own_proc) && !path.starts_with(own_proc.join("fd")) {
            return Prediction::RoutineProbe;
        }
        if path.parent().is_some_and(|directory| directory.starts_with(&roots.layout.work)) {
            self.log.note_dependence_on_files();
        }
        self.note_if_data_file(*access, &path);
        Prediction::Allowed
    }

    fn note_if_data_file(&self, access: Access, path: &Path) {
        let roots = &self.rules.roots;
        let is_data_file = match access {
            _ if !roots.is_data(path) => false,
            Access::Read => self.file_type(path) == Some(FileType::RegularFile),
            // Changes in the working directory are known for certain once the files are collected.
            Access::Write => !path.starts_with(&roots.layout.work) && self.file_type(path) != Some(FileType::Directory),
            Access::Enter | Access::MakeDirectory => false,
        };
        if is_data_file {
            let name = path.strip_prefix(&roots.layout.work).unwrap_or(path);
            self.log.note_file(&name.to_string_lossy(), access == Access::Write);
        }
    }

    fn file_type(&self, path: &Path) -> Option<FileType> {
        Some(FileType::from_raw_mode(fstat(self.memory.open_path(path).ok()?).ok()?.st_mode))
    }
}
