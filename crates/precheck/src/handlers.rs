//! Finds out whether code is prepared for a file to be missing. Such code must run, so that its handler can.

use ruff_python_ast::{ExceptHandler, Expr, WithItem};

/// How well the enclosing `try` and `with` statements cover a failed file operation, from worst to best.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Handling {
    #[default]
    None,
    /// `except Exception`, or a bare `except`.
    AnyError,
    /// A handler that names the errors of files.
    FileError,
}

impl Handling {
    pub fn of_name(exception: &str) -> Self {
        match exception {
            "FileNotFoundError" | "PermissionError" | "OSError" | "IOError" | "EnvironmentError" => Self::FileError,
            "Exception" | "BaseException" => Self::AnyError,
            _ => Self::None,
        }
    }

    pub fn of_handler(ExceptHandler::ExceptHandler(handler): &ExceptHandler) -> Self {
        handler.type_.as_deref().map_or(Self::AnyError, Self::of_expression)
    }

    /// For `contextlib.suppress(OSError)`, `pytest.raises(OSError)` and the like.
    pub fn of_context(item: &WithItem) -> Self {
        item.context_expr.as_call_expr().map_or(Self::None, |call| Self::best_of(&call.arguments.args))
    }

    fn of_expression(exceptions: &Expr) -> Self {
        match exceptions {
            Expr::Name(name) => Self::of_name(&name.id),
            Expr::Tuple(tuple) => Self::best_of(&tuple.elts),
            _ => Self::None,
        }
    }

    fn best_of(exceptions: &[Expr]) -> Self {
        exceptions.iter().map(Self::of_expression).max().unwrap_or_default()
    }
}
