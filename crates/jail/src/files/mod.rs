//! A jail's files, as the daemon handles them.

pub mod beneath;
