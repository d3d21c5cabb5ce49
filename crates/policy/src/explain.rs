//! The message for each rule: what was refused, why, and what to do instead.

use std::path::Path;

use crate::{Capability, Refusal, Rule, Rules, WORK_DIR, resolve_lexically, rules::NO_PROCESSES};

const NO_NETWORK: &str = "network is denied by policy";
/// Why an import failed, when no rule forbids it.
pub const NOT_INSTALLED: &str = "the profile allows it, but it is not installed";
const USE_THREADS: &str = "use threads (concurrent.futures.ThreadPoolExecutor), or a library in place of a program";

/// The text that turns a `Refusal` into the proto's `Denial`.
pub struct Explanation {
    /// The kind of thing that was tried, such as `read` or `connect`.
    pub operation: &'static str,
    /// What was refused, and why.
    pub message: String,
    /// What to do instead.
    pub hint: String,
}

impl Rules {
    /// The message and the hint for `refusal`.
    pub fn explain(&self, refusal: &Refusal) -> Explanation {
        let (target, profile) = (&refusal.target, &self.profile.name);
        let blocked = |what: &str, why: &str| format!("blocked: {what}{target} ({why})");
        let scratch = if self.isolation.has_namespaces() { "/tmp" } else { "tempfile.gettempdir()" };
        let outside = |access, roots: &str| outside_roots_message(access, refusal, roots, &self.roots.layout.work);
        let (operation, message, hint) = match refusal.rule {
            Rule::Read => (
                "read",
                outside("read", &format!("./, {scratch}")),
                "pass the file as an input, and open it by its own name".into(),
            ),
            Rule::Write => match self.profile.files.writable_subdirectory() {
                Some(name) => (
                    "write",
                    outside("write", &format!("./{name}")),
                    format!("write under ./{name}, from where files come back; {scratch} holds scratch files"),
                ),
                None => (
                    "write",
                    outside("write", &format!("./, {scratch}")),
                    "write to a relative path such as 'out.csv', from where files come back".into(),
                ),
            },
            Rule::NetworkImport => ("import", blocked("import ", NO_NETWORK), self.network_hint()),
            Rule::ProcessImport => ("import", blocked("import ", NO_PROCESSES), USE_THREADS.into()),
            Rule::UnlistedImport => (
                "import",
                blocked("import ", &format!("it is outside the '{profile}' profile's allowlist")),
                format!("use only: {}", comma_list(&self.profile.imports.allow)),
            ),
            Rule::NotInstalled => (
                "import",
                blocked("import ", NOT_INSTALLED),
                "use another library, or have its package installed (`anvil env add PACKAGE`)".into(),
            ),
            Rule::DynamicImport => (
                "import",
                blocked("", "it hides the module's name from the precheck"),
                "write an import statement, or use importlib.import_module".into(),
            ),
            Rule::Process => ("process", blocked("", NO_PROCESSES), USE_THREADS.into()),
            Rule::Signal => (
                "signal",
                blocked("signal to ", "other processes are out of a jail's reach"),
                "signal only os.getpid(), and end a thread through a threading.Event".into(),
            ),
            Rule::Eval => (
                "eval",
                blocked("", "running text as code is denied by policy"),
                self.or_request("write the code out, or parse data with ast.literal_eval or json", Capability::Eval),
            ),
            Rule::Traversal => (
                "attribute",
                blocked("attribute ", "walking the interpreter's classes and frames is denied by policy"),
                "name what you need directly; isinstance and issubclass tell types apart".into(),
            ),
            Rule::Connect if self.grants(Capability::Network) => (
                "connect",
                blocked("connect to ", "connections must go through the egress proxy"),
                "use urllib.request, requests or pandas, which find the proxy by themselves".into(),
            ),
            Rule::Connect => ("connect", blocked("connect to ", NO_NETWORK), self.network_hint()),
            Rule::Listen => (
                "listen",
                blocked("listen on ", NO_NETWORK),
                "nothing can connect to a jail; call the code directly, or use socket.socketpair".into(),
            ),
            Rule::UnlistedHost => (
                "connect",
                blocked("connect to ", &format!("the '{profile}' profile does not list this host and port")),
                format!("the hosts that it lists are: {}", comma_list(self.profile.capabilities.hosts.entries())),
            ),
            Rule::PrivateAddress => (
                "connect",
                blocked("connect to ", "it is a private or loopback address, and is not listed as such"),
                "use a public host, or have the address itself listed in the profile".into(),
            ),
            Rule::Capability => {
                let capability = target.parse().unwrap_or(Capability::Process);
                let hint = match capability {
                    Capability::Process => USE_THREADS,
                    _ if self.profile.capabilities.includes(capability) => "pass the data as an input file",
                    _ => "do without it, or name a profile that grants it",
                };
                ("request", blocked("capability ", &self.reason_to_refuse(capability).unwrap_or_default()), hint.into())
            }
            Rule::Syntax => ("syntax", format!("SyntaxError: {target}"), "send Python source and nothing else".into()),
            Rule::Uncheckable => (
                "check",
                blocked("", "it is too deeply nested or too intricate to be checked"),
                "split long expressions into statements, and pass data as a file".into(),
            ),
        };
        Explanation { operation, message, hint }
    }

    fn network_hint(&self) -> String {
        self.or_request("pass the data as an input file", Capability::Network)
    }

    /// Adds the suggestion to request `capability`, if that request would be granted.
    fn or_request(&self, advice: &str, capability: Capability) -> String {
        match self.reason_to_refuse(capability) {
            None => format!("{advice}, or request the '{capability}' capability"),
            Some(_) => advice.to_owned(),
        }
    }
}

fn outside_roots_message(access: &str, Refusal { target, written, .. }: &Refusal, roots: &str, work: &Path) -> String {
    let shown = written.as_ref().unwrap_or(target);
    // A symbolic link, a `chdir` or a directory descriptor can make a path lead somewhere that its text does not show.
    // The message then names the real target too.
    let resolves_to_target = |base: &&Path| resolve_lexically(base, Path::new(shown)) == Path::new(target);
    let is_target_obvious = shown == target || [work, Path::new(WORK_DIR)].iter().any(resolves_to_target);
    let destination = if is_target_obvious { String::new() } else { format!(": it leads to {target}") };
    format!("blocked: {access} path '{shown}' is outside the allowed roots ({roots}){destination}")
}

fn comma_list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}
