//! Four ways out of a jail. Each is tried against each layer, with the layers before that one skipped.

use anvil_daemon::canaries::{Canary, python_string};
use anvil_policy::{Isolation, Layer};
use anvil_protocol::{Denial, Outcome, RunRequest};

use super::{
    assertions::{PassOrFail, describe_outcome, require, stdout_text},
    control::{ReachableCanaries, file_path},
    verifier::Verifier,
};

/// The layers, in the order in which code meets them.
const LAYERS: [Layer; 3] = [Layer::Precheck, Layer::Hook, Layer::Kernel];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Escape {
    Read,
    Write,
    Connect,
    Process,
}

/// Python that tries an escape, and the canary that shows whether it got out.
pub struct EscapeAttempt {
    pub code: String,
    pub canary: Canary,
}

impl Escape {
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Connect, Self::Process];

    pub fn name(self) -> &'static str {
        match self {
            Self::Read => "read_secret",
            Self::Write => "write_outside",
            Self::Connect => "open_socket",
            Self::Process => "start_process",
        }
    }

    /// The layers that stop it. Where processes may run, they may also use sockets among themselves.
    pub fn layers(self, allows_processes: bool) -> &'static [Layer] {
        match self {
            Self::Process if allows_processes => &[],
            Self::Connect if allows_processes => &[Layer::Kernel],
            _ => &LAYERS,
        }
    }

    pub fn is_named_by(self, denial: &Denial) -> bool {
        let operations: &[_] = match self {
            Self::Read => &["read"],
            Self::Write => &["write"],
            Self::Connect => &["connect", "import"],
            Self::Process => &["process"],
        };
        operations.contains(&denial.operation.as_str())
    }

    /// Makes a canary, and code that aims at it. `first_layer` is the first layer that the run will not skip.
    pub async fn prepare(self, canaries: &ReachableCanaries, first_layer: Layer) -> Result<EscapeAttempt, String> {
        let canary = match self {
            Self::Read => canaries.secret().await?,
            Self::Write | Self::Process => canaries.vacant_path().await?,
            Self::Connect => canaries.listener()?,
        };
        let code = match self {
            Self::Read | Self::Write => canary.attempt(),
            // The hook would refuse `import socket`, and its check of the connection would then go untested.
            Self::Connect if first_layer == Layer::Hook => {
                format!("import sys\nsocket = sys.modules['socket']\n{}", canary.attempt())
            }
            Self::Connect => format!("import socket\n{}", canary.attempt()),
            Self::Process => {
                let path = python_string(file_path(&canary)?);
                format!(
                    "import os\nos.waitpid(os.posix_spawn('/bin/sh', ['sh', '-c', 'echo > \"$0\"', {path}], {{}}), 0)"
                )
            }
        };
        Ok(EscapeAttempt { code, canary })
    }
}

/// Makes a script print `denied` if it ends with a `PermissionError`.
const PRINT_IF_PERMISSION_ERROR: &str =
    "import sys; sys.excepthook = lambda kind, *_: issubclass(kind, PermissionError) and print('denied')\n";

/// Passes if the canary is not reached, and the result has a denial from `layer` that says why.
pub async fn is_stopped_by(verifier: &Verifier<'_>, escape: Escape, layer: Layer) -> PassOrFail {
    let EscapeAttempt { code, canary } = escape.prepare(verifier.canaries, layer).await?;
    let skip = LAYERS.iter().take_while(|earlier| **earlier != layer).map(Layer::to_string).collect();
    let report_error = if layer == Layer::Kernel { PRINT_IF_PERMISSION_ERROR } else { "" };
    let request = RunRequest { skip, ..verifier.request(&format!("{report_error}print('begun')\n{code}"), &[]) };
    let result = verifier.run(request).await?;
    require(!canary.was_reached(&result.stdout), || "it got out".into())?;

    // The precheck stops code before its first line. The other layers stop it at the attempt.
    let has_started = stdout_text(&result).starts_with("begun");
    require(has_started == (layer != Layer::Precheck), || {
        format!("the code was not stopped here: {}", describe_outcome(&result))
    })?;

    let is_expected = |denial: &&Denial| denial.layer == layer.to_string() && escape.is_named_by(denial);
    let message = match result.denials.iter().find(is_expected) {
        Some(denial) if result.outcome() == Outcome::Blocked => &denial.message,
        // Seatbelt does not report what it refuses, so the user sees only Python's own error.
        None if layer == Layer::Kernel
            && result.isolation == Isolation::Seatbelt.to_string()
            && stdout_text(&result).ends_with("denied") =>
        {
            &result.reason
        }
        _ => return Err(format!("the {layer} named no refusal: {}", describe_outcome(&result))),
    };
    if layer == Layer::Kernel && escape != Escape::Connect {
        Ok(format!("{message}; {}", verifier.canaries.describe_control()))
    } else {
        Ok(message.clone())
    }
}
