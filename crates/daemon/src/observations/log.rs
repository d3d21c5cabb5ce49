//! Gathers what a run did and was refused, from the hook, the kernel and the proxy. Every list in it is bounded.

pub mod observer;
pub mod stacks;
#[cfg(target_os = "linux")]
pub mod syscall_observer;

use std::{
    collections::{BTreeSet, VecDeque},
    mem,
    sync::{Mutex, MutexGuard, PoisonError},
};

use anvil_policy::{Explanation, Layer, MAX_DENIALS, Refusal, Rule, Rules};
use anvil_protocol::{Connection, Denial};

use self::stacks::Stacks;

const MAX_CONNECTIONS: usize = 100;
const MAX_FILES: usize = 200;
const MAX_GLANCES: usize = 32;
const MAX_PATH_BYTES: usize = 1024;

pub struct Journal {
    stacks: Option<Stacks>,
    pages: Mutex<Pages>,
}

#[derive(Default)]
struct Pages {
    script: String,
    entries: Vec<Entry>,
    /// What a thread was doing when it was asked for its line.
    awaiting_line: Option<Awaited>,
    /// The latest paths outside the roots that were only asked about.
    glances: VecDeque<Refusal>,
    observed: Observed,
}

enum Awaited {
    Refused(Entry),
    Glance(Refusal),
}

struct Entry {
    layer: Layer,
    refusal: Refusal,
    count: u64,
    /// Where its first and its last time came among all the run's refusals.
    first: u64,
    last: u64,
}

#[derive(Default)]
pub struct Observed {
    pub denials: Vec<Denial>,
    /// With repeats, and with those that were left out.
    pub denial_count: u64,
    pub connections: Vec<Connection>,
    pub files_read: BTreeSet<String>,
    pub files_written: BTreeSet<String>,
    has_more_files: bool,
    has_more_connections: bool,
}

impl Journal {
    pub fn new(stacks: Option<Stacks>) -> Self {
        Self { stacks, pages: Mutex::default() }
    }

    /// Lines are counted in this file.
    pub fn follow(&self, script: &str) {
        script.clone_into(&mut self.pages().script);
    }

    pub fn note(&self, layer: Layer, refusal: Refusal) {
        let mut pages = self.pages();
        let entry = pages.entry(layer, refusal);
        pages.file(entry);
    }

    /// For a refusal seen from outside, while `thread` (or else the main one) still waits to hear of it.
    pub fn note_and_locate(&self, layer: Layer, refusal: Refusal, thread: Option<u32>) {
        let mut pages = self.settled();
        pages.awaiting_line = Some(Awaited::Refused(pages.entry(layer, refusal)));
        self.stacks.iter().for_each(|stacks| stacks.ask(thread));
    }

    /// Asking whether a file exists is no denial, unless the answer is what ends the run.
    pub fn note_glance(&self, refusal: Refusal, thread: u32) {
        let mut pages = self.settled();
        pages.awaiting_line = Some(Awaited::Glance(refusal));
        self.stacks.iter().for_each(|stacks| stacks.ask(Some(thread)));
    }

    /// The longest of the paths lately asked about that `error` names.
    pub fn glance_named_in(&self, error: &str) -> Option<Refusal> {
        let pages = self.settled();
        let named =
            pages.glances.iter().filter(|glance| glance.written.as_ref().is_some_and(|path| error.contains(path)));
        named.max_by_key(|glance| glance.target.len()).cloned()
    }

    pub fn note_findings_left_out(&self, count: u64) {
        self.pages().observed.denial_count += count;
    }

    pub fn note_connection(&self, target: &str, address: Option<String>) {
        self.pages().observed.note_connection(target, true, address);
    }

    pub fn note_file(&self, name: &str, is_written: bool) {
        self.pages().observed.note_file(name, is_written);
    }

    /// The latest refusal that `fits`.
    pub fn find(&self, rules: &Rules, fits: impl Fn(&Refusal) -> bool) -> Option<Denial> {
        let pages = self.settled();
        let fitting = pages.entries.iter().filter(|entry| fits(&entry.refusal));
        fitting.max_by_key(|entry| entry.last).map(|entry| entry.to_denial(rules))
    }

    /// All that has been noted since the last time.
    pub fn take(&self, rules: &Rules) -> Observed {
        let Pages { mut entries, observed, .. } = mem::take(&mut *self.settled());
        entries.sort_by_key(|entry| entry.first);
        let explain = |entry: Entry| entry.to_denial(rules);
        Observed { denials: entries.into_iter().map(explain).collect(), ..observed }
    }

    fn settled(&self) -> MutexGuard<'_, Pages> {
        let mut pages = self.pages();
        let Some(awaited) = pages.awaiting_line.take() else { return pages };
        let place = self.stacks.as_ref().map(|stacks| stacks.place_in(&pages.script)).unwrap_or_default();
        let mut entry = match awaited {
            // Libraries look for their settings as they load.
            Awaited::Refused(entry) if entry.refusal.rule == Rule::Read && place.is_importing_a_library => {
                pages.observed.denial_count -= 1;
                return pages;
            }
            Awaited::Refused(entry) => entry,
            // pyarrow looks only at what it has been told to open.
            Awaited::Glance(refusal) if place.innermost_file.contains("/pyarrow/") => {
                pages.entry(Layer::Kernel, refusal)
            }
            Awaited::Glance(refusal) => {
                pages.glances.truncate(MAX_GLANCES);
                pages.glances.push_front(refusal);
                return pages;
            }
        };
        entry.refusal.line = place.line;
        pages.file(entry);
        pages
    }

    fn pages(&self) -> MutexGuard<'_, Pages> {
        self.pages.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Entry {
    fn to_denial(&self, rules: &Rules) -> Denial {
        let Explanation { operation, message, hint } = rules.explain(&self.refusal);
        let Refusal { target, line, column, .. } = self.refusal.clone();
        let (layer, operation) = (self.layer.to_string(), operation.to_owned());
        Denial { layer, operation, target, line, column, message, hint, count: self.count }
    }
}

impl Pages {
    fn entry(&mut self, layer: Layer, refusal: Refusal) -> Entry {
        let refusal = refusal.bounded();
        if matches!(refusal.rule, Rule::Connect | Rule::UnlistedHost | Rule::PrivateAddress) {
            self.observed.note_connection(&refusal.target, false, None);
        }
        self.observed.denial_count += 1;
        Entry { layer, refusal, count: 1, first: self.observed.denial_count, last: self.observed.denial_count }
    }

    fn file(&mut self, new: Entry) {
        // A thread that has its signals blocked, as around `vfork`, gives its line only at a later try.
        let placed = |old: &Entry| Refusal { line: old.refusal.line.or(new.refusal.line), ..old.refusal.clone() };
        let is_same = |old: &&mut Entry| {
            old.layer == new.layer && old.refusal.target == new.refusal.target && placed(old) == new.refusal
        };
        if let Some(old) = self.entries.iter_mut().find(is_same) {
            (old.count, old.last, old.refusal) = (old.count + 1, new.last, new.refusal);
            return;
        }
        if self.entries.len() == MAX_DENIALS {
            // The newest may be the one that ends the run. What the worker says never displaces what the daemon saw.
            let newest = self.observed.denial_count;
            let said = self.entries.iter().rposition(|old| old.layer == Layer::Hook && old.last < newest);
            let Some(displaced) =
                said.or(matches!(new.layer, Layer::Kernel | Layer::Capability).then_some(MAX_DENIALS - 1))
            else {
                return;
            };
            self.entries.remove(displaced);
        }
        self.entries.push(new);
    }
}

impl Observed {
    pub fn note_file(&mut self, name: &str, is_written: bool) {
        let files = if is_written { &mut self.files_written } else { &mut self.files_read };
        let name = &name[..name.floor_char_boundary(MAX_PATH_BYTES)];
        if files.len() < MAX_FILES {
            files.insert(name.to_owned());
        } else {
            self.has_more_files |= !files.contains(name);
        }
    }

    pub fn notices(&self) -> impl Iterator<Item = String> + use<> {
        let unlisted = self.denial_count - self.denials.iter().map(|denial| denial.count).sum::<u64>();
        [
            (unlisted > 0).then(|| format!("{unlisted} more denials are not listed")),
            self.has_more_connections.then(|| "there were more connections than are listed".to_owned()),
            self.has_more_files.then(|| format!("the blast radius lists only {MAX_FILES} files of each kind")),
        ]
        .into_iter()
        .flatten()
    }

    fn note_connection(&mut self, target: &str, allowed: bool, address: Option<String>) {
        let is_same = |old: &&mut Connection| old.target == target && old.allowed == allowed && old.address == address;
        // Counted apart, so that refused attempts cannot crowd out a host that was reached.
        let has_room = self.connections.iter().filter(|old| old.allowed == allowed).count() < MAX_CONNECTIONS;
        match self.connections.iter_mut().find(is_same) {
            Some(old) => old.count += 1,
            None if has_room => {
                self.connections.push(Connection { target: target.to_owned(), allowed, address, count: 1 })
            }
            None => self.has_more_connections = true,
        }
    }
}
