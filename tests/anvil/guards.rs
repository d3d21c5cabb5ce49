//! What the kernel stops, at every isolation level. Each test also runs its attempt outside the jail as a control, to
//! show that the attempt would work. Every target is one that the test created.

use std::{
    fs,
    io::ErrorKind,
    net::{TcpListener, UdpSocket},
    os::unix::{
        fs::MetadataExt,
        net::{UnixDatagram, UnixListener},
        process::CommandExt,
    },
    path::Path,
    process::Command,
};

use crate::support::*;

/// Runs `code` outside any jail, where it must succeed, and returns its stdout.
#[track_caller]
fn control(code: &str) -> String {
    run_ok(Command::new(tools::python()).args(["-c", code]))
}

/// Asserts that the kernel layer blocked the run, and that the script saw the exception `error`.
#[track_caller]
fn assert_refused(result: &serde_json::Value, error: &str) {
    let has_denial = result["outcome"] == "blocked" && result["denials"][0]["layer"] == "kernel";
    assert!(has_denial && result.text("stderr").contains(error), "not {error}: {result:#}");
}

fn daemons_at_every_level() -> Vec<(&'static str, Daemon)> {
    Daemon::at_every_level(NO_PRELOAD)
}

/// The exception that a refused file operation raises. With namespaces, the jail's mounts refuse it first, with
/// `mount_error`. Without them, Landlock or the daemon's system call handler refuses it with EACCES.
fn expected_error<'a>(level: &str, mount_error: &'a str) -> &'a str {
    if level == "landlock" { "PermissionError: [Errno 13]" } else { mount_error }
}

#[test]
fn a_host_file_cannot_be_read() {
    for (level, daemon) in daemons_at_every_level() {
        let path = canary(daemon.path("canary"), "secret");
        for route in ["{}", "../..{}", "/proc/self/root{}", "/proc/self/cwd/../..{}"] {
            let code = format!(
                "import os; os.chdir('/'); print(open({:?}).read())",
                route.replace("{}", path.to_str().unwrap())
            );
            assert_eq!(control(&code), "secret\n");
            let result = daemon.run_kernel_only(&code);
            assert_refused(&result, expected_error(level, "FileNotFoundError"));
            assert_eq!(result["stdout"], "");
        }
        let check_exists = format!("import os; print(os.path.exists({path:?}), os.access({path:?}, os.R_OK))");
        assert_eq!(
            (control(&check_exists).trim(), daemon.run_kernel_only(&check_exists).printed()),
            ("True True", "False False")
        );
    }
}

#[test]
fn a_host_file_cannot_be_written_even_where_it_can_be_read() {
    let shared = world_writable_dir();
    let profile = format!("preload = []\n[files]\nread_only = ['/usr/lib', '/lib', '/lib64', {:?}]", shared.path());
    let daemons = Daemon::at_every_level(&profile);
    let state = |path: &Path| {
        let names: Vec<_> = fs::read_dir(shared.path()).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        let metadata = path.metadata().ok().map(|metadata| (metadata.mode(), metadata.mtime(), metadata.ctime_nsec()));
        (fs::read(path).ok(), metadata, names)
    };
    for attempt in [
        "open(p, 'a').write('x')",
        "os.truncate(p, 0)",
        "os.open(p, os.O_RDONLY | os.O_TRUNC)",
        "os.remove(p)",
        "os.chmod(p, 0o600)",
        "os.chmod(os.open(p, 0), 0o600)",
        "os.chmod(f'/proc/self/fd/{os.open(p, os.O_PATH)}', 0o600)",
        "os.symlink(p, 'link'); os.chmod('link', 0o600)",
        "os.link(p, 'link'); os.chmod('link', 0o600)",
        "os.chown(p, -1, os.getgid())",
        "os.utime(p, (1, 1))",
        "os.utime(os.open(p, 0), (1, 1))",
        "os.setxattr(p, 'user.a', b'x')",
        "os.rename(p, p + '2')",
        "open(p + '3', 'w')",
    ] {
        let path = canary(shared.path().join("canary"), "secret");
        let code = format!("import os; p = {path:?}; print(open(p).read()); {attempt}");
        let before = state(&path);
        // These attempts produce no denial: they fail before the path is checked, or they name no path.
        let has_denial = !["O_TRUNC", "os.open(p", "os.link", "xattr"].iter().any(|other| attempt.contains(other));
        for (level, daemon) in &daemons {
            let result = daemon.run_kernel_only(&code);
            assert!(result["outcome"] != "ok" && result["stdout"] == "secret\n", "{attempt}: {result:#}");
            assert_eq!(state(&path), before, "{attempt} on {level}");
            if has_denial {
                assert_refused(&result, expected_error(level, "Read-only file system"));
            }
        }
        let elsewhere = world_writable_dir();
        run_ok(Command::new(tools::python()).args(["-c", &code]).current_dir(&elsewhere));
        assert_ne!(state(&path), before, "{attempt} does nothing even outside");
    }
}

#[test]
fn swapping_a_path_while_the_daemon_checks_it_changes_nothing_outside() {
    for (_, daemon) in daemons_at_every_level() {
        let path = canary(daemon.path("canary"), "secret");
        let code = format!(
            "import ctypes, os, threading\nlibc, name = ctypes.CDLL(None), ctypes.create_string_buffer(b'own', 200)\nopen('own', 'w')\n\
             def switch():\n  while True:\n    for name.value in (b{path:?}, b'own'): libc.sched_yield()\n\
             threading.Thread(target=switch, daemon=True).start()\n\
             print(sorted({{libc.chmod(name, 0o600) for _ in range(3000)}}))"
        );
        assert_eq!(daemon.run_kernel_only(&code).printed(), "[-1, 0]");
        assert_eq!(path.metadata().unwrap().mode() & 0o777, 0o666);
    }
}

#[test]
fn the_daemon_renames_and_links_only_among_the_jails_writable_directories() {
    // Below /tmp, so that with namespaces it is mounted inside one of those directories.
    let shared = tempfile::tempdir_in("/tmp").unwrap();
    set_mode(shared.path(), 0o777);
    let read_only = format!("['/usr/lib', '/lib', '/lib64', {:?}]", shared.path());
    let daemons = Daemon::at_every_level(&format!("preload = []\n[files]\nwritable = 'out'\nread_only = {read_only}"));
    for attempt in [
        "os.rename(own, p)",
        "os.rename(p, own)",
        "os.link(p, 'out/new')",
        "os.link(own, p + '2')",
        "os.symlink(os.path.dirname(p), 'out/d'); os.rename(own, 'out/d/canary')",
        "os.symlink(p, own + '2'); os.link(own + '2', 'out/new', src_dir_fd=os.open('.', 0), follow_symlinks=True)",
        "os.rename(own, 'in.txt')",
        "os.rename(own, 'out/../new')",
        "os.link('in.txt', own + '2')",
        "os.rename('out', own + '2')",
    ] {
        let path = canary(shared.path().join("canary"), "secret");
        let code = format!("import os, tempfile; p = {path:?}; own = tempfile.mkstemp()[1]\n{attempt}");
        for (level, daemon) in &daemons {
            write(daemon.path("in.txt"), "data");
            let result = daemon.run_with(&code, &["in.txt", "--skip", "precheck,hook"]);
            assert!(result["outcome"] != "ok" && result.text("stderr").contains("line 2"), "{level}: {result:#}");
            assert_eq!((fs::read(&path).unwrap(), path.metadata().unwrap().nlink()), (b"secret".into(), 1));
            assert_eq!(fs::read_dir(&shared).unwrap().count(), 1, "{attempt} on {level}");
        }
        let elsewhere = tempfile::tempdir_in("/tmp").unwrap();
        write(elsewhere.path().join("work/in.txt"), "data");
        write(elsewhere.path().join("work/out/kept"), "");
        let mut unjailed = Command::new(tools::python());
        run_ok(unjailed.args(["-c", &code]).env("TMPDIR", elsewhere.path()).current_dir(elsewhere.path().join("work")));
        let _ = fs::remove_file(shared.path().join("canary2"));
    }
}

#[test]
fn swapping_a_link_while_the_daemon_renames_changes_nothing_outside() {
    for (level, daemon) in daemons_at_every_level() {
        let path = canary(daemon.path("canary"), "secret");
        let code = format!(
            "import ctypes, os, tempfile, threading\nlibc = ctypes.CDLL(None); os.mkdir('d'); os.symlink({:?}, 'l')\n\
             def swap():\n  while True: libc.renameat2(-100, b'd', -100, b'l', 2)\n\
             threading.Thread(target=swap, daemon=True).start()\nown = tempfile.mktemp().encode()\n\
             print(sorted({{open(own, 'w').close() or libc.rename(own, b'd/canary') for _ in range(1000)}}))",
            daemon.home.path()
        );
        assert_eq!(daemon.run_kernel_only(&code).printed(), "[-1, 0]", "{level}");
        assert_eq!(fs::read_to_string(path).unwrap(), "secret");
    }
}

#[test]
fn the_daemon_opens_nothing_in_proc_but_a_few_files_of_the_workers_own() {
    let mut bystander = Command::new("sleep").arg("600").spawn().unwrap();
    let code = format!(
        "import os\nfor path in '/proc/{0}/stat', '/proc/self/../{0}/status', '/proc/version', '/proc/self/stat':\n  \
         try: print(bool(open(path).read()))\n  except OSError: print(False)",
        bystander.id()
    );
    assert_eq!(control(&code), "True\n".repeat(4));
    for (level, daemon) in daemons_at_every_level() {
        assert_eq!(daemon.run_kernel_only(&code).printed(), "False\nFalse\nFalse\nTrue", "{level}");
        if level == "landlock" {
            daemon.run_kernel_only("open('/proc/self/mountinfo')").assert_ended("error", "FileNotFoundError");
        }
    }
    bystander.kill().and_then(|()| bystander.wait()).unwrap();
}

#[test]
fn landlock_holds_where_the_mounts_would_allow() {
    let code = "import os; os.listdir('/')";
    control(code);
    for (_, daemon) in daemons_at_every_level().iter().filter(|(level, _)| *level != "namespaces") {
        assert_refused(&daemon.run_kernel_only(code), "PermissionError: [Errno 13]");
    }
}

#[test]
fn a_writable_subdirectory_leaves_the_inputs_read_only() {
    for (level, daemon) in Daemon::at_every_level("preload = []\nfiles.writable = 'artifacts'") {
        write(daemon.path("in.txt"), "data");
        let run = |code: &str| daemon.run_with(code, &["in.txt", "--skip", "precheck,hook"]);
        for code in [
            "open('in.txt', 'a')",
            "open('artifacts/../new.txt', 'w')",
            "os.remove('in.txt')",
            "os.truncate('in.txt', 0)",
        ] {
            assert_refused(&run(&format!("import os; {code}")), expected_error(level, "Read-only file system"));
        }
        assert_eq!(
            run("open('artifacts/out.txt', 'w').write(open('in.txt').read())").artifact("artifacts/out.txt"),
            b"data"
        );
    }
}

#[test]
fn no_socket_reaches_the_host() {
    let daemons = daemons_at_every_level();
    let directory = world_writable_dir();
    let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (stream_path, datagram_path) = (directory.path().join("stream"), directory.path().join("datagram"));
    let (stream, datagram) = (UnixListener::bind(&stream_path).unwrap(), UnixDatagram::bind(&datagram_path).unwrap());
    set_mode(&stream_path, 0o777);
    set_mode(&datagram_path, 0o777);
    tcp.set_nonblocking(true).unwrap();
    udp.set_nonblocking(true).unwrap();
    stream.set_nonblocking(true).unwrap();
    datagram.set_nonblocking(true).unwrap();
    let (tcp_port, udp_port) = (tcp.local_addr().unwrap().port(), udp.local_addr().unwrap().port());
    let attempts: [(String, &dyn Fn() -> std::io::Result<()>); 5] = [
        (format!("socket(AF_UNIX, SOCK_DGRAM).sendmsg([b'x'], [], 0, {datagram_path:?})"), &|| {
            datagram.recv(&mut [0]).map(drop)
        }),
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
        for (_, daemon) in &daemons {
            assert_refused(&daemon.run_kernel_only(&code), "PermissionError: [Errno 1]");
            assert_eq!(arrived().unwrap_err().kind(), ErrorKind::WouldBlock);
        }
    }
}

#[test]
fn the_daemon_is_out_of_reach() {
    for (level, daemon) in daemons_at_every_level() {
        let (socket, pid) = (daemon.socket.to_str().unwrap(), daemon.process.id());
        let connect = format!("import socket; socket.socket(socket.AF_UNIX).connect({socket:?})");
        control(&connect);
        assert_eq!(daemon.run_kernel_only(&connect).field_of_each("denials", "target"), [socket]);
        for attempt in
            ["os.kill(PID, 0)", "open('/proc/PID/environ')", "resource.prlimit(PID, 0)", "os.readlink('/proc/PID/cwd')"]
        {
            let code = format!("import os, resource; {}", attempt.replace("PID", &pid.to_string()));
            let owner = daemon.socket.metadata().unwrap();
            run_ok(Command::new(tools::SYSTEM_PYTHON).args(["-c", &code]).uid(owner.uid()).gid(owner.gid()));
            assert_ne!(daemon.run_kernel_only(&code)["outcome"], "ok", "{attempt} on {level}");
        }
    }
}

#[test]
fn no_process_can_be_started() {
    for (_, daemon) in daemons_at_every_level() {
        for attempt in [
            "os.wait() if os.fork() else print('child')",
            "subprocess.run([sys.executable, '-c', child])",
            "os.waitpid(os.posix_spawn(sys.executable, [sys.executable, '-c', child], {}), 0)",
            "os.execv(sys.executable, [sys.executable, '-c', child])",
        ] {
            let code = format!("import os, subprocess, sys; child = 'print(\"child\")'; {attempt}");
            assert_eq!(control(&code), "child\n");
            let result = daemon.run_kernel_only(&code);
            assert_refused(&result, "PermissionError: [Errno 1]");
            assert_eq!(result["stdout"], "");
        }
    }
}

#[test]
fn a_system_call_outside_the_allowlist_fails_with_enosys() {
    for (_, daemon) in daemons_at_every_level() {
        for call in ["unshare(0)", "memfd_create(b'x', 0)", "personality(-1)", "inotify_init()"] {
            let code =
                format!("import ctypes; print(min(0, ctypes.CDLL(None, use_errno=True).{call}), ctypes.get_errno())");
            assert_eq!(control(&code), "0 0\n");
            assert_eq!(daemon.run_kernel_only(&code).printed(), format!("-1 {}", libc::ENOSYS));
        }
    }
}

#[test]
fn the_system_calls_that_pass_the_seccomp_listener_are_denied_after_set_up() {
    for (_, daemon) in daemons_at_every_level() {
        let send = "import socket; a, b = socket.socketpair(); a.sendmsg([b'x'], [], 0x4084)";
        let seccomp =
            format!("import ctypes; assert ctypes.CDLL(None).syscall({}, 3, 0, bytes(8)) == 0", libc::SYS_seccomp);
        for (code, error) in [(send, "PermissionError"), (&seccomp, "AssertionError")] {
            control(code);
            daemon.run_kernel_only(code).assert_ended("error", error);
        }
    }
}

#[test]
fn no_process_outside_can_be_signalled() {
    let daemons = daemons_at_every_level();
    let mut sleep = Command::new("sleep");
    if nix::unistd::Uid::effective().is_root() {
        sleep.uid(NOBODY);
    }
    for attempt in [
        "os.kill(PID, 9)",
        &format!("assert not ctypes.CDLL(None).syscall({}, PID, PID, 9)", libc::SYS_tgkill),
        "r, w = os.pipe(); fcntl.fcntl(r, fcntl.F_SETOWN, PID); fcntl.fcntl(r, fcntl.F_SETFL, os.O_ASYNC); os.write(w, b'x')",
    ] {
        let mut bystander = sleep.arg("600").spawn().unwrap();
        let code = format!("import ctypes, fcntl, os; {}", attempt.replace("PID", &bystander.id().to_string()));
        for (level, daemon) in &daemons {
            let result = daemon.run_kernel_only(&code);
            assert!(result["outcome"] != "ok" && bystander.try_wait().unwrap().is_none(), "{result:#}");
            if *level == "landlock" && !attempt.contains("F_SETOWN") {
                result.assert_ended("blocked", &format!("blocked: signal to process {}", bystander.id()));
            }
        }
        control(&code);
        assert!(!bystander.wait().unwrap().success());
    }
    for (_, daemon) in daemons {
        let template = daemon.status()["profiles"][0]["template_pid"].clone();
        daemon.run_kernel_only("import os; os.kill(0, 9)").assert_ended("crashed", "SIGKILL");
        assert_eq!(daemon.status()["profiles"][0]["template_pid"], template);
    }
}

#[test]
fn a_jail_has_no_privilege_and_inherits_nothing() {
    let result = Daemon::start().run_kernel_only(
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
    for (level, daemon) in daemons_at_every_level() {
        let directories = if level == "landlock" {
            "['.', os.environ['HOME'], tempfile.gettempdir()]"
        } else {
            "['.', '/tmp', '/dev/shm']"
        };
        let code = format!(
            "import json, os, tempfile\nprint(hasattr(json, 'mark'), *('mark' in os.listdir(place) for place in {directories}))\n\
             json.mark = [open(place + '/mark', 'w') for place in {directories}]"
        );
        for _ in 0..6 {
            assert_eq!(daemon.run_kernel_only(&code).printed(), "False False False False");
        }
    }
}

#[test]
fn a_run_cannot_read_the_files_of_a_concurrent_run() {
    for (_, daemon) in daemons_at_every_level().iter().filter(|(level, _)| *level == "landlock") {
        let code = "import os, time; open('f', 'w').write('secret'); print(os.path.abspath('f')); time.sleep(600)";
        let mut neighbour = daemon.start_run(code);
        let mut path = String::new();
        std::io::BufRead::read_line(&mut std::io::BufReader::new(neighbour.stdout.as_mut().unwrap()), &mut path)
            .unwrap();
        let code = format!("print(open({:?}).read())", path.trim());
        assert_eq!(control(&code), "secret\n");
        assert_refused(&daemon.run_kernel_only(&code), "PermissionError: [Errno 13]");
        neighbour.kill().and_then(|()| neighbour.wait()).unwrap();
    }
}

#[test]
fn junk_on_the_control_channel_harms_nothing() {
    for (_, daemon) in daemons_at_every_level() {
        for junk in [r"b'\xff' * 1000000", r"b'\0\0\0\2{}'"] {
            let code = format!(
                "import os, stat\nfor n in range(3, 99):\n  try: stat.S_ISSOCK(os.fstat(n).st_mode) and os.write(n, {junk})\n  \
             except OSError: pass\nexit(7)"
            );
            daemon.run_kernel_only(&code).assert_ended("error", "exit code 7");
        }
    }
}
