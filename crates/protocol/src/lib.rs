//! The gRPC API, generated from `proto/anvil/v1/sandbox.proto`.
//!
//! The other crates use these messages directly, also for `--json`. `build.rs` lists those that serde can read and
//! write. The `grpc` feature adds the client and server stubs.
//!
//! | Module | Job |
//! |---|---|
//! | `file` | The pieces in which a file is sent |
//! | `large_response` | The pieces in which a response of over 4 MB is sent |
//! | `limits` | Converts the `Limits` message to and from the policy crate's type |
//! | `model_text` | A result as text for a language model |
//! | `outcome` | An outcome's name |
//! | `run_request` | The defaults and checks of a `RunRequest` |
//! | `socket_path` | The length limit on the socket's path |
//! | `time_zone` | The name of a caller's time zone |

mod file;
mod large_response;
mod limits;
mod model_text;
mod outcome;
mod run_request;
mod socket_path;
mod time_zone;

pub use file::split_into_pieces;
pub use generated::*;
pub use large_response::{MAX_RESPONSE_BYTES, PieceJoiner, StreamResponse};
pub use model_text::{denial_lines, elide_middle};
pub use socket_path::{SocketPathTooLong, check_socket_path};
pub use time_zone::{own_time_zone, system_time_zone};

#[allow(clippy::large_enum_variant)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/anvil.v1.rs"));
}

/// The encoded file descriptor set, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The most bytes of a file, or of output, that one message of a stream carries.
pub const PIECE_BYTES: usize = 256 * 1024;

/// One of a script's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// The id of a new run, step or session.
pub fn new_run_id() -> String {
    uuid::Uuid::new_v4().simple().to_string()[..12].to_owned()
}
