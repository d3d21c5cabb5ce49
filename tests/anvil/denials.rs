//! What counts as a denial, and how each denial is reported.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::*;

/// Each denial as `LAYER LINE TARGET xCOUNT`.
fn denial_summaries(result: &Value) -> Vec<String> {
    let denials = result["denials"].as_array().unwrap().iter();
    denials
        .map(|denial| {
            format!("{} {} {} x{}", denial.text("layer"), denial["line"], denial.text("target"), denial["count"])
        })
        .collect()
}

#[test]
fn the_precheck_reports_everything_and_runs_nothing() {
    let daemon = Daemon::start();
    let code = "print('ran')\nimport socket, os as o\nπ = 3; o.fork()\nopen('./artifacts/../outside.txt', 'w')";
    write(daemon.path("job.py"), code);
    let result = daemon.run_with(code, &["--profile", "strict"]);
    result.assert_ended("blocked", "import socket");
    assert_eq!(
        result.field_of_each("denials", "message"),
        [
            "blocked: import socket (network is denied by policy)",
            "blocked: import os (it is outside the 'strict' profile's allowlist)",
            "blocked: os.fork (process creation is denied by policy)",
            "blocked: write path './artifacts/../outside.txt' is outside the allowed roots (./artifacts)",
        ]
    );
    assert!(result["stdout"] == "" && result["denials"][2]["line"] == 3 && result["denials"][2]["column"] == 8);
    let check =
        |args: &[&str]| run_with_input(daemon.anvil(&["check", "job.py", "--profile", "strict"]).args(args), "");
    assert_eq!(check(&["--json"]).json()["denials"], result["denials"]);
    let shown = check(&[]);
    assert!(shown.code == Some(3) && shown.stdout.contains("job.py:3:8: blocked: os.fork"), "{shown:?}");
    run_with_input(&mut daemon.anvil(&["run", "job.py"]), "").assert_exit(3, "hint: use threads");
    for (code, exit_code, message) in [("print(1)", 0, "ok"), ("def (", 1, "script.py:1:5: SyntaxError")] {
        let shown = run_with_input(&mut daemon.anvil(&["check", "-"]), code);
        assert!(shown.code == Some(exit_code) && shown.stdout.contains(message), "{shown:?}");
    }
}

#[test]
fn everyday_code_has_no_denial() {
    let daemon = Daemon::preloaded();
    for code in [
        "import enum\nclass A(enum.Enum): X = 1\nclass B: pass\nclass C(B):\n  def __init__(s): super().__init__()\nC()",
        "import numpy.random\ntry: raise ValueError('Required columns missing')\nexcept Exception as e: type(e).__name__",
        "try: import no_such_module\nexcept ImportError: pass",
        "open('made.py', 'w').write('import json'); import made",
        "import os, sys; sys.path.insert(0, '..'); import fractions; os.path.exists('/data'); os.makedirs('.', exist_ok=True)",
        "import platform, uuid, ctypes.util, mimetypes, email.utils, pwd, shutil\n\
         platform.processor(), uuid.uuid1(), uuid.getnode(), ctypes.util.find_library('m'), mimetypes.guess_type('a.b')\n\
         email.utils.make_msgid(), pwd.getpwall(), shutil.which('git'), shutil.get_terminal_size()",
        "import sklearn.cluster, joblib; sklearn.cluster.KMeans(1).fit([[1], [2]]); joblib.cpu_count(True)",
        "import dateutil.tz, zoneinfo; dateutil.tz.gettz(), dateutil.tz.gettz('No/Where'), zoneinfo.available_timezones()",
        "import os, shutil; os.makedirs('a/b'); os.symlink('/etc', 'a/b/l'); shutil.copytree('a', 'c', True); shutil.rmtree('a')",
        "import os; from unittest import mock\nwith mock.patch('os.getcwd', return_value='/x'): open('f', 'w')",
        "import pandas as p, pyarrow.parquet as q; p.DataFrame({'a': [1]}).to_parquet('d', partition_cols=['a']); q.read_table('d')",
        "import collections, dataclasses, doctest, timeit; collections.namedtuple('P', 'x'); timeit.timeit('1', number=1)",
    ] {
        let result = daemon.run(code);
        assert!(result["outcome"] == "ok" && result["denials"] == json!([]), "{code}: {result:#}");
    }
    let code = "import time, pandas, pathlib; time.strptime('1', '%d'); pathlib.Path('artifacts').mkdir(exist_ok=True)\n\
                pandas.DataFrame([1]).to_excel('artifacts/a.xlsx')";
    let result = daemon.run_with(code, &["--profile", "strict"]);
    assert!(result["outcome"] == "ok" && result["denials"] == json!([]), "{result:#}");
}

#[test]
fn a_script_cannot_pass_its_own_error_off_as_a_denial() {
    let daemon = Daemon::start();
    for code in [
        "import sys; print('blocked: permission denied', file=sys.stderr); sys.exit(1)",
        "raise PermissionError(13, \"blocked: read path '/etc/passwd' is outside the allowed roots\")",
        "open('missing.csv')",
    ] {
        let result = daemon.run(code);
        assert!(result["outcome"] == "error" && result["denials"] == json!([]), "{result:#}");
    }
}

#[test]
fn a_denial_that_is_caught_is_still_listed() {
    let daemon = Daemon::start();
    let canary = write(daemon.path("canary"), "secret").display().to_string();
    let start = format!(
        "import os, pathlib, sqlite3, pandas; p = ''.join([{canary:?}])\nfor _ in 'abc':\n  try: ATTEMPT\n  except Exception: pass\n"
    );
    for (attempt, layer) in [("open(p)", "hook"), ("sqlite3.connect(f'file:{p}?mode=ro', uri=True)", "kernel")] {
        for (end, outcome) in [("", "ok"), ("1 / 0", "error"), ("os._exit(0)", "ok"), ("os.kill(0, 9)", "crashed")] {
            let result = daemon.run(&(start.replace("ATTEMPT", attempt) + end));
            assert_eq!(
                (result.text("outcome"), denial_summaries(&result)),
                (outcome, vec![format!("{layer} 3 {canary} x3")])
            );
        }
    }
    // A library's own reads in /etc are not reported. This read is, because its error reaches the script.
    let result = daemon.run(&start.replace("ATTEMPT", "pandas.read_csv(''.join(['/etc/no-such-canary']))"));
    assert_eq!(denial_summaries(&result), ["hook 3 /etc/no-such-canary x3"]);
}

#[test]
fn the_hook_raises_a_permission_error_at_the_callers_line_with_the_resolved_path() {
    let code = "import os; os.makedirs('a/b'); os.chdir('a/b')\ntry: open('../../../../canary')\n\
                except PermissionError as e: print(type(e).__name__, e.errno); raise";
    let result = Daemon::start().run(code);
    let message = "blocked: read path '../../../../canary' is outside the allowed roots (./, /tmp)";
    assert_eq!(
        (result.text("stdout"), denial_summaries(&result)),
        ("SandboxBlocked 13\n", vec!["hook 2 /canary x1".into()])
    );
    let frames: Vec<_> = result.text("stderr").lines().filter(|line| line.starts_with("  File")).collect();
    assert_eq!(frames, ["  File \"/anvil/work/script.py\", line 2, in <module>"]);
    assert!(result.text("stderr").contains(message));
    let result = Daemon::start().run("import os; os.chdir('/tmp'); open('../canary')");
    result.assert_ended("blocked", "path '../canary' is outside the allowed roots (./, /tmp): it leads to /canary");
}

#[test]
fn a_relative_path_after_chdir_is_shown_resolved() {
    for (level, daemon) in Daemon::at_every_level(NO_PRELOAD) {
        let canary = canary(daemon.path("canary"), "secret").display().to_string();
        let code = format!("import os; os.mkdir('d'); os.chdir('d'); open('../../../../../../../..{canary}')");
        for (skip, layer) in [("precheck", "hook"), ("precheck,hook", "kernel")] {
            let (result, destination) = (daemon.run_with(&code, &["--skip", skip]), format!(": it leads to {canary}"));
            result.assert_ended("blocked", &destination);
            assert_eq!(denial_summaries(&result), [format!("{layer} 1 {canary} x1")], "{level}");
            assert_eq!(result.text("stderr").contains(result.text("reason")), layer == "hook", "{result:#}");
        }
    }
}

#[test]
fn a_system_call_outside_the_allowlist_is_named_unless_a_library_copes_without_it() {
    let venv = Venv::new();
    let library = "import os\ndef needs(): os.nice(1)\ndef tries():\n  try: needs()\n  except OSError: pass";
    write(venv.site_packages.join("library.py"), library);
    for (level, daemon) in Daemon::at_every_level_with(&venv.python(), NO_PRELOAD) {
        let result = daemon.run("import ctypes; libc = ctypes.CDLL(None)\nlibc.inotify_init1(0)\nlibc.syscall(9999)");
        assert_eq!(denial_summaries(&result), ["kernel 2 inotify_init1 x1", "kernel 3 9999 x1"], "{level}");
        for (attempt, call) in [
            ("os.nice(1)", "setpriority"),
            ("library.needs()", "setpriority"),
            ("os.sched_setaffinity(0, [0])", "sched_setaffinity"),
        ] {
            let result = daemon.run(&format!("import library, os\n{attempt}"));
            result.assert_ended("blocked", &format!("blocked: system call {call} "));
            assert_eq!(denial_summaries(&result), [format!("kernel 2 {call} x1")], "{level}");
            assert!(result.text("stderr").contains("[Errno 38]"), "{result:#}");
        }
        let result = daemon.run("import library, threading; library.tries(); threading.Thread().start(); 1 / 0");
        assert!(result["outcome"] == "error" && result["denials"] == json!([]), "{result:#}");
    }
}

#[test]
fn a_hint_for_a_model_asks_only_for_a_change_to_the_code() {
    let profile = "preload = []\ncapabilities = { network = true, hosts = ['localhost'] }";
    let daemon = Daemon::with(Setup { profile, ..Setup::default() });
    let code =
        "import socket, subprocess, no_such_module, os\neval('1'); open('/a'); open('/a', 'w'); os.fork(); __import__";
    let results = [
        daemon.run_with(code, &["--capability", "process"]),
        daemon.run_with(code, &["--capability", "eval", "--capability", "network", "--profile", "strict"]),
    ];
    let for_operator =
        |hint: &&str| ["capability", "profile", "anvil ", "pass the"].iter().any(|word| hint.contains(word));
    for result in &results {
        assert!(result.field_of_each("denials", "hint").iter().any(for_operator));
        let hints = result.field_of_each("denials", "model_hint");
        assert!(hints.len() > 8 && !hints.iter().any(|hint| hint.is_empty() || for_operator(hint)), "{hints:#?}");
    }
}

#[test]
fn the_hook_resolves_paths_as_the_kernel_does() {
    let code = r#"
import os, random, sys
resolve, compared = sys.modules["_anvil.paths"].resolve, 0
for seed in range(60):
    random.seed(seed)
    any_path = lambda: "/".join(random.choices(["a", "a", "b", "l", "m", "..", ".", "./"], k=random.randint(1, 4)))
    base = f"/tmp/{seed}/1/2/3/4/5/6/7/8/9"
    for directory in ("a/a/a", "a/b", "b/a"): os.makedirs(f"{base}/{directory}")
    os.chdir(base)
    os.symlink(any_path(), "l"); os.symlink(f"{base}/{any_path()}", "m"); os.symlink(any_path(), "a/l")
    start = os.open("a", os.O_RDONLY)
    for _ in range(40):
        path, directory, follow = any_path(), random.choice([None, start]), random.random() < 0.5
        resolved = resolve(path, directory, follow=follow)
        try: opened = os.open(path, os.O_PATH | (0 if follow or path[-1] in "./" else os.O_NOFOLLOW), dir_fd=directory)
        except OSError: continue
        assert resolved == os.readlink(f"/proc/self/fd/{opened}"), (seed, path, resolved)
        os.close(opened); compared += 1
print(compared > 500)
"#;
    assert_eq!(Daemon::start().run(code).printed(), "True");
}

#[test]
fn the_list_of_denials_is_bounded_and_keeps_the_one_that_ended_the_run() {
    let daemon = Daemon::start();
    let code = "import ctypes\nctypes.CDLL(None).mkdir(b'/first', 0)\nfor n in range(5000):\n  try: open(f'/{n}')\n  \
                except OSError: pass\nopen(''.join(['/last']))";
    let result = daemon.run(code);
    result.assert_ended("blocked", "'/last'");
    let targets = result.field_of_each("denials", "target");
    assert_eq!((targets.len(), targets[0], targets[1], targets[99]), (100, "/first", "/0", "/last"));
    assert_eq!(
        (&result["notices"][0], &result["blast_radius"]["denials"]),
        (&json!("4902 more denials are not listed"), &json!(5002))
    );
    assert_eq!(daemon.run(&"eval\n".repeat(150))["notices"][0], "50 more denials are not listed");
}

#[test]
fn source_is_checked_as_cpython_will_read_it() {
    let daemon = Daemon::start();
    daemon.run("ｅｖａｌ('1')").assert_ended("blocked", "blocked: eval");
    // In UTF-7, `+AAo-` is a newline, so CPython would end the comment there and run the import.
    let disguised = "# coding: utf-7\n#+AAo-import socket; print('decoded')\nprint('as checked')";
    let script = write(daemon.path("job.py"), disguised);
    assert!(run_ok(Command::new(tools::python()).arg(script)).contains("decoded"));
    assert_eq!(daemon.run(disguised).printed(), "as checked");
}

#[test]
fn no_source_crashes_or_stalls_the_daemon() {
    let daemon = Daemon::start();
    let fill = |start: &str, piece: &str| start.to_owned() + &piece.repeat(1_000_000 / piece.len());
    let nested: String = (0..1400).map(|depth| format!("{}if 1:\n", " ".repeat(depth))).collect();
    for source in
        [fill("", "("), fill("1", "+1"), fill("a", ".b"), fill("", "-"), fill("", "lambda:"), fill("", "f'{"), nested]
    {
        let output = run_with_input(&mut daemon.anvil(&["check", "-", "--json"]), &source).json();
        let operations = output.field_of_each("denials", "operation");
        assert!(matches!(operations[..], [] | ["syntax" | "check"]), "{output:#}");
        assert_eq!(daemon.run("print(1)").printed(), "1");
    }
    daemon.run(&fill("", "(")).assert_ended("blocked", "too deeply nested");
    for large_but_valid in
        [fill("p = 'a'\n", "p = p + p\n") + "#", fill("x = [", "1, ") + "]", format!("1{}", "+1".repeat(2500))]
    {
        assert_eq!(run_with_input(&mut daemon.anvil(&["check", "-"]), &large_but_valid).code, Some(0));
    }
}

#[test]
fn the_inspector_is_confined() {
    let daemon = Daemon::start();
    daemon.run("1").printed();
    let read = |pid: u32, file| std::fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap_or_default();
    let daemon_processes = processes::descendants(daemon.process.id());
    let inspector =
        daemon_processes.into_iter().find(|&pid| read(pid, "cmdline").starts_with("anvil-inspector")).unwrap();
    let status = read(inspector, "status");
    assert!(
        status.contains("Seccomp:\t2") && status.contains("NoNewPrivs:\t1") && !status.contains("Uid:\t0"),
        "{status}"
    );
    nix::sys::signal::kill(nix::unistd::Pid::from_raw(inspector as i32), nix::sys::signal::SIGKILL).unwrap();
    eventually("the inspector has exited", || read(inspector, "status").contains("zombie"));
    daemon.run("eval").assert_ended("blocked", "blocked: eval");
}

#[test]
fn a_missing_module_is_reported_until_it_is_installed() {
    let venv = Venv::new();
    let daemon = Daemon::with(Setup { python: venv.python(), ..Setup::default() });
    daemon.run("import later").assert_ended("blocked", "import later (the profile allows it, but it is not installed)");
    daemon
        .run("if True: import later")
        .assert_ended("error", "'later' (the profile allows it, but it is not installed)");
    write(venv.site_packages.join("later.py"), "print('here')");
    assert_eq!(daemon.run("import later").printed(), "here");
}

#[test]
fn a_librarys_own_probes_are_not_denials_but_the_same_calls_from_user_code_are() {
    let venv = Venv::new();
    let probes = "import ctypes, os
def in_c(): ctypes.CDLL(None).open(b'/opt/no-such/settings', 0)
def in_python():
    for attempt in lambda: open('/var/db/no-such'), lambda: os.system('true'):
        try: attempt()
        except OSError: pass
in_c(), in_python()";
    write(venv.site_packages.join("library.py"), probes);
    let daemon = Daemon::with(Setup { python: venv.python(), ..Setup::default() });
    assert_eq!(denial_summaries(&daemon.run("import library; library.in_python()")), [""; 0]);
    write(daemon.path("own.py"), probes);
    let own = daemon.run_with("import own", &["own.py"]);
    assert_eq!(
        own.field_of_each("denials", "target"),
        ["/opt/no-such/settings", "/var/db/no-such", "os.system('true')"]
    );
}

#[test]
fn the_import_list_applies_to_the_users_own_modules_and_to_no_library() {
    let daemon = Daemon::start();
    write(daemon.path("helper.py"), "import pandas\nimport sqlite3");
    let result = daemon.run_with("\nimport helper", &["helper.py", "--profile", "strict"]);
    assert_eq!((result.text("outcome"), denial_summaries(&result)), ("blocked", vec!["hook 2 sqlite3 x1".into()]));
}

#[test]
fn the_profile_decides_on_capabilities_and_on_skipping_layers() {
    let daemon = Daemon::start();
    let code = "print(eval('6 * 7'))";
    let granted =
        daemon.run_with(code, &["--capability", "eval", "--capability", "process", "--capability", "network"]);
    assert_eq!(
        (granted.printed(), granted.field_of_each("capabilities", "name")),
        ("42", vec!["network", "eval", "process"])
    );
    assert_eq!(granted["blast_radius"]["capabilities"], json!(["eval"]));
    assert_eq!(denial_summaries(&granted), ["capability null network x1", "capability null process x1"]);
    assert!(granted["denials"][1].text("hint").contains("threads"));
    let refused = daemon.run_with(code, &["--capability", "eval", "--profile", "strict"]);
    refused.assert_ended("blocked", "blocked: eval");
    assert_eq!(
        refused["capabilities"],
        json!([{"name": "eval", "granted": false, "reason": "the 'strict' profile does not grant it"}])
    );
    assert!(daemon.run(code)["denials"][0].text("hint").contains("request the 'eval' capability"));
    for (args, cause) in [
        (&["--capability", "gpu"][..], "no capability named 'gpu'"),
        (&["--skip", "kernel"], "'kernel' cannot be skipped"),
        (&["--skip", "hook", "--profile", "strict"], "does not allow layers to be skipped"),
    ] {
        run_with_input(daemon.anvil(&["run", "-"]).args(args), code).assert_exit(2, cause);
    }
    let jobs = [json!({"code": code}), json!({"code": code, "capabilities": ["eval"]})].map(|job| job.to_string());
    run_with_input(&mut daemon.anvil(&["batch", "-"]), &jobs.join("\n")).assert_exit(1, "1 of 2 ok, 1 with denials");
}

#[test]
fn the_blast_radius_lists_what_the_daemon_observed() {
    let daemon = Daemon::start();
    for name in ["read.txt", "read by c.txt", "unread.txt", "deleted.txt"] {
        write(daemon.path("in").join(name), "data");
    }
    let code = "import ctypes, os, fractions, time; os.chdir('in'); os.listdir(); os.path.exists('unread.txt')\n\
                open('/tmp/scratch', 'w'); open('../out', 'w').write(open('read.txt').read()); os.remove('deleted.txt')\n\
                ctypes.CDLL(None).open(b'read by c.txt', 0); big = b'x' * (50 << 20); time.sleep(0.2)";
    let result = daemon.run_with(code, &["in", "--memory", "300", "--skip", "hook"]);
    let blast_radius = &result["blast_radius"];
    assert_eq!(blast_radius["files_read"], json!(["in/read by c.txt", "in/read.txt"]));
    assert_eq!(blast_radius["files_written"], json!(["/tmp/scratch", "in/deleted.txt", "out"]));
    assert_eq!(blast_radius["layers"], json!(["precheck", "namespaces", "landlock", "seccomp"]));
    let memory = &blast_radius["peaks"][2];
    assert!(
        memory["limit"] == "memory_mb" && memory["cap"] == 300.0 && memory["peak"].as_f64() > Some(49.0),
        "{memory}"
    );
    assert_eq!(result.field_of_each("trace", "stage"), ["queue", "jail", "inputs", "precheck", "run", "collect"]);
    assert!(
        result["trace"][4]["duration_ms"].as_f64() > Some(200.0)
            && result["trace"][5]["start_ms"].as_f64() > Some(200.0)
    );
    run_with_input(&mut daemon.anvil(&["run", "-", "in", "--card"]), code)
        .assert_exit(0, "read         in/read by c.txt, in/read.txt");
}
