//! The daemon's socket, access control, queue and shutdown.

use std::{fs, os::unix::process::CommandExt, process::Command};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::support::{processes::*, *};

const SLEEP: &str = "import time; time.sleep(600)";
const OTHER_UID: u32 = 54321;

#[test]
fn serve_replaces_neither_a_live_socket_nor_a_regular_file() {
    let daemon = Daemon::start();
    let serve = |socket: &str| {
        run_with_input(daemon.anvil(&["serve", "--socket", socket, "--python"]).arg(tools::python()), "")
    };
    serve("anvil.sock").assert_exit(5, "already listening");
    assert_eq!(daemon.run("print(1)").printed(), "1");
    let _other = std::os::unix::net::UnixListener::bind(daemon.path("other.sock")).unwrap();
    serve("other.sock").assert_exit(5, "already listening");
    let file = write(daemon.path("notes"), "mine");
    serve("notes").assert_exit(5, "is not a socket");
    assert_eq!(fs::read(file).unwrap(), b"mine");
}

#[test]
fn a_killed_daemon_leaves_no_process_and_restarts_over_its_stale_socket() {
    let mut daemon = Daemon::start();
    let client = daemon.start_run("while True: pass");
    let daemon_processes = descendants(daemon.process.id());
    assert!(daemon_processes.len() >= 3, "no template, keeper and worker: {daemon_processes:?}");
    daemon.signal(Signal::SIGKILL);
    daemon.process.wait().unwrap();
    CommandOutput::from(client.wait_with_output().unwrap()).assert_exit(5, "connection to the daemon was lost");
    eventually("its processes are gone", || !daemon_processes.iter().any(|&pid| is_running(pid)));
    assert!(daemon.socket.exists());
    daemon.restart();
    assert_eq!(daemon.run("print(1)").printed(), "1");
}

#[test]
fn sigterm_lets_runs_finish_and_admits_no_more() {
    let mut daemon = Daemon::start();
    let client = daemon.start_run("import time; time.sleep(2); print('finished')");
    daemon.signal(Signal::SIGTERM);
    eventually("the socket is gone", || !daemon.socket.exists());
    run_with_input(&mut daemon.anvil(&["run", "-"]), "pass").assert_exit(5, "no daemon is listening");
    let output = CommandOutput::from(client.wait_with_output().unwrap());
    assert_eq!((output.code, &*output.stdout), (Some(0), "finished\n"));
    assert!(daemon.process.wait().unwrap().success());
}

#[test]
fn a_killed_client_cancels_its_run() {
    let daemon = Daemon::start();
    let mut client = daemon
        .start_run(&format!("import threading; threading.Thread(target=threading.Event().wait).start()\n{SLEEP}"));
    let mut worker = None;
    eventually("the worker has started its thread", || {
        worker = descendants(daemon.process.id()).into_iter().find(|&pid| thread_count(pid) == 2);
        worker.is_some()
    });
    client.kill().unwrap();
    client.wait().unwrap();
    eventually("the worker is gone", || !is_running(worker.unwrap()));
    eventually("the run is logged", || daemon.log().contains("outcome=cancelled"));
    assert_eq!(daemon.status()["running"], 0);
}

#[test]
fn ctrl_c_cancels_and_keeps_what_was_written() {
    let daemon = Daemon::start();
    let mut client = daemon.start_run(&format!("open('so-far', 'w').write('x'); print(end='.', flush=True)\n{SLEEP}"));
    std::io::Read::read_exact(client.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    kill(Pid::from_raw(client.id() as i32), Signal::SIGINT).unwrap();
    let output = CommandOutput::from(client.wait_with_output().unwrap());
    output.assert_exit(130, "cancelled by the caller");
    output.assert_exit(130, "created so-far");
}

#[tokio::test]
async fn runs_are_concurrent_and_a_full_queue_rejects_more() {
    let daemon = Daemon::with(Setup { config: "max_running = 2\nmax_queued = 1", ..Setup::default() });
    let mut running = [daemon.start_run(SLEEP), daemon.start_run(SLEEP)];
    let waiting = spawn_with_input(&mut daemon.anvil(&["run", "-"]), "print('my turn')");
    eventually("one run is queued", || daemon.status()["queued"] == 1);
    let rejection = daemon.client().await.run(grpc::request("pass", &[])).await.unwrap_err();
    assert_eq!(rejection.code(), tonic::Code::ResourceExhausted);
    for client in &mut running {
        client.kill().unwrap();
        client.wait().unwrap();
    }
    assert_eq!(waiting.wait_with_output().unwrap().stdout, b"my turn\n");
}

#[test]
fn each_run_has_one_log_record_without_its_code_or_data() {
    let daemon = Daemon::start();
    write(daemon.path("private.csv"), "private");
    let result =
        daemon.run_with("open('private.out', 'w'); print('private'); raise ValueError('private')", &["private.csv"]);
    eventually("the run is logged", || daemon.log().contains(result.text("run_id")));
    let log = daemon.log();
    assert!(log.matches("run_id=").count() == 1 && log.contains("outcome=error") && !log.contains("private"), "{log}");
}

#[test]
fn finished_runs_leave_no_process_or_descriptor_behind() {
    let daemon = Daemon::with(Setup { config: "waiting_workers = 1", ..Setup::default() });
    for code in ["print(1)", "import os; os.abort()", SLEEP].repeat(5) {
        assert!(daemon.run_with(code, &["--timeout", "0.2"])["run_id"].is_string());
    }
    let descriptors = || fs::read_dir(format!("/proc/{}/fd", daemon.process.id())).unwrap().count();
    eventually("only the template, its two servers, an inspector and one jail are left", || {
        descendants(daemon.process.id()).len() == 6 && descriptors() < 38
    });
}

#[test]
fn callers_are_admitted_by_uid_and_group_and_then_by_profile() {
    if !is_root_or_skip() {
        return;
    }
    let config = format!("allow = ['{OTHER_UID}', '@4242']");
    let profile = "preload = []\ncallers = ['root', '@4242']";
    let daemon =
        Daemon::with(Setup { python: tools::SYSTEM_PYTHON.into(), config: &config, profile, ..Setup::default() });
    let run_as =
        |uid, profile| run_with_input(&mut daemon.anvil_as(Some(uid), &["run", "-", "--profile", profile]), "print(1)");
    assert_eq!(run_as(OTHER_UID, "strict").stdout, "1\n");
    run_as(OTHER_UID, "default").assert_exit(5, "does not list uid 54321");
    run_as(OTHER_UID + 1, "strict").assert_exit(5, "uid 54322 is not in this daemon's `allow` list");
    run_with_input(&mut daemon.anvil_as(Some(OTHER_UID), &["stop"]), "")
        .assert_exit(5, "only the daemon's own user and root");
    let mut member = Command::new("setpriv");
    member.args(["--reuid=54322", "--regid=54322", "--groups=4242"]).arg(daemon.path("anvil"));
    assert_eq!(run_with_input(member.args(["run", "-"]).env("ANVIL_SOCKET", &daemon.socket), "print(1)").stdout, "1\n");
}

#[test]
fn an_ordinary_users_daemon_has_full_isolation_and_other_users_do_not_use_it() {
    if !is_root_or_skip() {
        return;
    }
    let daemon = Daemon::with(Setup { python: tools::SYSTEM_PYTHON.into(), uid: Some(OTHER_UID), ..Setup::default() });
    let run = |code: &str| {
        run_with_input(&mut daemon.anvil_as(Some(OTHER_UID), &["run", "-", "--json", "--memory=100", "--disk=9"]), code)
            .json()
    };
    let result = run("import os; open('out', 'w').write(str(os.getuid()))");
    assert_eq!((result.artifact("out"), result.text("isolation")), (b"54321".to_vec(), "full"));
    let code = format!("open({:?}).read()", write(daemon.path("canary"), "secret"));
    run_ok(Command::new(tools::SYSTEM_PYTHON).args(["-c", &code]).uid(OTHER_UID));
    let through_c = format!("import ctypes; assert ctypes.CDLL(None).open(b{:?}, 0) < 0", daemon.path("canary"));
    assert_eq!(run(&through_c).field_of_each("denials", "target"), [daemon.path("canary").to_str().unwrap()]);
    run(&code).assert_ended("blocked", "read path");
    run("x = b'x' * (400 << 20)").assert_ended("memory_limit", "> 100 MB cap");
    run_with_input(&mut daemon.anvil_as(None, &["status"]), "")
        .assert_exit(5, "served by uid 54321, which is neither you nor root");
}

#[test]
fn a_daemon_that_serves_others_refuses_an_interpreter_that_they_could_change() {
    if !is_root_or_skip() {
        return;
    }
    let directory = world_writable_dir();
    let python = directory.path().join("python");
    std::os::unix::fs::symlink(tools::SYSTEM_PYTHON, &python).unwrap();
    let rejection = Daemon::failed_start(Setup { python, config: "allow = ['*']", ..Setup::default() });
    rejection.assert_exit(5, &format!("{} can be changed by a user other than root", directory.path().display()));
}
