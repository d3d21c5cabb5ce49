//! Drives the real binary, daemon, kernel and interpreter.

mod bad_input;
mod batch;
mod daemon;
mod denials;
mod grpc;
mod guards;
mod honest_code;
mod interpreters;
mod layers;
mod limits;
mod network;
mod own_daemon;
mod python_client;
mod results;
mod support;
mod warm_path;
