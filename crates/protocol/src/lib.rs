//! The generated gRPC types, and conversions between them and `policy`'s.

mod card;
mod difference;
mod request;
mod result;
mod session;
mod socket_path;
mod status;

pub use socket_path::{SocketPathTooLong, check_socket_path};

#[allow(clippy::large_enum_variant)]
pub mod v1 {
    tonic::include_proto!("anvil.v1");
}

pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// How much of a file one message of a stream carries.
pub const PIECE_BYTES: usize = 256 * 1024;

fn convert_all<T, U: From<T>>(items: Vec<T>) -> Vec<U> {
    items.into_iter().map(U::from).collect()
}

/// Converts both ways between a type and the message of the same name and fields. Lists of messages follow a `;`.
macro_rules! same_fields {
    ($name:ident { $($field:ident),* $(; $($list:ident),*)? }) => {
        impl From<$name> for v1::$name {
            fn from($name { $($field,)* $($($list),*)? }: $name) -> Self {
                Self { $($field,)* $($($list: convert_all($list)),*)? }
            }
        }

        impl From<v1::$name> for $name {
            fn from(v1::$name { $($field,)* $($($list),*)? }: v1::$name) -> Self {
                Self { $($field,)* $($($list: convert_all($list)),*)? }
            }
        }
    };
}
use same_fields;
