//! A daemon that runs as a service: several users, reloading, and socket activation.

use std::{
    io::{BufRead, BufReader},
    os::unix::net::UnixDatagram,
    process::{Child, Command},
};

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::*;

const ANN: u32 = 54321;
const BOB: u32 = 54322;
const SLEEP: &str = "print('begun'); import time; time.sleep(600)";

fn shared_daemon(config: &str) -> Daemon {
    let config = format!("allow = ['{ANN}', '{BOB}']\n{config}");
    Daemon::with(Setup { python: tools::SYSTEM_PYTHON.into(), config: &config, ..Setup::default() })
}

fn call(daemon: &Daemon, uid: u32, args: &[&str], input: &str) -> CommandOutput {
    run_with_input(&mut daemon.anvil_as(Some(uid), args), input)
}

fn start(daemon: &Daemon, uid: u32, code: &str) -> Child {
    spawn_with_input(&mut daemon.anvil_as(Some(uid), &["run", "-"]), code)
}

fn wait_until_running(mut client: Child) -> Child {
    BufReader::new(client.stdout.as_mut().unwrap()).read_line(&mut String::new()).unwrap();
    client
}

fn live_runs(daemon: &Daemon, uid: u32) -> Vec<Value> {
    call(daemon, uid, &["ps", "--json"], "").json().as_array().unwrap().clone()
}

fn wait_for_exit(client: Child) -> CommandOutput {
    client.wait_with_output().unwrap().into()
}

#[test]
fn one_user_can_neither_see_nor_cancel_nor_starve_another() {
    if !is_root_or_skip() {
        return;
    }
    let daemon = shared_daemon("max_running = 2\nmax_queued = 2");
    let (running, queued) = (wait_until_running(start(&daemon, ANN, SLEEP)), start(&daemon, ANN, SLEEP));
    eventually("Ann's second run is queued", || live_runs(&daemon, ANN).len() == 2);
    call(&daemon, ANN, &["run", "-"], "pass")
        .assert_exit(5, "the queue is full, with 1 of your runs in progress and 1 waiting");
    assert_eq!(call(&daemon, BOB, &["run", "-"], "print(1)").stdout, "1\n");

    let runs = live_runs(&daemon, 0);
    assert_eq!(
        runs.iter().map(|run| (run["uid"] == ANN, run.text("state"))).collect::<Vec<_>>(),
        [(true, "running"), (true, "queued")]
    );
    assert!(live_runs(&daemon, BOB).is_empty() && call(&daemon, BOB, &["status", "--json"], "").json()["running"] == 0);
    call(&daemon, BOB, &["cancel", runs[0].text("run_id")], "").assert_exit(2, "you can see no live run");
    call(&daemon, BOB, &["reload"], "").assert_exit(5, "only the daemon's own user and root");

    assert_eq!(call(&daemon, ANN, &["cancel", runs[1].text("run_id")], "").code, Some(0));
    wait_for_exit(queued).assert_exit(5, "cancelled by uid 54321");
    run_ok(&mut daemon.anvil(&["cancel", runs[0].text("run_id")]));
    wait_for_exit(running).assert_exit(130, "killed: cancelled by uid 0");
    eventually("all four runs are logged", || daemon.log().matches(" run run_id=").count() == 4);
    assert!(daemon.log().lines().skip(1).all(|record| record.contains(" uid=")), "{}", daemon.log());
}

#[test]
fn over_the_memory_budget_the_user_with_the_most_memory_loses_a_run() {
    if !is_root_or_skip() {
        return;
    }
    let daemon = shared_daemon("memory_budget_mb = 300");
    let holding = |megabytes| format!("x = b'x' * ({megabytes} << 20)\n{SLEEP}");
    let (larger, mut smaller) =
        (wait_until_running(start(&daemon, ANN, &holding(110))), wait_until_running(start(&daemon, ANN, &holding(80))));
    let newcomer = call(&daemon, BOB, &["run", "-"], "x = b'x' * (150 << 20); import time; time.sleep(0.5); print(1)");
    assert_eq!(newcomer.stdout, "1\n", "{newcomer:?}");
    wait_for_exit(larger).assert_exit(4, "passed the daemon's 300 MB budget");
    assert!(smaller.try_wait().unwrap().is_none());
    smaller.kill().and_then(|()| smaller.wait()).unwrap();
}

#[test]
fn an_idle_session_is_listed_and_can_be_cancelled() {
    let daemon = Daemon::start();
    let code = "import anvil_sandbox, json, subprocess, sys\nanvil = lambda *args: subprocess.check_output([sys.argv[1], *args])\n\
                session = anvil_sandbox.Client().session(); session.run('x = 1'); (live,) = json.loads(anvil('ps', '--json'))\n\
                anvil('cancel', live['run_id'])\nwhile json.loads(anvil('ps', '--json')): pass\n\
                try: session.run('x')\nexcept anvil_sandbox.AnvilError as error: print(live['state'], error)";
    let printed = run_ok(tools::client_python().args(["-c", code, ANVIL]).env("ANVIL_SOCKET", &daemon.socket));
    assert!(printed.starts_with("session ") && printed.contains("cancelled by uid"), "{printed}");
}

#[test]
fn a_reload_applies_a_valid_configuration_and_no_part_of_an_invalid_one() {
    let daemon = Daemon::start();
    let (config, profile) =
        (daemon.path("config/anvil/config.toml"), daemon.path("config/anvil/profiles/default.toml"));
    let in_progress = daemon.start_run("import time; time.sleep(2); import json; print('finished')");
    daemon.run("import json").printed();
    write(&profile, "preload = []\nimports.allow = ['csv']");
    write(&config, "max_running = 'many'");
    for command in [&["serve", "--check"][..], &["reload"]] {
        run_with_input(&mut daemon.anvil(command), "").assert_exit(5, "max_running");
    }
    daemon.run("import json").printed();

    write(&config, "max_running = 3\nisolation = 'landlock'");
    run_ok(&mut daemon.anvil(&["serve", "--check"]));
    assert!(run_with_input(&mut daemon.anvil(&["reload"]), "").stderr.contains("only after a restart: isolation"));
    assert_eq!(
        (daemon.run("import json").field_of_each("denials", "layer"), &daemon.status()["max_running"]),
        (vec!["precheck"], &3.into())
    );
    assert_eq!(wait_for_exit(in_progress).stdout, "finished\n");

    write(&config, "max_running = 5");
    daemon.signal(Signal::SIGHUP);
    eventually("SIGHUP reloads too", || daemon.status()["max_running"] == 5);
}

#[test]
fn socket_activation_and_readiness_notification_work() {
    let home = world_writable_dir();
    write(home.path().join("config/anvil/profiles/default.toml"), NO_PRELOAD);
    let manager = UnixDatagram::bind(home.path().join("notify")).unwrap();
    manager.set_read_timeout(Some(DEADLINE)).unwrap();
    let activate = "import os, socket, sys\ns = socket.socket(socket.AF_UNIX); s.bind(os.path.abspath('held')); s.listen()\n\
                    assert s.fileno() == 3; s.set_inheritable(True)\n\
                    os.execve(sys.argv[1], sys.argv[1:], os.environ | dict(LISTEN_FDS='1', LISTEN_PID=str(os.getpid())))";
    let mut serve = anvil_at(&tools::python(), home.path());
    serve
        .args(["-c", activate, ANVIL, "serve", "--python"])
        .arg(tools::python())
        .env("NOTIFY_SOCKET", home.path().join("notify"));
    let daemon = spawn_with_input(&mut serve, "");
    let mut notification = [0; 100];
    let length = manager.recv(&mut notification).unwrap();
    assert_eq!(&notification[..length], b"READY=1\nSTATUS=isolation: full\n");
    let client = |args: &[&str]| {
        run_with_input(anvil_at(ANVIL.as_ref(), home.path()).args(["--socket", "held"]).args(args), "print(1)")
    };
    assert_eq!((client(&["run", "-"]).stdout.as_str(), client(&["stop"]).code), ("1\n", Some(0)));
    assert!(wait_for_exit(daemon).code == Some(0) && home.path().join("held").exists());
}

#[test]
fn each_launchd_job_names_the_socket_that_the_daemon_asks_for() {
    let check = "import plistlib, sys\nfor path in sys.argv[1:]: print(oct(plistlib.load(open(path, 'rb'))['Sockets']['Listener']['SockPathMode']))";
    let plists = ["system", "user"].map(|scope| in_checkout(&format!("launchd/anvil.{scope}.plist")));
    assert_eq!(run_ok(Command::new(tools::python()).args(["-c", check]).args(plists)), "0o666\n0o600\n");
}

#[test]
fn a_shared_daemon_offers_processes_only_to_the_callers_that_the_operator_lists() {
    if !is_root_or_skip() {
        return;
    }
    let daemon = shared_daemon("");
    let exec = |uid, profile| call(&daemon, uid, &["exec", "--profile", profile, "--", "echo", "ran"], "");
    exec(ANN, "workbench").assert_exit(5, &format!("does not list uid {ANN}"));
    assert_eq!(exec(0, "workbench").stdout, "ran\n");
    write(daemon.path("config/anvil/profiles/workbench.toml"), format!("preload = []\ncallers = ['{ANN}']"));
    write(daemon.path("config/anvil/profiles/own.toml"), "preload = []\nprocesses.allow = true");
    run_ok(&mut daemon.anvil(&["reload"]));
    assert_eq!(exec(ANN, "workbench").stdout, "ran\n");
    exec(BOB, "workbench").assert_exit(5, "does not list");
    exec(ANN, "own").assert_exit(5, "does not list");
}
