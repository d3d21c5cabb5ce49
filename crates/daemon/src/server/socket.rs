//! Binds the daemon's socket. A stale socket is replaced, but never one that another daemon is listening on.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, ErrorKind},
    os::unix::fs::{FileTypeExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use anvil_protocol::check_socket_path;
use tokio::net::UnixListener;

use crate::error::ServeError;

/// Where the daemon listens.
pub enum Listen {
    At(PathBuf),
    /// A socket from the service manager, which keeps listening when the daemon stops.
    Inherited(std::os::unix::net::UnixListener),
}

/// If the daemon bound the socket itself, dropping this removes the socket and then releases its lock.
pub struct Socket {
    pub path: PathBuf,
    lock: Option<File>,
}

impl Socket {
    pub fn open(listen: Listen, is_shared: bool) -> Result<(Self, UnixListener), ServeError> {
        let listener = match listen {
            Listen::At(path) => return Self::bind(path, is_shared),
            Listen::Inherited(listener) => listener,
        };
        let path =
            listener.local_addr().ok().and_then(|address| Some(address.as_pathname()?.to_owned())).unwrap_or_default();
        match listener.set_nonblocking(true).and_then(|()| UnixListener::from_std(listener)) {
            Ok(listener) => Ok((Self { path, lock: None }, listener)),
            Err(cause) => Err(ServeError::Listen { path, cause }),
        }
    }

    fn bind(path: PathBuf, is_shared: bool) -> Result<(Self, UnixListener), ServeError> {
        check_socket_path(&path)?;
        let failed = |cause| ServeError::Listen { path: path.clone(), cause };
        if path.symlink_metadata().is_ok_and(|metadata| !metadata.file_type().is_socket()) {
            return Err(ServeError::NotASocket(path));
        }
        // Without the lock, two daemons could each find the socket stale, and one would remove the other's.
        let lock = open_lock(&path).map_err(failed)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(ServeError::SocketInUse(path)),
            locked => locked.map_err(|error| failed(error.into()))?,
        }
        match std::os::unix::net::UnixStream::connect(&path) {
            Ok(_) => return Err(ServeError::SocketInUse(path)),
            Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(&path).map_err(failed)?,
            Err(_) => {}
        }
        let listener = UnixListener::bind(&path).map_err(failed)?;
        // Peer credentials decide who is served. The mode only keeps other users from connecting to a private daemon at all.
        fs::set_permissions(&path, Permissions::from_mode(if is_shared { 0o666 } else { 0o600 })).map_err(failed)?;
        Ok((Self { path, lock: Some(lock) }, listener))
    }
}

fn open_lock(socket: &Path) -> io::Result<File> {
    let path = socket.with_added_extension("lock");
    File::options().create(true).append(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(path)
}

impl Drop for Socket {
    fn drop(&mut self) {
        if self.lock.is_some() {
            let _ = fs::remove_file(&self.path);
        }
    }
}
