//! Python's scopes, and the values of the names in them.
//!
//! A name that is bound once has that value everywhere. One that is bound several times has a known value only until
//! the next branch, loop or function.

use anvil_policy::top_level;
use ruff_python_ast::{
    Alias, Comprehension, ExceptHandler, Expr, Parameter, Pattern, Stmt, StmtImportFrom,
    visitor::{self, Visitor},
};
use rustc_hash::FxHashMap;

use crate::value::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    /// A module or a class, where a name that is not bound yet is looked up further out.
    Open,
    Closed,
}

#[derive(Default)]
struct Binding {
    is_rebound: bool,
    /// Importing one thing twice binds a name only once.
    import: Option<Value>,
    /// The value, and the stretch of straight code in which it was given.
    latest: Option<(Value, u32)>,
}

pub struct Scope<'a> {
    kind: Kind,
    bindings: FxHashMap<&'a str, Binding>,
}

impl<'a> Scope<'a> {
    /// A scope with the names that `declare` visits bindings of.
    pub fn new(kind: Kind, declare: impl FnOnce(&mut Self)) -> Self {
        let mut scope = Self { kind, bindings: FxHashMap::default() };
        declare(&mut scope);
        scope
    }

    /// False if the name belongs to another scope.
    pub fn assign(&mut self, name: &str, value: &Value, stretch: u32) -> bool {
        self.bindings.get_mut(name).map(|binding| binding.latest = Some((value.clone(), stretch))).is_some()
    }

    /// `None` if the name is to be looked up further out.
    pub fn value(&self, name: &str, stretch: u32) -> Option<Value> {
        let binding = self.bindings.get(name)?;
        match &binding.latest {
            Some((value, given)) if !binding.is_rebound || *given == stretch => Some(value.clone()),
            None if self.kind == Kind::Open => None,
            _ => Some(Value::Unknown),
        }
    }

    /// Each name that has been bound, with its value at the end of `stretch`.
    pub fn bound(&self, stretch: u32) -> impl Iterator<Item = (&'a str, Value)> {
        self.bindings.keys().filter_map(move |name| Some((*name, self.value(name, stretch)?)))
    }

    fn declare(&mut self, name: &'a str, import: Option<Value>) {
        self.bindings
            .entry(name)
            .and_modify(|binding| binding.is_rebound |= import.is_none() || binding.import != import)
            .or_insert(Binding { import, ..Binding::default() });
    }
}

/// Visits the bindings of one scope, and none of the scopes within it.
impl<'a> Visitor<'a> for Scope<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::FunctionDef(function) => self.declare(&function.name, None),
            Stmt::ClassDef(class) => self.declare(&class.name, None),
            Stmt::Import(import) => {
                import.names.iter().map(imported).for_each(|(name, value)| self.declare(name, Some(value)));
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
        comprehension.ifs.iter().for_each(|condition| self.visit_expr(condition));
    }

    fn visit_parameter(&mut self, parameter: &'a Parameter) {
        self.declare(&parameter.name, None);
    }

    fn visit_except_handler(&mut self, handler: &'a ExceptHandler) {
        caught_as(handler).into_iter().for_each(|name| self.declare(name, None));
        visitor::walk_except_handler(self, handler);
    }

    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        captured_as(pattern).into_iter().for_each(|name| self.declare(name, None));
        visitor::walk_pattern(self, pattern);
    }
}

/// The name that `import` binds, and its value.
pub fn imported(alias: &Alias) -> (&str, Value) {
    match &alias.asname {
        Some(name) => (name, Value::Symbol(alias.name.to_string())),
        None => (top_level(&alias.name), Value::Symbol(top_level(&alias.name).to_owned())),
    }
}

pub fn imported_from<'a>(import: &StmtImportFrom, alias: &'a Alias) -> (&'a str, Value) {
    let module = import.module.as_ref().filter(|_| import.level == 0);
    let value = module.map_or(Value::Unknown, |module| Value::symbol(module, &alias.name));
    (alias.asname.as_ref().unwrap_or(&alias.name), value)
}

pub fn caught_as(ExceptHandler::ExceptHandler(handler): &ExceptHandler) -> Option<&str> {
    handler.name.as_deref()
}

pub fn captured_as(pattern: &Pattern) -> Option<&str> {
    match pattern {
        Pattern::MatchAs(capture) => capture.name.as_deref(),
        Pattern::MatchStar(capture) => capture.name.as_deref(),
        Pattern::MatchMapping(mapping) => mapping.rest.as_deref(),
        _ => None,
    }
}
