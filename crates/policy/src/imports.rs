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
}

impl Imports {
    pub fn table(&self, has_network: bool) -> ImportTable {
        let network = NETWORK.split_whitespace().map(|name| (name, (!has_network).then_some(Rule::NetworkImport)));
        let processes = PROCESSES.split_whitespace().map(|name| (name, Some(Rule::ProcessImport)));
        let listed = self.allow.iter().map(|name| (name.as_str(), None));
        ImportTable {
            entries: network.chain(processes).chain(listed).map(|(name, rule)| (name.to_owned(), rule)).collect(),
            otherwise: (!self.allow.iter().any(|name| name == EVERYTHING)).then_some(Rule::UnlistedImport),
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
