//! Python's scopes, and the values of the names in them.
//!
//! A name that is bound only once has that value everywhere. A name that is bound several times has a known value only
//! within the basic block that assigned it, that is, until the next branch, loop or function.

use anvil_policy::top_level;
use ruff_python_ast::{
    Alias, Comprehension, ExceptHandler, Expr, Parameter, Parameters, Pattern, Stmt, StmtImportFrom,
    visitor::{self, Visitor},
};
use rustc_hash::FxHashMap;

use crate::value::StaticValue;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ScopeKind {
    /// A name that is not bound yet is looked up in the enclosing scope.
    ModuleOrClass,
    /// Also a lambda or a comprehension. A name that is bound anywhere in the scope is local throughout.
    Function,
}

#[derive(Default)]
struct Binding {
    /// Whether more than one statement binds the name.
    is_rebound: bool,
    /// The imported symbol, if an import binds the name. Importing the same symbol again does not count as rebinding.
    import: Option<StaticValue>,
    latest: Option<Assignment>,
}

struct Assignment {
    value: StaticValue,
    /// The number of the basic block that made the assignment.
    block: u32,
}

pub struct Scope<'a> {
    kind: ScopeKind,
    bindings: FxHashMap<&'a str, Binding>,
}

impl<'a> Scope<'a> {
    /// Creates a scope. `declare` must visit the scope's code, which declares the names that the code binds.
    pub fn new(kind: ScopeKind, declare: impl FnOnce(&mut Self)) -> Self {
        let mut scope = Self { kind, bindings: FxHashMap::default() };
        declare(&mut scope);
        scope
    }

    /// Records an assignment. Returns false if the name does not belong to this scope.
    pub fn assign(&mut self, name: &str, value: &StaticValue, block: u32) -> bool {
        let Some(binding) = self.bindings.get_mut(name) else { return false };
        binding.latest = Some(Assignment { value: value.clone(), block });
        true
    }

    /// The name's value in the given basic block. `None` if the name must be looked up in the enclosing scope.
    pub fn value(&self, name: &str, block: u32) -> Option<StaticValue> {
        let binding = self.bindings.get(name)?;
        match &binding.latest {
            Some(latest) if !binding.is_rebound || latest.block == block => Some(latest.value.clone()),
            None if self.kind == ScopeKind::ModuleOrClass => None,
            _ => Some(StaticValue::Unknown),
        }
    }

    /// Each name that has been bound, with its value at the end of `block`.
    pub fn bound(&self, block: u32) -> impl Iterator<Item = (&'a str, StaticValue)> {
        self.bindings.keys().filter_map(move |name| Some((*name, self.value(name, block)?)))
    }

    pub fn declare_parameters(&mut self, parameters: &'a Parameters) {
        for parameter in parameters {
            self.visit_parameter(parameter.as_parameter());
        }
    }

    fn declare(&mut self, name: &'a str, import: Option<StaticValue>) {
        self.bindings
            .entry(name)
            .and_modify(|binding| binding.is_rebound |= import.is_none() || binding.import != import)
            .or_insert(Binding { import, ..Binding::default() });
    }
}

/// Declares the names that one scope binds, without entering the scopes nested in it.
impl<'a> Visitor<'a> for Scope<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::FunctionDef(function) => self.declare(&function.name, None),
            Stmt::ClassDef(class) => self.declare(&class.name, None),
            Stmt::Import(import) => {
                for (name, value) in import.names.iter().map(imported) {
                    self.declare(name, Some(value));
                }
            }
            Stmt::ImportFrom(import) => {
                for (name, value) in import.names.iter().map(|alias| imported_from(import, alias)) {
                    self.declare(name, Some(value));
                }
            }
            _ => visitor::walk_stmt(self, statement),
        }
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        match expression {
            Expr::Name(name) if !name.ctx.is_load() => self.declare(&name.id, None),
            Expr::Lambda(_) => {}
            _ => visitor::walk_expr(self, expression),
        }
    }

    fn visit_comprehension(&mut self, comprehension: &'a Comprehension) {
        // The loop variables belong to the comprehension's own scope, but a `:=` in a condition binds in this one.
        for condition in &comprehension.ifs {
            self.visit_expr(condition);
        }
    }

    fn visit_parameter(&mut self, parameter: &'a Parameter) {
        self.declare(&parameter.name, None);
    }

    fn visit_except_handler(&mut self, handler: &'a ExceptHandler) {
        if let Some(name) = caught_as(handler) {
            self.declare(name, None);
        }
        visitor::walk_except_handler(self, handler);
    }

    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        if let Some(name) = captured_as(pattern) {
            self.declare(name, None);
        }
        visitor::walk_pattern(self, pattern);
    }
}

/// The name that one clause of an `import` statement binds, and its value.
pub fn imported(alias: &Alias) -> (&str, StaticValue) {
    match &alias.asname {
        Some(name) => (name, StaticValue::Symbol(alias.name.to_string())),
        None => (top_level(&alias.name), StaticValue::Symbol(top_level(&alias.name).to_owned())),
    }
}

/// The same for `from module import name`. The value of a relative import is unknown.
pub fn imported_from<'a>(import: &StmtImportFrom, alias: &'a Alias) -> (&'a str, StaticValue) {
    let module = import.module.as_ref().filter(|_| import.level == 0);
    let value = module.map_or(StaticValue::Unknown, |module| StaticValue::symbol(module, &alias.name));
    (alias.asname.as_ref().unwrap_or(&alias.name), value)
}

/// The name that `except ... as name` binds.
pub fn caught_as(ExceptHandler::ExceptHandler(handler): &ExceptHandler) -> Option<&str> {
    handler.name.as_deref()
}

/// The name that a `match` pattern binds.
pub fn captured_as(pattern: &Pattern) -> Option<&str> {
    match pattern {
        Pattern::MatchAs(capture) => capture.name.as_deref(),
        Pattern::MatchStar(capture) => capture.name.as_deref(),
        Pattern::MatchMapping(mapping) => mapping.rest.as_deref(),
        _ => None,
    }
}
