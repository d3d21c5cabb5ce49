//! Checks that a path fits in the address of a Unix socket. The daemon and its clients give the same error.

use std::{
    os::unix::net::SocketAddr,
    path::{Path, PathBuf},
};

/// The size of `sun_path`, less its terminating NUL.
const MAX_BYTES: usize = if cfg!(target_os = "macos") { 103 } else { 107 };

#[derive(Debug, thiserror::Error)]
#[error(
    "the socket path {} is longer than the kernel's limit of {MAX_BYTES} bytes; give a shorter --socket, or set XDG_RUNTIME_DIR \
     to a short private directory",
    .0.display()
)]
pub struct SocketPathTooLong(PathBuf);

pub fn check_socket_path(path: &Path) -> Result<(), SocketPathTooLong> {
    SocketAddr::from_pathname(path).map(drop).map_err(|_| SocketPathTooLong(path.to_owned()))
}
