//! Stands in for `tls.rs` in a build without the `https` feature. A profile that has secrets then gets no network.

use anvil_policy::HostName;

use super::{BoxError, Transport};

pub enum Tls {}

impl Tls {
    pub fn shared() -> Result<&'static Self, &'static str> {
        Err("this build of Anvil has no HTTPS")
    }

    pub fn certificates(&self) -> &str {
        match *self {}
    }

    pub async fn accept(&self, _jail: Box<dyn Transport>, _host: &HostName) -> Result<Box<dyn Transport>, BoxError> {
        match *self {}
    }

    pub async fn connect(&self, _stream: Box<dyn Transport>, _host: &HostName) -> Result<Box<dyn Transport>, BoxError> {
        match *self {}
    }
}
