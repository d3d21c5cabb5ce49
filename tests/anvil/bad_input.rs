//! Bad input gets a quick error that names the cause.

use std::path::Path;

use tonic::Code;

use crate::support::{grpc::*, *};

#[test]
fn the_command_names_what_is_wrong() {
    let daemon = Daemon::start();
    for name in ["a/data.csv", "b/data.csv"] {
        write(daemon.path(name), vec![b'x'; 2 << 20]);
    }
    write(daemon.path("latin.py"), b"print('\xe9')");
    let oversized = "#".repeat((1 << 20) + 1);
    for (code, args, cause) in [
        (" \n", &["-"][..], "the code is empty"),
        (&oversized, &["-"], "larger than the limit of 1 MB"),
        ("", &["missing.py"], "cannot read missing.py"),
        ("", &["latin.py"], "latin.py is not valid UTF-8"),
        ("pass", &["-", "missing.csv"], "cannot use missing.csv"),
        ("pass", &["-", "a/data.csv", "b/data.csv"], "two inputs have the same name, 'data.csv'"),
        ("pass", &["-", "a", "b", "--disk", "3"], "larger than the disk limit of 3 MB"),
        ("pass", &["-", "a", "b", "--file-count", "3"], "more than the limit of 3 files"),
        ("pass", &["-", "--timeout", "9999"], "timeout_seconds = 9999 is above the profile's maximum of 3600"),
        ("pass", &["-", "--memory", "0"], "memory_mb must be above zero"),
        ("pass", &["-", "--timeout", "nan"], "timeout_seconds must be above zero"),
        ("pass", &["-", "--profile", "../x"], "no profile named '../x'; there are: default, strict"),
        ("pass", &["-", "--out", "latin.py"], "cannot write to latin.py"),
    ] {
        let output = run_with_input(daemon.anvil(&["run", "--json"]).args(args), code);
        output.assert_exit(2, cause);
        assert!(output.json().text("error").contains(cause));
    }
}

#[test]
fn a_script_saved_as_utf_16_runs() {
    let daemon = Daemon::start();
    write(
        daemon.path("job.py"),
        "\u{feff}print('é')\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>(),
    );
    assert_eq!(run_ok(&mut daemon.anvil(&["run", "job.py"])), "é\n");
}

#[tokio::test]
async fn the_daemon_validates_requests_without_relying_on_the_client() {
    let daemon = Daemon::start();
    let mut client = daemon.client().await;
    let with_file_names =
        |names: &[&str]| request("pass", &names.iter().map(|name| (*name, &b"x"[..])).collect::<Vec<_>>());
    for (request, cause) in [
        (request("", &[]), "the code is empty"),
        (request(&"#".repeat(2 << 20), &[]), "larger than the limit of 1 MB"),
        (with_file_names(&["a/../../x"]), "the file name 'a/../../x' contains '..'"),
        (with_file_names(&["/etc/x"]), "is absolute"),
        (with_file_names(&["x", ""]), "is empty"),
        (with_file_names(&["x", "./x"]), "two inputs have the same name"),
        (with_file_names(&["x", "x/y"]), "both a file and a directory"),
        (with_file_names(&["x/y", "x"]), "both a file and a directory"),
    ] {
        let status = client.run(request).await.unwrap_err();
        assert!(status.code() == Code::InvalidArgument && status.message().contains(cause), "{status}");
    }
}

#[test]
fn a_mistake_in_a_profile_or_the_configuration_stops_the_daemon() {
    for (profile, config, cause) in [
        ("prelaod = []", "", "profile 'default': unknown field `prelaod`"),
        ("[limits]\nmemory = { default = 1, max = 2 }", "", "unknown variant `memory`"),
        ("[limits]\nthreads.default = 9999", "", "threads needs 0 < default <= max"),
        ("[files]\nwritable = '..'", "", "files.writable must be"),
        ("callers = ['@no-such-group']", "", "no group named 'no-such-group'"),
        ("", "max_runs = 3", "unknown field `max_runs`"),
    ] {
        Daemon::failed_start(Setup { profile, config, ..Setup::default() }).assert_exit(5, cause);
    }
}

#[test]
fn a_missing_or_non_python_interpreter_is_named() {
    for (python, cause) in
        [("/no/such/python", "there is no such program"), ("/bin/true", "does not answer as CPython")]
    {
        let failure = Daemon::failed_start(Setup { python: Path::new(python).into(), ..Setup::default() });
        failure.assert_exit(5, python);
        failure.assert_exit(5, cause);
    }
}
