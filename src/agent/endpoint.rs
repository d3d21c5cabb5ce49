//! Which model to ask, where, and with which key.

use std::{env, fmt};

use anvil_client::Places;
use url::{Host, Url};

use super::AskError;

const OPENAI: &str = "https://api.openai.com/v1";
const CALL: &str = "/chat/completions";
/// A shorter one is a placeholder that a local server wants, and may be an ordinary word.
const LEAST_SECRET_BYTES: usize = 16;

/// What comes before the variables and the configuration.
#[derive(Clone, Default)]
pub struct Choice {
    pub url: Option<String>,
    pub model: Option<String>,
}

pub struct Endpoint {
    pub model: String,
    pub(super) url: Url,
    pub(super) key: Option<String>,
}

impl Endpoint {
    pub fn find(choice: &Choice) -> Result<Self, AskError> {
        let places = Places::find()?;
        let config = places.model()?;
        let variable = |names: &[&str]| {
            names.iter().filter_map(|name| env::var(name).ok()).map(|it| it.trim().to_owned()).find(|it| !it.is_empty())
        };
        let model = choice.model.clone().or(variable(&["ANVIL_MODEL", "OPENAI_MODEL"])).or(config.name);
        let model = model.ok_or_else(|| AskError::NoModel(places.config()))?;
        let named = choice.url.clone().or(variable(&["OPENAI_BASE_URL", "OPENAI_API_BASE"]));
        let configured = config.url.as_deref().unwrap_or(OPENAI);
        let base = named.as_deref().unwrap_or(configured);
        // The configuration's key goes to the configuration's endpoint and no other.
        let is_configured = base.trim_end_matches('/') == configured.trim_end_matches('/');
        let key = config.key.filter(|_| is_configured).or(variable(&["OPENAI_API_KEY"]));
        let url = Url::parse(base).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url = url.ok_or(AskError::BadUrl)?;
        let path = url.path().trim_end_matches('/').trim_end_matches(CALL);
        url.set_path(&format!("{path}{CALL}"));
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

    /// Servers repeat a key in their errors.
    pub(super) fn without_key(&self, text: &str) -> String {
        let secret = self.key.as_ref().filter(|key| key.len() >= LEAST_SECRET_BYTES);
        secret.map_or_else(|| text.to_owned(), |key| text.replace(key, "[key]"))
    }
}

/// Without any password or query.
impl fmt::Display for Endpoint {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (origin, path) = (self.url.origin().ascii_serialization(), self.url.path().trim_end_matches(CALL));
        write!(formatter, "{} at {origin}{path}", self.model)
    }
}
