//! What applies to one request: its profile, with the capabilities that it was granted.

use std::{collections::BTreeSet, sync::Arc};

use crate::{
    BadInput, Capability, ImportTable, Isolation, Layer, Layout, Profile, Refusal, Roots, Rule, parse_capabilities,
    parse_skipped_layers,
};

#[derive(Clone)]
pub struct Rules {
    pub profile: Arc<Profile>,
    pub isolation: Isolation,
    pub roots: Arc<Roots>,
    pub imports: ImportTable,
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
        let (requested, skipped) = (parse_capabilities(capabilities)?, parse_skipped_layers(skip)?);
        if !skipped.is_empty() && !profile.allow_skip {
            return Err(BadInput::SkipNotAllowed(profile.name.clone()));
        }
        let mut rules = Self { requested, skipped, ..Self::kernel_only(profile, isolation, roots) };
        if rules.grants(Capability::Network) {
            rules.imports = profile.imports.table(true);
        }
        Ok(rules)
    }

    /// With no capability, and neither explaining layer.
    pub fn kernel_only(profile: &Arc<Profile>, isolation: Isolation, roots: &Arc<Roots>) -> Self {
        let (imports, skipped) = (profile.imports.table(false), vec![Layer::Precheck, Layer::Hook]);
        Self { profile: profile.clone(), isolation, roots: roots.clone(), imports, requested: BTreeSet::new(), skipped }
    }

    /// The same, for a jail whose directories are not the usual ones.
    pub fn with_layout(&self, layout: &Layout) -> Self {
        Self {
            roots: Roots::clone(&self.roots).with_layout(layout.clone(), &self.profile.files).into(),
            ..self.clone()
        }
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

    pub fn requested_capabilities(&self) -> impl Iterator<Item = Capability> {
        self.requested.iter().copied()
    }

    pub fn refused_capabilities(&self) -> impl Iterator<Item = Refusal> {
        let refused = self.requested.iter().filter(|capability| !self.grants(**capability));
        refused.map(|capability| Refusal::new(Rule::Capability, capability))
    }
}
