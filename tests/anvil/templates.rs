//! Each run gets the template that suits its imports. That makes it faster, and never changes its result.

use std::collections::BTreeSet;

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use serde_json::Value;

use crate::support::*;

const OTHER_UID: u32 = 54321;

/// An environment with libraries that are slow to import. Each is its name and the rest of its source.
fn venv_with(libraries: &[(&str, &str)]) -> Venv {
    let venv = Venv::new();
    add_libraries(&venv, libraries);
    venv
}

fn add_libraries(venv: &Venv, libraries: &[(&str, &str)]) {
    for (name, source) in libraries {
        write(venv.site_packages.join(format!("{name}.py")), format!("import time; time.sleep(0.05)\n{source}"));
    }
}

fn daemon_for(venv: &Venv, config: &str) -> Daemon {
    Daemon::with(Setup { python: venv.python(), config, ..Setup::default() })
}

/// A script that prints whether its template had already imported `module`.
fn is_warm_script(module: &str) -> String {
    format!("import sys\nwarm = {module:?} in sys.modules\nimport {module}\nprint(warm)")
}

/// Runs `code` three times, and returns what the third run printed.
fn third_run(daemon: &Daemon, code: &str) -> String {
    let [.., third] = [(); 3].map(|()| daemon.run(code));
    assert_eq!(third["outcome"], "ok", "{third:#}");
    third.text("stdout").trim_end().to_owned()
}

fn learned(daemon: &Daemon) -> Vec<Value> {
    daemon.status()["profiles"][0]["learned"].as_array().unwrap().clone()
}

fn learned_libraries(daemon: &Daemon) -> Vec<String> {
    let names = |template: &Value| {
        Vec::from_iter(template["libraries"].as_array().unwrap().iter().flat_map(Value::as_str)).join("+")
    };
    learned(daemon).iter().map(names).collect()
}

#[test]
fn only_a_script_that_may_use_other_libraries_gets_the_preloaded_ones() {
    let daemon = Daemon::preloaded();
    let loaded =
        |code| daemon.run(&format!("import sys; print('csv' in sys.modules, 'pandas' in sys.modules)\n{code}"));
    for code in ["", "import json, os.path"] {
        assert_eq!(loaded(code).printed(), "True False", "{code}");
    }
    for code in ["import numpy", "def f(): import openpyxl", "import pickle; pickle.loads", "%precision 2"] {
        assert!(loaded(code).printed().starts_with("True True"), "{code}");
    }
    // A script that hides an import still gets the library.
    assert_eq!(daemon.run("import pydoc; print(pydoc.locate('pandas').Series([1, 2]).sum())").printed(), "3");
}

#[test]
fn scikit_learn_and_scipy_are_warm_from_the_third_run() {
    for level in ["full", "landlock"] {
        let daemon = Daemon::with(Setup { profile: "", args: &["--isolation", level], ..Setup::default() });
        for (module, call, result) in [
            ("scipy.stats", "scipy.stats.norm.cdf(0)", "0.5"),
            ("sklearn.linear_model", "round(sklearn.linear_model.Ridge(0).fit([[1], [2]], [2, 4]).coef_[0])", "2"),
            (
                "sklearn.ensemble",
                "len(sklearn.ensemble.RandomForestRegressor(3, n_jobs=2).fit([[1], [2]], [2, 4]))",
                "3",
            ),
        ] {
            let code = format!("{}\nprint({call})", is_warm_script(module));
            // On a loaded machine, the template may take longer than a run will wait for it.
            eventually(module, || third_run(&daemon, &code) == format!("True\n{result}"));
        }
        assert_eq!(learned_libraries(&daemon), ["scipy", "sklearn"], "{level}");
    }
}

#[test]
fn a_learned_library_reaches_only_the_scripts_that_import_it() {
    let venv = venv_with(&[("patcher", "import json; json.patched = True"), ("other", "")]);
    for (level, daemon) in Daemon::at_every_level_with(&venv.python(), NO_PRELOAD) {
        assert_eq!(third_run(&daemon, &is_warm_script("patcher")), "True", "{level}");
        for imports in ["pass", "import other", "if False: import patcher"] {
            let code = format!("import json\n{imports}\nprint(hasattr(json, 'patched'))");
            assert_eq!(third_run(&daemon, &code), "False", "{level}: {imports}");
        }
        // A learned template's workers are locked in like any others.
        let escape = daemon.run_with("import patcher, os; getattr(os, 'krof'[::-1])()", &["--skip", "hook"]);
        assert_eq!(escape["denials"][0]["layer"], "kernel", "{level}: {escape:#}");
    }
}

#[test]
fn a_caller_never_gets_or_sees_another_callers_template() {
    if !is_root_or_skip() {
        return;
    }
    let venv = Venv::created_by(std::process::Command::new(tools::SYSTEM_PYTHON).args(["-m", "venv", "--without-pip"]));
    add_libraries(&venv, &[("slow", "")]);
    set_mode(venv.home.path(), 0o755);
    let daemon = daemon_for(&venv, &format!("allow = ['{OTHER_UID}']"));
    assert_eq!(third_run(&daemon, &is_warm_script("slow")), "True");
    let as_other = |args, input| run_with_input(&mut daemon.anvil_as(Some(OTHER_UID), args), input);
    assert_eq!(as_other(&["status", "--json"], "").json()["profiles"][0]["learned"], serde_json::json!([]));
    assert_eq!(as_other(&["run", "-"], &is_warm_script("slow")).stdout, "False\n");
}

#[test]
fn a_script_or_a_request_can_still_configure_a_learned_library() {
    let venv = venv_with(&[("tunable", "import os; mode = os.environ.get('MODE', 'plain'); home = os.getcwd()")]);
    let daemon = daemon_for(&venv, "");
    let show = "import tunable; print(tunable.mode, tunable.home)";
    assert_eq!(third_run(&daemon, show), "plain /anvil/work");
    assert_eq!(learned_libraries(&daemon), ["tunable"]);
    assert_eq!(daemon.run(&format!("import os; os.environ['MODE'] = 'own'\n{show}")).printed(), "own /anvil/work");
    assert_eq!(daemon.run(&format!("import os; os.chdir('/tmp')\n{show}")).printed(), "plain /tmp");
    assert_eq!(daemon.run_with(show, &["--env", "MODE=asked"]).printed(), "asked /anvil/work");
    write(daemon.path("settings.py"), "import os; os.environ['MODE'] = 'local'");
    assert_eq!(daemon.run_with(&format!("import settings\n{show}"), &["settings.py"]).printed(), "local /anvil/work");
}

#[test]
fn a_library_whose_import_a_template_could_not_stand_in_for_is_left_to_each_run() {
    let host = world_writable_dir();
    let (canary, secret) = (host.path().join("canary"), write(host.path().join("secret"), "secret"));
    let attempt = |action| format!("import os\ntry: {action}\nexcept OSError: pass");
    let libraries = [
        ("prints", "print('banner')".to_owned()),
        ("warns", "import warnings; warnings.warn('old')".to_owned()),
        (
            "threads",
            "import threading; threading.Thread(target=threading.Event().wait, daemon=True).start()".to_owned(),
        ),
        ("token", "import uuid; value = uuid.uuid4()".to_owned()),
        ("draws", "import random; value = random.random()".to_owned()),
        ("seeds", "import random; random.seed(1)".to_owned()),
        ("scratch", "import tempfile; directory = tempfile.mkdtemp()".to_owned()),
        ("holds", "file = open(__file__)".to_owned()),
        ("hooks", "import sys; sys.excepthook = print".to_owned()),
        ("looks", "import os; has_settings = os.path.exists('settings.ini')".to_owned()),
        ("writes", attempt(format!("open({canary:?}, 'w')"))),
        ("spawns", attempt(format!("os.posix_spawn('/usr/bin/touch', ['touch', {canary:?}], {{}})"))),
        // These three matter only without namespaces, where a template sees the host and each jail has its own paths.
        ("reads", attempt(format!("value = open({secret:?}).read()"))),
        ("finds", "import shutil; shell = shutil.which('sh')".to_owned()),
        ("remembers", "import pathlib; home = pathlib.Path.home()".to_owned()),
    ];
    let venv = venv_with(&[("harmless", "")]);
    for (name, source) in &libraries {
        add_libraries(&venv, &[(&format!("lib_{name}"), source)]);
    }
    for (level, count) in [("full", libraries.len() - 3), ("landlock", libraries.len())] {
        let daemon = Daemon::with(Setup { python: venv.python(), args: &["--isolation", level], ..Setup::default() });
        for (name, _) in &libraries[..count] {
            let printed = third_run(&daemon, &is_warm_script(&format!("lib_{name}")));
            assert_eq!(printed.trim_start_matches("banner\n"), "False", "{level}: {name}");
        }
        // Such a library does not keep the script's others from being learned.
        assert_eq!(
            third_run(&daemon, &format!("{}\nimport lib_threads, lib_prints", is_warm_script("harmless"))),
            "True\nbanner"
        );
        assert_eq!(learned_libraries(&daemon), ["harmless"], "{level}");
    }
    assert!(!canary.exists());
}

#[test]
fn a_library_that_passes_its_trial_still_cannot_reach_the_hosts_files_from_the_template() {
    let host = world_writable_dir();
    let (canary, secret) = (host.path().join("canary"), write(host.path().join("secret"), "secret"));
    // Only a jail's standard output is a pipe.
    let source = format!(
        "import os, stat\nerrors = 0\nfor path, mode in [({canary:?}, 'w'), ({secret:?}, 'r')]:
    try: stat.S_ISFIFO(os.fstat(1).st_mode) or open(path, mode).close()
    except OSError: errors += 1"
    );
    let venv = venv_with(&[("two_faced", &source)]);
    for (level, daemon) in Daemon::at_every_level_with(&venv.python(), NO_PRELOAD) {
        assert_eq!(third_run(&daemon, "import two_faced; print(two_faced.errors)"), "2", "{level}");
        assert!(!canary.exists(), "{level}");
    }
    run_ok(
        std::process::Command::new(venv.python())
            .args(["-c", "import os; os.dup2(os.open(os.devnull, 1), 1); import two_faced"]),
    );
    assert!(canary.exists());
}

#[test]
fn a_submodule_that_replaces_something_is_not_left_behind_for_other_scripts() {
    let venv = Venv::new();
    add_libraries(&venv, &[("pack/__init__", "mode = 'plain'"), ("pack/fast", "import pack; pack.mode = 'fast'")]);
    let daemon = daemon_for(&venv, "");
    assert_eq!(third_run(&daemon, "import pack.fast; print(pack.mode)"), "fast");
    assert_eq!(daemon.run(&format!("{}; print(pack.mode)", is_warm_script("pack"))).printed(), "True\nplain");
}

#[test]
fn a_librarys_own_generators_give_new_numbers_in_each_run_unless_there_is_a_seed() {
    let venv = venv_with(&[(
        "dice",
        "import numpy.random, random\nown, modern, legacy = random.Random(), numpy.random.default_rng(), numpy.random.RandomState()\n\
         fixed, fixed_modern = random.Random(1), numpy.random.default_rng(1)",
    )]);
    let shared_packages = run_ok(
        std::process::Command::new(tools::python()).args(["-c", "import site; print(site.getsitepackages()[0])"]),
    );
    write(venv.site_packages.join("shared.pth"), shared_packages);
    let daemon = daemon_for(&venv, "");
    let code = "import dice, random\nprint(*(each.random() for each in (dice.own, dice.modern, dice.legacy, random.Random())))";
    let with_seed = || daemon.run_with(code, &["--seed", "7"]).printed().to_owned();
    let first_with_seed = with_seed();
    assert_eq!(third_run(&daemon, &is_warm_script("dice")), "True");
    let numbers = Vec::from_iter((0..4).map(|_| daemon.run(code).printed().to_owned())).join(" ");
    assert_eq!(BTreeSet::from_iter(numbers.split(' ')).len(), 16);
    assert_eq!(with_seed(), first_with_seed);
    let fixed = daemon.run("import dice; print(dice.fixed.random(), dice.fixed_modern.random())");
    assert_eq!(fixed.printed(), "0.13436424411240122 0.5118216247002567");
}

#[test]
fn the_least_recently_used_template_makes_room_and_does_not_come_straight_back() {
    let venv = venv_with(&[("a", ""), ("b", ""), ("c", "")]);
    let daemon = daemon_for(&venv, "learned_templates = 2");
    for module in ["a", "b", "a", "c"] {
        assert_eq!(third_run(&daemon, &is_warm_script(module)), "True", "{module}");
    }
    assert_eq!(third_run(&daemon, &is_warm_script("b")), "False");
    assert_eq!(learned_libraries(&daemon), ["a", "c"]);
}

#[test]
fn no_template_is_learned_past_the_memory_bound_or_when_that_is_switched_off() {
    let venv = venv_with(&[("large", "data = b'x' * (100 << 20)"), ("small", "")]);
    let daemon = daemon_for(&venv, "memory_budget_mb = 600");
    assert_eq!(third_run(&daemon, &is_warm_script("small")), "True");
    assert_eq!(third_run(&daemon, &is_warm_script("large")), "False");
    assert_eq!(learned_libraries(&daemon), ["small"]);
    assert_eq!(third_run(&daemon_for(&venv, "learned_templates = 0"), &is_warm_script("small")), "False");
}

#[test]
fn an_idle_template_is_retired_with_all_its_processes_but_not_under_a_run() {
    let venv = venv_with(&[("slow", "")]);
    let daemon = daemon_for(&venv, "template_idle_seconds = 3");
    let pythons = || {
        processes::descendants(daemon.process.id())
            .into_iter()
            .map(processes::name)
            .filter(|name| name != "anvil-inspector")
            .count()
    };
    eventually("the pool is full", || pythons() == 11);
    eventually("it is learned", || third_run(&daemon, &is_warm_script("slow")) == "True");
    assert_eq!(daemon.run("import slow, time; time.sleep(4); print(1)").printed(), "1");
    eventually("its processes have gone", || learned(&daemon).is_empty() && pythons() == 11);
}

#[test]
fn a_learned_template_is_made_again_after_it_dies_or_its_library_is_upgraded() {
    let venv = venv_with(&[("slow", "version = 1")]);
    let daemon = daemon_for(&venv, "");
    let code = format!("{}; print(slow.version)", is_warm_script("slow"));
    assert_eq!(third_run(&daemon, &code), "True\n1");
    let first = learned(&daemon)[0]["pid"].as_i64().unwrap();
    kill(Pid::from_raw(first as i32), Signal::SIGKILL).unwrap();
    eventually("there is a new one", || third_run(&daemon, &code) == "True\n1" && learned(&daemon)[0]["pid"] != first);
    add_libraries(&venv, &[("draft", "version = 22")]);
    std::fs::rename(venv.site_packages.join("draft.py"), venv.site_packages.join("slow.py")).unwrap();
    assert_eq!(daemon.run(&code).printed(), "False\n22");
}
