//! Visits statements: assignments, definitions and nested bodies.

use std::mem;

use ruff_python_ast::{
    ExceptHandler, Expr, Pattern, Stmt, StmtClassDef, StmtFunctionDef,
    visitor::{self, Visitor},
};
use ruff_text_size::Ranged;

use super::walker::Walker;
use crate::{
    handlers::Handling,
    scope::{self, Scope, ScopeKind},
    value::StaticValue,
};

impl<'a> Visitor<'a> for Walker<'a> {
    /// A nested body may run any number of times, so a new basic block starts on entering it and on leaving it.
    fn visit_body(&mut self, body: &'a [Stmt]) {
        self.block += 1;
        self.depth += 1;
        visitor::walk_body(self, body);
        self.depth -= 1;
        self.block += 1;
    }

    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::FunctionDef(function) => self.define_function(function),
            Stmt::ClassDef(class) => self.define_class(class),
            Stmt::Assign(assignment) => {
                let value = self.evaluate(&assignment.value);
                for target in &assignment.targets {
                    self.assign_to(target, &value);
                }
            }
            Stmt::AnnAssign(assignment) => {
                let value = assignment.value.as_ref().map(|value| self.evaluate(value)).unwrap_or_default();
                self.visit_annotation(&assignment.annotation);
                self.assign_to(&assignment.target, &value);
            }
            Stmt::Import(import) => {
                for alias in &import.names {
                    self.import_module(&alias.name, import.start());
                    let (name, value) = scope::imported(alias);
                    self.assign(name, &value);
                }
            }
            Stmt::ImportFrom(import) => self.import_from(import),
            Stmt::Expr(call) if call.value.is_call_expr() => {
                self.note_call_statement(&call.value);
                self.visit_expr(&call.value);
            }
            Stmt::Try(attempt) => {
                self.visit_handled_body(&attempt.body, attempt.handlers.iter().map(Handling::of_handler));
                attempt.handlers.iter().for_each(|handler| self.visit_except_handler(handler));
                self.visit_body(&attempt.orelse);
                self.visit_body(&attempt.finalbody);
            }
            Stmt::With(with) => {
                with.items.iter().for_each(|item| self.visit_with_item(item));
                self.visit_handled_body(&with.body, with.items.iter().map(Handling::of_context));
            }
            _ => visitor::walk_stmt(self, statement),
        }
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        self.evaluate(expression);
    }

    fn visit_except_handler(&mut self, handler: &'a ExceptHandler) {
        if let Some(name) = scope::caught_as(handler) {
            self.assign(name, &StaticValue::Unknown);
        }
        visitor::walk_except_handler(self, handler);
    }

    fn visit_pattern(&mut self, pattern: &'a Pattern) {
        if let Some(name) = scope::captured_as(pattern) {
            self.assign(name, &StaticValue::Unknown);
        }
        visitor::walk_pattern(self, pattern);
    }
}

impl<'a> Walker<'a> {
    /// Walks the bodies of the functions that the current scope defined.
    pub fn walk_deferred_functions(&mut self) {
        for function in mem::take(&mut self.deferred_functions) {
            let scope = Scope::new(ScopeKind::Function, |scope| {
                scope.declare_parameters(&function.parameters);
                scope.visit_body(&function.body);
            });
            self.in_scope(scope, |walker| {
                walker.visit_body(&function.body);
                walker.walk_deferred_functions();
            });
        }
    }

    fn visit_handled_body(&mut self, body: &'a [Stmt], handlers: impl Iterator<Item = Handling>) {
        let outer = self.handling;
        self.handling = handlers.fold(outer, Handling::max);
        self.visit_body(body);
        self.handling = outer;
    }

    /// Visits the parts of a `def` that run at once, and defers its body.
    fn define_function(&mut self, function: &'a StmtFunctionDef) {
        for decorator in &function.decorator_list {
            self.visit_decorator(decorator);
        }
        self.visit_parameters(&function.parameters);
        if let Some(annotation) = &function.returns {
            self.visit_annotation(annotation);
        }
        self.deferred_functions.push(function);
        self.assign(&function.name, &StaticValue::Unknown);
    }

    /// A class's methods do not see the class's names, so they stay deferred until the enclosing scope ends.
    fn define_class(&mut self, class: &'a StmtClassDef) {
        for decorator in &class.decorator_list {
            self.visit_decorator(decorator);
        }
        if let Some(arguments) = &class.arguments {
            self.visit_arguments(arguments);
        }
        let scope = Scope::new(ScopeKind::ModuleOrClass, |scope| scope.visit_body(&class.body));
        self.in_scope(scope, |walker| walker.visit_body(&class.body));
        self.assign(&class.name, &StaticValue::Unknown);
    }

    fn assign_to(&mut self, target: &'a Expr, value: &StaticValue) {
        match target {
            Expr::Name(name) => self.assign(&name.id, value),
            _ => self.visit_expr(target),
        }
    }
}
