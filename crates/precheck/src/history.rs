//! What the earlier steps of a session tell the precheck about the next step.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashSet;
use serde::{Deserialize, Serialize};

use crate::{symbols, value::StaticValue};

/// Names beyond this many are not remembered, so their uses are checked only at run time.
const MAX_NAMES: usize = 500;

/// What is known about a session's global names after its steps so far.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct History {
    /// The names that have a known value, and the names that shadow a builtin.
    names: BTreeMap<String, StaticValue>,
    /// Names that were declared `global` or `nonlocal`.
    pub(crate) shared_names: BTreeSet<String>,
    /// The modules of `from module import *` statements.
    pub(crate) star_imports: Vec<String>,
    pub(crate) effects: SideEffects,
}

/// Things that code may do which change what a path or an import means. Once seen, they hold for the whole session.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub struct SideEffects {
    /// Relative paths can no longer be resolved.
    pub changes_directory: bool,
    /// `open` and the like may be mocks, which touch no file.
    pub uses_mocks: bool,
    /// The code may write or unpack a module, or change where modules are found.
    pub adds_modules: bool,
}

impl History {
    /// Records a name that the caller defines for the session, such as a tool.
    pub fn define(&mut self, name: &str) {
        self.bind(name, StaticValue::Unknown);
    }

    /// Moves on to the history that a step's report gave. If the step did not finish, any of its assignments may not
    /// have happened, so the strings and paths that it assigned become unknown.
    pub fn advance(&mut self, mut after: Self, has_finished: bool) {
        if !has_finished {
            for (name, value) in &mut after.names {
                if value.as_text().is_some() && self.names.get(name) != Some(value) {
                    *value = StaticValue::Unknown;
                }
            }
        }
        *self = after;
    }

    pub(crate) fn value(&self, name: &str) -> Option<StaticValue> {
        self.names.get(name).cloned()
    }

    /// The history after a step, given what the walk of that step found.
    pub(crate) fn after<'a>(
        &self,
        effects: SideEffects,
        shared_names: &FxHashSet<&str>,
        star_imports: &[&str],
        bound: impl Iterator<Item = (&'a str, StaticValue)>,
    ) -> Self {
        let mut after = Self {
            names: self.names.clone(),
            shared_names: shared_names.iter().take(MAX_NAMES).map(|name| name.to_string()).collect(),
            star_imports: star_imports.iter().map(|module| module.to_string()).collect(),
            effects,
        };
        for (name, value) in bound {
            after.bind(name, value);
        }
        after
    }

    fn bind(&mut self, name: &str, value: StaticValue) {
        self.names.remove(name);
        let shadows_builtin = symbols::resolve_unbound(name, &[]).is_some();
        if shadows_builtin || (value != StaticValue::Unknown && self.names.len() < MAX_NAMES) {
            self.names.insert(name.to_owned(), value);
        }
    }
}
