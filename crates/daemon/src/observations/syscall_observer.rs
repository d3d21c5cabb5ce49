//! Logs what a worker's system calls touch or are refused. The jail crate has already decided each call's answer.

use std::{net::SocketAddr, path::Path, sync::Arc};

use anvil_jail::syscalls::{Advice, PathArgument, Syscall, SyscallAnswer, SyscallObserver, WorkerMemory};
use anvil_policy::{Access, Layer, PROXY, Refusal, Rule, Rules};
use rustix::{
    fs::{FileType, fstat},
    io::Errno,
};

use super::{
    log::ObservationLog,
    proc_files::ProcFiles,
    syscall_arguments::{Attempt, FileUse, SocketAddress, decode, describe},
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
    pub proc_files: ProcFiles,
}

impl SyscallObserver for DenialExplainer {
    fn observe(&self, call: &Syscall, answer: SyscallAnswer, memory: &WorkerMemory) -> Advice {
        let Self { log, rules, proc_files } = self;
        let observed = ObservedCall { log, rules, proc_files, memory, thread: call.thread };
        match answer {
            SyscallAnswer::Continue => return observed.continued(decode(call, memory)),
            SyscallAnswer::Refuse(Errno::NOSYS) => {
                let name = if call.name.is_empty() { call.number.to_string() } else { call.name.to_owned() };
                log.note_system_call(
                    Refusal::new(Rule::SystemCall, name),
                    ROUTINE_CALLS.contains(&call.name),
                    call.thread,
                );
            }
            SyscallAnswer::Refuse(_) => observed.refused(decode(call, memory)),
            SyscallAnswer::Emulated(result) => {
                // A rename or a link, whose files belong in the blast radius.
                if let (Ok(()), Attempt::UseFiles(files)) = (result, decode(call, memory)) {
                    observed.use_files(&files);
                }
            }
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
                    self.log.note_stat(refusal, self.thread);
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
            Attempt::SharedMapping => {
                self.log.note_shared_mapping();
                Advice::None
            }
            _ => Advice::None,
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
            Attempt::Send(target) => Refusal::new(Rule::Connect, target),
            Attempt::Listen(address) => Refusal::new(Rule::Listen, describe(address)),
            Attempt::StartProcess(call) => Refusal::new(Rule::Process, call),
            Attempt::Signal(pid) => Refusal::new(Rule::Signal, format_args!("process {pid}")),
            _ => return,
        };
        self.note(refusal);
    }

    fn note(&self, refusal: Refusal) {
        self.log.note_refusal_and_find_line(Layer::Kernel, refusal, Some(self.thread));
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
