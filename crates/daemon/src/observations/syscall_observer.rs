//! Answers a worker's notified system calls on a thread of its own, and notes what they touch or are refused.

use std::{io, net::SocketAddr, path::Path, sync::Arc, thread};

use anvil_jail::{Address, Alteration, Answer, Attempt, FileUse, Jail, Listener, Window};
use anvil_policy::{Access, Capability, Layer, PROXY, Refusal, Rule, Rules};
use rustix::{fs::FileType, io::Errno};

use super::observer::Observer;

const ABSENT: Answer = Answer::Instead(Err(Errno::NOENT));

/// The thread ends when the worker has.
pub fn attend(pid: u32, jail: &Jail, listener: Listener, observer: Arc<Observer>) -> io::Result<()> {
    let user = jail.user;
    let window = {
        let _ids = user.for_files();
        Window::open(pid, jail.layout.own_proc.clone())?
    };
    let attendant = move || {
        let _ids = user.for_files();
        while let Some(notification) = listener.next() {
            let (attempt, thread) = (window.decode(&notification), notification.thread);
            let answer = match (observer.rules.get(), &attempt) {
                (Some(rules), _) => Call { observer: &observer, window: &window, rules, thread }.consider(attempt),
                // Until code is sent, only Anvil's own runs.
                (None, Attempt::Files(_) | Attempt::Glance(_) | Attempt::Peek(_) | Attempt::SharedMapping) => {
                    Answer::LeaveToKernel
                }
                (None, _) => Answer::Refuse,
            };
            // It fails only when the caller has been killed or interrupted.
            let _ = listener.answer(&notification, answer);
        }
    };
    thread::Builder::new().name("observer".into()).spawn(attendant).map(drop)
}

struct Call<'a> {
    observer: &'a Observer,
    window: &'a Window,
    rules: &'a Rules,
    thread: u32,
}

/// A notification comes before the call and does not see its result, so this is what the kernel is going to say.
enum Forecast {
    Allowed,
    /// Refused, but libraries try it as a matter of course.
    Routine,
    Refused(Refusal),
}

impl Call<'_> {
    fn consider(&self, attempt: Attempt) -> Answer {
        let has_network = self.rules.grants(Capability::Network);
        let name = |address: Option<Address>| address.map_or("a socket".to_owned(), |address| address.to_string());
        let refusal = match attempt {
            Attempt::Files(files) if matches!(&files[..], [file] if self.is_missing_map(file)) => {
                return Answer::OwnMap;
            }
            Attempt::Files(files) => return self.use_files(&files),
            Attempt::Alter(Some((file, alteration))) if !self.rules.isolation.has_namespaces() => {
                return self.alter(&file, &alteration);
            }
            Attempt::Alter(None) if !self.rules.isolation.has_namespaces() => return Answer::Refuse,
            Attempt::Alter(altered) => return self.use_files(altered.map(|(file, _)| file).as_slice()),
            Attempt::Glance(file) => {
                let forecast = file.map_or(Forecast::Allowed, |file| self.forecast(&file));
                let answer = self.hiding(!matches!(forecast, Forecast::Allowed));
                if let Forecast::Refused(refusal) = forecast {
                    self.observer.journal.note_glance(refusal, self.thread);
                }
                return answer;
            }
            Attempt::Peek(file) => {
                return self.hiding(file.is_some_and(|file| !matches!(self.forecast(&file), Forecast::Allowed)));
            }
            Attempt::SharedMapping => {
                self.observer.note_shared_mapping();
                return Answer::LeaveToKernel;
            }
            // Where `connect` can go ahead, a changed address must not be able to lead to a Unix socket.
            Attempt::UnixSocket => return if has_network { Answer::Refuse } else { Answer::LeaveToKernel },
            Attempt::Connect(None) if has_network => return Answer::LeaveToKernel,
            Attempt::Connect(Some(Address::Internet(SocketAddr::V4(PROXY)))) if has_network => {
                return Answer::LeaveToKernel;
            }
            Attempt::Connect(Some(Address::Other(path))) if self.rules.roots.is_probe(Path::new(&path)) => {
                return Answer::Refuse;
            }
            Attempt::Connect(address) | Attempt::Send(address) => Refusal::new(Rule::Connect, name(address)),
            Attempt::Listen(address) => Refusal::new(Rule::Listen, name(address)),
            Attempt::Process(what) => Refusal::new(Rule::Process, what),
            Attempt::Signal(pid) => Refusal::new(Rule::Signal, format_args!("process {pid}")),
        };
        self.note(refusal);
        Answer::Refuse
    }

    fn note(&self, refusal: Refusal) {
        self.observer.journal.note_and_locate(Layer::Kernel, refusal, Some(self.thread));
    }

    /// With no mounts to hide a path, the answer does. Libraries cope with a missing file, and not with a forbidden one.
    fn hiding(&self, is_outside: bool) -> Answer {
        if is_outside && !self.rules.isolation.has_namespaces() { ABSENT } else { Answer::LeaveToKernel }
    }

    /// scikit-learn finds its thread pools there, having seen a /proc while it was preloaded.
    fn is_missing_map(&self, file: &FileUse) -> bool {
        let own_map = || self.rules.roots.layout.own_proc.join("maps");
        file.access == Access::Read
            && file.written == Path::new("/proc/self/maps")
            && (!self.rules.isolation.has_namespaces() || self.window.file_type(&own_map()).is_none())
    }

    fn use_files(&self, files: &[FileUse]) -> Answer {
        for file in files {
            match self.forecast(file) {
                Forecast::Allowed => {}
                Forecast::Routine => return self.hiding(true),
                Forecast::Refused(refusal) => {
                    self.note(refusal);
                    // Landlock lets a process enter any directory.
                    return self.hiding(file.access == Access::Enter);
                }
            }
        }
        Answer::LeaveToKernel
    }

    fn alter(&self, file: &FileUse, alteration: &Alteration) -> Answer {
        let path = self.window.resolve(self.thread, file);
        if let Some(path) = path.filter(|path| self.rules.roots.is_changeable(path)) {
            return Answer::Instead(self.window.alter(&path, alteration));
        }
        if let Forecast::Refused(refusal) = self.forecast(file) {
            self.note(refusal);
        }
        Answer::Instead(Err(Errno::ACCESS))
    }

    fn forecast(&self, file: &FileUse) -> Forecast {
        let roots = &self.rules.roots;
        if matches!(file.access, Access::Read | Access::Enter) && roots.is_library(&file.written) {
            return Forecast::Allowed;
        }
        let Some(path) = self.window.resolve(self.thread, file) else { return Forecast::Allowed };
        if let Some(refusal) = roots.judge(file.access, &path, &file.written) {
            let is_device_or_cache = path.starts_with("/dev") || path.starts_with("/var");
            let is_routine = roots.is_probe(&path) && (refusal.rule == Rule::Read || is_device_or_cache);
            return if is_routine { Forecast::Routine } else { Forecast::Refused(refusal) };
        }
        let own_proc = &roots.layout.own_proc;
        // Landlock cannot grant a process its own part of the host's /proc and no other's.
        if file.access == Access::Read && path.starts_with(own_proc) && !path.starts_with(own_proc.join("fd")) {
            return Forecast::Routine;
        }
        let is_touched = match file.access {
            _ if !roots.is_data(&path) => false,
            Access::Read => self.window.file_type(&path) == Some(FileType::RegularFile),
            // What changed in the working directory is known for certain once the run is over.
            Access::Write => {
                !path.starts_with(&roots.layout.work) && self.window.file_type(&path) != Some(FileType::Directory)
            }
            Access::Enter | Access::MakeDirectory => false,
        };
        if is_touched {
            let name = path.strip_prefix(&roots.layout.work).unwrap_or(&path);
            self.observer.journal.note_file(&name.to_string_lossy(), file.access == Access::Write);
        }
        Forecast::Allowed
    }
}
