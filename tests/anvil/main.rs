//! Drives the real binary, daemon, kernel and interpreter.

// Most of the support is for the tests that only Linux can run.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod applying;
mod bad_input;
mod batch;
#[cfg(target_os = "linux")]
mod daemon;
#[cfg(target_os = "linux")]
mod denials;
mod diff_csv;
mod diff_workbooks;
#[cfg(target_os = "linux")]
mod faces;
mod grpc;
#[cfg(target_os = "linux")]
mod guards;
#[cfg(target_os = "linux")]
mod honest_code;
#[cfg(target_os = "linux")]
mod hosts;
#[cfg(target_os = "linux")]
mod inputs;
#[cfg(target_os = "linux")]
mod interpreters;
#[cfg(target_os = "linux")]
mod layers;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod macos;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod output;
#[cfg(target_os = "linux")]
mod own_daemon;
#[cfg(target_os = "linux")]
mod python_client;
#[cfg(target_os = "linux")]
mod recovery;
#[cfg(target_os = "linux")]
mod results;
mod review;
#[cfg(target_os = "linux")]
mod service;
#[cfg(target_os = "linux")]
mod store;
mod stored_diffs;
mod support;
#[cfg(target_os = "linux")]
mod trust;
mod verify;
#[cfg(target_os = "linux")]
mod warm_path;
