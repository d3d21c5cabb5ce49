//! The hash that guides alignment.
//!
//! A collision can make a diff longer but never wrong, because aligned cells are then compared by their content.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

/// A fast hash with one more mixing step. Callers add hashes up, or keep the lowest ones, and both need hashes that
/// behave like random numbers.
#[inline]
pub fn hash(value: impl Hash) -> u64 {
    let product = u128::from(FxBuildHasher.hash_one(value) ^ 0x2545_f491_4f6c_dd1d) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}
