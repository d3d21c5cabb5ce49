//! The daemon's end of a channel to a worker or an inspector. Once code has been sent, whatever arrives is hostile.
//!
//! Each message is JSON, after its length in four big-endian bytes.

use std::{io, os::fd::OwnedFd};

use futures_util::{SinkExt, StreamExt};
use serde::{Serialize, de::DeserializeOwned};
use tokio::net::{
    UnixStream,
    unix::{OwnedReadHalf, OwnedWriteHalf},
};
use tokio_util::codec::{FramedRead, FramedWrite, LengthDelimitedCodec};

pub struct Control {
    incoming: FramedRead<OwnedReadHalf, LengthDelimitedCodec>,
    outgoing: FramedWrite<OwnedWriteHalf, LengthDelimitedCodec>,
}

impl Control {
    /// The channel, and the other end of it.
    pub fn pair(max_incoming_bytes: usize) -> io::Result<(Self, OwnedFd)> {
        let (ours, theirs) = std::os::unix::net::UnixStream::pair()?;
        ours.set_nonblocking(true)?;
        let (reader, writer) = UnixStream::from_std(ours)?.into_split();
        let incoming = LengthDelimitedCodec::builder().max_frame_length(max_incoming_bytes).new_read(reader);
        let outgoing = LengthDelimitedCodec::builder().max_frame_length(u32::MAX as usize).new_write(writer);
        Ok((Self { incoming, outgoing }, theirs.into()))
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.outgoing.send(bytes::Bytes::from(serde_json::to_vec(message)?)).await
    }

    /// Makes the worker's reads and writes fail, so that it exits without waiting for the daemon.
    pub fn close(&self) {
        // It fails only when the worker has closed its end already.
        let _ = rustix::net::shutdown(self.incoming.get_ref().as_ref(), rustix::net::Shutdown::Both);
    }

    /// Safe to cancel.
    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        let ended = || io::Error::new(io::ErrorKind::UnexpectedEof, "the process ended without an answer");
        Ok(serde_json::from_slice(&self.incoming.next().await.ok_or_else(ended)??)?)
    }
}
