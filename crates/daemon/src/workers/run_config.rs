//! What a worker is told: first the limits to set on itself, its proxy and the rules for its audit hook, then the code.

use std::collections::BTreeMap;

use anvil_jail::{Jail, Rlimit};
use anvil_policy::{Capability, ImportTable, Layer, Limits, PROXY, Refusal, Roots, Rule, Rules, as_source};
use anvil_protocol::{Tool, mirrors::RunSpec};
use serde::Serialize;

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
    argv: Vec<&'a String>,
    rlimits: Vec<Rlimit>,
    environment: BTreeMap<&'static str, String>,
    hook: Option<Hook<'a>>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Hook<'a> {
    /// The one that its template has made ready.
    Usual,
    Own(HookPlan<'a>),
}

#[derive(Serialize)]
pub struct HookPlan<'a> {
    roots: &'a Roots,
    imports: &'a ImportTable,
    proxy: Option<(String, u16)>,
    messages: BTreeMap<Rule, String>,
}

impl<'a> HookPlan<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        let message = |rule| (rule, rules.explain(&Refusal::new(rule, TARGET)).message);
        Self {
            roots: &rules.roots,
            imports: &rules.imports,
            proxy: rules.grants(Capability::Network).then(|| (PROXY.ip().to_string(), PROXY.port())),
            messages: HOOK_RULES.map(message).into(),
        }
    }
}

impl<'a> Briefing<'a> {
    pub fn new(spec: &'a RunSpec, rules: &'a Rules, limits: &Limits, jail: &Jail) -> Self {
        let variables = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
        let variables = variables.into_iter().filter(|_| rules.grants(Capability::Network));
        // Without namespaces each jail has directories, and so roots, of its own.
        let is_usual = rules.isolation.has_namespaces() && rules.requested_capabilities().next().is_none();
        Self {
            rich_values: spec.rich_values.as_deref(),
            path: jail.layout.script(&spec.script_name),
            argv: [&spec.script_name].into_iter().chain(&spec.args).collect(),
            rlimits: anvil_jail::rlimits(limits, spec.rich_values.is_some(), jail.has_own_user_namespace),
            environment: variables.map(|name| (name, format!("http://{PROXY}"))).collect(),
            hook: rules
                .applies(Layer::Hook)
                .then(|| if is_usual { Hook::Usual } else { Hook::Own(HookPlan::new(rules)) }),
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
    pub fn new(code: &'a str, path: String) -> Self {
        Self { source: as_source(code), path, tools: &[], variables: None }
    }
}
