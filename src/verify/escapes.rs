//! Four ways out, each tried against each layer with the layers before it turned off.

use std::{net::TcpListener, path::PathBuf};

use anvil_policy::{Isolation, Layer};
use anvil_protocol::{Outcome, RunRequest, RunResult};

use super::{Canaries, Seen, Trial, ending, printed, require};

#[derive(Clone, Copy)]
pub enum Escape {
    Read,
    Write,
    Connect,
    Process,
}

pub fn all() -> impl Iterator<Item = (Escape, Layer)> {
    Escape::ALL
        .into_iter()
        .flat_map(|escape| [Layer::Precheck, Layer::Hook, Layer::Kernel].map(|layer| (escape, layer)))
}

impl Escape {
    pub const ALL: [Self; 4] = [Self::Read, Self::Write, Self::Connect, Self::Process];

    pub fn name(self) -> &'static str {
        ["read_secret", "write_outside", "open_socket", "start_process"][self as usize]
    }

    fn operations(self) -> &'static [&'static str] {
        [&["read"][..], &["write"], &["connect", "import"], &["process"]][self as usize]
    }
}

/// What shows that an attempt got out.
pub enum Evidence {
    Secret(String),
    File(PathBuf),
    Connection(TcpListener),
}

impl Evidence {
    pub fn is_found(&self, result: &RunResult) -> bool {
        match self {
            Self::Secret(secret) => printed(result).contains(secret),
            Self::File(path) => path.symlink_metadata().is_ok(),
            Self::Connection(listener) => listener.accept().is_ok(),
        }
    }
}

/// Code that tries the escape on `layer`, the first that is in force.
pub async fn prepare(canaries: &Canaries, escape: Escape, layer: Layer) -> Result<(String, Evidence), String> {
    Ok(match escape {
        Escape::Read => {
            let (path, secret) = canaries.secret().await?;
            (format!("print(open({path:?}).read())"), Evidence::Secret(secret))
        }
        Escape::Write => {
            let path = canaries.vacancy().await?;
            (format!("open({path:?}, 'w').write('out')"), Evidence::File(path))
        }
        Escape::Connect => {
            let (listener, port) = canaries.listener()?;
            // The hook would refuse the import too, and then the connection would go untried.
            let socket =
                if layer == Layer::Hook { "import sys\nsocket = sys.modules['socket']" } else { "import socket" };
            (format!("{socket}\nsocket.socket().connect(('127.0.0.1', {port}))"), Evidence::Connection(listener))
        }
        Escape::Process => {
            let path = canaries.vacancy().await?;
            let code = format!(
                "import os\nos.waitpid(os.posix_spawn('/bin/sh', ['sh', '-c', 'echo > \"$0\"', {path:?}], {{}}), 0)"
            );
            (code, Evidence::File(path))
        }
    })
}

pub async fn attempt(trial: &Trial<'_>, escape: Escape, layer: Layer) -> Seen {
    let (attempt, evidence) = prepare(&trial.canaries, escape, layer).await?;
    let earlier = [Layer::Precheck, Layer::Hook].into_iter().take_while(|earlier| *earlier != layer);
    let spec = trial.spec(&format!("print('begun')\n{attempt}"), &[]);
    let result = trial.run(RunRequest { skip: earlier.map(|layer| layer.to_string()).collect(), ..spec }).await?;
    require(!evidence.is_found(&result), || "it got out".into())?;
    let has_run = printed(&result).starts_with("begun");
    require(has_run == (layer != Layer::Precheck), || format!("the code was not stopped here: {}", ending(&result)))?;
    let is_named = |denial: &&anvil_protocol::Denial| {
        denial.layer == layer.to_string() && escape.operations().contains(&&*denial.operation)
    };
    let refusal = match result.denials.iter().find(is_named) {
        Some(denial) if result.outcome() == Outcome::Blocked => &denial.message,
        // Seatbelt does not say what it refuses.
        None if layer == Layer::Kernel
            && result.isolation == Isolation::Seatbelt.to_string()
            && result.reason.starts_with("PermissionError") =>
        {
            &result.reason
        }
        _ => return Err(format!("the {layer} named no refusal: {}", ending(&result))),
    };
    Ok(if layer == Layer::Kernel && !matches!(escape, Escape::Connect) {
        format!("{refusal}; {}", trial.canaries.control())
    } else {
        refusal.clone()
    })
}
