//! Checks the path arguments of calls, and evaluates the few calls whose result can be known, such as `os.path.join`.

use std::path::Path;

use anvil_policy::{Access, WORK_DIR, resolve_lexically};
use ruff_python_ast::{Expr, ExprCall};
use ruff_text_size::{Ranged, TextSize};

use super::walker::Walker;
use crate::{
    handlers::Handling,
    path_arguments::{self, PathArgument, PathUse},
    value::StaticValue,
};

struct Argument {
    offset: TextSize,
    value: StaticValue,
}

#[derive(Default)]
struct CallArguments<'a> {
    /// The positional arguments before the first `*args`. The positions of later ones are unknown.
    positional: Vec<Argument>,
    keywords: Vec<(&'a str, Argument)>,
    has_starred: bool,
}

impl CallArguments<'_> {
    fn find(&self, position: usize, keywords: &[&str]) -> Option<&Argument> {
        let named =
            || self.keywords.iter().find(|(keyword, _)| keywords.contains(keyword)).map(|(_, argument)| argument);
        self.positional.get(position).or_else(named)
    }

    /// The access that the `mode` argument asks for. An unknown mode counts as reading.
    fn access_by_mode(&self, position: usize) -> Access {
        let Some(Argument { value: StaticValue::Text(mode), .. }) = self.find(position, &["mode"]) else {
            return Access::Read;
        };
        // In tarfile's modes, such as "r:xz", the part after the colon names the compression.
        let mode = mode.split(':').next().unwrap_or_default();
        if mode.contains(['w', 'a', 'x', '+']) { Access::Write } else { Access::Read }
    }

    /// The positional arguments joined as a path, after `first`.
    fn joined(&self, first: Option<&StaticValue>) -> StaticValue {
        let parts = first.into_iter().chain(self.positional.iter().map(|argument| &argument.value));
        if self.has_starred { StaticValue::Unknown } else { StaticValue::join(parts) }
    }
}

impl<'a> Walker<'a> {
    pub fn call(&mut self, call: &'a ExprCall) -> StaticValue {
        let (function, method) = match &*call.func {
            Expr::Attribute(attribute) => {
                let receiver = self.evaluate(&attribute.value);
                (self.attribute(&receiver, &attribute.attr, attribute), Some((receiver, attribute.attr.as_str())))
            }
            function => (self.evaluate(function), None),
        };
        let arguments = self.arguments(call);
        match (function, method) {
            (StaticValue::Symbol(symbol), _) => self.call_function(&symbol, &arguments, call),
            (_, Some((path @ StaticValue::Path(_), name))) => {
                if let Some(usage) = path_arguments::of_path_method(name) {
                    self.check_path(&Argument { offset: call.start(), value: path.clone() }, usage, &arguments);
                }
                match name {
                    "joinpath" => arguments.joined(Some(&path)).into_path(),
                    "resolve" | "absolute" => path,
                    _ => StaticValue::Unknown,
                }
            }
            (_, Some((_, name))) if !self.prescan.own_attributes.contains(name) => {
                // Many objects have a `save` method that takes a key and writes no file, as in
                // `store.save("/users/1")`. So for `save`, only a string with an extension counts as a path.
                let text = arguments.positional.first().and_then(|argument| argument.value.as_text());
                if name != "save" || text.is_some_and(|path| Path::new(path).extension().is_some()) {
                    self.check_paths(path_arguments::of_method(name), &arguments);
                }
                StaticValue::Unknown
            }
            _ => StaticValue::Unknown,
        }
    }

    fn arguments(&mut self, call: &'a ExprCall) -> CallArguments<'a> {
        let mut arguments = CallArguments::default();
        for argument in &call.arguments.args {
            let value = self.evaluate(argument);
            arguments.has_starred |= argument.is_starred_expr();
            if !arguments.has_starred {
                arguments.positional.push(Argument { offset: argument.start(), value });
            }
        }
        for keyword in &call.arguments.keywords {
            let value = self.evaluate(&keyword.value);
            arguments
                .keywords
                .push((keyword.arg.as_deref().unwrap_or_default(), Argument { offset: keyword.value.start(), value }));
        }
        arguments
    }

    fn call_function(&mut self, symbol: &str, arguments: &CallArguments, call: &ExprCall) -> StaticValue {
        self.check_paths(path_arguments::of_function(symbol), arguments);
        match (symbol, arguments.positional.as_slice()) {
            ("pathlib.Path" | "pathlib.PosixPath" | "pathlib.PurePath", _) => arguments.joined(None).into_path(),
            ("os.path.join", _) => arguments.joined(None),
            ("builtins.str" | "os.fspath" | "os.path.abspath" | "os.path.realpath", [path]) => {
                path.value.as_text().map_or(StaticValue::Unknown, StaticValue::text)
            }
            ("builtins.getattr", [object, Argument { value: StaticValue::Text(name), .. }, ..]) => {
                self.attribute(&object.value, name, call)
            }
            ("importlib.import_module", [Argument { offset, value: StaticValue::Text(module) }]) => {
                self.check_import(module, *offset);
                StaticValue::Symbol(module.clone())
            }
            _ => StaticValue::Unknown,
        }
    }

    fn check_paths(&mut self, parameters: &[PathArgument], arguments: &CallArguments) {
        for &PathArgument { position, keywords, usage } in parameters {
            if let Some(path) = arguments.find(position, keywords) {
                self.check_path(path, usage, arguments);
            }
        }
    }

    /// Reports a path that the policy refuses, if it is certain which file the path names.
    fn check_path(&mut self, Argument { offset, value: path }: &Argument, usage: PathUse, arguments: &CallArguments) {
        // Some libraries expand `~` and some accept a URL, so such a string may not be the path that is opened.
        let Some(written) = path.as_text().filter(|text| !text.starts_with('~') && !text.contains("://")) else {
            return;
        };
        let has_other_base = self.prescan.effects.changes_directory
            || arguments.keywords.iter().any(|(keyword, _)| keyword.ends_with("dir_fd"));
        if self.prescan.effects.uses_mocks || (has_other_base && !written.starts_with('/')) {
            return;
        }
        let resolved = self.policy.roots.without_alias(resolve_lexically(Path::new(WORK_DIR), Path::new(written)));
        let access = match usage {
            PathUse::Always(access) => access,
            PathUse::ByMode(position) => arguments.access_by_mode(position),
            PathUse::TestsExistence => {
                self.tested_paths.insert(resolved);
                return;
            }
        };
        // Code that first tests whether a file exists is told that it does not, and presumably handles that case.
        let is_guarded = access == Access::Read && resolved.ancestors().any(|path| self.tested_paths.contains(path));
        if !is_guarded
            && !self.may_handle_error(access, arguments)
            && let Some(refusal) = self.policy.roots.check(access, &resolved, Path::new(written))
        {
            self.report(*offset, refusal);
        }
    }

    /// A write inside a catch-all handler is still reported, because the script would go on and lose its output.
    fn may_handle_error(&self, access: Access, arguments: &CallArguments) -> bool {
        let is_write = matches!(access, Access::Write | Access::MakeDirectory);
        self.handling >= if is_write { Handling::FileError } else { Handling::AnyError }
            || (!is_write && self.scopes.len() > 1 && self.prescan.names_file_error)
            || arguments.keywords.iter().any(|(keyword, _)| matches!(*keyword, "missing_ok" | "ignore_errors"))
    }
}
