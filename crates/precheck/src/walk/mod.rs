//! Walks the syntax tree in the order in which Python would run it, and tracks what each name stands for.
//!
//! `walker` holds the state. The other files each add the methods for one kind of syntax.

mod calls;
mod expressions;
mod import_notes;
mod imports;
mod statements;
mod walker;

use ruff_python_ast::{Stmt, visitor};

pub use self::walker::SourceFinding;
use self::walker::Walker;
use crate::{
    history::{History, SideEffects},
    request::{Imports, PrecheckPolicy, PrecheckRequest},
};

pub struct WalkResult {
    pub findings: Vec<SourceFinding>,
    pub required_modules: Vec<SourceFinding>,
    pub imports: Imports,
    /// What the script leaves for a session's next step.
    pub history: History,
}

/// `effects` are those of the magics that were blanked out of `module`.
pub fn walk(module: &[Stmt], effects: SideEffects, request: &PrecheckRequest, policy: &PrecheckPolicy) -> WalkResult {
    let mut walker = Walker::new(module, request, policy);
    walker.prescan.effects.changes_directory |= effects.changes_directory;
    walker.prescan.effects.adds_modules |= effects.adds_modules;
    visitor::walk_body(&mut walker, module);
    // Take the history now. Walking the function bodies leaves the module's last basic block, and so forgets the values
    // of rebound names.
    let globals = walker.scopes[0].bound(walker.block);
    let history =
        request.history.after(walker.prescan.effects, &walker.prescan.shared_names, &walker.star_imports, globals);
    walker.walk_deferred_functions();
    walker.allow_offline_imports();
    let imports = walker.import_notes.finish();
    WalkResult { findings: walker.findings, required_modules: walker.required_modules, imports, history }
}
