//! Answers a worker's notified system calls on a thread of its own, and notes what they touch or are refused.

use std::{
    io,
    net::SocketAddr,
    path::Path,
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    thread,
};

use rustix::fs::FileType;

use super::journal::Journal;
use crate::{
    jail::{Address, Answer, Attempt, FileUse, JailUser, Listener, Window},
    policy::{Access, Capability, Layer, PROXY, Refusal, Rule, Rules, WORK_DIR},
};

pub struct Observer {
    pub journal: Arc<Journal>,
    /// Set once, before any code is sent.
    pub rules: OnceLock<Arc<Rules>>,
    window: Window,
    has_shared_mapping: AtomicBool,
}

impl Observer {
    /// The thread ends when the worker has.
    pub fn start(pid: u32, user: JailUser, listener: Listener, journal: Journal) -> io::Result<Arc<Self>> {
        let window = {
            let _ids = user.for_files();
            Window::open(pid)?
        };
        let observer = Arc::new(Self {
            journal: Arc::new(journal),
            rules: OnceLock::new(),
            window,
            has_shared_mapping: false.into(),
        });
        let shared = observer.clone();
        thread::Builder::new().name("observer".into()).spawn(move || {
            let _ids = user.for_files();
            while let Some(notification) = listener.next() {
                let answer = shared.consider(shared.window.decode(&notification), notification.thread);
                // It fails only when the caller has been killed or interrupted.
                let _ = listener.answer(&notification, answer);
            }
        })?;
        Ok(observer)
    }

    pub fn has_seen_shared_mapping(&self) -> bool {
        self.has_shared_mapping.load(Ordering::Relaxed)
    }

    fn consider(&self, attempt: Attempt, thread: u32) -> Answer {
        let Some(rules) = self.rules.get() else {
            return if matches!(attempt, Attempt::Files(_) | Attempt::Glance(_) | Attempt::SharedMapping) {
                Answer::LeaveToKernel
            } else {
                Answer::Refuse
            };
        };
        let has_network = rules.grants(Capability::Network);
        let name = |address: Option<Address>| address.map_or("a socket".to_owned(), |address| address.to_string());
        let refusal = match attempt {
            Attempt::Files(files) => {
                if let Some(refusal) = files.iter().find_map(|file| self.judge_file(rules, file, thread)) {
                    self.journal.note_and_locate(Layer::Kernel, refusal, Some(thread));
                }
                return Answer::LeaveToKernel;
            }
            Attempt::Glance(file) => {
                if let Some(refusal) = file.and_then(|file| self.judge_file(rules, &file, thread)) {
                    self.journal.note_glance(refusal, thread);
                }
                return Answer::LeaveToKernel;
            }
            Attempt::SharedMapping => {
                self.has_shared_mapping.store(true, Ordering::Relaxed);
                return Answer::LeaveToKernel;
            }
            // Where `connect` can go ahead, a changed address must not be able to lead to a Unix socket.
            Attempt::UnixSocket => return if has_network { Answer::Refuse } else { Answer::LeaveToKernel },
            Attempt::Connect(None) if has_network => return Answer::LeaveToKernel,
            Attempt::Connect(Some(Address::Internet(SocketAddr::V4(PROXY)))) if has_network => {
                return Answer::LeaveToKernel;
            }
            Attempt::Connect(Some(Address::Other(path))) if rules.roots.is_probe(Path::new(&path)) => {
                return Answer::Refuse;
            }
            Attempt::Connect(address) | Attempt::Send(address) => Refusal::new(Rule::Connect, name(address)),
            Attempt::Listen(address) => Refusal::new(Rule::Listen, name(address)),
            Attempt::Process(what) => Refusal::new(Rule::Process, what),
        };
        self.journal.note_and_locate(Layer::Kernel, refusal, Some(thread));
        Answer::Refuse
    }

    /// A notification comes before the call and does not see its result, so this is what the kernel is going to say.
    fn judge_file(&self, Rules { roots, .. }: &Rules, file: &FileUse, thread: u32) -> Option<Refusal> {
        if matches!(file.access, Access::Read | Access::Enter) && roots.is_library(&file.written) {
            return None;
        }
        let path = self.window.resolve(thread, file)?;
        if let Some(refusal) = roots.judge(file.access, &path, &file.written) {
            let is_device_or_cache = path.starts_with("/dev") || path.starts_with("/var");
            let is_routine = roots.is_probe(&path) && (refusal.rule == Rule::Read || is_device_or_cache);
            return (!is_routine).then_some(refusal);
        }
        let is_touched = match file.access {
            _ if !roots.is_data(&path) => false,
            Access::Read => self.window.file_type(&path) == Some(FileType::RegularFile),
            // What changed in the working directory is known for certain once the run is over.
            Access::Write => !path.starts_with(WORK_DIR) && self.window.file_type(&path) != Some(FileType::Directory),
            Access::Enter | Access::MakeDirectory => false,
        };
        if is_touched {
            self.journal.note_file(&path, file.access == Access::Write);
        }
        None
    }
}
