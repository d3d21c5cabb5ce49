//! Facts about the whole script that make its literal names and paths mean something else than they seem to.

use ruff_python_ast::{
    Alias, Expr, Stmt,
    visitor::{self, Visitor},
};
use rustc_hash::FxHashSet;

use crate::History;

pub struct Survey<'a> {
    /// Declared `global` or `nonlocal`, so any call may rebind them.
    pub shared_names: FxHashSet<&'a str>,
    /// Functions and attributes that the script defines, whatever a library means by the same name.
    pub own_attributes: FxHashSet<&'a str>,
    pub changes_directory: bool,
    pub mocks: bool,
    /// It may write or unpack a module, or change where modules are found.
    pub adds_modules: bool,
}

impl<'a> Survey<'a> {
    pub fn of(module: &'a [Stmt], history: &'a History) -> Self {
        let History { changes_directory, mocks, adds_modules, .. } = *history;
        let shared_names = history.shared_names.iter().map(String::as_str).collect();
        let mut survey =
            Self { shared_names, own_attributes: FxHashSet::default(), changes_directory, mocks, adds_modules };
        survey.visit_body(module);
        survey
    }

    fn note_name(&mut self, name: &str) {
        self.changes_directory |= matches!(name, "chdir" | "fchdir");
        self.mocks |= matches!(name, "patch" | "mock_open");
        self.adds_modules |= matches!(name, "modules" | "meta_path" | "addsitedir" | "extractall" | "unpack_archive");
    }
}

impl<'a> Visitor<'a> for Survey<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::Global(global) => self.shared_names.extend(global.names.iter().map(|name| name.as_str())),
            Stmt::Nonlocal(nonlocal) => self.shared_names.extend(nonlocal.names.iter().map(|name| name.as_str())),
            Stmt::FunctionDef(function) => self.own_attributes.extend([function.name.as_str()]),
            _ => {}
        }
        visitor::walk_stmt(self, statement);
    }

    fn visit_alias(&mut self, alias: &'a Alias) {
        self.note_name(&alias.name);
    }

    fn visit_expr(&mut self, expression: &'a Expr) {
        match expression {
            Expr::Attribute(attribute) => {
                self.note_name(&attribute.attr);
                self.adds_modules |= attribute.attr.as_str() == "path"
                    && attribute.value.as_name_expr().is_some_and(|module| module.id == "sys");
                if attribute.ctx.is_store() {
                    self.own_attributes.insert(attribute.attr.as_str());
                }
            }
            Expr::Name(name) => self.note_name(&name.id),
            _ => {}
        }
        visitor::walk_expr(self, expression);
    }

    fn visit_string_literal(&mut self, literal: &'a ruff_python_ast::StringLiteral) {
        self.adds_modules |= literal.as_str().ends_with(".py");
    }

    fn visit_interpolated_string_element(&mut self, element: &'a ruff_python_ast::InterpolatedStringElement) {
        self.adds_modules |= element.as_literal().is_some_and(|literal| literal.ends_with(".py"));
        visitor::walk_interpolated_string_element(self, element);
    }
}
