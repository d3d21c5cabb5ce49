//! The message for each rule: what was refused, why, and what to do instead.

use std::path::Path;

use crate::{Capability, Refusal, Rule, Rules, WORK_DIR, install_advice, resolve_lexically, rules::NO_PROCESSES};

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
    /// What to do instead, for a person, who can also change the request, the profile or the installed packages.
    pub hint: String,
    /// What to do instead, for a model, which can only change its code.
    pub model_hint: String,
}

impl Rules {
    /// The message and the hints for `refusal`.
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
            Rule::NotInstalled => ("import", blocked("import ", NOT_INSTALLED), install_advice(target)),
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
            Rule::SystemCall => (
                "syscall",
                blocked("system call ", "it is outside the jail's allowlist"),
                "do without the function that makes this call; files, threads, pipes and mmap all work".into(),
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
            Rule::UnencryptedSecret => (
                "connect",
                blocked("sending a secret to ", "plain HTTP would show it to the network"),
                "use https, or have `allow_http` set for the secret in the profile".into(),
            ),
            Rule::Capability => {
                let capability = target.parse().unwrap_or(Capability::Process);
                let hint = match capability {
                    Capability::Process if self.allows_processes => "leave it out of the request",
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
        let message = match &refusal.program {
            Some(program) => format!("{message}, tried by {program}"),
            None => message,
        };
        let model_hint = self.advice_for_model(refusal).unwrap_or_else(|| hint.clone());
        Explanation { operation, message, hint, model_hint }
    }

    /// `None` if the hint for people already asks for nothing but a change to the code.
    fn advice_for_model(&self, refusal: &Refusal) -> Option<String> {
        let listed_hosts = || comma_list(self.profile.capabilities.hosts.entries());
        Some(match (refusal.rule, refusal.target.parse()) {
            (Rule::Read, _) if refusal.program.is_some() => {
                "the input files are in the current directory: use relative paths".into()
            }
            (Rule::Read, _) => {
                "the input files are in the current directory: list them with pathlib.Path().iterdir(), and open them \
                 by relative path"
                    .into()
            }
            (Rule::Connect, _) if self.grants(Capability::Network) => return None,
            (Rule::NetworkImport | Rule::Connect, _) | (Rule::Capability, Ok(Capability::Network)) => {
                "there is no network: work with the files in the current directory, or say which data is missing".into()
            }
            (Rule::Eval, _) | (Rule::Capability, Ok(Capability::Eval)) => {
                "write the code out without eval, exec or compile; parse data with json.loads or ast.literal_eval, \
                 and choose a function by name from a dict"
                    .into()
            }
            (Rule::NotInstalled, _) => {
                format!("nothing can be installed from here: do without {}, and use another library", refusal.target)
            }
            (Rule::PrivateAddress, _) => format!("use a public host among these: {}", listed_hosts()),
            (Rule::UnencryptedSecret, _) => "use an https URL".into(),
            (Rule::UnlistedHost, _) => format!("connect only to these hosts: {}", listed_hosts()),
            (Rule::Uncheckable, _) => "split long or deeply nested expressions into several short statements".into(),
            (
                Rule::Write
                | Rule::ProcessImport
                | Rule::UnlistedImport
                | Rule::DynamicImport
                | Rule::Process
                | Rule::Signal
                | Rule::SystemCall
                | Rule::Traversal
                | Rule::Listen
                | Rule::Capability
                | Rule::Syntax,
                _,
            ) => return None,
        })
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

fn outside_roots_message(access: &str, refusal: &Refusal, roots: &str, work: &Path) -> String {
    let Refusal { target, written, has_other_base, .. } = refusal;
    let shown = written.as_ref().unwrap_or(target);
    // A symbolic link, a `chdir` or a directory descriptor can make a path lead somewhere that its text does not show.
    // The message then names the real target too.
    let resolves_to_target = |base: &&Path| resolve_lexically(base, Path::new(shown)) == Path::new(target);
    let is_target_obvious =
        shown == target || (!has_other_base && [work, Path::new(WORK_DIR)].iter().any(resolves_to_target));
    let destination = if is_target_obvious { String::new() } else { format!(": it leads to {target}") };
    format!("blocked: {access} path '{shown}' is outside the allowed roots ({roots}){destination}")
}

fn comma_list(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items: Vec<_> = items.into_iter().map(|item| item.as_ref().to_owned()).collect();
    if items.is_empty() { "none".to_owned() } else { items.join(", ") }
}
