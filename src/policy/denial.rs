//! The record of a refusal.

use serde::Serialize;

#[derive(Clone, Debug, Serialize)]
pub struct Denial {
    pub layer: String,
    pub operation: String,
    pub target: String,
    pub line: Option<u32>,
    pub message: String,
    pub hint: String,
}
