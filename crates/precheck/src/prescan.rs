//! A first pass over the whole script. It looks for things that make a name or a literal path mean something other than
//! it seems to, such as `global` or `os.chdir`.

use ruff_python_ast::{
    Alias, Expr, Stmt,
    visitor::{self, Visitor},
};
use rustc_hash::FxHashSet;

use crate::{
    handlers::Handling,
    history::{History, SideEffects},
};

pub struct Prescan<'a> {
    /// Names that are declared `global` or `nonlocal`. Any call may rebind them, so their values are never known.
    pub shared_names: FxHashSet<&'a str>,
    /// Functions and attributes that the script defines itself. A script's own `to_json`, say, is not the pandas method
    /// of that name.
    pub own_attributes: FxHashSet<&'a str>,
    pub effects: SideEffects,
    /// The script names an error such as `FileNotFoundError`, so the caller of any of its functions may catch it.
    pub names_file_error: bool,
}

impl<'a> Prescan<'a> {
    pub fn of(module: &'a [Stmt], history: &'a History) -> Self {
        let shared_names = history.shared_names.iter().map(String::as_str).collect();
        let mut prescan = Self {
            shared_names,
            own_attributes: FxHashSet::default(),
            effects: history.effects,
            names_file_error: false,
        };
        prescan.visit_body(module);
        prescan
    }

    fn note_name(&mut self, name: &str) {
        self.effects.changes_directory |= matches!(name, "chdir" | "fchdir");
        self.effects.uses_mocks |= matches!(name, "patch" | "mock_open");
        self.names_file_error |= Handling::of_name(name) == Handling::FileError;
        self.effects.adds_modules |=
            matches!(name, "modules" | "meta_path" | "addsitedir" | "extractall" | "unpack_archive");
    }
}

impl<'a> Visitor<'a> for Prescan<'a> {
    fn visit_stmt(&mut self, statement: &'a Stmt) {
        match statement {
            Stmt::Global(global) => self.shared_names.extend(global.names.iter().map(|name| name.as_str())),
            Stmt::Nonlocal(nonlocal) => self.shared_names.extend(nonlocal.names.iter().map(|name| name.as_str())),
            Stmt::FunctionDef(function) => {
                self.own_attributes.insert(function.name.as_str());
            }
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
                self.effects.adds_modules |= attribute.attr.as_str() == "path"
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

    /// A script that mentions a `.py` file may write a module and then import it.
    fn visit_string_literal(&mut self, literal: &'a ruff_python_ast::StringLiteral) {
        self.effects.adds_modules |= literal.as_str().ends_with(".py");
    }

    fn visit_interpolated_string_element(&mut self, element: &'a ruff_python_ast::InterpolatedStringElement) {
        self.effects.adds_modules |= element.as_literal().is_some_and(|literal| literal.ends_with(".py"));
        visitor::walk_interpolated_string_element(self, element);
    }
}
