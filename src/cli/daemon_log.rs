//! Sets up the daemon's log. It goes to stderr, which may be redirected to a file that is rotated by size.

use std::{
    fs::{self, File},
    io::{self, IsTerminal, Write},
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use anvil_policy::MB;
use tracing_subscriber::EnvFilter;

/// Enough for about 25,000 runs. One older file of this size is kept as well.
const MAX_FILE_BYTES: u64 = 4 * MB;

struct RotatingLog {
    path: Option<PathBuf>,
    size: u64,
}

pub fn start(path: Option<&Path>) -> io::Result<()> {
    let log = RotatingLog { size: path.map_or(Ok(0), redirect_stderr)?, path: path.map(Path::to_owned) };
    let filter = EnvFilter::try_from_env("ANVIL_LOG").unwrap_or_else(|_| EnvFilter::new("info"));
    let subscriber = tracing_subscriber::fmt().with_env_filter(filter).with_target(false).log_internal_errors(false);
    subscriber.with_ansi(io::stderr().is_terminal()).with_writer(Mutex::new(log)).init();
    Ok(())
}

/// Points stderr at the file, so that a panic's message is logged too. Returns the file's size.
fn redirect_stderr(path: &Path) -> io::Result<u64> {
    let file = File::options().append(true).create(true).mode(0o600).open(path)?;
    nix::unistd::dup2_stderr(&file)?;
    Ok(file.metadata()?.len())
}

impl Write for RotatingLog {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        if let Some(path) = self.path.as_ref().filter(|_| self.size + line.len() as u64 > MAX_FILE_BYTES) {
            // The rename fails if the user has deleted the file, which does no harm.
            let _ = fs::rename(path, path.with_added_extension("1"));
            self.size = redirect_stderr(path)?;
        }
        self.size += line.len() as u64;
        io::stderr().write_all(line).map(|()| line.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
