//! JSON messages with descriptors, between the daemon and the processes that it trusts. No jailed code can send one.

use std::{
    io::{self, IoSlice, IoSliceMut},
    mem::MaybeUninit,
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    process::ExitCode,
};

use nix::sys::stat::{Mode, umask};
use rustix::net::{
    AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags, SocketFlags, SocketType,
};
use serde::{Serialize, de::DeserializeOwned};
use tokio::io::{Interest, unix::AsyncFd};

use crate::{
    error::{Step, StepError, name_disconnect, peer_ended},
    sys,
};

const CONTROL_BYTES: usize = rustix::cmsg_space!(ScmRights(16));

pub fn send(socket: BorrowedFd, message: &impl Serialize, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = SendAncillaryBuffer::new(&mut space);
    if !descriptors.is_empty() && !control.push(SendAncillaryMessage::ScmRights(descriptors)) {
        return Err(io::Error::other("too many descriptors for one message"));
    }
    let message = serde_json::to_vec(message)?;
    rustix::net::sendmsg(socket, &[IoSlice::new(&message)], &mut control, SendFlags::NOSIGNAL)?;
    Ok(())
}

pub fn receive<T: DeserializeOwned>(socket: BorrowedFd) -> io::Result<(T, Vec<OwnedFd>)> {
    let (_, size) = rustix::net::recv(socket, &mut [0u8; 0], RecvFlags::PEEK | RecvFlags::TRUNC)?;
    if size == 0 {
        return Err(peer_ended());
    }
    let mut message = vec![0; size];
    let mut space = [MaybeUninit::uninit(); CONTROL_BYTES];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    // Without close-on-exec, one jail's descriptors would leak into the next helper.
    rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut message)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let mut descriptors = Vec::new();
    for item in control.drain() {
        if let RecvAncillaryMessage::ScmRights(received) = item {
            descriptors.extend(received);
        }
    }
    Ok((serde_json::from_slice(&message)?, descriptors))
}

/// The daemon's end.
pub struct Channel(AsyncFd<OwnedFd>);

impl Channel {
    /// Returns the channel, and the blocking end to hand to another process.
    pub fn pair() -> io::Result<(Self, OwnedFd)> {
        let (own_end, other_end) =
            rustix::net::socketpair(AddressFamily::UNIX, SocketType::SEQPACKET, SocketFlags::CLOEXEC, None)?;
        Ok((Self::new(own_end)?, other_end))
    }

    pub fn new(socket: OwnedFd) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&socket, true)?;
        Ok(Self(sys::register_async(socket, Interest::READABLE | Interest::WRITABLE)?))
    }

    pub async fn send(&self, message: &impl Serialize, descriptors: &[BorrowedFd<'_>]) -> io::Result<()> {
        self.0
            .async_io(Interest::WRITABLE, |socket| send(socket.as_fd(), message, descriptors))
            .await
            .map_err(name_disconnect)
    }

    pub async fn receive<T: DeserializeOwned>(&self) -> io::Result<(T, Vec<OwnedFd>)> {
        self.0.async_io(Interest::READABLE, |socket| receive(socket.as_fd())).await.map_err(name_disconnect)
    }
}

/// Runs a helper's `main` with its channel to the daemon, and reports a failure there.
pub fn run_helper_main(main: fn(BorrowedFd) -> Result<(), StepError>) -> ExitCode {
    umask(Mode::from_bits_truncate(0o022));
    let daemon = io::stdin();
    match sys::close_stray_descriptors().step("close stray descriptors").and_then(|()| main(daemon.as_fd())) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            // If this fails, the daemon has gone and there is nobody to tell.
            let _ = send(daemon.as_fd(), &Err::<(), _>(error), &[]);
            ExitCode::FAILURE
        }
    }
}

/// A helper answers `Ok` with a value, or `Err` with the step that failed.
pub fn send_answer(daemon: BorrowedFd, value: impl Serialize, descriptors: &[OwnedFd]) -> Result<(), StepError> {
    let descriptors: Vec<_> = descriptors.iter().map(OwnedFd::as_fd).collect();
    send(daemon, &Ok::<_, ()>(value), &descriptors).step("answer the daemon")
}

/// `step` names the failure if the helper dies without an answer.
pub async fn receive_answer<T: DeserializeOwned>(helper: &Channel, step: &str) -> Result<(T, Vec<OwnedFd>), StepError> {
    let (answer, descriptors): (Result<T, StepError>, _) = helper.receive().await.step(step)?;
    Ok((answer?, descriptors))
}
