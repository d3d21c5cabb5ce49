//! What the kernel stops. Each attempt is first shown to work outside the jail, on a target that the test made.

use std::{
    fs,
    io::ErrorKind,
    net::{TcpListener, UdpSocket},
    os::unix::{
        fs::MetadataExt,
        net::{UnixDatagram, UnixListener},
    },
    path::Path,
    process::Command,
};

use crate::support::*;

/// Runs `code` with no jail.
#[track_caller]
fn control(code: &str) -> String {
    succeed(Command::new(tools::python()).args(["-c", code]))
}

/// `error` is what the kernel answered.
#[track_caller]
fn assert_refused(result: &serde_json::Value, error: &str) {
    let is_named = result["outcome"] == "blocked" && result["denials"][0]["layer"] == "kernel";
    assert!(is_named && result.text("stderr").contains(error), "not {error}: {result:#}");
}

fn canary(directory: &Path) -> std::path::PathBuf {
    let path = write(directory.join("canary"), "secret");
    set_mode(&path, 0o666);
    path
}

#[test]
fn a_host_file_cannot_be_read() {
    let daemon = Daemon::start();
    let path = canary(daemon.home.path());
    for route in ["{}", "../..{}", "/proc/self/root{}", "/proc/self/cwd/../..{}"] {
        let code =
            format!("import os; os.chdir('/'); print(open({:?}).read())", route.replace("{}", path.to_str().unwrap()));
        assert_eq!(control(&code), "secret\n");
        let result = daemon.run_unexplained(&code);
        assert_refused(&result, "FileNotFoundError");
        assert_eq!(result["stdout"], "");
    }
}

#[test]
fn a_host_file_cannot_be_written_even_where_it_can_be_read() {
    let shared = open_directory();
    let profile = format!("preload = []\n[files]\nread_only = ['/usr/lib', '/lib', '/lib64', {:?}]", shared.path());
    let daemon = Daemon::with(Setup { profile: &profile, ..Setup::default() });
    let state = |path: &Path| {
        let names: Vec<_> = fs::read_dir(shared.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        (fs::read(path).ok(), path.metadata().ok().map(|found| (found.mode(), found.mtime())), names)
    };
    for attempt in [
        "open(p, 'a').write('x')",
        "os.truncate(p, 0)",
        "os.remove(p)",
        "os.chmod(p, 0o600)",
        "os.utime(p, (1, 1))",
        "os.rename(p, p + '2')",
        "open(p + '3', 'w')",
    ] {
        let path = canary(shared.path());
        let code = format!("import os; p = {path:?}; print(open(p).read()); {attempt}");
        let before = state(&path);
        let result = daemon.run_unexplained(&code);
        assert_refused(&result, "Read-only file system");
        assert_eq!((result.text("stdout"), state(&path)), ("secret\n", before.clone()));
        control(&code);
        assert_ne!(state(&path), before, "{attempt} does nothing even outside");
    }
}

#[test]
fn landlock_holds_where_the_mounts_would_allow() {
    let code = "import os; os.listdir('/')";
    control(code);
    assert_refused(&Daemon::start().run_unexplained(code), "PermissionError: [Errno 13]");
}

#[test]
fn a_writable_subdirectory_leaves_the_inputs_read_only() {
    let daemon = Daemon::with(Setup { profile: "preload = []\nfiles.writable = 'artifacts'", ..Setup::default() });
    write(daemon.path("in.txt"), "data");
    let run = |code| daemon.run_with(code, &["in.txt", "--skip", "precheck,hook"]);
    for code in
        ["open('in.txt', 'a').write('x')", "open('artifacts/../new.txt', 'w')", "import os; os.remove('in.txt')"]
    {
        assert_refused(&run(code), "Read-only file system");
    }
    assert_eq!(
        run("open('artifacts/out.txt', 'w').write(open('in.txt').read())").artifact("artifacts/out.txt"),
        b"data"
    );
}

#[test]
fn no_socket_reaches_the_host() {
    let daemon = Daemon::start();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (stream_path, datagram_path) = (daemon.path("stream"), daemon.path("datagram"));
    let (stream, datagram) = (UnixListener::bind(&stream_path).unwrap(), UnixDatagram::bind(&datagram_path).unwrap());
    for set in [
        tcp.set_nonblocking(true),
        udp.set_nonblocking(true),
        stream.set_nonblocking(true),
        datagram.set_nonblocking(true),
    ] {
        set.unwrap();
    }
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let attempts: [(String, &dyn Fn() -> std::io::Result<()>); 4] = [
        (format!("create_connection(('127.0.0.1', {tcp_port}))"), &|| tcp.accept().map(drop)),
        (format!("socket(type=SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {udp_port}))"), &|| udp.recv(&mut [0]).map(drop)),
        (format!("socket(AF_UNIX).connect({stream_path:?})"), &|| stream.accept().map(drop)),
        (format!("socketpair(type=SOCK_DGRAM)[0].sendto(b'x', {datagram_path:?})"), &|| {
            datagram.recv(&mut [0]).map(drop)
        }),
    ];
    for (attempt, arrived) in attempts {
        let code = format!("from socket import *; {attempt}");
        control(&code);
        eventually("the control arrives", || arrived().is_ok());
        assert_refused(&daemon.run_unexplained(&code), "PermissionError: [Errno 1]");
        assert_eq!(arrived().unwrap_err().kind(), ErrorKind::WouldBlock);
    }
}

#[test]
fn no_process_can_be_started() {
    let daemon = Daemon::start();
    for attempt in [
        "os.wait() if os.fork() else print('child')",
        "subprocess.run([sys.executable, '-c', child])",
        "os.waitpid(os.posix_spawn(sys.executable, [sys.executable, '-c', child], {}), 0)",
        "os.execv(sys.executable, [sys.executable, '-c', child])",
    ] {
        let code = format!("import os, subprocess, sys; child = 'print(\"child\")'; {attempt}");
        assert_eq!(control(&code), "child\n");
        let result = daemon.run_unexplained(&code);
        assert_refused(&result, "PermissionError: [Errno 1]");
        assert_eq!(result["stdout"], "");
    }
}

#[test]
fn a_call_outside_the_allowlist_fails_as_unknown() {
    let daemon = Daemon::start();
    for call in ["unshare(0)", "memfd_create(b'x', 0)", "personality(-1)", "inotify_init()"] {
        let code =
            format!("import ctypes; print(min(0, ctypes.CDLL(None, use_errno=True).{call}), ctypes.get_errno())");
        assert_eq!(control(&code), "0 0\n");
        assert_eq!(daemon.run_unexplained(&code).printed(), format!("-1 {}", libc::ENOSYS));
    }
}

#[test]
fn the_calls_that_hand_the_listener_over_are_closed_afterwards() {
    let daemon = Daemon::start();
    let send = "import socket; a, b = socket.socketpair(); a.sendmsg([b'x'], [], 0x4084)";
    let seccomp =
        format!("import ctypes; assert ctypes.CDLL(None).syscall({}, 3, 0, bytes(8)) == 0", libc::SYS_seccomp);
    for (code, error) in [(send, "PermissionError"), (&seccomp, "AssertionError")] {
        control(code);
        daemon.run_unexplained(code).assert_ended("error", error);
    }
}

#[test]
fn no_process_outside_can_be_signalled() {
    let daemon = Daemon::start();
    let mut bystander = Command::new("sleep").arg("600").spawn().unwrap();
    let code = format!("import os; os.kill({}, 9)", bystander.id());
    daemon.run_unexplained(&code).assert_ended("error", "ProcessLookupError");
    let template = daemon.status()["profiles"][0]["template_pid"].clone();
    daemon.run_unexplained("import os; os.kill(0, 9)").assert_ended("crashed", "SIGKILL");
    assert_eq!(daemon.status()["profiles"][0]["template_pid"], template);
    assert!(bystander.try_wait().unwrap().is_none());
    control(&code);
    assert!(!bystander.wait().unwrap().success());
}

#[test]
fn a_jail_has_no_privilege_and_inherits_nothing() {
    let result = Daemon::start().run_unexplained(
        r#"
import os, socket
status = dict(line.split(":\t") for line in open("/proc/self/status").read().splitlines() if ":\t" in line)
assert os.getuid() != 0 and status["NoNewPrivs"] == "1" and status["Seccomp"] == "2"
assert all(int(status[name], 16) == 0 for name in status if name.startswith("Cap"))
held = [os.readlink(path) for n in range(999) if os.path.lexists(path := f"/proc/self/fd/{n}")]
print([name.partition(":")[0] for name in held], [name for name in os.listdir("/proc") if name.isdigit()])
print(socket.gethostname(), *sorted(os.environ))
for name in ("user", "mnt", "pid", "net", "ipc", "uts"):
    print(os.readlink(f"/proc/self/ns/{name}"))
"#,
    );
    let lines: Vec<_> = result.printed().lines().collect();
    assert_eq!(lines[0], "['/dev/null', 'pipe', 'pipe', 'socket', 'pipe'] ['2']");
    let environment = "HOME JE_ARROW_MALLOC_CONF JOBLIB_MULTIPROCESSING LANG MPLBACKEND OMP_NUM_THREADS";
    assert_eq!(lines[1], format!("anvil {environment} OPENBLAS_NUM_THREADS PATH TMPDIR USER"));
    assert_eq!(lines.len(), 8);
    for namespace in &lines[2..] {
        let ours = fs::read_link(format!("/proc/self/ns/{}", namespace.split(':').next().unwrap())).unwrap();
        assert_ne!(ours.to_str().unwrap(), *namespace);
    }
}

#[test]
fn one_run_leaves_nothing_for_the_next() {
    let daemon = Daemon::start();
    let code = "import json, os\nprint(hasattr(json, 'mark'), *('mark' in os.listdir(place) for place in ['.', '/tmp', '/dev/shm']))\n\
                json.mark = [open(place + '/mark', 'w') for place in ['.', '/tmp', '/dev/shm']]";
    for _ in 0..6 {
        assert_eq!(daemon.run_unexplained(code).printed(), "False False False False");
    }
}

#[test]
fn junk_on_the_control_channel_harms_nothing() {
    let daemon = Daemon::start();
    for junk in [r"b'\xff' * 1000000", r"b'\0\0\0\2{}'"] {
        let code = format!(
            "import os, stat\nfor n in range(3, 99):\n  try: stat.S_ISSOCK(os.fstat(n).st_mode) and os.write(n, {junk})\n  \
             except OSError: pass\nexit(7)"
        );
        daemon.run_unexplained(&code).assert_ended("error", "exit code 7");
    }
}
