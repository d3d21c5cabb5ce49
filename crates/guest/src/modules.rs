//! The Python in `guest/`, embedded so that Anvil is one binary.

/// Names and sources, each after those that it imports.
pub const GUEST_MODULES: &[(&str, &str)] = &[
    ("kernel", include_str!("../python/_anvil/kernel.py")),
    ("wire", include_str!("../python/_anvil/wire.py")),
    ("pages", include_str!("../python/_anvil/pages.py")),
    ("figures", include_str!("../python/_anvil/figures.py")),
    ("paths", include_str!("../python/_anvil/paths.py")),
    ("refusal", include_str!("../python/_anvil/refusal.py")),
    ("imports", include_str!("../python/_anvil/imports.py")),
    ("hook", include_str!("../python/_anvil/hook.py")),
    ("script", include_str!("../python/_anvil/script.py")),
    ("open_files", include_str!("../python/_anvil/open_files.py")),
    ("tables", include_str!("../python/_anvil/tables.py")),
    ("values", include_str!("../python/_anvil/values.py")),
    ("tools", include_str!("../python/_anvil/tools.py")),
    ("step", include_str!("../python/_anvil/step.py")),
    ("session", include_str!("../python/_anvil/session.py")),
    ("rehearsal", include_str!("../python/_anvil/rehearsal.py")),
    ("host", include_str!("../python/_anvil/host.py")),
    ("worker", include_str!("../python/_anvil/worker.py")),
    ("preload", include_str!("../python/_anvil/preload.py")),
    ("entry", include_str!("../python/_anvil/entry.py")),
    ("standalone", include_str!("../python/_anvil/standalone.py")),
    ("template", include_str!("../python/_anvil/template.py")),
];

pub const BOOTSTRAP: &str = include_str!("../python/_anvil/bootstrap.py");
