//! The daemon's socket, the identity of its callers, and its two gRPC services.

mod authority;
mod connection;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod grpc;
mod merge_call;
mod reply_size;
mod response_stream;
mod sandbox_service;
mod sessions_service;
mod socket;

pub use self::{
    connection::CallerFilter,
    grpc::GrpcServer,
    sandbox_service::SandboxService,
    socket::{Listen, Socket},
};
