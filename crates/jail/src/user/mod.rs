//! The account that jails run as, which is never root.

mod account;
#[cfg(target_os = "linux")]
pub mod linux;
#[cfg(target_os = "macos")]
mod macos;

pub use account::JailUser;
