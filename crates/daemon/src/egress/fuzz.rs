//! The properties that the proxy's host checks must have. The `url` crate and the standard library are the references.

use std::net::{IpAddr, SocketAddr};

use anvil_policy::{HostList, HostName};
use hyper::Uri;
use serde_json::json;
use url::Host;

/// The input is the target of a request to the proxy. Its host is also tried as an entry of a `hosts` list.
pub fn hosts(input: &[u8]) {
    let list = |entries| serde_json::from_value::<HostList>(entries);
    let Ok(uri) = Uri::try_from(input) else { return };
    let (written, port) = (uri.host().unwrap_or_default(), uri.port_u16().unwrap_or(80));
    let Some(host) = HostName::new(written) else { return };
    let looked_up = host.to_string();
    assert_eq!(HostName::new(&looked_up).as_ref(), Some(&host), "it has two spellings");
    assert!(list(json!([format!("{written}:{port}")])).unwrap().allows_host(&host, port));

    if list(json!(["example.com", "*.example.org:8443", "10.0.0.5:*"])).unwrap().allows_host(&host, port) {
        assert!(match Host::parse(&looked_up) {
            Ok(Host::Domain(name)) if name == "example.com" => [80, 443].contains(&port),
            Ok(Host::Domain(name)) => name.ends_with(".example.org") && port == 8443,
            Ok(address) => address.to_string() == "10.0.0.5",
            // A label that is not valid Punycode.
            Err(_) => looked_up.contains("xn--") && looked_up.ends_with(".example.org"),
        });
    }
    if let Ok(address) = format!("{looked_up}:{port}").parse::<SocketAddr>() {
        assert!(!(is_local(address.ip()) && list(json!(["*:*"])).unwrap().allows_address(address)));
    }
}

fn is_local(address: IpAddr) -> bool {
    let is_private = match address.to_canonical() {
        IpAddr::V4(address) => address.is_private() || address.is_link_local() || address.is_broadcast(),
        IpAddr::V6(address) => address.is_unique_local() || address.is_unicast_link_local(),
    };
    is_private || address.is_loopback() || address.is_unspecified() || address.is_multicast()
}
