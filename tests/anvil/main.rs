//! The integration tests. They drive the real binary, daemon, kernel and interpreter. Each module covers one area, so
//! `cargo test --test anvil limits::` runs the tests of the limits.

// Most of `support` is used only by tests that need Linux.
#![cfg_attr(not(target_os = "linux"), allow(dead_code, unused_imports))]

mod apply;
#[cfg(target_os = "linux")]
mod autostart;
mod bad_input;
mod batch;
#[cfg(target_os = "linux")]
mod daemon;
#[cfg(target_os = "linux")]
mod denials;
mod diff_csv;
mod diff_mistakes;
mod diff_parts;
mod diff_results;
mod diff_workbooks;
#[cfg(target_os = "linux")]
mod environment;
#[cfg(target_os = "linux")]
mod everyday_code;
#[cfg(target_os = "linux")]
mod everyday_system_use;
#[cfg(target_os = "linux")]
mod exec;
#[cfg(target_os = "linux")]
mod frontends;
mod grpc;
#[cfg(target_os = "linux")]
mod guards;
#[cfg(target_os = "linux")]
mod inputs;
#[cfg(target_os = "linux")]
mod interpreter_trust;
#[cfg(target_os = "linux")]
mod interpreters;
#[cfg(target_os = "linux")]
mod layers;
#[cfg(target_os = "linux")]
mod limits;
#[cfg(target_os = "linux")]
mod macos;
mod merge;
mod merge_libreoffice;
#[cfg(target_os = "linux")]
mod network;
#[cfg(target_os = "linux")]
mod output;
#[cfg(target_os = "linux")]
mod python_client;
#[cfg(target_os = "linux")]
mod recovery;
#[cfg(target_os = "linux")]
mod restricted_hosts;
#[cfg(target_os = "linux")]
mod results;
mod review;
#[cfg(target_os = "linux")]
mod run_options;
#[cfg(target_os = "linux")]
mod secrets;
#[cfg(target_os = "linux")]
mod service;
#[cfg(target_os = "linux")]
mod sessions;
mod shell_help;
#[cfg(target_os = "linux")]
mod store;
mod stored_diffs;
mod support;
#[cfg(target_os = "linux")]
mod templates;
#[cfg(target_os = "linux")]
mod typescript_client;
mod verify;
#[cfg(target_os = "linux")]
mod workbench;
#[cfg(target_os = "linux")]
mod workbench_guards;
#[cfg(target_os = "linux")]
mod worker_pool;
