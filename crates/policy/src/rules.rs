//! What applies to one request: its profile, with the capabilities that it was granted.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    BadInput, Capability, CapabilityDecision, ImportTable, Layer, Layout, Profile, Refusal, Roots, Rule, RunSpec, Rung,
};

#[derive(Clone)]
pub struct Rules {
    pub profile: Arc<Profile>,
    pub rung: Rung,
    pub roots: Arc<Roots>,
    pub imports: ImportTable,
    requested: BTreeSet<Capability>,
    skipped: Vec<Layer>,
}

impl Rules {
    pub fn new(profile: &Arc<Profile>, rung: Rung, roots: &Arc<Roots>, spec: &RunSpec) -> Result<Self, BadInput> {
        let (requested, skipped) = (spec.requested_capabilities()?, spec.skipped_layers()?);
        if !skipped.is_empty() && !profile.allow_skip {
            return Err(BadInput::SkipNotAllowed(profile.name.clone()));
        }
        let mut rules = Self { requested, skipped, ..Self::kernel_only(profile, rung, roots) };
        if rules.grants(Capability::Network) {
            rules.imports = profile.imports.table(true);
        }
        Ok(rules)
    }

    /// With no capability, and neither explaining layer.
    pub fn kernel_only(profile: &Arc<Profile>, rung: Rung, roots: &Arc<Roots>) -> Self {
        let (imports, skipped) = (profile.imports.table(false), vec![Layer::Precheck, Layer::Hook]);
        Self { profile: profile.clone(), rung, roots: roots.clone(), imports, requested: BTreeSet::new(), skipped }
    }

    /// The same, for a jail whose directories are not the usual ones.
    pub fn placed_in(&self, layout: &Layout) -> Self {
        Self { roots: Roots::clone(&self.roots).placed_in(layout.clone(), &self.profile.files).into(), ..self.clone() }
    }

    pub fn grants(&self, capability: Capability) -> bool {
        self.requested.contains(&capability) && self.reason_to_refuse(capability).is_none()
    }

    pub fn applies(&self, layer: Layer) -> bool {
        !self.skipped.contains(&layer)
    }

    /// The one directory that code may write in, or "".
    pub fn output_directory(&self) -> String {
        self.profile.files.writable_subdirectory().unwrap_or_default().to_owned()
    }

    pub fn decisions(&self) -> Vec<CapabilityDecision> {
        let decide = |&capability| {
            let granted = || format!("the '{}' profile grants it on request", self.profile.name);
            let reason = self.reason_to_refuse(capability).unwrap_or_else(granted);
            CapabilityDecision { name: capability.to_string(), granted: self.grants(capability), reason }
        };
        self.requested.iter().map(decide).collect()
    }

    pub fn refused_capabilities(&self) -> impl Iterator<Item = Refusal> {
        let refused = self.requested.iter().filter(|capability| !self.grants(**capability));
        refused.map(|capability| Refusal::new(Rule::Capability, capability))
    }
}
