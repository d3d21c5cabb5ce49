//! The vocabulary that every other module shares. Nothing here touches a jail.

mod callers;
mod capability;
mod config;
mod denial;
mod escape;
mod explain;
mod fingerprint;
mod hosts;
mod imports;
mod isolation;
mod layout;
mod limits;
mod profile;
mod relative_path;
mod request;
mod roots;
mod rules;

pub use callers::{Caller, Callers};
pub use capability::Capability;
pub use config::{Config, ConfigError, ModelConfig};
pub use denial::{Layer, MAX_DENIALS, Refusal, Rule};
pub use escape::{escape_line, escape_line_keeping_tabs, escape_text};
pub use explain::{Explanation, NOT_INSTALLED};
pub use fingerprint::Fingerprint;
pub use hosts::{HostList, HostName};
pub use imports::{ImportTable, top_level};
pub use isolation::Isolation;
pub use layout::{Layout, TEMPORARY_DIRECTORIES, WORK_DIR};
pub use limits::{Limit, Limits, MB, Megabytes, RequestedLimits};
pub use profile::{Profile, ProfileError, load_profiles};
pub use relative_path::RelativePath;
pub use request::{
    BadInput, MAX_CODE_BYTES, MAX_VALUE_BYTES, check_args, check_code, parse_capabilities, parse_skipped_layers,
    strip_bom,
};
pub use roots::{Access, DEVICE_LINKS, DEVICES, Roots, resolve, resolve_lexically};
pub use rules::Rules;

/// Where a jail with the network finds the egress proxy, on its own loopback interface.
pub const PROXY: std::net::SocketAddrV4 = std::net::SocketAddrV4::new(std::net::Ipv4Addr::LOCALHOST, 3128);
