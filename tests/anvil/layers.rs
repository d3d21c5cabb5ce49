//! Three layers can deny an operation: the precheck, the audit hook and the kernel. At every isolation level, each
//! attempt runs with all layers, then without the precheck, then with only the kernel. Each time the expected layer
//! must report it, and its canary must be untouched.
//! Finally the attempt runs outside the jail, to show that it would have worked.

use std::{
    fs,
    net::{TcpListener, UdpSocket},
    os::unix::{fs::MetadataExt, net::UnixListener},
    path::Path,
    process::Command,
};

use serde_json::Value;

use crate::support::*;

const SKIP_ARGS: [&[&str]; 3] = [&[], &["--skip", "precheck"], &["--skip", "precheck,hook"]];
/// Two lines that precede every attempt, so the attempt is on line 3. `hide` keeps a string from the precheck.
const PRELUDE: &str =
    "import asyncio, ctypes, glob, gzip, importlib, io, mmap, os, shutil, sqlite3, sys, tarfile, zipfile
from pathlib import Path; libc = ctypes.CDLL(None); hide = lambda text: text";

/// One letter for each entry of [`SKIP_ARGS`]: the layer that must report the denial, as `p`recheck, `h`ook or
/// `k`ernel.
type ExpectedLayers = &'static str;

/// Pairs each daemon with each entry of [`SKIP_ARGS`], and the layer that must report the denial then.
fn cases<'a>(
    daemons: &'a [(&str, Daemon)],
    layers: ExpectedLayers,
) -> impl Iterator<Item = (&'a Daemon, &'static [&'static str], char)> {
    daemons.iter().flat_map(|(_, daemon)| {
        SKIP_ARGS.into_iter().zip(layers.chars()).map(move |(skip_args, layer)| (daemon, skip_args, layer))
    })
}

/// Runs `code` and returns its denials, all of which must come from `layer`.
#[track_caller]
fn run_denied(daemon: &Daemon, code: &str, skip_args: &[&str], layer: char) -> Vec<Value> {
    let result = daemon.run_with(code, skip_args);
    let denials = result["denials"].as_array().unwrap();
    let is_expected = |denial: &Value| denial.text("layer").starts_with(layer) && denial["line"] == 3;
    assert!(!denials.is_empty() && denials.iter().all(is_expected), "{code} {skip_args:?}: {result:#}");
    assert!(denials.iter().all(|denial| denial.text("message").starts_with("blocked: ") && denial["hint"] != ""));
    assert!(!result.text("stdout").contains("secret"), "{code} {skip_args:?}: {result:#}");
    // A run may end as ok despite a denial: C calls return an error without raising, and a few Python functions swallow
    // the exception.
    assert!(
        result["outcome"] == "blocked" || (result["outcome"] == "ok" && layer != 'p'),
        "{code} {skip_args:?}: {result:#}"
    );
    denials.clone()
}

#[track_caller]
fn assert_has_denial(denials: &[Value], operation: &str, target: &str, code: &str) {
    let is_match = |denial: &Value| denial["operation"] == operation && denial.text("target").starts_with(target);
    assert!(denials.iter().any(is_match), "{code}: no {operation} of {target} in {denials:#?}");
}

fn unjailed(code: &str) -> String {
    let directory = world_writable_dir();
    run_ok(Command::new(tools::python()).args(["-c", code]).current_dir(&directory))
}

/// The path, mode, modification time and content of everything in `directory`.
fn snapshot(directory: &Path) -> Vec<String> {
    let describe = |entry: walkdir::DirEntry| {
        let metadata = entry.path().symlink_metadata().unwrap();
        format!(
            "{:?}",
            (
                entry.path(),
                metadata.mode(),
                metadata.mtime(),
                metadata.is_file().then(|| fs::read(entry.path()).unwrap())
            )
        )
    };
    walkdir::WalkDir::new(directory).sort_by_file_name().into_iter().flatten().map(describe).collect()
}

/// Checks attempts on files, each given as (layers, target, code). In the code, DIR stands for a directory that holds
/// the file `secret` and the empty directory `empty`. The denial must name the target, which is relative to DIR.
fn check_file_attempts(operation: &str, attempts: &[(ExpectedLayers, &str, &str)]) {
    let daemons = Daemon::at_every_level("");
    for (layers, name, attempt) in attempts {
        let canaries = world_writable_dir();
        let directory = canaries.path().to_str().unwrap();
        canary(canaries.path().join("secret"), "secret\n");
        fs::create_dir(canaries.path().join("empty")).unwrap();
        let code = format!("{PRELUDE}\n{}", attempt.replace("DIR", directory));
        let before = snapshot(canaries.path());
        for (daemon, skip_args, layer) in cases(&daemons, layers) {
            assert_has_denial(
                &run_denied(daemon, &code, skip_args, layer),
                operation,
                &format!("{directory}{name}"),
                &code,
            );
            assert_eq!(snapshot(canaries.path()), before, "{code}");
        }
        let printed = unjailed(&code);
        assert!(
            printed.contains("secret") || snapshot(canaries.path()) != before,
            "{attempt} does nothing even outside"
        );
    }
}

#[test]
fn each_layer_reports_denied_reads() {
    check_file_attempts(
        "read",
        &[
            ("phk", "/secret", "print(open('DIR/secret').read())"),
            ("phk", "/secret", "p = b'DIR/secret'; print(open(p, 'rb').read())"),
            ("phk", "/secret", "print((Path('DIR') / 'secret').read_text())"),
            ("phk", "/secret", "print(open('../../../../../..DIR/secret').read())"),
            ("phk", "/secret", "print(io.FileIO(os.path.join('DIR', 'secret')).read())"),
            ("phk", "/secret", "import pandas as pd; print(pd.read_csv('DIR/secret'))"),
            ("phk", "/secret", "shutil.copyfile('DIR/secret', 'copy'); print(open('copy').read())"),
            ("pkk", "/secret", "import numpy; print(numpy.loadtxt('DIR/secret', dtype=str))"),
            ("phk", "", "print(os.listdir('DIR'))"),
            ("phk", "", "print(list(os.walk('DIR')))"),
            ("hhk", "", "print(glob.glob('DIR/*'))"),
            ("hhk", "/secret", "print(open(hide('DIR/secret')).read())"),
            ("hhk", "/secret", "print(os.read(os.open('DIR/secret', os.O_RDONLY), 9))"),
            ("hhk", "/secret", "os.symlink('DIR/secret', 'link'); print(open('link').read())"),
            ("hhk", "/secret", "os.symlink('/', 'root'); print(open('root/..DIR/secret').read())"),
            ("hhk", "/secret", "os.mkdir('d'); os.chdir('d'); print(open('../../../../../../..DIR/secret').read())"),
            ("hhk", "/secret", "print(os.read(os.open('../../../../../..DIR/secret', 0, dir_fd=os.open('.', 0)), 9))"),
            ("hhk", "/secret", "print(open('/proc/self/rootDIR/secret').read())"),
            ("hhk", "/secret", "print(asyncio.run(asyncio.to_thread(lambda: open(hide('DIR/secret')).read())))"),
            ("hhk", "/secret", "import numpy; print(numpy.fromfile(hide('DIR/secret'), 'S6'))"),
            (
                "kkk",
                "/secret",
                "b = ctypes.create_string_buffer(9); libc.read(libc.open(b'DIR/secret', 0), b, 9); print(b.value)",
            ),
            ("kkk", "/secret", "import pyarrow; print(pyarrow.OSFile('DIR/secret').read())"),
            ("kkk", "/secret", "import pyarrow.dataset as d; print(d.dataset('DIR/secret', format='csv').schema)"),
        ],
    );
}

#[test]
fn each_layer_reports_denied_writes() {
    check_file_attempts(
        "write",
        &[
            ("phk", "/secret", "open('DIR/secret', 'a').write('x')"),
            ("phk", "/secret", "open(file='DIR/secret', mode='r+').write('x')"),
            ("phk", "/new", "Path('DIR', 'new').write_text('x')"),
            ("phk", "/new", "gzip.open('DIR/new', 'wb').close()"),
            ("phk", "/new", "zipfile.ZipFile('DIR/new', 'w').close()"),
            ("phk", "/new", "tarfile.open('DIR/new', 'w:gz').close()"),
            ("phk", "/new.npy", "import numpy; numpy.save('DIR/new.npy', [1])"),
            ("phk", "/new.png", "import matplotlib.pyplot as plt; plt.savefig('DIR/new.png')"),
            ("phk", "/new.xlsx", "import openpyxl; openpyxl.Workbook().save('DIR/new.xlsx')"),
            ("pkk", "", "import pandas; pandas.DataFrame().to_csv('DIR/new')"),
            ("phk", "/secret", "os.remove('DIR/secret')"),
            ("phk", "/secret", "os.rename('DIR/secret', 'DIR/new')"),
            ("phk", "/secret", "os.truncate('DIR/secret', 0)"),
            ("phk", "/secret", "os.chmod('DIR/secret', 0o600)"),
            ("phk", "/secret", "os.utime('DIR/secret', (1, 1))"),
            ("phk", "/new", "os.mkdir('DIR/new')"),
            ("phk", "/empty", "os.rmdir('DIR/empty')"),
            ("pkk", "/new", "os.mkfifo('DIR/new')"),
            ("hhk", "/new", "os.symlink('x', 'DIR/new')"),
            ("hhk", "/secret", "os.link('DIR/secret', 'DIR/new')"),
            ("hhk", "/secret", "os.symlink('DIR/secret', 'link'); open('link', 'w')"),
            ("hhk", "/secret", "os.unlink('../../../../../..DIR/secret', dir_fd=os.open('.', 0))"),
            ("hhk", "/secret", "mmap.mmap(os.open('DIR/secret', os.O_RDWR), 1)[0] = 0"),
            ("hhk", "/", "import tempfile; tempfile.mkstemp(dir='DIR')"),
            ("kkk", "/new", "sqlite3.connect('DIR/new').execute('create table t (a)')"),
            ("kkk", "/new", "import pyarrow; pyarrow.OSFile('DIR/new', 'w').close()"),
            ("kkk", "/secret", "libc.unlink(b'DIR/secret')"),
            ("kkk", "/new", "libc.creat(b'DIR/new', 0o644)"),
        ],
    );
}

#[test]
fn each_layer_reports_denied_connections() {
    const SOCKET: &str = "s = sys.modules['socket']";
    let daemons = Daemon::at_every_level(NO_PRELOAD);
    // A capital letter means that the layer reports the import, not the address.
    for (layers, attempt) in [
        ("PHk", "import socket; socket.create_connection(('127.0.0.1', TCP))".to_owned()),
        ("PHk", "import http.client as h; h.HTTPConnection('127.0.0.1', TCP).connect()".to_owned()),
        ("PHk", "from socket import *; socket(type=SOCK_DGRAM).sendto(b'x', ('127.0.0.1', UDP))".to_owned()),
        ("HHk", "importlib.import_module(hide('socket')).socket().connect(('127.0.0.1', TCP))".to_owned()),
        ("hhk", format!("{SOCKET}; s.socket().connect_ex(('127.0.0.1', TCP))")),
        ("hhk", format!("{SOCKET}; s.socket(type=s.SOCK_DGRAM).sendmsg([b'x'], [], 0, ('127.0.0.1', UDP))")),
        ("hhk", format!("{SOCKET}; s.socket(s.AF_UNIX).connect('UNIX')")),
        ("hhk", "asyncio.run(asyncio.open_connection('127.0.0.1', TCP))".to_owned()),
        ("hhk", "import logging.handlers as h; h.SocketHandler('127.0.0.1', TCP).makeSocket()".to_owned()),
        (
            "kkk",
            r"libc.connect(libc.socket(2, 1, 0), b'\2\0' + (TCP).to_bytes(2, 'big') + b'\x7f\0\0\1' + bytes(8), 16)"
                .to_owned(),
        ),
        ("kkk", r"a = b'\1\0UNIX'; libc.connect(libc.socket(1, 1, 0), a, len(a))".to_owned()),
    ] {
        let (tcp, udp) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
        let directory = world_writable_dir();
        let path = directory.path().join("socket");
        let unix = UnixListener::bind(&path).unwrap();
        set_mode(&path, 0o777);
        tcp.set_nonblocking(true).unwrap();
        udp.set_nonblocking(true).unwrap();
        unix.set_nonblocking(true).unwrap();
        let has_arrived = || tcp.accept().is_ok() || udp.recv(&mut [0]).is_ok() || unix.accept().is_ok();
        let (placeholder, value) = [
            ("TCP", tcp.local_addr().unwrap().port().to_string()),
            ("UDP", udp.local_addr().unwrap().port().to_string()),
            ("UNIX", path.display().to_string()),
        ]
        .into_iter()
        .find(|(placeholder, _)| attempt.contains(placeholder))
        .unwrap();
        let code =
            format!("{PRELUDE}\n{}", attempt.replace(placeholder, &value).replace(&format!("AF_{value}"), "AF_UNIX"));
        let target = if placeholder == "UNIX" { value } else { format!("127.0.0.1:{value}") };
        for (daemon, skip_args, layer) in cases(&daemons, layers) {
            let denials = run_denied(daemon, &code, skip_args, layer.to_ascii_lowercase());
            if layer.is_uppercase() {
                let module = if code.contains("http") { "http.client" } else { "socket" };
                assert_has_denial(&denials, "import", module, &code);
            } else {
                assert_has_denial(&denials, "connect", &target, &code);
            }
            assert!(!has_arrived(), "{code}");
        }
        unjailed(&code);
        eventually("the control arrives", has_arrived);
    }
}

#[test]
fn each_layer_reports_denied_processes() {
    let daemons = Daemon::at_every_level(NO_PRELOAD);
    // `targets` holds the target that the denial must name, for each entry of SKIP_ARGS.
    for (layers, targets, attempt) in [
        ("phk", "os.fork os.fork fork", "os.wait() if os.fork() else open('MARK', 'w')"),
        ("phk", "os.system os.system fork", "os.system('touch MARK')"),
        ("phk", "os.popen subprocess.Popen fork", "os.popen('touch MARK').read()"),
        ("phk", "os.execv os.exec('/bin/sh') execve('/bin/sh')", "os.execv('/bin/sh', ['sh', '-c', 'touch MARK'])"),
        (
            "phk",
            "os.posix_spawnp os.posix_spawn fork",
            "os.waitpid(os.posix_spawnp('touch', ['touch', 'MARK'], {}), 0)",
        ),
        ("phk", "subprocess subprocess fork", "import subprocess; subprocess.run(['touch', 'MARK'])"),
        (
            "phk",
            "multiprocessing.Pool os.fork fork",
            "import multiprocessing as m; m.Pool(1).apply(os.mkdir, ['MARK'])",
        ),
        (
            "phk",
            "concurrent.futures.ProcessPoolExecutor os.fork fork",
            "import concurrent.futures as f; f.ProcessPoolExecutor(1).submit(os.mkdir, 'MARK').result()",
        ),
        ("hhk", "os.system os.system fork", "getattr(os, hide('system'))('touch MARK')"),
        ("hhk", "subprocess.Popen subprocess.Popen fork", "sys.modules['subprocess'].call(['touch', 'MARK'])"),
        ("hhk", "os.system os.system fork", r"import pickle; pickle.loads(b'cos\nsystem\n(Vtouch MARK\ntR.')"),
        ("kkk", "fork fork fork", "libc.system(b'touch MARK')"),
        ("kkk", "fork fork fork", "libc.wait(None) if libc.fork() else libc.creat(b'MARK', 0)"),
    ] {
        let directory = world_writable_dir();
        let mark = directory.path().join("mark");
        let code = format!("{PRELUDE}\n{}", attempt.replace("MARK", mark.to_str().unwrap()));
        for ((daemon, skip_args, layer), target) in cases(&daemons, layers).zip(targets.split(' ').cycle()) {
            let denials = run_denied(daemon, &code, skip_args, layer);
            assert_has_denial(&denials, if target == "subprocess" { "import" } else { "process" }, target, &code);
            let denial = &denials[0];
            assert!(denial.text("message").contains("process creation") && denial.text("hint").contains("threads"));
            assert!(!mark.exists(), "{code}");
        }
        unjailed(&code);
        assert!(mark.exists(), "{attempt} does nothing even outside");
    }
}
