//! Hosts that lack some of the kernel features that the jail uses, and behaviour at the weaker isolation levels.

use std::{fs, path::Path};

use nix::sys::signal::Signal;

use crate::support::{processes::*, *};

/// An ordinary user's daemon on a simulated host.
fn restricted(host_restriction: &str) -> Setup<'_> {
    Setup { host_restriction: Some(host_restriction), uid: Some(NOBODY), ..Setup::default() }
}

fn on_landlock() -> Setup<'static> {
    Setup { args: &["--isolation", "landlock"], ..Setup::default() }
}

#[test]
fn a_refused_set_up_step_is_named_and_the_next_isolation_level_is_used() {
    if !is_root_or_skip() {
        return;
    }
    for (host_restriction, level, step) in [
        ("Docker", "landlock", "create a user namespace"),
        ("no uid map", "landlock", "deny setgroups"),
        ("no mount", "landlock", "make mounts private"),
        ("no Landlock", "namespaces", "build the Landlock ruleset"),
    ] {
        let daemon = Daemon::with(restricted(host_restriction));
        let (result, shown) = (daemon.run("print(1)"), run_ok(&mut daemon.anvil(&["status"])));
        assert_eq!((result.printed(), result.text("isolation")), ("1", level));
        assert!(shown.contains(&format!("not full: step '{step}' failed")), "{shown}");
        assert!(
            !["sysctl", "privileged", "unconfined", "disable"].iter().any(|advice| shown.contains(advice)),
            "{shown}"
        );
    }
}

#[test]
fn a_jail_starts_when_proc_cannot_be_mounted_and_a_read_only_path_is_missing() {
    if is_root_or_skip() {
        let profile = "preload = []\nfiles.read_only = ['/no/such/path', '/usr/lib', '/lib', '/lib64']";
        let daemon = Daemon::with(Setup { profile, ..restricted("masked proc") });
        assert_eq!(
            daemon
                .run_kernel_only("import os, sys; print(os.path.exists('/proc/self'), sys.stdout.isatty(), '[stack]' in open('/proc/self/maps').read())")
                .printed(),
            "False False True"
        );
        assert!(run_ok(&mut daemon.anvil(&["verify"])).contains("under the 'full' isolation"));
    }
}

#[test]
fn rlimit_only_needs_an_opt_in_and_is_flagged_in_every_result() {
    if !is_root_or_skip() {
        return;
    }
    let failure = Daemon::failed_start(restricted("nothing works"));
    for level in ["full", "namespaces", "landlock"] {
        failure.assert_exit(5, &format!("no '{level}' isolation: step"));
    }
    Daemon::failed_start(Setup { args: &["--isolation", "full"], ..restricted("Docker") })
        .assert_exit(5, "no 'full' isolation");
    let daemon = Daemon::with(Setup { config: "allow_rlimit_only = true", ..restricted("nothing works") });
    for code in ["print(1)", "import socket"] {
        run_with_input(&mut daemon.anvil(&["run", "-"]), code)
            .stderr
            .find("isolation is rlimit-only: nothing kept")
            .unwrap();
    }
    let strict = run_with_input(&mut daemon.anvil(&["run", "-", "--profile", "strict"]), "print(1)");
    strict.assert_exit(5, "needs at least the 'seatbelt' isolation, and this daemon has 'rlimit-only'");

    let forked = daemon.run_kernel_only("import os, time\nif pid := os.fork(): print(pid)\nelse: time.sleep(600)");
    eventually("the forked child has been killed with the run", || !is_running(forked.printed().parse().unwrap()));
}

#[test]
fn the_landlock_level_grants_no_network_and_a_profile_can_demand_a_stronger_level() {
    let profile = "preload = []\ncapabilities = { network = true, hosts = ['example.com'] }";
    let daemon = Daemon::with(Setup { profile, ..on_landlock() });
    let result = daemon.run_with("print(1)", &["--capability", "network"]);
    assert_eq!(result["capabilities"][0]["granted"], false);
    assert!(result["denials"][0].text("message").contains("takes a network namespace"), "{result:#}");
    let demanding = Daemon::with(Setup { profile: "preload = []\nmin_isolation = 'namespaces'", ..on_landlock() });
    assert!(demanding.run("print(1)").text("error").contains("needs at least the 'namespaces' isolation"));
}

#[test]
fn everyday_code_works_at_every_isolation_level_with_preloaded_libraries() {
    let code = r#"
import sys; assert "pandas" in sys.modules
import asyncio, getpass, multiprocessing.pool, os, pathlib, platform, shutil, signal, sqlite3, tarfile, tempfile, time, uuid, zoneinfo
import matplotlib.pyplot as plt, numpy, pandas, sklearn.cluster
sklearn.cluster.KMeans(2).fit([[1], [2], [9]]); assert "[stack]" in open("/proc/self/maps").read()
pandas.DataFrame({"a": [1]}).to_excel("t.xlsx"); pandas.read_excel("t.xlsx", engine="openpyxl").to_parquet("t.parquet")
os.utime("t.xlsx", (5, 7.5)); os.chmod("t.xlsx", 0o640); shutil.copy2("t.xlsx", "copy"); os.truncate("t.parquet", 3)
found = os.stat("copy"); assert (found.st_mtime, found.st_mode & 0o777, os.path.getsize("t.parquet")) == (7.5, 0o640, 3)
pathlib.Path("copy").touch(); assert os.stat("copy").st_mtime > 8
with tempfile.TemporaryDirectory() as scratch:
    with tarfile.open(scratch + "/t.tar", "w") as archive: archive.add("copy")
    shutil.unpack_archive(scratch + "/t.tar", scratch); shutil.move(scratch + "/copy", "moved")
with tempfile.TemporaryFile() as file: numpy.memmap(file, mode="w+", shape=9)[0] = 1; time.sleep(0.1)
with multiprocessing.pool.ThreadPool(2) as pool, multiprocessing.Lock(): assert pool.map(abs, [-1]) == [1]
signal.signal(signal.SIGUSR1, lambda *_: print("signalled")); os.kill(os.getpid(), signal.SIGUSR1); signal.raise_signal(signal.SIGUSR1)
asyncio.run(asyncio.to_thread(uuid.uuid1)); getpass.getuser(); platform.platform(); zoneinfo.ZoneInfo("Europe/Oslo")
sqlite3.connect("db").execute("create table t (a)"); plt.plot([1]); open("/dev/stdout", "w").write("done")
"#;
    for (level, daemon) in Daemon::at_every_level("") {
        let result = daemon.run(code);
        assert_eq!(result.printed(), "signalled\nsignalled\ndone", "{level}");
        assert!(
            result["denials"][0].is_null() && result.artifact("figure_1.png").starts_with(b"\x89PNG"),
            "{result:#}"
        );
    }
}

#[test]
fn a_session_keeps_its_state_at_the_weaker_isolation_levels() {
    let steps = "import sys, anvil_sandbox\nwith anvil_sandbox.Client(sys.argv[1]).session(tools=[len]) as s:\n  \
                 s.run('x = [1]; open(\"f\", \"w\").write(\"a\")'); s.run('while True: pass', timeout_seconds=0.2)\n  \
                 refused = s.run('\\nopen(x and \"/etc/\" + \"shadow\")').denials[0]\n  \
                 print(s.run('len(x), open(\"f\").read()').value, refused.line)";
    for level in ["namespaces", "landlock"] {
        let daemon = Daemon::with(Setup { args: &["--isolation", level], ..Setup::default() });
        assert_eq!(run_ok(tools::client_python().args(["-c", steps]).arg(&daemon.socket)), "(1, 'a') 2\n");
    }
}

#[test]
fn without_namespaces_disk_and_thread_limits_hold_even_for_hidden_files() {
    let daemon = Daemon::with(if is_root_or_skip() { restricted("Docker") } else { on_landlock() });
    let fill = "for n in range(200):\n  f = open(f'd/{n}', 'w+b'); f.write(bytes(1 << 18)); f.flush()";
    for (mode, then) in [
        ("0o700", "pass"),
        ("0o300", "pass"),
        ("0o700", "kept.append(f); os.remove(f.name)"),
        ("0o700", "libc.mmap(0, ctypes.c_size_t(1), 1, 1, f.fileno(), ctypes.c_long(0)); os.remove(f.name); f.close()"),
    ] {
        let code = format!(
            "import ctypes, os, time; libc, kept = ctypes.CDLL(None), []; os.mkdir('d', {mode})\n{fill}; {then}\ntime.sleep(1)"
        );
        daemon.run_with(&code, &["--disk", "8"]).assert_ended("disk_limit", "8 MB disk cap");
    }
    let many = "for n in range(300): open(str(n), 'w')";
    daemon.run_with(many, &["--file-count", "299"]).assert_ended("disk_limit", "more than 299 files");
    daemon.run_with(many, &["--file-count", "300"]).printed();
    let threads = "import threading, time\nfor _ in range(7): threading.Thread(target=time.sleep, args=[1]).start()";
    daemon.run_with(threads, &["--threads", "7"]).assert_ended("error", "killed: more than 7 threads");
    daemon.run_with(threads, &["--threads", "8"]).printed();
    write(daemon.path("big"), vec![1; 3 << 20]);
    assert!(daemon.run_with("pass", &["big", "--disk", "2"]).text("error").contains("larger than the disk limit"));
}

#[test]
fn without_namespaces_neither_a_run_nor_a_killed_daemon_leaves_anything() {
    let temporary = world_writable_dir();
    let environment = [("TMPDIR", temporary.path())];
    let mut daemon = Daemon::with(Setup {
        environment: &environment,
        ..if is_root_or_skip() { restricted("Docker") } else { on_landlock() }
    });
    let create_locked_files = "import os; os.makedirs('a/b'); open('a/b/f', 'w'); os.chmod('a/b', 0); os.chmod('a', 0o500); print(os.getcwd())";
    let work = daemon.run(create_locked_files).printed().to_owned();
    assert!(Path::new(&work).starts_with(&temporary));
    eventually("the run's files are gone", || !Path::new(&work).parent().unwrap().exists());

    let client = daemon.start_run(&format!("{create_locked_files}\nwhile True: pass"));
    let daemon_processes = descendants(daemon.process.id());
    daemon.signal(Signal::SIGKILL);
    daemon.process.wait().unwrap();
    client.wait_with_output().unwrap();
    eventually("its processes are gone", || !daemon_processes.iter().any(|&pid| is_running(pid)));
    assert_eq!(fs::read_dir(&temporary).unwrap().count(), 0);
}
