//! The gRPC API, generated from `proto/anvil/v1/sandbox.proto`.
//!
//! The other crates use these messages directly, also for `--json`. `build.rs` lists those that serde can read and
//! write. The `grpc` feature adds the client and server stubs.

mod limits;
mod outcome;
mod run_request;
mod socket_path;

pub use generated::*;
pub use socket_path::{SocketPathTooLong, check_socket_path};

#[allow(clippy::large_enum_variant)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/anvil.v1.rs"));
}

/// The encoded file descriptor set, for gRPC reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// How much of a file one message of a stream carries.
pub const PIECE_BYTES: usize = 256 * 1024;

/// One of a script's two output streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}
