//! What a worker is told: first the limits to set on itself, its proxy and the rules for its audit hook, then the code.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::{
    jail::{self, Rlimit},
    policy::{
        Capability, ImportTable, Layer, Limits, PROXY, Refusal, Roots, Rule, Rules, RunSpec, Tool, WORK_DIR, as_source,
    },
};

/// The hook puts its target in place of this.
const TARGET: &str = "\0";
const HOOK_RULES: [Rule; 8] = [
    Rule::Read,
    Rule::Write,
    Rule::NetworkImport,
    Rule::ProcessImport,
    Rule::UnlistedImport,
    Rule::Process,
    Rule::Connect,
    Rule::Listen,
];

#[derive(Serialize)]
pub struct Briefing<'a> {
    /// Set for a session.
    rich_values: Option<&'a [String]>,
    path: String,
    args: &'a [String],
    rlimits: Vec<Rlimit>,
    environment: BTreeMap<&'static str, String>,
    hook: Option<Hook<'a>>,
}

#[derive(Serialize)]
struct Hook<'a> {
    work_directory: &'static str,
    roots: &'a Roots,
    imports: &'a ImportTable,
    proxy: Option<(String, u16)>,
    messages: BTreeMap<Rule, String>,
}

impl<'a> Briefing<'a> {
    pub fn new(spec: &'a RunSpec, rules: &'a Rules, limits: &Limits) -> Self {
        let proxy = rules.grants(Capability::Network).then_some(PROXY);
        let variables = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
        let message = |rule| (rule, rules.explain(Layer::Hook, &Refusal::new(rule, TARGET)).message);
        Self {
            rich_values: spec.rich_values.as_deref(),
            path: format!("{WORK_DIR}/{}", spec.script_name),
            args: &spec.args,
            rlimits: jail::rlimits(limits, spec.rich_values.is_some()),
            environment: proxy
                .iter()
                .flat_map(|proxy| variables.map(|name| (name, format!("http://{proxy}"))))
                .collect(),
            hook: rules.applies(Layer::Hook).then(|| Hook {
                work_directory: WORK_DIR,
                roots: &rules.roots,
                imports: &rules.imports,
                proxy: proxy.map(|proxy| (proxy.ip().to_string(), proxy.port())),
                messages: HOOK_RULES.map(message).into(),
            }),
        }
    }
}

#[derive(Serialize)]
pub struct Code<'a> {
    pub source: &'a str,
    pub path: String,
    pub tools: &'a [Tool],
    pub variables: Option<&'a BTreeMap<String, String>>,
}

impl<'a> Code<'a> {
    pub fn new(code: &'a str, name: &str) -> Self {
        Self { source: as_source(code), path: format!("{WORK_DIR}/{name}"), tools: &[], variables: None }
    }
}
