//! Sets up a jail's network namespace, which has only a loopback interface. The keeper calls these, inside it.

use std::{
    net::{Ipv4Addr, TcpListener, UdpSocket},
    os::fd::{AsRawFd, OwnedFd},
};

use anvil_policy::PROXY;
use nix::errno::Errno;

use crate::error::{Step, StepError};

/// The socket of the daemon's egress proxy.
pub fn listen() -> Result<OwnedFd, StepError> {
    bring_up()?;
    Ok(TcpListener::bind(PROXY).step("listen for the egress proxy")?.into())
}

pub fn bring_up() -> Result<(), StepError> {
    const STEP: &str = "bring up the jail's loopback interface";
    let any_socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0)).step(STEP)?;
    let mut ifr_name = [0; libc::IFNAMSIZ];
    (ifr_name[0], ifr_name[1]) = (b'l' as _, b'o' as _);
    let request = libc::ifreq { ifr_name, ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ } };
    // SAFETY: the request reads one `ifreq`, and of its union only the flags, which are set.
    Errno::result(unsafe { libc::ioctl(any_socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) })
        .map(drop)
        .step(STEP)
}
