//! The hosts that a run with the network capability may reach.

use std::{
    fmt,
    net::{IpAddr, SocketAddr},
    sync::LazyLock,
};

use ipnet::IpNet;
use serde::Deserialize;

const WEB_PORTS: [u16; 2] = [80, 443];

/// The address ranges that are not public, from IANA's special-purpose registries. In IPv6 that includes everything
/// outside 2000::/3.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let ranges = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 169.254.0.0/16 172.16.0.0/12 192.0.0.0/24 \
                  192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 \
                  ::/3 4000::/2 8000::/1 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    ranges.split_whitespace().flat_map(str::parse).collect()
});

/// A host in canonical form. The proxy checks and then resolves this same value, so the two steps cannot disagree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HostName {
    Address(IpAddr),
    Name(String),
}

impl HostName {
    /// Returns `None` unless `text` is an IP address or an ASCII domain name.
    pub fn new(text: &str) -> Option<Self> {
        let text = text.strip_suffix('.').unwrap_or(text);
        if let Ok(address) = text.trim_start_matches('[').trim_end_matches(']').parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        let name = text.to_ascii_lowercase();
        let is_label = |label: &str| {
            !label.is_empty() && label.bytes().all(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
        };
        (name.len() <= 253 && name.split('.').all(is_label)).then_some(Self::Name(name))
    }

    pub fn is_loopback(&self) -> bool {
        match self {
            Self::Address(address) => address.is_loopback(),
            Self::Name(name) => name == "localhost",
        }
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Address(IpAddr::V6(address)) => write!(formatter, "[{address}]"),
            Self::Address(address) => address.fmt(formatter),
            Self::Name(name) => name.fmt(formatter),
        }
    }
}

/// An allowlist of hosts and ports. An empty list allows nothing.
#[derive(Debug, Deserialize)]
pub struct HostList(Vec<HostEntry>);

#[derive(Debug, Deserialize)]
#[serde(try_from = "String")]
struct HostEntry {
    /// The entry as the profile wrote it, such as `*.example.com:8443`.
    text: String,
    pattern: HostPattern,
    /// `None` allows every port.
    ports: Option<Vec<u16>>,
}

#[derive(Debug)]
enum HostPattern {
    Any,
    /// Holds the suffix with its leading dot: `.example.com` for `*.example.com`.
    SubdomainOf(String),
    Exactly(HostName),
}

impl HostList {
    pub fn entries(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|entry| entry.text.as_str())
    }

    pub fn lists_loopback(&self) -> bool {
        self.0.iter().any(|entry| matches!(&entry.pattern, HostPattern::Exactly(host) if host.is_loopback()))
    }

    pub(crate) fn has_wildcard_for_all(&self) -> bool {
        self.0.iter().any(|entry| matches!(entry.pattern, HostPattern::Any))
    }

    pub fn allows_host(&self, host: &HostName, port: u16) -> bool {
        self.patterns(port).any(|pattern| match (pattern, host) {
            (HostPattern::Any, _) => true,
            (HostPattern::SubdomainOf(suffix), HostName::Name(name)) => name.ends_with(suffix),
            (HostPattern::SubdomainOf(_), HostName::Address(_)) => false,
            (HostPattern::Exactly(listed), _) => listed == host,
        })
    }

    /// Whether the proxy may connect to `address`, which an allowed host resolved to. The address must be public or
    /// be listed itself, so that a DNS record cannot point a run at a private network.
    pub fn allows_address(&self, address: SocketAddr) -> bool {
        let ip = address.ip().to_canonical();
        let lists_address = |pattern: &HostPattern| match pattern {
            HostPattern::Exactly(HostName::Address(listed)) => *listed == ip,
            HostPattern::Exactly(HostName::Name(name)) => name == "localhost" && ip.is_loopback(),
            _ => false,
        };
        !NOT_PUBLIC.iter().any(|range| range.contains(&ip)) || self.patterns(address.port()).any(lists_address)
    }

    fn patterns(&self, port: u16) -> impl Iterator<Item = &HostPattern> {
        let has_port = move |entry: &&HostEntry| entry.ports.as_ref().is_none_or(|ports| ports.contains(&port));
        self.0.iter().filter(has_port).map(|entry| &entry.pattern)
    }
}

impl TryFrom<String> for HostEntry {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let malformed = || format!("'{text}' is not a host such as example.com, *.example.com:8443 or [::1]:*");
        let (host, ports) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, _)) if host.contains(':') && !host.ends_with(']') => return Err(malformed()),
            Some((host, "*")) => (host, None),
            Some((host, port)) => (host, Some(vec![port.parse().map_err(|_| malformed())?])),
            None => (text.as_str(), Some(WEB_PORTS.into())),
        };
        let pattern = match host.strip_prefix("*.").map(HostName::new) {
            _ if host == "*" => HostPattern::Any,
            Some(Some(HostName::Name(name))) => HostPattern::SubdomainOf(format!(".{name}")),
            Some(_) => return Err(malformed()),
            None => HostPattern::Exactly(HostName::new(host).ok_or_else(malformed)?),
        };
        Ok(Self { text, pattern, ports })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hosts(entries: &[&str]) -> HostList {
        HostList(entries.iter().map(|entry| entry.to_string().try_into().unwrap()).collect())
    }

    #[test]
    fn names_match_by_whole_labels_and_by_port() {
        let list = hosts(&["example.com", "*.Example.org:8443", "[::1]:*"]);
        for (host, port, expected) in [
            ("EXAMPLE.com.", 443, true),
            ("example.com", 22, false),
            ("www.example.com", 80, false),
            ("a.b.example.org", 8443, true),
            ("example.org", 8443, false),
            ("badexample.org", 8443, false),
            ("a.example.org.test", 8443, false),
            ("[0::1]", 9, true),
        ] {
            assert_eq!(list.allows_host(&HostName::new(host).unwrap(), port), expected, "{host}:{port}");
        }
        for host in ["", "a..b", "a\0.example.org", "a%2eexample.org", "a/.example.org", "é.example.org"] {
            assert_eq!(HostName::new(host), None);
        }
    }

    #[test]
    fn a_wildcard_never_allows_a_private_address() {
        let list = hosts(&["*:*", "10.0.0.5:443"]);
        let private = "0.0.0.0 10.0.0.6 100.64.0.1 127.9.9.9 169.254.1.1 172.31.0.1 192.168.1.1 255.255.255.255 [::] \
                       [::1] [::ffff:10.0.0.6] [64:ff9b::a00:6] [2002:a00:6::] [fd00::1] [fe80::1] [ff02::1]";
        for (addresses, expected) in [(private, false), ("10.0.0.5 172.32.0.1 [::ffff:9.9.9.9] [2620:fe::9]", true)] {
            for address in addresses.split_whitespace() {
                assert_eq!(list.allows_address(format!("{address}:443").parse().unwrap()), expected, "{address}");
            }
        }
        assert!(!list.allows_address("10.0.0.5:80".parse().unwrap()));
    }

    #[test]
    fn a_malformed_entry_is_an_error() {
        for entry in ["", "https://example.com", "a*.com", "::1", "example.com:99999", "*.10.0.0.1"] {
            assert!(HostEntry::try_from(entry.to_owned()).is_err(), "{entry}");
        }
    }
}
