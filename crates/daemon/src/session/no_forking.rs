//! Stands in for `forking.rs` on macOS, where a process cannot fork safely. Sessions there roll back by replay.

use anvil_jail::StepError;

use super::interpreter::Interpreter;

pub enum FrozenCopy {}

impl Interpreter {
    pub async fn fork(&mut self, _copies: u64, _marks_bytes: u64) -> Option<FrozenCopy> {
        None
    }

    pub async fn resume(&mut self, copy: FrozenCopy) -> Result<(), StepError> {
        match copy {}
    }

    pub async fn measure_with(&mut self, _copies: Vec<&FrozenCopy>) -> u64 {
        0
    }
}

pub fn is_alive(copy: &FrozenCopy) -> bool {
    match *copy {}
}
