//! Judges a call's path arguments, and works out the few results that can be known.

use std::path::Path;

use anvil_policy::{Access, WORK_DIR, resolve_lexically};
use ruff_python_ast::{Expr, ExprCall};
use ruff_text_size::{Ranged, TextSize};

use crate::{
    paths::{self, PathArgument, Use},
    value::Value,
    walk::Walk,
};

#[derive(Default)]
struct Arguments<'a> {
    /// Up to the first `*args`.
    positional: Vec<(TextSize, Value)>,
    keywords: Vec<(&'a str, (TextSize, Value))>,
    has_starred: bool,
}

impl Arguments<'_> {
    fn find(&self, position: usize, keywords: &[&str]) -> Option<&(TextSize, Value)> {
        let named = || self.keywords.iter().find(|(keyword, _)| keywords.contains(keyword)).map(|(_, found)| found);
        self.positional.get(position).or_else(named)
    }

    fn joined(&self, first: Option<&Value>) -> Value {
        let parts = first.into_iter().chain(self.positional.iter().map(|(_, part)| part));
        if self.has_starred { Value::Unknown } else { Value::join(parts) }
    }
}

impl<'a> Walk<'a> {
    pub(super) fn call(&mut self, call: &'a ExprCall) -> Value {
        let (function, method) = match &*call.func {
            Expr::Attribute(attribute) => {
                let receiver = self.evaluate(&attribute.value);
                (self.attribute(&receiver, &attribute.attr, attribute), Some((receiver, attribute.attr.as_str())))
            }
            function => (self.evaluate(function), None),
        };
        let arguments = self.arguments(call);
        match (function, method) {
            (Value::Symbol(symbol), _) => self.call_function(&symbol, &arguments, call),
            (_, Some((path @ Value::Path(_), name))) => {
                if let Some(usage) = paths::of_path_method(name) {
                    self.use_path(&(call.start(), path.clone()), usage, &arguments);
                }
                match name {
                    "joinpath" => arguments.joined(Some(&path)).into_path(),
                    "resolve" | "absolute" => path,
                    _ => Value::Unknown,
                }
            }
            (_, Some((_, name))) if !self.survey.own_attributes.contains(name) => {
                // Much is saved that is no file, under keys that look like paths.
                let text = arguments.positional.first().and_then(|(_, path)| path.as_text());
                if name != "save" || text.is_some_and(|path| Path::new(path).extension().is_some()) {
                    self.use_paths(paths::of_method(name), &arguments);
                }
                Value::Unknown
            }
            _ => Value::Unknown,
        }
    }

    fn arguments(&mut self, call: &'a ExprCall) -> Arguments<'a> {
        let mut arguments = Arguments::default();
        for argument in &call.arguments.args {
            let value = self.evaluate(argument);
            arguments.has_starred |= argument.is_starred_expr();
            if !arguments.has_starred {
                arguments.positional.push((argument.start(), value));
            }
        }
        for keyword in &call.arguments.keywords {
            let value = self.evaluate(&keyword.value);
            arguments.keywords.push((keyword.arg.as_deref().unwrap_or_default(), (keyword.value.start(), value)));
        }
        arguments
    }

    fn call_function(&mut self, symbol: &str, arguments: &Arguments, call: &ExprCall) -> Value {
        self.use_paths(paths::of_function(symbol), arguments);
        match (symbol, arguments.positional.as_slice()) {
            ("pathlib.Path" | "pathlib.PosixPath" | "pathlib.PurePath", _) => arguments.joined(None).into_path(),
            ("os.path.join", _) => arguments.joined(None),
            ("builtins.str" | "os.fspath" | "os.path.abspath" | "os.path.realpath", [(_, path)]) => {
                path.as_text().map_or(Value::Unknown, Value::text)
            }
            ("builtins.getattr", [(_, object), (_, Value::Text(name)), ..]) => self.attribute(object, name, call),
            ("importlib.import_module", [(offset, Value::Text(module))]) => {
                self.import(module, *offset);
                Value::Symbol(module.clone())
            }
            _ => Value::Unknown,
        }
    }

    fn use_paths(&mut self, wanted: &[PathArgument], arguments: &Arguments) {
        for &(position, keywords, usage) in wanted {
            if let Some(path) = arguments.find(position, keywords) {
                self.use_path(path, usage, arguments);
            }
        }
    }

    fn use_path(&mut self, (offset, path): &(TextSize, Value), usage: Use, arguments: &Arguments) {
        // Some libraries expand `~`, and some take a URL.
        let Some(written) = path.as_text().filter(|text| !text.starts_with('~') && !text.contains("://")) else {
            return;
        };
        let has_other_base =
            self.survey.changes_directory || arguments.keywords.iter().any(|(keyword, _)| keyword.ends_with("dir_fd"));
        if self.survey.mocks || (has_other_base && !written.starts_with('/')) {
            return;
        }
        let resolved = resolve_lexically(Path::new(WORK_DIR), Path::new(written));
        let access = match usage {
            Use::Always(access) => access,
            Use::ByMode(position) => match arguments.find(position, &["mode"]) {
                // What follows a colon names tarfile's compression.
                Some((_, Value::Text(mode)))
                    if mode.split(':').take(1).any(|mode| mode.contains(['w', 'a', 'x', '+'])) =>
                {
                    Access::Write
                }
                _ => Access::Read,
            },
            Use::Test => return self.tested_paths.extend([resolved]),
        };
        // Code that first asks whether a file is there will hear that it is not, and has another plan.
        let is_guarded = access == Access::Read && resolved.ancestors().any(|path| self.tested_paths.contains(path));
        if !is_guarded && let Some(refusal) = self.policy.roots.check(access, &resolved, Path::new(written)) {
            self.findings.push((*offset, refusal));
        }
    }
}
