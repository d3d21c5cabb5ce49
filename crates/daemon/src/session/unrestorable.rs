//! The reasons for which a session cannot return to a state, as the caller is told them.

use anvil_policy::Megabytes;

/// Why a state cannot be returned to.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unrestorable {
    #[error("the interpreter could not be copied, and {0} cannot be run again")]
    NotReplayable(&'static str),
    #[error("the interpreter could not be copied, and with rollback off its steps are not recorded")]
    NotRecorded,
    #[error("a session's saved states may hold {factor} times its limit, which is {}", Megabytes(*limit_bytes))]
    SessionBudget { factor: u64, limit_bytes: u64 },
    #[error("the daemon's memory for saved states is used up")]
    DaemonBudget,
    #[error("a session can have {0} marks")]
    TooManyMarks(usize),
    #[error("the session has no mark {0}")]
    NoSuchMark(u32),
    #[error("the frozen copy of the interpreter has been killed")]
    CopyDied,
    #[error("an earlier step behaved differently when it was run again")]
    Diverged,
    #[error("{0}")]
    Failed(String),
}
