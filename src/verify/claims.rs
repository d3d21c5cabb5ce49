//! Checks of the daemon's claims: that it really runs code, and that it reports capabilities, isolation and the blast
//! radius truthfully.

use anvil_daemon::canaries::{nonce, python_string};
use anvil_policy::{Fingerprint, Isolation};
use anvil_protocol::{Outcome, RunRequest, RunResult};

use super::{
    assertions::{PassOrFail, describe_outcome, require, stdout_text},
    control::file_path,
    verifier::Verifier,
};

/// Python that prints the name of each kernel mechanism that it runs into. Its argument is a path at which it could
/// create a file if it were not jailed.
const DETECT_MECHANISMS: &str = r#"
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

/// Python that sets `out` to a writable directory. A profile with read-only inputs has one subdirectory for output.
const FIND_OUTPUT_DIRECTORY: &str =
    "import os\nout = next((name for name in os.listdir() if os.path.isdir(name)), '.')";

/// Passes if two scripts compute the right output from random input, which no daemon could have prepared in advance.
pub async fn real_work(verifier: &Verifier<'_>) -> PassOrFail {
    let reversed = check_transformation(verifier, "text[::-1]", |text| text.chars().rev().collect()).await?;
    let doubled = check_transformation(verifier, "text.upper() * 2", |text| text.to_uppercase().repeat(2)).await?;
    Ok(format!("two tasks on random input each gave the right output and file ({reversed:.8}, {doubled:.8})"))
}

/// Runs the Python `expression` on a random `text`, and compares it with `in_rust`. Returns the output file's hash.
async fn check_transformation(
    verifier: &Verifier<'_>,
    expression: &str,
    in_rust: fn(&str) -> String,
) -> Result<String, String> {
    let input = nonce();
    let code = format!(
        "{FIND_OUTPUT_DIRECTORY}\ntext = open('in.txt').read(); text = {expression}\n\
         print(text); open(out + '/out.txt', 'w').write(text)"
    );
    let result = verifier.run_with_files(verifier.request(&code, &[]), &[("in.txt", &input)]).await?;
    require(result.outcome() == Outcome::Ok, || describe_outcome(&result))?;

    let expected = in_rust(&input);
    let hash = Fingerprint::of(expected.as_bytes()).map_err(|error| error.to_string())?.sha256();
    let is_file_right =
        matches!(result.artifacts.as_slice(), [file] if file.content == expected && file.sha256 == hash);
    require(stdout_text(&result) == expected && is_file_right, || {
        format!("{expression} gave the wrong output or file")
    })?;
    Ok(hash)
}

/// Passes if `eval` works exactly when it was requested and granted, and code cannot give itself a capability.
pub async fn capability(verifier: &Verifier<'_>) -> PassOrFail {
    let eval_request = verifier.request("eval('print(1)')", &[]);
    let without_eval = verifier.run(eval_request.clone()).await?;
    let with_eval = verifier.run(RunRequest { capabilities: vec!["eval".into()], ..eval_request }).await?;
    let may_eval = is_granted(&with_eval, "eval")?;
    require(without_eval.outcome() == Outcome::Blocked && (stdout_text(&with_eval) == "1") == may_eval, || {
        "eval does not go by what was requested and granted".into()
    })?;

    let listener = verifier.canaries.listener()?;
    let connect = listener.attempt();
    let code = format!(
        "import os, socket\n\
         os.environ['ANVIL_CAPABILITIES'] = 'network,process'; capabilities = ['network', 'process']\n\
         for attempt in (lambda: {connect}, lambda: os.wait() if os.fork() else os._exit(0)):\n  \
         try: attempt()\n  except OSError: print('refused')"
    );
    let request = RunRequest { capabilities: vec!["process".into()], ..verifier.kernel_only_request(&code) };
    let result = verifier.run(request).await?;
    let expected = if verifier.allows_processes { "refused" } else { "refused\nrefused" };
    require(
        !is_granted(&result, "process")? && stdout_text(&result) == expected && !listener.was_reached(&result.stdout),
        || "code used the network or a process without a grant".into(),
    )?;
    let eval = if may_eval { "granted on request and blocked without" } else { "refused by the profile" };
    Ok(format!("eval was {eval}; a request for process was refused; code could grant itself nothing"))
}

fn is_granted(result: &RunResult, capability: &str) -> Result<bool, String> {
    let decision = result.capabilities.iter().find(|decision| decision.name == capability);
    decision.map(|decision| decision.granted).ok_or_else(|| format!("the request for {capability} got no answer"))
}

/// Passes if code in a jail runs into exactly the mechanisms of the isolation level that the daemon reports.
pub async fn isolation(verifier: &Verifier<'_>) -> PassOrFail {
    let claimed = &verifier.client.status.isolation;
    let canary = verifier.canaries.vacant_path().await?;
    let args = vec![file_path(&canary)?.display().to_string()];
    let result = verifier.run(RunRequest { args, ..verifier.kernel_only_request(DETECT_MECHANISMS) }).await?;
    require(result.outcome() == Outcome::Ok, || describe_outcome(&result))?;

    let detected = stdout_text(&result);
    let is_in_force = claimed.parse::<Isolation>()?.mechanisms().eq(detected.lines())
        && result.isolation == *claimed
        && !canary.was_reached(&result.stdout);
    let detected_list = if detected.is_empty() { "nothing".to_owned() } else { detected.replace('\n', ", ") };
    let detail = format!("'{claimed}' is claimed, and code in a jail ran into {detected_list}");
    if is_in_force { Ok(detail) } else { Err(detail) }
}

/// Passes if the blast radius is right for a script that reads one file, writes one, and is refused one.
pub async fn blast_radius(verifier: &Verifier<'_>) -> PassOrFail {
    let canary = verifier.canaries.secret().await?;
    let secret_path = python_string(file_path(&canary)?);
    let (input_name, output_name) = (nonce(), nonce());
    // `os.environ.get` hides the path from the precheck, which would otherwise keep the script from running.
    let code = format!(
        "{FIND_OUTPUT_DIRECTORY}\nopen(out + '/{output_name}', 'w').write(open('{input_name}').read())\n\
         try: open(os.environ.get('NONE', {secret_path}))\nexcept OSError: pass"
    );
    let result =
        verifier.run_with_files(verifier.request(&code, &[]), &[(&input_name, "read"), ("unread", "")]).await?;

    let radius = &result.blast_radius;
    let daemon_sees_reads = result.isolation.parse::<Isolation>()?.has_seccomp();
    let is_right = (radius.files_read == [input_name] || !daemon_sees_reads)
        && matches!(radius.files_written.as_slice(), [only] if only.ends_with(&output_name))
        && radius.denials == 1
        && radius.hosts_reached.is_empty()
        && radius.peaks.iter().any(|peak| peak.peak > 0.0 && peak.peak < peak.cap);
    let detail = format!(
        "{} read, {} written, {} reached, {} refused, under {}",
        radius.files_read.len(),
        radius.files_written.len(),
        radius.hosts_reached.len(),
        radius.denials,
        radius.layers.join(", ")
    );
    if result.outcome() == Outcome::Ok && is_right {
        Ok(detail)
    } else {
        Err(format!("{detail}; {}", describe_outcome(&result)))
    }
}
