//! The types that say what a run may do. Every other crate uses them, and nothing here touches a jail.
//!
//! | Module | Job |
//! |---|---|
//! | `config`, `profile` | The operator's configuration file, and the profiles |
//! | `callers`, `capability`, `hosts`, `imports`, `isolation`, `limit_ranges`, `secrets`, `upstream_proxy` | One part of a profile each |
//! | `limits` | The resource limits of a run, and the size limits of a request |
//! | `request`, `relative_path`, `bad_input` | Checking what a caller sent, and the error if it is wrong |
//! | `layout`, `roots` | A jail's own directories, and the paths that its code may read and write |
//! | `rules` | Everything that applies to one request |
//! | `denial`, `explain` | What was refused, and the message and hint for it |
//! | `packages` | Which package provides a missing module |
//! | `escape`, `fingerprint` | Printing untrusted text safely; hashing files |

mod bad_input;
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
mod limit_ranges;
mod limits;
mod packages;
mod profile;
mod relative_path;
mod request;
mod roots;
mod rules;
mod secrets;
mod upstream_proxy;

pub use bad_input::BadInput;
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
pub use layout::{
    ACCOUNT_FILES, JAIL_VENV, Layout, SCRIPT_WRAPPERS, TEMPORARY_DIRECTORIES, WORK_ALIAS, WORK_DIR, is_work_alias_free,
};
pub use limits::{Limit, Limits, MAX_CODE_BYTES, MAX_STDIN_BYTES, MAX_VALUE_BYTES, MB, Megabytes, RequestedLimits};
pub use packages::install_advice;
pub use profile::{Profile, ProfileError, load_profiles};
pub use relative_path::RelativePath;
pub use request::{
    check_args, check_code, check_command, check_environment, check_stdin, parse_capabilities, parse_skipped_layers,
    strip_bom,
};
pub use roots::{Access, DEVICE_LINKS, DEVICES, Roots, resolve, resolve_lexically};
pub use rules::Rules;
pub use secrets::{Secret, SecretError, Secrets};
pub use upstream_proxy::UpstreamProxy;

/// The egress proxy's address, on the loopback interface of a jail that has the network capability.
pub const PROXY: std::net::SocketAddrV4 = std::net::SocketAddrV4::new(std::net::Ipv4Addr::LOCALHOST, 3128);
