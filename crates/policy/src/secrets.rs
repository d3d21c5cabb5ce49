//! A profile's `[secrets]` table: values that the egress proxy adds to requests, and that no jail sees.

use std::{collections::BTreeMap, env, fs, path::PathBuf};

use serde::Deserialize;

use crate::{HostList, HostName};

/// A shorter value would be found, and replaced, in responses that have it by chance.
const MIN_VALUE_BYTES: usize = 8;
const MAX_VALUE_BYTES: usize = 8192;

/// By the name of the environment variable in which code finds the placeholder.
#[derive(Debug, Default, Deserialize)]
pub struct Secrets(BTreeMap<String, Secret>);

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Secret {
    pub hosts: HostList,
    file: Option<PathBuf>,
    /// A variable of the daemon's own environment.
    env: Option<String>,
    #[serde(default)]
    allow_http: bool,
}

/// It never holds any part of a value.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the secret {name}: {problem}")]
pub struct SecretError {
    name: String,
    problem: String,
}

impl Secrets {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Secret)> {
        self.0.iter().map(|(name, secret)| (name.as_str(), secret))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What a jail sees in place of a value. No placeholder is a part of another.
    pub fn placeholder(name: &str) -> String {
        format!("anvil-secret-{name}-placeholder")
    }

    /// `read_only` are the host paths that the profile's jails see.
    pub(crate) fn check(&self, read_only: &[PathBuf]) -> Result<(), String> {
        let resolved = |path: &PathBuf| path.canonicalize().unwrap_or_else(|_| path.clone());
        let is_visible = |file| read_only.iter().any(|root| resolved(file).starts_with(resolved(root)));
        for (name, secret) in self.iter() {
            let is_a_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let problem = match (&secret.file, &secret.env) {
                _ if !is_a_name => "needs a name of letters, digits and underscores",
                (None, None) | (Some(_), Some(_)) => "needs either `file` or `env`",
                (Some(file), _) if !file.is_absolute() => "needs an absolute path as its `file`",
                (Some(file), _) if is_visible(file) => "has its `file` where jails can read it",
                _ if secret.hosts.has_wildcard_for_all() => "cannot be for the host \"*\", because anyone could get it",
                _ => continue,
            };
            return Err(format!("the secret '{name}' {problem}"));
        }
        Ok(())
    }
}

impl Secret {
    /// Whether the value may go to `host` unencrypted.
    pub fn allows_http(&self, host: &HostName) -> bool {
        self.allow_http || host.is_loopback()
    }

    /// Reads the value as it is now, without the white space around it.
    pub fn read(&self, name: &str) -> Result<String, SecretError> {
        let fail = |problem| SecretError { name: name.to_owned(), problem };
        let text = match (&self.file, &self.env) {
            (Some(file), _) => fs::read_to_string(file).map_err(|error| format!("{}: {error}", file.display())),
            (None, variable) => {
                let variable = variable.as_deref().unwrap_or_default();
                env::var(variable).map_err(|_| format!("the daemon's environment has no text in {variable}"))
            }
        };
        let text = text.map_err(fail)?;
        let value = crate::strip_bom(&text).trim();
        let is_printable = value.bytes().all(|byte| byte == b' ' || byte.is_ascii_graphic());
        if !is_printable || !(MIN_VALUE_BYTES..=MAX_VALUE_BYTES).contains(&value.len()) {
            return Err(fail(format!(
                "it must be one line of {MIN_VALUE_BYTES} to {MAX_VALUE_BYTES} ASCII characters"
            )));
        }
        Ok(value.to_owned())
    }
}
