//! Which model to ask, where, and with which key.

use std::{env, fmt};

use anvil_client::UserDirs;
use url::{Host, Url};

use super::AskError;

const OPENAI_URL: &str = "https://api.openai.com/v1";
const COMPLETIONS_PATH: &str = "/chat/completions";
/// A shorter key is a placeholder for a local server. It may be an ordinary word, so it is not redacted.
const MIN_SECRET_BYTES: usize = 16;

/// The choices made on the command line. They override the environment and the configuration.
#[derive(Clone, Default)]
pub struct ModelChoice {
    pub url: Option<String>,
    pub model: Option<String>,
}

/// A model, and where to call it.
pub struct Endpoint {
    pub model: String,
    pub(super) url: Url,
    pub(super) key: Option<String>,
}

impl Endpoint {
    /// Takes each setting from `choice`, or else from the environment, or else from the configuration.
    pub fn find(choice: &ModelChoice) -> Result<Self, AskError> {
        let dirs = UserDirs::find()?;
        let config = dirs.model()?;
        let variable = |names: &[&str]| {
            names
                .iter()
                .filter_map(|name| env::var(name).ok())
                .map(|value| value.trim().to_owned())
                .find(|value| !value.is_empty())
        };
        let model = choice.model.clone().or(variable(&["ANVIL_MODEL", "OPENAI_MODEL"])).or(config.name);
        let model = model.ok_or_else(|| AskError::NoModel(dirs.config()))?;
        let named = choice.url.clone().or(variable(&["OPENAI_BASE_URL", "OPENAI_API_BASE"]));
        let configured = config.url.as_deref().unwrap_or(OPENAI_URL);
        let base = named.as_deref().unwrap_or(configured);
        // The configuration's key goes to the configuration's endpoint and no other.
        let is_configured = base.trim_end_matches('/') == configured.trim_end_matches('/');
        let key = config.key.filter(|_| is_configured).or(variable(&["OPENAI_API_KEY"]));
        let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or(AskError::BadUrl)?;
        let path = url.path().trim_end_matches('/').trim_end_matches(COMPLETIONS_PATH);
        url.set_path(&format!("{path}{COMPLETIONS_PATH}"));
        Ok(Self { model, url, key })
    }

    pub(super) fn is_on_this_machine(&self) -> bool {
        match self.url.host() {
            Some(Host::Domain(name)) => name == "localhost",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            None => false,
        }
    }

    /// Redacts the key, which some servers repeat in their error messages.
    pub(super) fn without_key(&self, text: &str) -> String {
        let secret = self.key.as_ref().filter(|key| key.len() >= MIN_SECRET_BYTES);
        secret.map_or_else(|| text.to_owned(), |key| text.replace(key, "[key]"))
    }

    /// The size of the model's context, unless the user gives it. No API tells it, and Ollama silently cuts what does
    /// not fit in its default. So any server that the user may be running is assumed to have that default.
    pub(super) fn assumed_context_tokens(&self) -> u32 {
        let is_hosted = self.url.scheme() == "https" && self.url.port().is_none() && !self.is_on_this_machine();
        if is_hosted { 32_000 } else { 4_000 }
    }
}

/// Leaves out the URL's password and query, which may be secret.
impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (origin, path) =
            (self.url.origin().ascii_serialization(), self.url.path().trim_end_matches(COMPLETIONS_PATH));
        write!(formatter, "{} at {origin}{path}", self.model)
    }
}
