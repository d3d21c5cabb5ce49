//! Under the workbench profile, code that starts processes works as it does outside.

use serde_json::{Value, json};

use crate::support::*;

pub const WORKBENCH: [&str; 2] = ["--profile", "workbench"];

/// Daemons at each isolation level that offers the profile.
pub fn daemons_with_processes() -> Vec<Daemon> {
    let levels = Daemon::at_levels(&["full", "namespaces"], &tools::python(), NO_PRELOAD);
    levels.into_iter().map(|(_, daemon)| daemon).collect()
}

#[track_caller]
fn assert_prints(result: &Value, expected: &str) {
    assert!(result.printed() == expected && result["denials"] == json!([]), "{result:#}");
}

#[test]
fn pythons_ways_to_start_a_process_work_at_each_level() {
    let code = "import asyncio, concurrent.futures, multiprocessing, os, subprocess, sys
assert os.path.dirname(__file__) == os.getcwd()
def square(number): return number * number
async def echo(): await (await asyncio.create_subprocess_shell('echo asyncio')).wait()
if __name__ == '__main__':
    if not os.fork(): sys.exit(3)
    print(os.waitstatus_to_exitcode(os.wait()[1]))
    for method in 'fork', 'spawn', 'forkserver':
        with multiprocessing.get_context(method).Pool(2) as pool: print(pool.map(square, [2, 3]))
    with multiprocessing.Manager() as manager: print(manager.list([4, 9]))
    with concurrent.futures.ProcessPoolExecutor(2) as executor: print(list(executor.map(square, [2, 3])))
    print(subprocess.run([sys.executable, '-c', 'import yaml; exit(4)']).returncode, os.system('echo a | tr a b'))
    asyncio.run(echo())";
    for daemon in daemons_with_processes() {
        assert_prints(&daemon.run_with(code, &WORKBENCH), &format!("3\n{}b\n4 0\nasyncio", "[4, 9]\n".repeat(5)));
        assert_prints(
            &daemon.shell("printf 'b\\na\\n' | sort | head -1 > /tmp/a; cat /tmp/a; id -un", &[]),
            "a\nanvil",
        );
    }
}

#[test]
fn status_says_why_a_level_refuses_the_profile() {
    let status_at =
        |level| Daemon::with(Setup { args: &["--isolation", level], ..Setup::default() }).call(&["status"]).stdout;
    assert!(status_at("full").contains("workbench: starts when first used"));
    let status = status_at("landlock");
    assert!(!status.contains("workbench:") && status.contains("strict: starts when first used"), "{status}");
    assert!(status.contains("the profile 'workbench' allows processes, and this daemon cannot hold them"), "{status}");
}

#[test]
fn joblib_uses_processes() {
    let code = "import joblib, os\nprint(os.getpid() in joblib.Parallel(2)(joblib.delayed(os.getpid)() for _ in 'ab'))";
    let daemon = Daemon::with(Setup { workbench: "", ..Setup::default() });
    assert_prints(&daemon.run_with(code, &WORKBENCH), "False");
}

#[test]
fn a_notebooks_shell_commands_run() {
    let code = "name = 'b'\n!echo a | tr a {name}\nlines = !echo c; exit 1\nprint(lines)";
    assert_prints(&Daemon::start().run_with(code, &WORKBENCH), "b\n['c']");
}

#[test]
fn processes_reach_each_others_servers() {
    let code = "import socket, subprocess, sys, time, urllib.request, concurrent.futures
open('page', 'w').write('served')
server = subprocess.Popen([sys.executable, '-m', 'http.server', '8000'], stdout=-3, stderr=-3)
while socket.socket().connect_ex(('localhost', 8000)): time.sleep(0.01)
with concurrent.futures.ThreadPoolExecutor(12) as threads:
    print(set(threads.map(lambda _: urllib.request.urlopen('http://localhost:8000/page').read(), range(24))))";
    let daemon = Daemon::start();
    for capabilities in [&[][..], &["--capability", "network"]] {
        let result = daemon.run_with(code, &[&WORKBENCH, capabilities].concat());
        assert_prints(&result, "{b'served'}");
        assert_eq!(result["connections"], json!([]));
    }
}

/// A signal can break off a call that is waiting for the daemon, and a shell gets one for each child that ends.
#[test]
fn a_shell_is_not_disturbed_by_its_children_ending() {
    let line = "for i in $(seq 200); do
    true & true | true
    for j in 1 2 3 4 5 6 7 8; do [ -d /usr/bin ] && cd /tmp || echo lost; done
done; wait";
    assert_prints(&Daemon::start().shell(line, &[]), "");
}

#[test]
fn a_program_that_was_built_in_the_jail_runs() {
    let line = "cd /tmp; echo 'int main() { return 7; }' > a.c; cc a.c && ./a.out; echo $?";
    if tools::is_installed_or_skip("cc") {
        assert_prints(&Daemon::start().shell(line, &[]), "7");
    }
}

#[test]
fn a_child_of_a_script_reads_the_callers_input() {
    let daemon = Daemon::start();
    write(daemon.path("count.py"), "import subprocess; subprocess.run(['wc', '-c'])");
    let output = run_with_input(daemon.anvil(&["run", "count.py"]).args(WORKBENCH), &"x".repeat(300_000));
    assert_eq!(output.stdout, "300000\n", "{output:#?}");
}
