//! Accepts connections, learns from the kernel who is calling, and refuses callers that are not listed.

use std::{
    collections::HashMap,
    io,
    os::fd::AsFd,
    pin::Pin,
    sync::{Arc, PoisonError, RwLock},
    task::{Context, Poll},
    time::Duration,
};

use anvil_policy::{Caller, Callers};
use bytes::Bytes;
use futures_util::{Stream, stream};
use nix::unistd::Uid;
use tokio::{
    io::{AsyncRead, AsyncWrite, ReadBuf},
    net::{
        UnixListener, UnixStream,
        unix::{OwnedReadHalf, OwnedWriteHalf},
    },
};
use tokio_util::{codec::FramedRead, io::StreamReader};
use tonic::{Request, Status, service::Interceptor, transport::server::Connected};

use super::authority::AuthorityRewriter;

/// Keeps one caller from using up the daemon's descriptors.
const MAX_CONNECTIONS_PER_USER: usize = 512;
const READ_BUFFER_BYTES: usize = 64 * 1024;

pub struct CallerConnection {
    caller: Caller,
    reader: StreamReader<FramedRead<OwnedReadHalf, AuthorityRewriter>, Bytes>,
    writer: OwnedWriteHalf,
    /// All of one uid's connections share this, so its reference count is the number of them.
    counter: Arc<()>,
}

pub fn incoming(listener: UnixListener) -> impl Stream<Item = io::Result<CallerConnection>> {
    stream::unfold((listener, HashMap::new()), |(listener, mut counters)| async move {
        loop {
            match listener.accept().await.and_then(|(stream, _)| CallerConnection::new(stream, &mut counters)) {
                Ok(CallerConnection { caller, counter, .. })
                    if !caller.is_operator() && Arc::strong_count(&counter) > MAX_CONNECTIONS_PER_USER + 1 =>
                {
                    tracing::warn!(uid = caller.uid, "closed one connection too many");
                }
                Ok(connection) => return Some((Ok(connection), (listener, counters))),
                Err(error) => {
                    // The daemon is most likely out of descriptors. Runs that end will free some.
                    tracing::warn!(%error, "cannot accept a connection");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    })
}

impl CallerConnection {
    fn new(stream: UnixStream, counters: &mut HashMap<u32, Arc<()>>) -> io::Result<Self> {
        let credentials = stream.peer_cred()?;
        let mut groups = anvil_jail::peer_groups(stream.as_fd())?;
        groups.push(credentials.gid());
        let (reader, writer) = stream.into_split();
        let reader =
            StreamReader::new(FramedRead::with_capacity(reader, AuthorityRewriter::default(), READ_BUFFER_BYTES));
        let counter = counters.entry(credentials.uid()).or_default().clone();
        Ok(Self { caller: Caller { uid: credentials.uid(), groups }, reader, writer, counter })
    }
}

/// Refuses callers that are not the daemon's own user or in its `allow` list. It covers health and reflection too.
#[derive(Clone)]
pub struct CallerFilter(Arc<RwLock<Callers>>);

impl CallerFilter {
    pub fn new(allow: Callers) -> Self {
        Self(Arc::new(allow.into()))
    }

    /// Replaces the list, after a reload.
    pub fn replace(&self, allow: Callers) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = allow;
    }
}

impl Interceptor for CallerFilter {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        let caller = caller_of(&request)?;
        if caller.uid == Uid::effective().as_raw()
            || self.0.read().unwrap_or_else(PoisonError::into_inner).allows(&caller)
        {
            return Ok(request);
        }
        tracing::warn!(uid = caller.uid, "turned a caller away");
        Err(Status::permission_denied(format!("uid {} is not in this daemon's `allow` list", caller.uid)))
    }
}

pub fn caller_of<T>(request: &Request<T>) -> Result<Caller, Status> {
    request.extensions().get().cloned().ok_or_else(|| Status::permission_denied("the caller is unknown"))
}

impl Connected for CallerConnection {
    type ConnectInfo = Caller;

    fn connect_info(&self) -> Caller {
        self.caller.clone()
    }
}

impl AsyncRead for CallerConnection {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context, buffer: &mut ReadBuf) -> Poll<io::Result<()>> {
        Pin::new(&mut self.reader).poll_read(context, buffer)
    }
}

impl AsyncWrite for CallerConnection {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.writer).poll_write(context, bytes)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context) -> Poll<io::Result<()>> {
        Pin::new(&mut self.writer).poll_shutdown(context)
    }
}
