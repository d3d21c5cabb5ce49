//! The daemon's end of a channel to a worker or an inspector. Once code has been sent, whatever arrives is hostile.
//!
//! A message is its length in four big-endian bytes, a line of JSON, and any attachment, which is passed on unread.

use std::{io, os::fd::OwnedFd};

use anvil_policy::MAX_VALUE_BYTES;
use bytes::BufMut;
use futures_util::{SinkExt, StreamExt};
use serde::{Serialize, de::DeserializeOwned};
use tokio::net::{
    UnixStream,
    unix::{OwnedReadHalf, OwnedWriteHalf},
};
use tokio_util::codec::{BytesCodec, FramedRead, FramedWrite, LengthDelimitedCodec};

use crate::error::{name_disconnect, peer_ended};

pub struct Control {
    incoming: FramedRead<OwnedReadHalf, LengthDelimitedCodec>,
    outgoing: FramedWrite<OwnedWriteHalf, BytesCodec>,
    max_json_bytes: usize,
}

impl Control {
    /// Returns the channel, and the end to hand to the other process.
    pub fn pair(max_json_bytes: usize) -> io::Result<(Self, OwnedFd)> {
        let (own_end, other_end) = std::os::unix::net::UnixStream::pair()?;
        own_end.set_nonblocking(true)?;
        let (reader, writer) = UnixStream::from_std(own_end)?.into_split();
        let incoming = LengthDelimitedCodec::builder().max_frame_length(max_json_bytes).new_read(reader);
        Ok((Self { incoming, outgoing: FramedWrite::new(writer, BytesCodec::new()), max_json_bytes }, other_end.into()))
    }

    pub fn set_limit(&mut self, max_json_bytes: usize) {
        self.max_json_bytes = max_json_bytes;
        self.incoming.decoder_mut().set_max_frame_length(max_json_bytes);
    }

    /// Allows attachments up to the size of a session's largest value.
    pub fn allow_values(&mut self) {
        self.incoming.decoder_mut().set_max_frame_length(self.max_json_bytes + MAX_VALUE_BYTES);
    }

    /// The message is written during the next `receive`, so a process that does not read cannot block the daemon here.
    pub fn queue(&mut self, message: &impl Serialize) {
        // Serialising fails only for a map whose keys are not strings, and no message has one.
        let json = serde_json::to_vec(message).unwrap_or_default();
        self.outgoing.write_buffer_mut().put_u32(json.len() as u32);
        self.outgoing.write_buffer_mut().put_slice(&json);
    }

    pub async fn send(&mut self, message: &impl Serialize) -> io::Result<()> {
        self.queue(message);
        self.flush().await
    }

    /// Queues raw bytes, whose length an earlier message has given.
    pub fn queue_bytes(&mut self, bytes: &[u8]) {
        self.outgoing.write_buffer_mut().put_slice(bytes);
    }

    pub async fn send_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.queue_bytes(bytes);
        self.flush().await
    }

    async fn flush(&mut self) -> io::Result<()> {
        SinkExt::<bytes::Bytes>::flush(&mut self.outgoing).await.map_err(name_disconnect)
    }

    /// Forgets what was on its way to or from a worker that has died, which may be half a message.
    pub fn discard_pending(&mut self) {
        self.outgoing.write_buffer_mut().clear();
        self.incoming.read_buffer_mut().clear();
        let max_bytes = self.incoming.decoder().max_frame_length();
        *self.incoming.decoder_mut() = LengthDelimitedCodec::builder().max_frame_length(max_bytes).new_codec();
        while rustix::io::read(self.incoming.get_ref().as_ref(), &mut [0; 4096]).is_ok_and(|count| count > 0) {}
    }

    /// Makes the worker's reads and writes fail, so that it exits without waiting for the daemon.
    pub fn close(&self) {
        // It fails only when the worker has closed its end already.
        let _ = rustix::net::shutdown(self.incoming.get_ref().as_ref(), rustix::net::Shutdown::Both);
    }

    pub async fn receive<T: DeserializeOwned>(&mut self) -> io::Result<T> {
        Ok(self.receive_with_attachment().await?.0)
    }

    /// This is cancel-safe. It reads nothing until the queue has been written, which bounds the queue.
    pub async fn receive_with_attachment<T: DeserializeOwned>(&mut self) -> io::Result<(T, String)> {
        // If the other process has ended, its last messages can still be read.
        let _ = self.flush().await;
        let message = self.incoming.next().await.ok_or_else(peer_ended)?.map_err(name_disconnect)?;
        let head = &message[..message.len().min(self.max_json_bytes)];
        let (json, attachment) = message.split_at(head.iter().position(|&byte| byte == b'\n').unwrap_or(head.len()));
        let attachment = str::from_utf8(attachment.get(1..).unwrap_or_default()).map_err(io::Error::other)?;
        Ok((serde_json::from_slice(json)?, attachment.to_owned()))
    }
}
