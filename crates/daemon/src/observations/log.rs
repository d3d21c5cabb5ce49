//! Gathers refusals from the precheck, the audit hook, the kernel and the proxy, and finds the script's line for each.
//!
//! The daemon sees a system call from outside, where there are no line numbers. So it signals the calling thread, which
//! writes its stack once the call has been answered. The refusal stays pending until that stack is next needed.

use std::{
    collections::VecDeque,
    mem,
    sync::{
        Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
};

use anvil_policy::{Explanation, Layer, MAX_DENIALS, Refusal, Rule, Rules};
use anvil_protocol::Denial;

use super::{stacks::StackReader, summary::Observations};

const MAX_RECENT_STATS: usize = 32;

pub struct ObservationLog {
    stacks: Option<StackReader>,
    state: Mutex<LogState>,
    may_have_shared_mapping: AtomicBool,
    /// The same for other processes. Unlike the worker's, their mappings end with them.
    program_may_have_shared_mapping: AtomicBool,
}

#[derive(Default)]
struct LogState {
    /// The path of the script in which lines are counted.
    script: String,
    refusals: Vec<LoggedRefusal>,
    pending: Option<Pending>,
    /// The latest paths outside the roots that were only asked about, newest first.
    recent_stats: VecDeque<Refusal>,
    /// The last system call outside the allowlist that a library may have been merely trying.
    last_routine_call: Option<Refusal>,
    #[cfg(target_os = "linux")]
    programs: super::programs::ProgramNotes,
    observed: Observations,
}

/// What a thread was doing when it was asked for its stack.
enum Pending {
    Refusal(LoggedRefusal),
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    Stat(Refusal),
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    SystemCall(Refusal),
}

struct LoggedRefusal {
    layer: Layer,
    refusal: Refusal,
    count: u64,
    /// The positions of its first and last occurrence among all of the run's refusals.
    first: u64,
    last: u64,
}

impl ObservationLog {
    /// The log begins with the capabilities that the request asked for and was refused.
    pub fn new(rules: &Rules, stacks: Option<StackReader>) -> Self {
        // Without seccomp the daemon does not see `mmap`, so it must assume a shared mapping.
        let may_have_shared_mapping = (!rules.isolation.has_seccomp()).into();
        let log = Self {
            stacks,
            state: Mutex::default(),
            may_have_shared_mapping,
            program_may_have_shared_mapping: false.into(),
        };
        rules.refused_capabilities().for_each(|refusal| log.note_refusal(Layer::Capability, refusal));
        log
    }

    pub fn set_script(&self, path: &str) {
        path.clone_into(&mut self.state().script);
    }

    pub fn note_refusal(&self, layer: Layer, refusal: Refusal) {
        let mut state = self.state();
        let logged = state.count(layer, refusal);
        state.insert(logged);
    }

    /// For a refusal that `thread` is still waiting to hear of. With no thread, the main thread's line is used.
    pub fn note_refusal_and_find_line(&self, layer: Layer, refusal: Refusal, thread: Option<u32>) {
        let mut state = self.resolved_state();
        state.pending = Some(Pending::Refusal(state.count(layer, refusal)));
        self.request_stack(thread);
    }

    /// For a request that the proxy has refused.
    pub fn note_proxy_refusal(&self, refusal: Refusal) {
        #[cfg(target_os = "linux")]
        let refusal = Refusal { program: self.state().programs.proxy_client(), ..refusal };
        self.note_refusal_and_find_line(Layer::Capability, refusal, None);
    }

    /// Makes a denial of each hidden path that a program has looked for, and then complained of.
    #[cfg_attr(not(target_os = "linux"), expect(unused_variables))]
    pub fn list_lookups_named_in(&self, stderr: &[u8]) {
        #[cfg(target_os = "linux")]
        if !stderr.is_empty() {
            let named = self.resolved_state().programs.take_lookups_named_in(&String::from_utf8_lossy(stderr));
            let is_listed = |lookup: &Refusal| self.latest_refusal(|listed| listed.target == lookup.target).is_some();
            named.into_iter().filter(|lookup| !is_listed(lookup)).for_each(|it| self.note_refusal(Layer::Kernel, it));
        }
    }

    pub fn note_unlisted_denials(&self, count: u64) {
        self.state().observed.denial_count += count;
    }

    /// For a connection that the proxy allowed. `address` is set if it was made.
    pub fn note_connection(&self, target: &str, address: Option<String>) {
        self.state().observed.note_connection(target, true, address);
    }

    pub fn may_have_shared_mapping(&self) -> bool {
        self.may_have_shared_mapping.load(Ordering::Relaxed)
            || self.program_may_have_shared_mapping.load(Ordering::Relaxed)
    }

    /// Call this once no other process is left. Returns whether one may have had a shared mapping.
    pub fn forget_programs_mappings(&self) -> bool {
        self.program_may_have_shared_mapping.swap(false, Ordering::Relaxed)
    }

    pub fn latest_refusal(&self, is_wanted: impl Fn(&Refusal) -> bool) -> Option<Refusal> {
        let state = self.resolved_state();
        let wanted = state.refusals.iter().filter(|logged| is_wanted(&logged.refusal));
        wanted.max_by_key(|logged| logged.last).map(|logged| logged.refusal.clone())
    }

    /// The longest of the recently asked-about paths that appears in an exception's text.
    pub fn recent_stat_named_in(&self, error: &str) -> Option<Refusal> {
        let state = self.resolved_state();
        let named =
            state.recent_stats.iter().filter(|stat| stat.written.as_ref().is_some_and(|path| error.contains(path)));
        named.max_by_key(|stat| stat.target.len()).cloned()
    }

    /// Makes a denial of the last system call that a library tried, because its error has ended the script at `line`.
    pub fn list_last_routine_call(&self, line: Option<u32>) {
        let call = self.resolved_state().last_routine_call.take();
        if let Some(call) = call {
            self.note_refusal(Layer::Kernel, Refusal { line, ..call });
        }
    }

    /// Returns everything that was noted since the previous call.
    pub fn take(&self, rules: &Rules) -> Observations {
        let LogState { mut refusals, mut observed, .. } = mem::take(&mut *self.resolved_state());
        refusals.sort_by_key(|logged| logged.first);
        observed.denials = refusals.into_iter().map(|logged| logged.into_denial(rules)).collect();
        observed
    }

    fn request_stack(&self, thread: Option<u32>) {
        if let Some(stacks) = &self.stacks {
            stacks.request(thread);
        }
    }

    /// Reads the stack for the pending event, if there is one, and logs that event.
    fn resolved_state(&self) -> MutexGuard<'_, LogState> {
        let mut state = self.state();
        let Some(pending) = state.pending.take() else { return state };
        let site = self.stacks.as_ref().map(|stacks| stacks.call_site(&state.script)).unwrap_or_default();
        let mut logged = match pending {
            // Libraries look for their settings while they are imported. That is no denial of the script's.
            Pending::Refusal(logged) if logged.refusal.rule == Rule::Read && site.is_importing_a_library => {
                state.observed.denial_count -= 1;
                return state;
            }
            Pending::Refusal(logged) => logged,
            // pyarrow asks only about paths that it was told to open, so its `stat` counts as a denial.
            Pending::Stat(refusal) if site.innermost_file.contains("/pyarrow/") => state.count(Layer::Kernel, refusal),
            Pending::Stat(refusal) => {
                state.recent_stats.truncate(MAX_RECENT_STATS);
                state.recent_stats.push_front(refusal);
                return state;
            }
            // Libraries try new system calls, and fall back to older ones.
            Pending::SystemCall(refusal) if !site.is_in_user_code => {
                state.last_routine_call = Some(refusal);
                return state;
            }
            Pending::SystemCall(refusal) => state.count(Layer::Kernel, refusal),
        };
        logged.refusal.line = site.line;
        state.insert(logged);
        state
    }

    fn state(&self) -> MutexGuard<'_, LogState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What only the system calls show.
#[cfg(target_os = "linux")]
impl ObservationLog {
    /// Asking whether a file exists is no denial, unless the answer is what ends the run.
    pub(super) fn note_stat(&self, refusal: Refusal, thread: u32) {
        let mut state = self.resolved_state();
        state.pending = Some(Pending::Stat(refusal));
        self.request_stack(Some(thread));
    }

    pub(super) fn note_lookup(&self, refusal: Refusal) {
        self.state().programs.note_lookup(refusal);
    }

    pub(super) fn note_proxy_client(&self, thread: u32, program: Option<String>) {
        self.state().programs.note_proxy_client(thread, program);
    }

    /// A server in the jail has answered at one of `targets`. So the earlier attempts were only waiting for it to start.
    pub(super) fn withdraw_connect_denials(&self, targets: &[String]) {
        let LogState { refusals, observed, .. } = &mut *self.resolved_state();
        let is_withdrawn =
            |it: &mut LoggedRefusal| it.refusal.rule == Rule::Connect && targets.contains(&it.refusal.target);
        observed.denial_count -= refusals.extract_if(.., is_withdrawn).map(|logged| logged.count).sum::<u64>();
        observed.connections.retain(|connection| connection.allowed || !targets.contains(&connection.target));
    }

    pub fn set_worker(&self, pid: u32) {
        self.stacks.iter().for_each(|stacks| stacks.pid.store(pid, Ordering::Relaxed));
    }

    /// A call outside the allowlist is a denial if the user's own code made it, or if its error ends the run.
    pub(super) fn note_system_call(&self, refusal: Refusal, is_routine: bool, thread: u32) {
        let mut state = self.resolved_state();
        if is_routine {
            state.last_routine_call = Some(refusal);
        } else {
            state.pending = Some(Pending::SystemCall(refusal));
            self.request_stack(Some(thread));
        }
    }

    pub(super) fn note_file(&self, name: &str, is_written: bool) {
        self.state().observed.note_file(name, is_written);
    }

    pub(super) fn note_dependence_on_files(&self) {
        self.state().observed.depends_on_files = true;
    }

    pub(super) fn note_shared_mapping(&self, is_in_worker: bool) {
        let flag = if is_in_worker { &self.may_have_shared_mapping } else { &self.program_may_have_shared_mapping };
        flag.store(true, Ordering::Relaxed);
    }
}

impl LogState {
    /// Counts a refusal, whether or not it will be listed.
    fn count(&mut self, layer: Layer, refusal: Refusal) -> LoggedRefusal {
        let refusal = refusal.truncated();
        if matches!(refusal.rule, Rule::Connect | Rule::UnlistedHost | Rule::PrivateAddress) {
            self.observed.note_connection(&refusal.target, false, None);
        }
        self.observed.denial_count += 1;
        LoggedRefusal { layer, refusal, count: 1, first: self.observed.denial_count, last: self.observed.denial_count }
    }

    fn insert(&mut self, new: LoggedRefusal) {
        if let Some(old) = self.refusals.iter_mut().find(|old| old.is_repeated_by(&new)) {
            *old = LoggedRefusal { count: old.count + 1, first: old.first, ..new };
            return;
        }
        if self.refusals.len() == MAX_DENIALS {
            // The newest refusal may be the one that ends the run, so an older one makes room. The hook's go first:
            // the worker can forge those, so they must never push out one that the daemon saw itself.
            let newest = self.observed.denial_count;
            let from_hook = self.refusals.iter().rposition(|old| old.layer == Layer::Hook && old.last < newest);
            let was_seen_by_daemon = matches!(new.layer, Layer::Kernel | Layer::Capability);
            let Some(replaced) = from_hook.or(was_seen_by_daemon.then_some(MAX_DENIALS - 1)) else { return };
            self.refusals.remove(replaced);
        }
        self.refusals.push(new);
    }
}

impl LoggedRefusal {
    /// A thread that has signals blocked, as around `vfork`, gives no line. So a refusal without one matches any line.
    fn is_repeated_by(&self, new: &Self) -> bool {
        let with_line = || Refusal { line: self.refusal.line.or(new.refusal.line), ..self.refusal.clone() };
        self.layer == new.layer && self.refusal.target == new.refusal.target && with_line() == new.refusal
    }

    fn into_denial(self, rules: &Rules) -> Denial {
        let Explanation { operation, message, hint, model_hint } = rules.explain(&self.refusal);
        let Refusal { target, program, line, column, .. } = self.refusal;
        Denial {
            layer: self.layer.to_string(),
            operation: operation.to_owned(),
            target,
            line,
            column,
            message,
            hint,
            model_hint,
            program: program.unwrap_or_default(),
            count: self.count,
        }
    }
}
