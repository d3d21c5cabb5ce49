//! The state of the walk, and how it resolves and binds names.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
};

use anvil_policy::Refusal;
use ruff_python_ast::{Stmt, StmtFunctionDef, visitor::Visitor};
use ruff_text_size::TextSize;
use rustc_hash::FxHashSet;

use super::import_notes::ImportNotes;
use crate::{
    handlers::Handling,
    prescan::Prescan,
    request::{PrecheckPolicy, PrecheckRequest},
    scope::{Scope, ScopeKind},
    symbols,
    value::StaticValue,
};

/// A refusal, and its place in the source.
#[derive(PartialEq)]
pub struct SourceFinding {
    pub offset: TextSize,
    pub refusal: Refusal,
}

pub struct Walker<'a> {
    pub request: &'a PrecheckRequest,
    pub policy: &'a PrecheckPolicy,
    pub prescan: Prescan<'a>,
    pub findings: Vec<SourceFinding>,
    /// See `PrecheckReport::required_modules`.
    pub required_modules: Vec<SourceFinding>,
    pub import_notes: ImportNotes,
    /// The paths whose existence the script has tested so far.
    pub tested_paths: FxHashSet<PathBuf>,
    /// Whether the current statement's file errors are caught.
    pub handling: Handling,
    /// The members that the script uses of each module that it may import only for some of them, such as `socket`.
    pub used_members: BTreeMap<String, BTreeSet<String>>,
    /// The module's scope first, and the innermost scope last.
    pub scopes: Vec<Scope<'a>>,
    /// Functions whose bodies are still to be walked. A body runs later than its `def`, so it is walked after the
    /// enclosing scope has bound all its names.
    pub deferred_functions: Vec<&'a StmtFunctionDef>,
    /// The modules of `from module import *` statements.
    pub star_imports: Vec<&'a str>,
    /// The number of the current basic block: a run of statements with no branch in it.
    pub block: u32,
    /// How many statement bodies enclose the current statement. It is 0 at the module's top level.
    pub depth: u32,
}

impl<'a> Walker<'a> {
    /// A walker at the start of `module`.
    pub fn new(module: &'a [Stmt], request: &'a PrecheckRequest, policy: &'a PrecheckPolicy) -> Self {
        Self {
            request,
            policy,
            prescan: Prescan::of(module, &request.history),
            findings: Vec::new(),
            required_modules: Vec::new(),
            import_notes: ImportNotes::default(),
            tested_paths: FxHashSet::default(),
            handling: Handling::None,
            used_members: BTreeMap::new(),
            scopes: vec![Scope::new(ScopeKind::ModuleOrClass, |scope| scope.visit_body(module))],
            deferred_functions: Vec::new(),
            star_imports: request.history.star_imports.iter().map(String::as_str).collect(),
            block: 0,
            depth: 0,
        }
    }

    pub fn report(&mut self, offset: TextSize, refusal: Refusal) {
        self.findings.push(SourceFinding { offset, refusal });
    }

    /// A name's value: from the enclosing scopes, else from earlier steps, else from a star import or the builtins.
    pub fn look_up(&self, name: &str) -> StaticValue {
        if self.prescan.shared_names.contains(name) {
            return StaticValue::Unknown;
        }
        let bound = self.scopes.iter().rev().find_map(|scope| scope.value(name, self.block));
        let bound = bound.or_else(|| self.request.history.value(name));
        bound
            .or_else(|| symbols::resolve_unbound(name, &self.star_imports).map(StaticValue::Symbol))
            .unwrap_or_default()
    }

    /// Assigns to a name in the innermost scope that declares it.
    pub fn assign(&mut self, name: &str, value: &StaticValue) {
        for scope in self.scopes.iter_mut().rev() {
            if scope.assign(name, value, self.block) {
                break;
            }
        }
    }

    pub fn in_scope(&mut self, scope: Scope<'a>, visit: impl FnOnce(&mut Self)) {
        self.scopes.push(scope);
        visit(self);
        self.scopes.pop();
    }
}
