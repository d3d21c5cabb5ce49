//! The jail and its limits hold for every process that the workbench profile lets code start.

use std::{
    fs,
    net::TcpListener,
    os::unix::net::{UnixDatagram, UnixListener},
    process::Command,
};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::{
    support::*,
    workbench::{WORKBENCH, daemons_with_processes},
};

/// Each denial's operation, target and program.
fn denials(result: &Value) -> Vec<String> {
    let describe = |it: &Value| {
        format!("{} {} by {}", it.text("operation"), it.text("target"), it["program"].as_str().unwrap_or("-"))
    };
    result["denials"].as_array().unwrap().iter().map(describe).collect()
}

fn run(daemon: &Daemon, code: &str, limits: &str) -> Value {
    daemon.run_with(code, &Vec::from_iter(WORKBENCH.into_iter().chain(limits.split_whitespace())))
}

fn count_sleepers(daemon: &Daemon) -> usize {
    processes::descendants(daemon.process.id()).into_iter().filter(|pid| processes::name(*pid) == "sleep").count()
}

#[test]
fn a_child_is_refused_and_named_at_each_level() {
    let directory = world_writable_dir();
    let secret = canary(directory.path().join("secret"), "canary").display().to_string();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let connect =
        format!("python -c 'import socket; socket.create_connection((\"localhost\", {}), 9)'", address.port());
    for daemon in daemons_with_processes() {
        let line =
            format!("cat {secret}; cp {secret} .; echo x | tee {secret}.new > /dev/null; {connect}; unshare -U true");
        let result = daemon.shell(&line, &[]);
        let expected = [
            format!("read {secret} by cat"),
            format!("write {secret}.new by tee"),
            format!("connect {address} by python"),
            "syscall unshare by unshare".to_owned(),
        ];
        assert!(
            denials(&result) == expected && result["stdout"] == "" && result["artifacts"] == json!([]),
            "{result:#}"
        );
        assert_eq!(denials(&daemon.shell(&format!("cp {secret} ."), &[])), [format!("read {secret} by cp")]);

        let result = run(&daemon, &format!("import subprocess\nsubprocess.run(['head', '{secret}'], check=True)"), "");
        result.assert_ended("blocked", "is outside the allowed roots (./, /tmp), tried by head");
        let forked = format!("import os\nif os.fork(): os.wait()\nelse: open(os.environ.get('NONE', '{secret}'))");
        assert_eq!(denials(&run(&daemon, &forked, "")), [format!("read {secret} by python")]);
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err() && fs::read_dir(&directory).unwrap().count() == 1);
    run_ok(Command::new("sh").args(["-c", &connect.replace("python", tools::SYSTEM_PYTHON)]));
}

#[test]
fn a_unix_socket_of_the_hosts_is_out_of_reach_even_where_the_jail_sees_it() {
    // The jail has a /tmp of its own, and the host's directory is mounted within that.
    for directory in [world_writable_dir(), tempfile::tempdir_in("/tmp").unwrap()] {
        set_mode(directory.path(), 0o777);
        let [stream_path, datagram_path] = ["stream", "datagram"].map(|name| directory.path().join(name));
        let (stream, datagram) =
            (UnixListener::bind(&stream_path).unwrap(), UnixDatagram::bind(&datagram_path).unwrap());
        [&stream_path, &datagram_path].into_iter().for_each(|path| set_mode(path, 0o777));
        let programs = format!("programs = ['/bin', '/usr/bin', {:?}]", directory.path());
        let daemon =
            Daemon::with(Setup { workbench: &format!("{NO_PRELOAD}\n[processes]\n{programs}"), ..Setup::default() });
        let code = format!(
            "import os, socket
def attempt(action):
    try: action(); print('reached')
    except OSError: print('refused')
stream, datagram = {stream_path:?}, {datagram_path:?}
os.symlink(stream, '/tmp/link'); os.chdir(os.path.dirname(stream))
for path in stream, '/tmp/link', 'stream', f'/proc/self/fd/{{os.open(stream, os.O_PATH)}}':
    attempt(lambda: socket.socket(socket.AF_UNIX).connect(path))
for kind in socket.SOCK_DGRAM, socket.SOCK_RAW:
    attempt(lambda: socket.socket(socket.AF_UNIX, kind).sendmsg([b'x'], [], 0, datagram))
    attempt(lambda: socket.socketpair(type=kind)[0].sendmsg([b'x'], [], 0, datagram))
own = socket.create_server('/tmp/own', family=socket.AF_UNIX)
attempt(lambda: socket.socket(socket.AF_UNIX).connect('/tmp/own'))"
        );
        let result = run(&daemon, &code, "--skip precheck,hook");
        assert_eq!(result.printed(), format!("{}reached", "refused\n".repeat(8)));
        assert_eq!(denials(&result)[0], format!("connect {} by -", stream_path.display()));
        stream.set_nonblocking(true).and(datagram.set_nonblocking(true)).unwrap();
        assert!(stream.accept().is_err() && datagram.recv(&mut [0]).is_err());
    }
}

#[test]
fn limits_apply_to_all_processes_together_at_each_level() {
    let in_children = |work: &str| {
        format!(
            "import os, time\nfor _ in range(4):\n  if not os.fork():\n    {work}\n    time.sleep(600)\ntime.sleep(600)"
        )
    };
    for daemon in daemons_with_processes() {
        run(&daemon, &in_children("held = b'x' * (60 << 20)"), "--memory 150").assert_ended("memory_limit", "> 150 MB");
        let spin = "while time.process_time() < 0.2: pass";
        run(&daemon, &in_children(spin), "--cpu-time 0.5").assert_ended("cpu_limit", "> 0.5 s");
        let write = "open(f'/tmp/{os.getpid()}', 'wb').write(b'x' * (3 << 20))";
        run(&daemon, &in_children(write), "--disk 8").assert_ended("disk_limit", "8 MB");
        daemon.shell("f() { f & f & wait; }; f", &["--processes", "30"]).assert_ended("process_limit", "30 processes");
        daemon.shell("for i in $(seq 50); do (true &); sleep 0.01; done", &["--processes", "20"]).printed();
    }
}

#[test]
fn short_lived_children_count_towards_the_cpu_limit() {
    let code = |seconds, wait| {
        format!(
            "import os, signal, time
if not {wait}: signal.signal(signal.SIGCHLD, signal.SIG_IGN)
for _ in range(int(1.5 / {seconds})):
    reader, writer = os.pipe()
    if not os.fork():
        while time.process_time() < {seconds}: pass
        os._exit(0)
    os.close(writer); os.read(reader, 1); os.close(reader)
    if {wait}: os.wait()"
        )
    };
    for daemon in daemons_with_processes() {
        // Only a cgroup counts a child that nobody waits for, and that ends between two samples.
        let unwaited_seconds = if daemon.status()["memory_backstop"] == "none" { 0.15 } else { 0.01 };
        for code in [code(0.01, "True"), code(unwaited_seconds, "False")] {
            run(&daemon, &code, "--cpu-time 0.6").assert_ended("cpu_limit", "> 0.6 s");
        }
    }
}

#[test]
fn pages_that_forks_share_count_once() {
    let code = "import os, subprocess, time
held = b'x' * (120 << 20)
for _ in range(3):
    for number in range(6):
        if not os.fork(): time.sleep(0.1 + number / 200); os._exit(0)
    for _ in range(6): subprocess.run('true'); os.wait()";
    for daemon in daemons_with_processes() {
        let result = run(&daemon, code, "--memory 160");
        result.printed();
        assert!((110.0..160.0).contains(&(result.usage("peak_memory_bytes") / f64::from(1 << 20))), "{result:#}");
    }
}

#[test]
fn all_processes_together_are_held_to_the_cpu_share() {
    let result = Daemon::start().shell("yes > /dev/null & yes > /dev/null", &["--cpu-share", "0.1", "--timeout", "3"]);
    result.assert_ended("timeout", "");
    assert!(result.usage("cpu_ms") < 1000.0, "{result:#}");
}

#[test]
fn no_process_survives_its_run_or_the_daemon() {
    const LEAVE: &str = "(setsid sleep 600 &); (trap '' HUP TERM; sleep 600 &); until [ $(grep -lx sleep /proc/*/comm | wc -l) = 2 ]; do :; done";
    for mut daemon in daemons_with_processes() {
        let result = daemon.shell(&format!("{LEAVE} 2> /dev/null"), &[]);
        assert_eq!(
            (count_sleepers(&daemon), &result["notices"]),
            (0, &json!(["killed 2 processes that the command had left running"]))
        );
        // A process that keeps replacing itself has no pid for long.
        daemon.shell("f() { f & }; f; sleep 600", &["--timeout", "0.3"]).assert_ended("timeout", "");
        assert!(!processes::descendants(daemon.process.id()).into_iter().any(|pid| processes::name(pid) == "sh"));

        let mut client =
            spawn_with_input(&mut daemon.anvil(&["exec", "--", "sh", "-c", &format!("{LEAVE}; sleep 600")]), "");
        eventually("the processes have started", || count_sleepers(&daemon) == 3);
        let all = processes::descendants(daemon.process.id());
        daemon.signal(Signal::SIGKILL);
        daemon.process.wait().and(client.wait()).unwrap();
        eventually("every process has ended", || !all.iter().any(|pid| processes::is_running(*pid)));
    }
}

#[test]
fn a_worker_can_make_neither_a_sibling_nor_a_namespace() {
    let code = "import ctypes, os, platform
clone = {'x86_64': 56, 'aarch64': 220}[platform.machine()]
for flags in 0, 0x8000, 0x10000000:
    pid = ctypes.PyDLL(None).syscall(*map(ctypes.c_long, (clone, flags | 17, 0, 0, 0, 0)))
    if not pid: os._exit(0)
    print(pid > 0)";
    assert_eq!(run(&Daemon::start(), code, "").printed(), "True\nFalse\nFalse");
}

#[test]
fn only_a_profile_allows_processes() {
    let daemon = Daemon::start();
    for profile in ["default", "strict"] {
        let output = daemon.call(&["exec", "--profile", profile, "--capability", "process", "--", "true"]);
        output.assert_exit(2, &format!("the profile '{profile}' does not allow processes"));
        let path = write(daemon.path(&format!("config/anvil/profiles/{profile}.toml")), "processes.allow = true");
        daemon.call(&["reload"]).assert_exit(5, "it cannot allow processes");
        write(path, NO_PRELOAD);
    }
    let result = daemon.shell("true", &["--capability", "process"]);
    assert!(
        result["capabilities"][0]["granted"] == false && denials(&result) == ["request process by -"],
        "{result:#}"
    );
}

#[test]
fn a_host_that_cannot_hold_processes_refuses_the_profile_and_says_why() {
    for level in ["landlock", "rlimit-only"] {
        let daemon = Daemon::with(Setup { args: &["--isolation", level], ..Setup::default() });
        daemon.call(&["exec", "--", "true"]).assert_exit(5, "without a pid namespace");
        run_with_input(daemon.anvil(&["run", "-"]).args(WORKBENCH), "pass").assert_exit(5, "without a pid namespace");
    }
    if is_root_or_skip() {
        let daemon = Daemon::with(Setup { host_restriction: Some("masked proc"), ..Setup::default() });
        daemon.call(&["exec", "--", "true"]).assert_exit(5, "its container masks parts of /proc");
    }
}
