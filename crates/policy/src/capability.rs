//! Capabilities: the extra permissions that a request can ask for, and that a profile can offer.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use crate::{BadInput, HostList, UpstreamProxy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Capability {
    /// Connecting to the profile's hosts through the egress proxy.
    Network,
    /// Running text as code, with `eval` or `exec`.
    Eval,
    /// Starting processes. Only a profile decides that. It has a name so that a request for it gets a clear answer.
    Process,
}

impl fmt::Display for Capability {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(formatter)
    }
}

impl FromStr for Capability {
    type Err = BadInput;

    fn from_str(name: &str) -> Result<Self, BadInput> {
        let known = [Self::Network, Self::Eval, Self::Process].into_iter().find(|known| known.to_string() == name);
        known.ok_or_else(|| BadInput::UnknownCapability(name.to_owned()))
    }
}

/// A profile's `[capabilities]` table.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OfferedCapabilities {
    eval: bool,
    network: bool,
    pub hosts: HostList,
    pub upstream_proxy: Option<UpstreamProxy>,
}

impl OfferedCapabilities {
    pub fn includes(&self, capability: Capability) -> bool {
        match capability {
            Capability::Network => self.network,
            Capability::Eval => self.eval,
            Capability::Process => false,
        }
    }
}
