//! The error of a tool call.

/// Why a call could not be carried out. The model reads the message.
pub type ToolError = Box<dyn std::error::Error + Send + Sync>;
