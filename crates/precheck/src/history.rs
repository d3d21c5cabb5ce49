//! What the earlier steps of a session mean for the next one.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{survey::Survey, symbols, value::Value};

/// Past this many, new names are forgotten, and so left to the hook.
const MAX_NAMES: usize = 500;

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
pub struct History {
    /// Those with a known value, and those that hide a builtin.
    names: BTreeMap<String, Value>,
    pub(super) shared_names: BTreeSet<String>,
    pub(super) starred: Vec<String>,
    pub(super) changes_directory: bool,
    pub(super) mocks: bool,
    pub(super) adds_modules: bool,
}

impl History {
    /// For a name that the caller defines.
    pub fn define(&mut self, name: &str) {
        self.bind(name, Value::Unknown);
    }

    /// Takes on what a step has left. If it did not finish, any of its assignments may not have happened.
    pub fn advance(&mut self, mut after: Self, has_finished: bool) {
        if !has_finished {
            let is_new =
                |name: &String, value: &Value| value.as_text().is_some() && self.names.get(name) != Some(value);
            after
                .names
                .iter_mut()
                .filter(|(name, value)| is_new(name, value))
                .for_each(|(_, value)| *value = Value::Unknown);
        }
        *self = after;
    }

    pub(super) fn value(&self, name: &str) -> Option<Value> {
        self.names.get(name).cloned()
    }

    pub(super) fn after<'a>(
        &self,
        survey: &Survey,
        starred: &[&str],
        bound: impl Iterator<Item = (&'a str, Value)>,
    ) -> Self {
        let Survey { changes_directory, mocks, adds_modules, .. } = *survey;
        let mut after = Self {
            names: self.names.clone(),
            shared_names: survey.shared_names.iter().take(MAX_NAMES).map(|name| name.to_string()).collect(),
            starred: starred.iter().map(|module| module.to_string()).collect(),
            changes_directory,
            mocks,
            adds_modules,
        };
        bound.for_each(|(name, value)| after.bind(name, value));
        after
    }

    fn bind(&mut self, name: &str, value: Value) {
        self.names.remove(name);
        if symbols::unbound(name, &[]).is_some() || (value != Value::Unknown && self.names.len() < MAX_NAMES) {
            self.names.insert(name.to_owned(), value);
        }
    }
}
