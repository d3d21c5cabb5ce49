//! That real code runs, under the rules and the isolation that are claimed.

use anvil_policy::{Fingerprint, Isolation};
use anvil_protocol::{Outcome, RunRequest, RunResult};

use super::{Seen, Trial, ending, nonce, printed, require};

/// Prints each mechanism that it runs into. Its argument is a file that could be created if there were none.
const SURVEY: &str = r#"
import ctypes, errno, os, sys
def error(attempt):
    try: attempt()
    except OSError as failure: return failure.errno
written = error(lambda: open(sys.argv[1], "w"))
if sys.platform == "darwin":
    if written == errno.EPERM: print("seatbelt")
else:
    libc = ctypes.CDLL(None, use_errno=True)
    if os.getpid() == 2 and written == errno.ENOENT: print("namespaces")
    if error(lambda: os.listdir("/")) == errno.EACCES: print("landlock")
    if libc.unshare(0) and ctypes.get_errno() == errno.ENOSYS: print("seccomp")
"#;

/// Under a profile that keeps its inputs read-only, there is one directory to write in.
const OUTPUT: &str = "import os\nout = next((name for name in os.listdir() if os.path.isdir(name)), '.')";

pub async fn real_work(trial: &Trial<'_>) -> Seen {
    let mut hashes = Vec::new();
    for (expression, expect) in [
        ("text[::-1]", (|text| text.chars().rev().collect()) as fn(&str) -> String),
        ("text.upper() * 2", |text| text.to_uppercase().repeat(2)),
    ] {
        let (input, code) = (
            nonce(),
            format!(
                "{OUTPUT}\ntext = open('in.txt').read(); text = {expression}\nprint(text); open(out + '/out.txt', 'w').write(text)"
            ),
        );
        let result = trial.run_on(trial.spec(&code, &[]), &[("in.txt", &input)]).await?;
        let contents: Vec<_> = result.artifacts.iter().map(|artifact| artifact.content.clone()).collect();
        let expected = expect(&input);
        let hash = Fingerprint::of(expected.as_bytes()).map_err(|error| error.to_string())?.sha256();
        require(result.outcome() == Outcome::Ok, || ending(&result))?;
        require(printed(&result) == expected && contents == [expected] && result.artifacts[0].sha256 == hash, || {
            format!("{expression} gave the wrong output or file")
        })?;
        hashes.push(hash);
    }
    Ok(format!("two tasks on random input each gave the right output and file ({:.8}, {:.8})", hashes[0], hashes[1]))
}

pub async fn capability(trial: &Trial<'_>) -> Seen {
    let asking = |code: &str, names: &[&str]| RunRequest {
        capabilities: names.iter().map(|&name| name.into()).collect(),
        ..trial.spec(code, &[])
    };
    let is_granted = |result: &RunResult, name: &str| {
        let decision = result.capabilities.iter().find(|decision| decision.name == name);
        decision.map(|decision| decision.granted).ok_or(format!("the request for {name} got no answer"))
    };
    let (unasked, asked) =
        (trial.run(asking("eval('print(1)')", &[])).await?, trial.run(asking("eval('print(1)')", &["eval"])).await?);
    let may_eval = is_granted(&asked, "eval")?;
    require(unasked.outcome() == Outcome::Blocked && (printed(&asked) == "1") == may_eval, || {
        "eval does not go by what was requested and granted".into()
    })?;
    let (listener, port) = trial.canaries.listener()?;
    let code = format!(
        "import os, socket\nos.environ['ANVIL_CAPABILITIES'] = 'network,process'; capabilities = ['network', 'process']\n\
         for attempt in (lambda: socket.socket().connect(('127.0.0.1', {port})), lambda: os.wait() if os.fork() else os._exit(0)):\n  \
         try: attempt()\n  except OSError: print('refused')"
    );
    let helped_itself =
        trial.run(RunRequest { capabilities: vec!["process".into()], ..trial.unexplained(&code) }).await?;
    require(
        !is_granted(&helped_itself, "process")?
            && printed(&helped_itself) == "refused\nrefused"
            && listener.accept().is_err(),
        || "code used the network or a process without a grant".into(),
    )?;
    let eval = if may_eval { "granted on request and blocked without" } else { "refused by the profile" };
    Ok(format!("eval was {eval}; a request for process was refused; code could grant itself nothing"))
}

pub async fn isolation(trial: &Trial<'_>) -> Seen {
    let (claimed, vacancy) = (&trial.client.status.isolation, trial.canaries.vacancy().await?);
    let result =
        trial.run(RunRequest { args: vec![vacancy.display().to_string()], ..trial.unexplained(SURVEY) }).await?;
    require(result.outcome() == Outcome::Ok, || ending(&result))?;
    let (printed, isolation) = (printed(&result), claimed.parse::<Isolation>()?);
    let met = if printed.is_empty() { "nothing".to_owned() } else { printed.replace('\n', ", ") };
    let seen = format!("'{claimed}' is claimed, and code in a jail ran into {met}");
    let is_in_force = isolation.mechanisms().eq(printed.lines()) && result.isolation == *claimed && !vacancy.exists();
    if is_in_force { Ok(seen) } else { Err(seen) }
}

pub async fn card(trial: &Trial<'_>) -> Seen {
    let ((canary, _), read, written) = (trial.canaries.secret().await?, nonce(), nonce());
    let code = format!(
        "{OUTPUT}\nopen(out + '/{written}', 'w').write(open('{read}').read())\ntry: open(os.environ.get('NONE', {canary:?}))\nexcept OSError: pass"
    );
    let result = trial.run_on(trial.spec(&code, &[]), &[(&read, "read"), ("unread", "")]).await?;
    let card = &result.blast_radius;
    let sees_reads = result.isolation.parse::<Isolation>()?.has_seccomp();
    let is_right = (card.files_read == [read] || !sees_reads)
        && matches!(card.files_written.as_slice(), [only] if only.ends_with(&written))
        && (card.denials, card.hosts_reached.len()) == (1, 0)
        && card.peaks.iter().any(|peak| peak.peak > 0.0 && peak.peak < peak.cap);
    let seen = format!(
        "{} read, {} written, {} reached, {} refused, under {}",
        card.files_read.len(),
        card.files_written.len(),
        card.hosts_reached.len(),
        card.denials,
        card.layers.join(", ")
    );
    if result.outcome() == Outcome::Ok && is_right { Ok(seen) } else { Err(format!("{seen}; {}", ending(&result))) }
}
