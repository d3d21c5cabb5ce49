//! Checks imports against the policy, and records the modules that the script requires.

use anvil_policy::{MAX_DENIALS, Refusal, Rule, top_level};
use ruff_python_ast::StmtImportFrom;
use ruff_text_size::{Ranged, TextSize};

use super::walker::{SourceFinding, Walker};
use crate::{scope, value::StaticValue};

/// Further `import *` statements are ignored, because every unbound name is looked up in each such module.
const MAX_STAR_IMPORTS: usize = 32;
/// The jail provides the parts of this package that notebook code uses, if it is not installed.
const HAS_STAND_IN: &str = "IPython";

impl<'a> Walker<'a> {
    /// Reports the module if the policy refuses it. Returns whether it may be imported.
    pub fn check_import(&mut self, module: &str, offset: TextSize) -> bool {
        match self.policy.imports.check(module) {
            Some((Rule::UnlistedImport, name)) if self.request.local_modules.contains(name) => {}
            Some((rule, name)) => {
                self.report(offset, Refusal::new(rule, name));
                return false;
            }
            None => {}
        }
        true
    }

    /// Checks an import statement's module, and records it as required if the script cannot run without it.
    pub fn import_module(&mut self, module: &str, offset: TextSize) {
        if !self.check_import(module, offset) {
            return;
        }
        self.import_notes.note_import(module, offset, self.depth == 0);
        let name = top_level(module);
        // A nested import may never run, or its failure may be caught. A script that adds modules may supply this one.
        let is_required =
            self.depth == 0 && !self.prescan.effects.adds_modules && !self.request.local_modules.contains(name);
        if is_required
            && name != HAS_STAND_IN
            && self.required_modules.len() < MAX_DENIALS
            && !self.required_modules.iter().any(|required| required.refusal.target == name)
        {
            self.required_modules.push(SourceFinding { offset, refusal: Refusal::new(Rule::NotInstalled, name) });
        }
    }

    pub fn note_member(&mut self, symbol: &str) {
        if let Some((module, member)) = self.policy.imports.split_member(symbol) {
            self.used_members.entry(module.to_owned()).or_default().insert(member.to_owned());
        }
    }

    /// Drops the finding for a network module that the script turned out to use only offline, as for `gethostname`.
    pub fn allow_offline_imports(&mut self) {
        self.findings.retain(|SourceFinding { refusal: Refusal { rule, target, .. }, .. }| {
            let is_offline = |members| self.policy.imports.is_offline_use(target, members);
            !(*rule == Rule::NetworkImport && self.used_members.get(target).is_some_and(is_offline))
        });
    }

    pub fn import_from(&mut self, import: &'a StmtImportFrom) {
        for alias in &import.names {
            let (name, value) = scope::imported_from(import, alias);
            if let StaticValue::Symbol(symbol) = &value {
                self.import_module(symbol, import.start());
                self.note_member(symbol);
            }
            if name == "*" && self.star_imports.len() < MAX_STAR_IMPORTS {
                self.star_imports.extend(import.module.as_deref());
            }
            self.assign(name, &value);
        }
    }
}
