//! What applies to one request: its profile, with the capabilities that it was granted.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    BadInput, Capability, ImportTable, Isolation, Layer, Layout, Profile, Refusal, Roots, Rule, parse_capabilities,
    parse_skipped_layers,
};

pub(crate) const NO_PROCESSES: &str = "process creation is denied by policy";

/// The rules of one run or session.
#[derive(Clone)]
pub struct Rules {
    pub profile: Arc<Profile>,
    pub isolation: Isolation,
    pub roots: Arc<Roots>,
    pub imports: ImportTable,
    pub allows_processes: bool,
    requested: BTreeSet<Capability>,
    skipped: Vec<Layer>,
}

impl Rules {
    pub fn new(
        profile: &Arc<Profile>,
        isolation: Isolation,
        roots: &Arc<Roots>,
        capabilities: &[String],
        skip: &[String],
    ) -> Result<Self, BadInput> {
        let requested = parse_capabilities(capabilities)?;
        let skipped = parse_skipped_layers(skip)?;
        if !skipped.is_empty() && !profile.allow_skip {
            return Err(BadInput::SkipNotAllowed(profile.name.clone()));
        }
        let mut rules = Self { requested, skipped, ..Self::kernel_only(profile, isolation, roots) };
        rules.allows_processes = profile.processes.allow;
        rules.imports = profile.imports.table(rules.grants(Capability::Network), rules.allows_processes);
        Ok(rules)
    }

    /// Rules with no capabilities and no processes, and with the precheck and the audit hook skipped.
    pub fn kernel_only(profile: &Arc<Profile>, isolation: Isolation, roots: &Arc<Roots>) -> Self {
        let imports = profile.imports.table(false, false);
        let skipped = vec![Layer::Precheck, Layer::Hook];
        Self {
            profile: profile.clone(),
            isolation,
            roots: roots.clone(),
            imports,
            allows_processes: false,
            requested: BTreeSet::new(),
            skipped,
        }
    }

    /// The same rules, for a jail whose own directories are at `layout`.
    pub fn with_layout(&self, layout: &Layout) -> Self {
        Self {
            roots: Roots::clone(&self.roots).with_layout(layout.clone(), &self.profile.files).into(),
            ..self.clone()
        }
    }

    /// Whether `capability` was requested and is allowed.
    pub fn grants(&self, capability: Capability) -> bool {
        self.requested.contains(&capability) && self.reason_to_refuse(capability).is_none()
    }

    /// Why the profile does not grant `capability`, if it does not.
    pub fn reason_to_refuse(&self, capability: Capability) -> Option<String> {
        match capability {
            Capability::Process if self.allows_processes => Some(format!(
                "no request can ask for it; the '{}' profile allows processes by itself",
                self.profile.name
            )),
            Capability::Process => Some(format!("{NO_PROCESSES}, and no request can change that; use threads")),
            _ if !self.profile.capabilities.includes(capability) => {
                Some(format!("the '{}' profile does not grant it", self.profile.name))
            }
            Capability::Network if !self.isolation.has_namespaces() => Some(format!(
                "the '{}' isolation cannot hold a run to the listed hosts, since that takes a network namespace",
                self.isolation
            )),
            _ => None,
        }
    }

    pub fn check_allows_commands(&self) -> Result<(), BadInput> {
        if self.allows_processes { Ok(()) } else { Err(BadInput::CommandNotAllowed(self.profile.name.clone())) }
    }

    /// Whether `layer` is in force, and not skipped.
    pub fn applies(&self, layer: Layer) -> bool {
        !self.skipped.contains(&layer)
    }

    /// The one subdirectory that code may write in, or "" if it may write anywhere in the working directory.
    pub fn output_directory(&self) -> String {
        self.profile.files.writable_subdirectory().unwrap_or_default().to_owned()
    }

    pub fn requested_capabilities(&self) -> impl Iterator<Item = Capability> {
        self.requested.iter().copied()
    }

    pub fn refused_capabilities(&self) -> impl Iterator<Item = Refusal> {
        let refused = self.requested.iter().filter(|capability| !self.grants(**capability));
        refused.map(|capability| Refusal::new(Rule::Capability, capability))
    }
}
