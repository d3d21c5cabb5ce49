//! The messages that start code in a worker: one `RunConfig`, and then a `CodeMessage` for the script or for each step.

use std::{collections::BTreeMap, path::Path};

use anvil_jail::{Rlimit, Worker};
use anvil_policy::{Capability, ImportTable, Layer, Limits, PROXY, Refusal, Roots, Rule, Rules, Secrets};
use anvil_protocol::{Command, Tool, system_time_zone};
use serde::{Serialize, Serializer};

/// The audit hook replaces this in a message with the path, module or host that it refused.
const TARGET_PLACEHOLDER: &str = "\0";
/// The rules that the audit hook can find broken.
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
const PROXY_VARIABLES: [&str; 4] = ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"];
/// A jail with the network has namespaces, and so a `/tmp` of its own.
const CERTIFICATES_PATH: &str = "/tmp/.certificates.pem";
const CERTIFICATE_VARIABLES: [&str; 7] = [
    "SSL_CERT_FILE",
    "REQUESTS_CA_BUNDLE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "PIP_CERT",
    "NODE_EXTRA_CA_CERTS",
    "CARGO_HTTP_CAINFO",
];

/// What a request says about the surroundings of its code.
#[derive(Clone, Copy, Default)]
pub struct CodeOptions<'a> {
    pub env: Option<&'a BTreeMap<String, String>>,
    pub time_zone: &'a str,
    pub seed: Option<u64>,
    pub stdin: Option<Stdin<'a>>,
    /// Whether the value of a final expression is wanted as text.
    pub show_value: bool,
    pub inline_figures: bool,
}

#[derive(Clone, Copy)]
pub enum Stdin<'a> {
    /// The bytes follow the `RunConfig`.
    Sent(&'a [u8]),
    OnRequest,
}

impl<'a> Stdin<'a> {
    pub fn unless_empty(bytes: &'a [u8]) -> Option<Self> {
        (!bytes.is_empty()).then_some(Self::Sent(bytes))
    }
}

impl Serialize for Stdin<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(if matches!(self, Self::OnRequest) { "on_request" } else { "sent" })
    }
}

/// `worker.py` applies this.
#[derive(Serialize)]
pub struct RunConfig<'a> {
    mode: WorkerMode<'a>,
    path: String,
    argv: Vec<&'a str>,
    rlimits: Vec<Rlimit>,
    environment: BTreeMap<&'a str, String>,
    seed: Option<u64>,
    stdin: Option<Stdin<'a>>,
    show_value: bool,
    inline_figures: bool,
    work_alias: Option<&'a Path>,
    disk_bytes: u64,
    /// `None` if the request skips the hook.
    hook: Option<HookChoice<'a>>,
    /// The text for `CERTIFICATES_PATH`.
    certificates: Option<&'a str>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum WorkerMode<'a> {
    Run,
    /// `argv` is a command, and the `CodeMessage` is empty.
    Command,
    /// `rich_values` are the kinds of value that the caller can decode.
    Session {
        rich_values: &'a [String],
    },
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum HookChoice<'a> {
    /// The hook that the template has prepared.
    Default,
    Custom(HookPlan<'a>),
}

/// What `hook.py` needs to know of a request's rules.
#[derive(Serialize)]
pub struct HookPlan<'a> {
    roots: &'a Roots,
    imports: &'a ImportTable,
    proxy: Option<(String, u16)>,
    allows_processes: bool,
    messages: BTreeMap<Rule, String>,
}

#[derive(Default, Serialize)]
pub struct CodeMessage<'a> {
    pub source: &'a str,
    /// The file name that tracebacks show. No such file exists.
    pub path: String,
    pub tools: &'a [Tool],
    /// Each value is JSON.
    pub variables: Option<&'a BTreeMap<String, String>>,
    /// A step's command, in place of the rest. Its standard input follows this message.
    pub command: Option<&'a Command>,
}

impl<'a> RunConfig<'a> {
    pub fn new(
        mode: WorkerMode<'a>,
        script_name: &'a str,
        args: &'a [String],
        options: CodeOptions<'a>,
        rules: &'a Rules,
        limits: &Limits,
        worker: &Worker,
    ) -> Self {
        let total_cpu_time = matches!(mode, WorkerMode::Run | WorkerMode::Command).then_some(limits.cpu_time);
        let time_zone = time_zone_to_set(options.time_zone);
        let variables = options.env.into_iter().flatten().map(|(name, value)| (name.as_str(), value.clone()));
        let variables = time_zone.map(|zone| ("TZ", zone)).into_iter().chain(variables);
        let placeholders = rules.profile.secrets.iter().map(|(name, _)| (name, Secrets::placeholder(name)));
        // Without namespaces, each jail has its own paths, so the template's hook does not fit it.
        let fits_default_hook = rules.isolation.has_namespaces() && rules.requested_capabilities().next().is_none();
        let hook = || if fits_default_hook { HookChoice::Default } else { HookChoice::Custom(HookPlan::new(rules)) };
        Self {
            mode,
            path: worker.jail.layout.script_path(script_name),
            argv: [script_name].into_iter().chain(args.iter().map(String::as_str)).collect(),
            rlimits: worker.rlimits(limits, total_cpu_time),
            environment: variables.chain(placeholders).chain(proxy_variables(rules)).collect(),
            seed: options.seed,
            stdin: options.stdin,
            show_value: options.show_value,
            inline_figures: options.inline_figures,
            work_alias: rules.roots.work_alias.as_deref(),
            disk_bytes: limits.disk_bytes,
            hook: (rules.applies(Layer::Hook) && !matches!(mode, WorkerMode::Command)).then(hook),
            certificates: None,
        }
    }

    /// Makes these the certificates that the jail checks HTTPS against.
    pub fn trust(&mut self, certificates: &'a str) {
        self.certificates = Some(certificates);
        self.environment.extend(CERTIFICATE_VARIABLES.map(|name| (name, CERTIFICATES_PATH.to_owned())));
    }
}

fn proxy_variables(rules: &Rules) -> Vec<(&'static str, String)> {
    if !rules.grants(Capability::Network) {
        return Vec::new();
    }
    let mut variables = Vec::from(PROXY_VARIABLES.map(|name| (name, format!("http://{PROXY}"))));
    // "localhost" means the jail's own servers, unless the profile lists one of the host's.
    if rules.allows_processes && !rules.profile.capabilities.hosts.lists_loopback() {
        variables.extend(["no_proxy", "NO_PROXY"].map(|name| (name, "localhost,127.0.0.1,::1".to_owned())));
    }
    variables
}

/// The value for TZ, unless the jail has that zone already because it is the host's.
pub fn time_zone_to_set(requested: &str) -> Option<String> {
    Some(requested.to_owned()).filter(|zone| !zone.is_empty() && Some(zone) != system_time_zone().as_ref())
}

impl<'a> HookPlan<'a> {
    pub fn new(rules: &'a Rules) -> Self {
        let message = |rule| (rule, rules.explain(&Refusal::new(rule, TARGET_PLACEHOLDER)).message);
        Self {
            roots: &rules.roots,
            imports: &rules.imports,
            proxy: rules.grants(Capability::Network).then(|| (PROXY.ip().to_string(), PROXY.port())),
            allows_processes: rules.allows_processes,
            messages: HOOK_RULES.map(message).into(),
        }
    }
}
