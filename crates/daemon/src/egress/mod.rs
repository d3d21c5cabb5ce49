//! The egress proxy: a jail's only way out. It listens in the jail's network namespace and connects from the daemon's.
//!
//! | Module | Job |
//! |---|---|
//! | `relay` | Answers the jail's requests |
//! | `upstream` | Checks a host, and connects to it directly or through another proxy |
//! | `secrets`, `redaction` | Puts secrets into requests, and takes them out of responses |
//! | `tls` | Opens HTTPS connections to the hosts that have a secret |

#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod redaction;
mod relay;
mod secrets;
#[cfg_attr(not(feature = "https"), path = "no_tls.rs")]
mod tls;
mod upstream;

use std::{
    error::Error,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use anvil_jail::Step;
use anvil_policy::{Refusal, Rules};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    sync::Semaphore,
    time::sleep,
};
use tokio_util::sync::{CancellationToken, DropGuard};

use self::{secrets::SecretValues, tls::Tls};
use crate::{error::RunError, observations::ObservationLog};

/// Further connections wait in the listen queue.
const MAX_OPEN_CONNECTIONS: usize = 64;
const ACCEPT_RETRY: Duration = Duration::from_millis(50);

type BoxError = Box<dyn Error + Send + Sync>;

/// Why a request got no answer from its host.
enum ProxyError {
    Refused(Refusal),
    Failed(BoxError),
}

impl<E: Into<BoxError>> From<E> for ProxyError {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// A connection, with or without TLS.
trait Transport: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Transport for T {}

struct Proxy {
    rules: Arc<Rules>,
    log: Arc<ObservationLog>,
    secrets: SecretValues,
    /// Set if there are secrets.
    tls: Option<&'static Tls>,
    stop: CancellationToken,
    was_used: AtomicBool,
    is_closed: AtomicBool,
}

/// Dropping it stops the proxy, and closes every connection.
pub struct ProxyHandle {
    proxy: Arc<Proxy>,
    _stop: DropGuard,
}

pub fn start(listener: TcpListener, rules: Arc<Rules>, log: Arc<ObservationLog>) -> Result<ProxyHandle, RunError> {
    let secrets = SecretValues::read(&rules.profile)?;
    let tls = (!rules.profile.secrets.is_empty()).then(Tls::shared).transpose().step("set up HTTPS for secrets")?;
    let (stop, was_used, is_closed) = Default::default();
    let proxy = Arc::new(Proxy { rules, log, secrets, tls, stop, was_used, is_closed });
    let (acceptor, permits) = (proxy.clone(), Arc::new(Semaphore::new(MAX_OPEN_CONNECTIONS)));
    proxy.spawn(async move {
        while let Ok(permit) = permits.clone().acquire_owned().await {
            match listener.accept().await {
                Ok((stream, _)) => {
                    let _ = stream.set_nodelay(true);
                    acceptor.spawn(relay::serve(acceptor.clone(), stream, permit));
                }
                // The daemon is most likely out of descriptors. The connection stays in the queue until some are free.
                Err(_) => sleep(ACCEPT_RETRY).await,
            }
        }
    });
    Ok(ProxyHandle { _stop: proxy.stop.clone().drop_guard(), proxy })
}

impl Proxy {
    fn spawn(&self, task: impl Future<Output: Send> + Send + 'static) {
        tokio::spawn(self.stop.clone().run_until_cancelled_owned(task));
    }
}

impl ProxyHandle {
    /// The certificates that the jail must trust, in PEM format. `None` if the host's own will do.
    pub fn certificates(&self) -> Option<&str> {
        self.proxy.tls.map(Tls::certificates)
    }

    /// Whether there has been a request since `forget_use`.
    pub fn was_used(&self) -> bool {
        self.proxy.was_used.load(Relaxed)
    }

    pub fn forget_use(&self) {
        self.proxy.was_used.store(false, Relaxed);
    }

    /// A closed proxy passes on no request.
    pub fn set_closed(&self, is_closed: bool) {
        self.proxy.is_closed.store(is_closed, Relaxed);
    }
}
