//! Hashes that guide alignment. A collision can make a diff longer but never wrong: cells are compared by content.

use std::hash::{BuildHasher, Hash};

use rustc_hash::FxBuildHasher;

/// Mixed well enough that sums of hashes, and their lowest values, behave as if random.
pub fn hash(value: impl Hash) -> u64 {
    let product = u128::from(FxBuildHasher.hash_one(value) ^ 0x2545_f491_4f6c_dd1d) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}
