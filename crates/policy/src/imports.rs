//! Which modules the user's own code may import. Libraries may import anything: only their actions are checked.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};

use crate::Rule;

const EVERYTHING: &str = "*";
/// The modules of the standard library that are useless without a network.
const NETWORK: &str = "_socket asynchat asyncore ftplib http.client http.server imaplib nntplib poplib smtpd smtplib \
                       socket socketserver telnetlib urllib.request urllib.robotparser wsgiref.simple_server \
                       xmlrpc.client xmlrpc.server";
/// The modules of the standard library that are useless without processes.
const PROCESSES: &str = "_posixsubprocess antigravity asyncio.subprocess ensurepip pty subprocess venv webbrowser";

/// The members of those network modules that honest code uses without a network.
const OFFLINE_MEMBERS: [(&str, &str); 3] = [
    (
        "socket",
        "gethostname getfqdn socketpair inet_aton inet_ntoa inet_pton inet_ntop htonl htons ntohl ntohs \
         getdefaulttimeout setdefaulttimeout error gaierror herror timeout",
    ),
    ("http.client", "responses HTTPException"),
    ("urllib.request", "pathname2url url2pathname"),
];

/// A profile's `[imports]` table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Imports {
    pub allow: Vec<String>,
}

/// The rule, if any, that importing each module breaks. `_anvil/imports.py` reads this as JSON.
#[derive(Clone, Debug, Deserialize, Serialize)]
pub struct ImportTable {
    /// The most specific entry decides: for `a.b.c` that is `a.b.c`, else `a.b`, else `a`. `None` allows the import.
    entries: BTreeMap<String, Option<Rule>>,
    /// Applies to a module that no entry covers.
    otherwise: Option<Rule>,
    /// A refused module that is listed here may still be imported by code that uses it for these members.
    offline_members: BTreeMap<String, Vec<String>>,
}

impl Imports {
    pub fn table(&self, has_network: bool, has_processes: bool) -> ImportTable {
        // Processes can talk to each other through sockets.
        let has_sockets = has_network || has_processes;
        let network = NETWORK.split_whitespace().map(|name| (name, (!has_sockets).then_some(Rule::NetworkImport)));
        let processes =
            PROCESSES.split_whitespace().map(|name| (name, (!has_processes).then_some(Rule::ProcessImport)));
        let listed = self.allow.iter().map(|name| (name.as_str(), None));
        let allows_everything = self.allow.iter().any(|name| name == EVERYTHING);
        let offline = OFFLINE_MEMBERS.into_iter().filter(|_| allows_everything);
        let words = |members: &str| members.split_whitespace().map(str::to_owned).collect();
        ImportTable {
            entries: network.chain(processes).chain(listed).map(|(name, rule)| (name.to_owned(), rule)).collect(),
            otherwise: (!allows_everything).then_some(Rule::UnlistedImport),
            offline_members: offline.map(|(module, members)| (module.to_owned(), words(members))).collect(),
        }
    }
}

impl ImportTable {
    /// The public modules that are both allowed and installed, sorted. `installed` holds top-level names.
    pub fn allowed_modules(&self, installed: &HashSet<String>) -> Vec<String> {
        let is_importable = |name: &&String| {
            !name.starts_with('_') && installed.contains(top_level(name)) && self.check(name).is_none()
        };
        let names: BTreeSet<_> = installed.iter().chain(self.entries.keys()).filter(is_importable).collect();
        names.into_iter().cloned().collect()
    }

    /// Splits `socket.gethostname` into its module and member, if that module has members that need no network.
    pub fn split_member<'a>(&self, symbol: &'a str) -> Option<(&'a str, &'a str)> {
        symbol.rsplit_once('.').filter(|(module, _)| self.offline_members.contains_key(*module))
    }

    /// Whether code that uses exactly these `members` of `module` has a use for it that needs no network.
    pub fn is_offline_use(&self, module: &str, members: &BTreeSet<String>) -> bool {
        let is_offline = |member: &String| self.offline_members.get(module).is_some_and(|all| all.contains(member));
        // A constant such as `AF_INET` says nothing either way. Nor does a look-up, which may be of the jail's own name.
        let is_neutral = |member: &String| !member.contains(char::is_lowercase) || member == "gethostbyname";
        members.iter().any(is_offline) && members.iter().all(|member| is_offline(member) || is_neutral(member))
    }

    /// The rule that importing `name` would break, and the part of the name that breaks it.
    pub fn check<'a>(&self, name: &'a str) -> Option<(Rule, &'a str)> {
        let mut packages = std::iter::successors(Some(name), |name| Some(name.rsplit_once('.')?.0));
        match packages.find_map(|package| Some((*self.entries.get(package)?, package))) {
            Some((rule, package)) => Some((rule?, package)),
            None => Some((self.otherwise?, top_level(name))),
        }
    }
}

/// The first part of a dotted name: `os` for `os.path`.
pub fn top_level(module: &str) -> &str {
    module.split_once('.').map_or(module, |(package, _)| package)
}
