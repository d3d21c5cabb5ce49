//! An outcome's name in JSON, in the log and on a terminal.

use std::fmt;

use crate::Outcome;

impl fmt::Display for Outcome {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        serde::Serialize::serialize(self, formatter)
    }
}
