//! Works out a script's `Imports`.

use anvil_policy::top_level;
use ruff_python_ast::Expr;
use ruff_text_size::{Ranged, TextSize};

use super::walker::Walker;
use crate::{request::Imports, value::StaticValue};

const MAX_IMPORTS: usize = 256;
const MAX_NAME_BYTES: usize = 200;
/// These modules and functions import what their arguments name.
const IMPORTERS: [&str; 8] =
    ["builtins.__import__", "builtins.eval", "builtins.exec", "importlib", "pickle", "pkgutil", "runpy", "shelve"];
/// Any use of these may change what a library finds when it is imported.
const SETTINGS: [&str; 5] = ["builtins.exec", "builtins.setattr", "os.environ", "os.environb", "unittest.mock"];
/// Scripts often call these before an import, and no library depends on that.
const HARMLESS_CALLS: [&str; 8] = [
    "builtins",
    "matplotlib.use",
    "numpy.random",
    "numpy.testing",
    "pandas.testing",
    "random",
    "time.sleep",
    "warnings",
];

#[derive(Default)]
pub struct ImportNotes {
    imports: Imports,
    unconditional: Vec<(TextSize, String)>,
    /// The first place where the script may change the state of a module.
    first_change: Option<TextSize>,
}

impl ImportNotes {
    pub fn note_import(&mut self, module: &str, offset: TextSize, is_unconditional: bool) {
        if module.len() > MAX_NAME_BYTES || self.imports.libraries.len() == MAX_IMPORTS {
            self.imports.may_import_others = true;
            return;
        }
        self.imports.libraries.insert(top_level(module).to_owned());
        let is_new = || self.unconditional.iter().all(|(_, earlier)| earlier != module);
        if is_unconditional && self.unconditional.len() < MAX_IMPORTS && is_new() {
            self.unconditional.push((offset, module.to_owned()));
        }
    }

    pub fn note_symbol(&mut self, symbol: &str, offset: TextSize) {
        self.imports.may_import_others |= is_among(symbol, &IMPORTERS);
        if is_among(symbol, &SETTINGS) {
            self.note_change(offset);
        }
    }

    /// A function's body is walked late, so the changes do not come in source order.
    fn note_change(&mut self, offset: TextSize) {
        self.first_change = Some(self.first_change.map_or(offset, |first| first.min(offset)));
    }

    pub fn finish(self) -> Imports {
        let is_early = |(offset, _): &(TextSize, String)| self.first_change.is_none_or(|change| *offset < change);
        let early = self.unconditional.into_iter().filter(is_early).map(|(_, module)| module).collect();
        Imports { early, ..self.imports }
    }
}

impl Walker<'_> {
    /// For an attribute or an item that is assigned or deleted, as in `sys.argv = []`.
    pub fn note_target(&mut self, target: &Expr) {
        if self.symbol_at_start(target).is_some() {
            self.import_notes.note_change(target.start());
        }
    }

    /// A call whose result is not used is made for its effect, as in `logging.basicConfig()`.
    pub fn note_call_statement(&mut self, call: &Expr) {
        if self.symbol_at_start(call).is_some_and(|symbol| !is_among(&symbol, &HARMLESS_CALLS)) {
            self.import_notes.note_change(call.start());
        }
    }

    /// The module or member with which a chain such as `sys.path[0].strip()` begins. Here that is `sys.path`.
    fn symbol_at_start(&self, mut expression: &Expr) -> Option<String> {
        let mut attributes = Vec::new();
        loop {
            expression = match expression {
                Expr::Attribute(attribute) => {
                    attributes.push(attribute.attr.as_str());
                    &attribute.value
                }
                Expr::Subscript(subscript) => {
                    attributes.clear();
                    &subscript.value
                }
                Expr::Call(call) => {
                    attributes.clear();
                    &call.func
                }
                Expr::Name(name) => {
                    let start = self.look_up(&name.id);
                    return match attributes.iter().rfold(start, |value, name| value.attribute(name)) {
                        StaticValue::Symbol(symbol) => Some(symbol),
                        _ => None,
                    };
                }
                _ => return None,
            };
        }
    }
}

/// Whether a symbol is one of `names`, or a member of one.
fn is_among(symbol: &str, names: &[&str]) -> bool {
    names.iter().any(|name| symbol.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
}
