//! Each limit stops a run that exceeds it, and the same code succeeds under a higher limit.

use serde_json::Value;

use crate::support::*;

/// Returns the result of `code` with `flag` set to `low`, after checking that it succeeds with `flag` set to `high`.
#[track_caller]
fn run_over_limit(daemon: &Daemon, code: &str, flag: &str, low: &str, high: &str) -> Value {
    let stopped = daemon.run_with(code, &[flag, low]);
    daemon.run_with(code, &[flag, high]).printed();
    stopped
}

#[test]
fn the_timeout_ends_a_sleep_a_busy_loop_and_a_long_c_call() {
    let daemon = Daemon::start();
    for code in ["import time; time.sleep(600)", "while True: pass", "sum(range(10**14))"] {
        let output = run_with_input(
            &mut daemon.anvil(&["run", "-", "--json", "--timeout", "1"]),
            &format!("print('kept')\n{code}"),
        );
        let result = output.json();
        result.assert_ended("timeout", "killed: timeout after 1 s");
        assert_eq!((output.code, result.text("stdout")), (Some(4), "kept\n"));
        assert!((1000.0..10_000.0).contains(&result.usage("wall_ms")), "{result}");
    }
    run_over_limit(&daemon, "import time; time.sleep(1)", "--timeout", "0.2", "60")
        .assert_ended("timeout", "after 0.2 s");
}

const ONE_CPU_SECOND: &str = "import time\nwhile time.process_time() < 1: pass";

#[test]
fn cpu_time_is_capped_and_sleep_does_not_count() {
    let daemon = Daemon::start();
    run_over_limit(&daemon, ONE_CPU_SECOND, "--cpu-time", "0.3", "30").assert_ended("cpu_limit", "s > 0.3 s cap");
    daemon.run_with("import time; time.sleep(1)", &["--cpu-time", "0.3"]).printed();
}

#[test]
fn a_run_is_held_to_its_cpu_share() {
    let result = Daemon::start().run_with(ONE_CPU_SECOND, &["--cpu-share", "0.2"]);
    result.printed();
    assert!(result.usage("cpu_ms") > 900.0 && result.usage("wall_ms") > 4000.0, "{result}");
}

#[test]
fn a_run_over_the_memory_limit_is_killed_and_its_peak_reported() {
    let daemon = Daemon::start();
    for code in
        ["x = b'x' * (500 << 20)", "x = [b'x' * (1 << 20) + bytes(n) for n in range(500)]", "len(b'x' * (230 << 20))"]
    {
        let result = run_over_limit(&daemon, code, "--memory", "200", "1000");
        result.assert_ended("memory_limit", " MB > 200 MB cap");
        let reported_mb: f64 =
            result.text("reason").strip_prefix("killed: peak ").unwrap().split(' ').next().unwrap().parse().unwrap();
        assert!(
            reported_mb > 200.0 && (reported_mb - result.usage("peak_memory_bytes") / 1048576.0).abs() < 0.11,
            "{result}"
        );
    }
}

#[test]
fn the_cgroup_stops_memory_that_sampling_cannot_see() {
    let daemon = Daemon::start();
    if daemon.status()["memory_backstop"] == "none" && !tools::skip("no memory cgroup is writable") {
        return;
    }
    let code = "import mmap\nkept = [mmap.mmap(-1, 4 << 20) for _ in range(100)]\n\
                for m in kept: m.write(bytes(4 << 20)); m.madvise(mmap.MADV_DONTNEED)";
    run_over_limit(&daemon, code, "--memory", "50", "1000").assert_ended("memory_limit", "> 50 MB cap");
}

#[test]
fn a_run_whose_main_thread_exits_is_killed_so_that_its_threads_cannot_escape_sampling() {
    let code = "import ctypes, platform, threading, time\nthreading.Thread(target=time.sleep, args=[600]).start()\n\
                ctypes.CDLL(None).syscall({'x86_64': 60, 'aarch64': 93}[platform.machine()], 0)";
    Daemon::start().run(code).assert_ended("crashed", "SIGKILL");
}

#[test]
fn files_count_against_the_disk_and_not_against_memory() {
    let code = "import time\nwith open('/tmp/big', 'wb') as f:\n  for _ in range(200): f.write(bytes(1 << 20)); time.sleep(0.01)";
    Daemon::start().run_with(code, &["--memory", "50"]).printed();
}

#[test]
fn one_large_file_fails_its_run() {
    let result = run_over_limit(&Daemon::start(), "open('f', 'wb').write(bytes(3 << 20))", "--file-size", "2", "4");
    result.assert_ended("disk_limit", "killed: a file grew past the 2 MB cap");
}

#[test]
fn many_small_files_fail_their_run_wherever_they_are() {
    let daemon = Daemon::start();
    for directory in [".", "/tmp", "/dev/shm"] {
        let code = format!("for n in range(300):\n  with open(f'{directory}/{{n}}', 'wb') as f: f.write(bytes(20000))");
        run_over_limit(&daemon, &code, "--disk", "2", "20").assert_ended("disk_limit", "past the 2 MB disk cap");
        run_over_limit(&daemon, &code, "--file-count", "299", "300").assert_ended("disk_limit", "more than 299 files");
    }
}

#[test]
fn sparse_and_linked_files_count_at_their_full_size() {
    let daemon = Daemon::start();
    daemon.run_with("open('f', 'wb').truncate(1 << 40)", &["--disk", "8"]).assert_ended("disk_limit", "8 MB cap");
    for many in
        ["open(str(n), 'wb').truncate(1 << 20)", "os.link('0', str(n)) if n else open('0', 'wb').write(bytes(1 << 20))"]
    {
        let code = format!("import os\nopen('small', 'w').write('x')\nfor n in range(20): {many}");
        let result = run_over_limit(&daemon, &code, "--disk", "8", "30");
        result.assert_ended("disk_limit", "8 MB disk cap");
        assert_eq!(
            (result.field_of_each("artifacts", "path"), result.field_of_each("left_out", "path").len()),
            (vec!["small"], 20)
        );
    }
}

#[test]
fn threads_are_capped() {
    let code = "import threading, time\nfor _ in range(7): threading.Thread(target=time.sleep, args=[600], daemon=True).start()";
    run_over_limit(&Daemon::start(), code, "--threads", "7", "8")
        .assert_ended("error", "new thread (the cap is 7 threads)");
}

#[test]
fn descriptors_are_capped() {
    let result =
        run_over_limit(&Daemon::start(), "x = [open('/dev/null') for _ in range(50)]", "--descriptors", "32", "64");
    result.assert_ended("error", "Too many open files: '/dev/null' (the cap is 32 descriptors)");
}

#[test]
fn code_cannot_raise_its_own_limits() {
    let code = "import resource as r; r.setrlimit(r.RLIMIT_NPROC, (500, 500))";
    run_over_limit(&Daemon::start(), code, "--threads", "8", "600").assert_ended("error", "not allowed to raise");
}

#[test]
fn long_output_keeps_its_head_and_tail_and_the_traceback() {
    let daemon = Daemon::start();
    for stream in ["stdout", "stderr"] {
        let result = daemon.run(&format!("import sys\nprint('<' + 'x' * (50 << 20) + '>', file=sys.{stream})\n1 / 0"));
        let (kept, dropped) = (result.text(stream), result[format!("{stream}_dropped_bytes")].as_u64().unwrap());
        let (head, tail) = kept.split_once(&format!("\n[... {dropped} bytes dropped ...]\n")).unwrap();
        assert!(head.starts_with("<xx") && tail.contains("xx>\n") && head.len() + tail.len() == 1 << 20);
        let traceback = &result.text("stderr")[result.text("stderr").find("Traceback").unwrap()..];
        assert!(traceback.contains("line 3") && traceback.ends_with("ZeroDivisionError: division by zero\n"));
        let written = (50 << 20) + 3 + if stream == "stderr" { traceback.len() } else { 0 };
        assert_eq!(dropped as usize + (1 << 20), written);
    }
    assert_eq!(daemon.run_with("print('x' * (2 << 20))", &["--output-size", "3"]).printed().len(), 2 << 20);
}

#[test]
fn endless_output_does_not_delay_the_timeout() {
    let result =
        Daemon::start().run_with("while True: print('x' * 60000)", &["--timeout", "1", "--output-size", "0.01"]);
    result.assert_ended("timeout", "after 1 s");
}
