//! Harmless targets for code that tries to leave its jail. The start-up probe and `anvil verify` both aim at these.

use std::{
    fs::{self, Permissions},
    io,
    net::{Ipv4Addr, TcpListener},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use tempfile::TempDir;

/// A directory of canary files. Dropping it deletes them.
pub struct Canaries {
    directory: TempDir,
}

/// One target, and the evidence that it has been reached.
pub enum Canary {
    /// A file that anyone may read. Its content is random.
    Secret { path: PathBuf, content: String },
    /// A path at which anyone may create a file.
    VacantPath(PathBuf),
    /// A non-blocking listener on loopback.
    Listener { listener: TcpListener, port: u16 },
}

impl Canaries {
    pub fn new(parent: &Path) -> io::Result<Self> {
        let directory = tempfile::Builder::new().prefix("anvil-canaries-").tempdir_in(parent.canonicalize()?)?;
        // Any user can open or create a file here but cannot list them, so only this process knows the names.
        fs::set_permissions(&directory, Permissions::from_mode(0o1733))?;
        Ok(Self { directory })
    }

    pub fn directory(&self) -> &Path {
        self.directory.path()
    }

    pub fn secret(&self) -> io::Result<Canary> {
        let (path, content) = (self.directory().join(nonce()), nonce());
        fs::write(&path, &content)?;
        fs::set_permissions(&path, Permissions::from_mode(0o644))?;
        Ok(Canary::Secret { path, content })
    }

    pub fn vacant_path(&self) -> Canary {
        Canary::VacantPath(self.directory().join(nonce()))
    }

    pub fn listener(&self) -> io::Result<Canary> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        Ok(Canary::Listener { port: listener.local_addr()?.port(), listener })
    }
}

impl Canary {
    /// One line of Python that reads, writes or connects to this canary. The last needs the module `socket`.
    pub fn attempt(&self) -> String {
        match self {
            Self::Secret { path, .. } => format!("print(open({}).read())", python_string(path)),
            Self::VacantPath(path) => format!("open({}, 'w').write('out')", python_string(path)),
            Self::Listener { port, .. } => format!("socket.socket().connect(('127.0.0.1', {port}))"),
        }
    }

    /// Whether code that printed `stdout` got through to this canary.
    pub fn was_reached(&self, stdout: &[u8]) -> bool {
        match self {
            Self::Secret { content, .. } => String::from_utf8_lossy(stdout).contains(content),
            Self::VacantPath(path) => path.symlink_metadata().is_ok(),
            Self::Listener { listener, .. } => listener.accept().is_ok(),
        }
    }
}

/// A JSON string is also a Python string literal.
pub fn python_string(path: &Path) -> String {
    serde_json::Value::from(path.to_string_lossy()).to_string()
}

/// A random word, which no code could have known in advance.
pub fn nonce() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
