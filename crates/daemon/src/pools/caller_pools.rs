//! One caller's pools for one profile. Chooses the pool for each script, and learns templates from the scripts' imports.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::{Duration, Instant},
};

use anvil_policy::top_level;
use anvil_precheck::Imports;
use anvil_protocol::LearnedTemplate;
use tokio::{
    sync::Semaphore,
    time::{sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Factories, import_trial,
    learned::{Choice, LearnedTemplates},
};
use crate::{
    settings::Settings,
    workers::{FirstFill, Pool},
};

/// How long a run waits for a template that is already importing its libraries.
const MAX_WAIT: Duration = Duration::from_secs(10);
/// For the trials and the template's own imports together.
const LEARNING_DEADLINE: Duration = Duration::from_secs(180);
const MAX_POSTPONED: usize = 256;

/// What decides which template a run can use.
pub struct ScriptNeeds<'a> {
    pub imports: &'a Imports,
    /// A library may read the environment when it is imported, and a template has only the standard variables.
    pub has_own_environment: bool,
    pub has_seed: bool,
}

pub struct CallerPools {
    preloaded: Arc<Pool>,
    light: Arc<Pool>,
    settings: Settings,
    state: SharedState,
    /// Ends the tasks that learn and retire templates.
    closed: DropGuard,
}

#[derive(Clone)]
struct SharedState(Arc<Mutex<State>>);

struct State {
    templates: LearnedTemplates,
    /// A caller has one template made at a time.
    in_progress: Option<Learning>,
    /// Imports for which no template could be made, and when to try again.
    postponed: HashMap<Vec<String>, Instant>,
}

struct Learning {
    libraries: BTreeSet<String>,
    done: CancellationToken,
}

/// How an attempt to learn a template has ended.
enum Outcome {
    /// With the template's id.
    Added(u64),
    NotWorthIt,
    Failed,
}

impl CallerPools {
    pub(super) fn new(factories: &Factories, settings: Settings, template_memory: &Arc<Semaphore>) -> Self {
        let new_pool = |factory, first_fill| Arc::new(Pool::new(factory, settings.waiting_workers, first_fill));
        let light = new_pool(&factories.light, FirstFill::AtOnce);
        let preloaded = match &factories.preloaded {
            same if Arc::ptr_eq(same, &factories.light) => light.clone(),
            // Commands and sessions do not use it.
            factory if factory.profile.processes.allow => new_pool(factory, FirstFill::OnFirstUse),
            factory => new_pool(factory, FirstFill::AtOnce),
        };
        let templates = LearnedTemplates::new([&preloaded, &light], settings, template_memory.clone());
        let state = SharedState(Arc::new(State { templates, in_progress: None, postponed: HashMap::new() }.into()));
        Self { preloaded, light, settings, state, closed: CancellationToken::new().drop_guard() }
    }

    /// The pool for code whose imports are not known. With processes it is the light one: a library that was preloaded
    /// would hide the version that `pip install` brings.
    pub fn usual(&self) -> &Arc<Pool> {
        if self.preloaded.factory.profile.processes.allow { &self.light } else { &self.preloaded }
    }

    /// The pool whose workers have the most of a script's libraries. If it lacks some, a template is made for later runs.
    pub async fn choose(&self, needs: ScriptNeeds<'_>) -> Arc<Pool> {
        let (host, imports) = (&self.preloaded.factory.host, needs.imports);
        let is_standard = |library| host.interpreter.standard_modules.contains(library);
        let is_light = !imports.may_import_others && imports.libraries.iter().all(is_standard);
        let base = if is_light { &self.light } else { &self.preloaded };
        // One of the user's own modules could configure the libraries that come after it.
        let is_installed = |name: &&String| host.interpreter.modules.contains(top_level(name));
        let early = Vec::from_iter(imports.early.iter().take_while(is_installed).cloned());
        // The trial relies on seeing system calls.
        let can_learn = host.isolation.has_seccomp() && self.settings.learned_templates > 0;
        if early.is_empty() || needs.has_own_environment || !can_learn {
            return base.clone();
        }
        let libraries = libraries_of(&early);
        let is_wanted = |learning: &&Learning| learning.libraries.is_subset(&libraries);
        let awaited = self.state.lock().in_progress.as_ref().filter(is_wanted).map(|learning| learning.done.clone());
        if let Some(done) = awaited {
            let _ = timeout(MAX_WAIT, done.cancelled()).await;
        }
        let mut state = self.state.lock();
        let choice = state.templates.choose(base, &libraries, &early, needs.has_seed);
        let pool = choice.pool.clone();
        let is_postponed = state.postponed.get(&choice.untried).is_some_and(|until| Instant::now() < *until);
        if !choice.untried.is_empty() && !is_postponed && state.in_progress.is_none() {
            let done = CancellationToken::new();
            state.in_progress = Some(Learning { libraries: libraries_of(&choice.untried), done: done.clone() });
            let learning = learn(self.state.clone(), choice, self.settings.template_idle_limit, done.drop_guard());
            tokio::spawn(self.closed.token().clone().run_until_cancelled_owned(learning));
        }
        pool
    }

    pub(super) fn learned_status(&self) -> Vec<LearnedTemplate> {
        self.state.lock().templates.status()
    }
}

impl SharedState {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn postpone(&mut self, imports: Vec<String>, delay: Duration) {
        if self.postponed.len() == MAX_POSTPONED {
            self.postponed.clear();
        }
        self.postponed.insert(imports, Instant::now() + delay);
    }
}

/// Makes a template for the imports that `parent` has not tried, and retires it once it is idle.
async fn learn(state: SharedState, parent: Choice, idle_limit: Duration, done: DropGuard) {
    let outcome = timeout(LEARNING_DEADLINE, make_template(&state, &parent)).await.unwrap_or(Outcome::Failed);
    match outcome {
        Outcome::Added(_) => {}
        Outcome::NotWorthIt => state.lock().templates.note_tried(&parent),
        Outcome::Failed => state.lock().postpone(parent.untried.clone(), idle_limit),
    }
    state.lock().in_progress = None;
    drop((done, parent));
    let Outcome::Added(id) = outcome else { return };
    while let Some(remaining) = { state.lock().templates.retire_if_idle(id) } {
        sleep(remaining).await;
    }
}

async fn make_template(state: &SharedState, parent: &Choice) -> Outcome {
    let Some(trial) = import_trial::run(&parent.pool, &parent.untried).await else { return Outcome::Failed };
    if trial.imports.is_empty() {
        return Outcome::NotWorthIt;
    }
    let Ok(factory) = parent.pool.factory.with_imports(&trial.imports).await else { return Outcome::Failed };
    state.lock().templates.add(parent, &trial, factory).map_or(Outcome::Failed, Outcome::Added)
}

pub(super) fn libraries_of(imports: &[String]) -> BTreeSet<String> {
    imports.iter().map(|name| top_level(name).to_owned()).collect()
}
