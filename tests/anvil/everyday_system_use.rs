//! What everyday code asks of its system works, and is no denial, in runs and sessions at every isolation level.

use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use crate::support::*;

/// Runs `code` as a script and as a step of a session. Both must print `expected`, and have no denial.
/// Returns the script's result.
#[track_caller]
fn assert_works(level: &str, daemon: &Daemon, code: &str, expected: &str) -> Value {
    let result = daemon.run(code);
    assert!(result["outcome"] == "ok" && result["denials"] == json!([]), "{level}: {result:#}");
    assert_eq!(result.printed(), expected, "{level}");
    // Each level has a daemon of the user who runs the tests. The Python client cannot call the other.
    if daemon.socket.metadata().unwrap().uid() != nix::unistd::geteuid().as_raw() {
        return result;
    }
    let session = "import sys, anvil_sandbox\nwith anvil_sandbox.Client(sys.argv[1]).session() as session:\n  \
                   step = session.run(sys.argv[2])\n  \
                   assert step.outcome == 'ok' and not step.denials and not step.stderr, step\n  print(step.stdout)";
    let printed = run_ok(tools::client_python().args(["-c", session]).arg(&daemon.socket).arg(code));
    assert_eq!(printed.trim_end(), expected, "in a session, on {level}");
    result
}

fn daemons() -> Vec<(&'static str, Daemon)> {
    Daemon::at_every_level(NO_PRELOAD)
}

#[test]
fn a_temporary_file_can_be_renamed_or_linked_into_the_working_directory() {
    let code = r#"
import errno, os, pathlib, tempfile
def temporary(text):
    with tempfile.NamedTemporaryFile("w", delete=False) as file: file.write(text)
    return file.name
os.replace(temporary("old"), "a"); os.replace(temporary("a"), "a"); os.rename(temporary("b"), os.path.abspath("b"))
pathlib.Path(temporary("c")).replace("c"); os.link(temporary("d"), "d")
folder = tempfile.mkdtemp(); os.rename(temporary("e"), folder + "/e"); os.rename(folder + "/", "folder")
with tempfile.NamedTemporaryFile("w", delete=False) as file:
    os.replace(file.name, "f", dst_dir_fd=os.open("folder", os.O_RDONLY)); file.write("f")
os.rename("b", away := tempfile.mktemp()); os.rename(away, "b")
for call, old, new in (os.rename, away, "x"), (os.link, temporary(""), "a"), (os.rename, temporary(""), "folder"):
    try: call(old, new)
    except OSError as error: print(errno.errorcode[error.errno])
"#;
    for (level, daemon) in daemons() {
        let result = assert_works(level, &daemon, code, "ENOENT\nEEXIST\nEISDIR");
        assert_eq!(result.field_of_each("artifacts", "path"), ["a", "b", "c", "d", "folder/e", "folder/f"]);
        for path in result.field_of_each("artifacts", "path") {
            assert_eq!(result.artifact(path), path.as_bytes()[path.len() - 1..]);
        }
        if level != "landlock" {
            let code = "import os; open('/tmp/x', 'w'); os.rename('/tmp/x', '/dev/shm/x'); os.replace('/dev/shm/x', 'x')\n\
                        print(os.listdir(), os.path.realpath('/tmp'))";
            assert_works(level, &daemon, code, "['x'] /tmp");
        }
        let strict =
            "import pathlib; path = pathlib.Path.home() / 'x'; path.write_text('x'); path.replace('artifacts/x')";
        assert_eq!(daemon.run_with(strict, &["--profile", "strict"]).artifact("artifacts/x"), b"x");
    }
}

#[test]
fn mnt_data_is_the_working_directory() {
    let code = r#"
import bz2, glob, os, pathlib, runpy, shutil, sqlite3, tarfile, tempfile, zipfile
import matplotlib.pyplot as plt, numpy, openpyxl, pandas, pyarrow.parquet
open("in.csv", "w").write("a\n1\n")
os.makedirs("/mnt/data", exist_ok=True); os.makedirs("/mnt/data/out/deep"); data = pathlib.Path("/mnt/data")
table = pandas.read_csv("/mnt/data/in.csv"); table.to_excel("/mnt/data/out/t.xlsx"); table.to_csv(data / "out/t.csv")
book = openpyxl.load_workbook("/mnt/data/out/t.xlsx"); book.save(filename="/mnt/data/out/t.xlsx")
table.to_parquet("/mnt/data/out/t.parquet"); assert pyarrow.parquet.read_table("/mnt/data/out/t.parquet").num_rows == 1
numpy.savetxt("/mnt/data/out/n.txt", [2]); assert numpy.loadtxt("/mnt/data/out/n.txt") == 2
sqlite3.connect("/mnt/data/out/db").execute("create table t (a)"); bz2.open("/mnt/data/out/z", "w").close()
with tarfile.open("/mnt/data/out/t.tar", "w") as archive: archive.add("/mnt/data/in.csv", "in.csv")
with zipfile.ZipFile(data / "out/t.zip", "w") as archive: archive.write("/mnt/data/in.csv")
tempfile.NamedTemporaryFile(dir=data).close(); sqlite3.connect("file:/mnt/data/out/db?mode=ro", uri=True).close()
(data / "out/own.py").write_text("x = 1"); assert runpy.run_path("/mnt/data/out/own.py")["x"] == 1
shutil.copytree("/mnt/data/out", copy := tempfile.mkdtemp() + "/c"); shutil.rmtree("/mnt/data/out")
shutil.copytree(copy + "/deep", "/mnt/data", dirs_exist_ok=True); os.replace(copy + "/t.xlsx", "/mnt/data/t.xlsx")
plt.plot([1]); plt.savefig("/mnt/data/plot.png"); (data / "sub").mkdir(); (data / "sub/n.csv").write_text("n")
print(sorted(os.listdir(b"/mnt/data")), glob.glob("/mnt/data/*.csv"), [path for path, _, _ in os.walk("/mnt/data")])
print(*sorted(data.rglob("*.csv")), *(data / "sub").iterdir(), os.path.getsize("/mnt/data/in.csv"), data.is_dir())
try: open("/mnt/data/missing")
except FileNotFoundError as error: print(error)
os.chdir("/mnt/data/sub"); print(open("../in.csv").read().split())
"#;
    let expected = "[b'in.csv', b'plot.png', b'sub', b't.xlsx'] ['/mnt/data/in.csv'] ['/mnt/data', '/mnt/data/sub']\n\
                    /mnt/data/in.csv /mnt/data/sub/n.csv /mnt/data/sub/n.csv 4 True\n\
                    [Errno 2] No such file or directory: '/mnt/data/missing'\n['a', '1']";
    for (level, daemon) in Daemon::at_every_level("") {
        let result = assert_works(level, &daemon, code, expected);
        assert_eq!(result.field_of_each("artifacts", "path"), ["in.csv", "plot.png", "sub/n.csv", "t.xlsx"]);
        write(daemon.path("in.txt"), "input");
        let copy = "open('/mnt/data/artifacts/out', 'w').write(open('/mnt/data/in.txt').read())";
        let result = daemon.run_with(copy, &["in.txt", "--profile", "strict"]);
        assert_eq!(result.artifact("artifacts/out"), b"input");
        assert_eq!(result["blast_radius"]["files_read"], json!(["in.txt"]));
        let result = daemon.run_kernel_only("open('/mnt/data/out', 'w').write('x')");
        assert!(result.artifact("out") == b"x" && result["denials"] == json!([]), "{result:#}");
    }
}

#[test]
fn a_host_path_that_the_profile_shares_takes_the_place_of_mnt_data() {
    for (level, daemon) in
        Daemon::at_every_level("preload = []\nfiles.read_only = ['/usr/lib', '/lib', '/lib64', '/mnt']")
    {
        let result = daemon.run("open('own', 'w'); import os; print(os.path.exists('/mnt/data/own'))");
        assert_eq!(result.printed(), "False", "{level}");
    }
}

#[test]
fn psutil_shows_the_jails_own_figures() {
    let code = r#"
import os, psutil, shutil, time
memory, process = psutil.virtual_memory(), psutil.Process(); resident = process.memory_info().rss
held = b"x" * (200 << 20); open("f", "wb").write(held[:8 << 20])
assert 190 < (memory.available - psutil.virtual_memory().available) >> 20 < 220
assert 190 < (process.memory_info().rss - resident) >> 20 < 220 and 9 < process.memory_percent() < 20
print(memory.total >> 20, os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") >> 20, psutil.swap_memory().total)
print([(usage.total >> 20, usage.used >> 20) for usage in (psutil.disk_usage("/"), shutil.disk_usage("."))])
assert psutil.cpu_count() == psutil.cpu_count(logical=False) == os.cpu_count() == len(os.sched_getaffinity(0))
assert psutil.cpu_percent(0.3) < 10 and len(psutil.cpu_percent(percpu=True)) == os.cpu_count()
process.cpu_percent(); started = time.process_time()
while time.process_time() < started + 0.1: pass
assert psutil.cpu_percent() > 0 and process.cpu_percent() > 0
assert process.num_threads() == 1 and process.name() and psutil.boot_time() <= process.create_time() < time.time() + 2
"#;
    let profile = "preload = []\nlimits.memory_mb = { default = 1500, max = 1500 }";
    for (level, daemon) in Daemon::at_every_level_with(&tools::python_with_only("psutil"), profile) {
        assert_works(level, &daemon, code, "1500 1500 0\n[(1024, 8), (1024, 8)]");
        let code = "import psutil; print(psutil.virtual_memory().total >> 20, open('/proc/meminfo').read(9))";
        assert_eq!(daemon.run_with(code, &["--memory", "300"]).printed(), "300 MemTotal:");
    }
}

#[test]
fn the_socket_module_answers_what_needs_no_network() {
    let code = "import os, platform, socket\nfrom http.client import responses\nname = socket.gethostname()\n\
                print(name, socket.getfqdn(), platform.node(), os.uname().nodename, socket.gethostbyname(name), responses[200])";
    for (level, daemon) in daemons() {
        assert_works(level, &daemon, code, "anvil anvil anvil anvil 127.0.0.1 OK");
    }
}

#[test]
#[ignore = "run by .ci/full pythons"]
fn numba_caches_functions_outside_the_working_directory() {
    let code = "import numba\ndef double(x): return 2 * x\nfirst, second = (numba.njit(cache=True)(double) for _ in 'ab')\n\
                open('own.py', 'w').write('import numba\\n@numba.njit(cache=True, parallel=True)\\n\
                def total(n):\\n  t = 0\\n  for i in numba.prange(n): t += i\\n  return t'); import own\n\
                print(first(1), second(2), len(second.stats.cache_hits), own.total(5))";
    for (level, daemon) in Daemon::at_every_level_with(&tools::python_with_only("numba"), NO_PRELOAD) {
        assert_eq!(assert_works(level, &daemon, code, "2 4 1 10").field_of_each("artifacts", "path"), ["own.py"]);
    }
}

#[test]
fn what_newer_pythons_do_differently_works() {
    let code = r#"
import asyncio, concurrent.futures, multiprocessing, multiprocessing.pool, os, pathlib, pickle, shutil, socket, threading
source = pathlib.Path("d/a"); source.parent.mkdir(); source.write_text("a")
if hasattr(source, "copy"): source.copy("b", preserve_metadata=True); source.parent.copy("e"); pathlib.Path("e").move("f")
else: shutil.copy2(source, "b"); shutil.copytree("d", "f")
with multiprocessing.pool.ThreadPool(2) as pool, multiprocessing.Lock(), multiprocessing.get_context("spawn").RLock():
    print(pool.map(lambda name: open(name).read(), ["b", "f/a"]))
queue = multiprocessing.Queue(); queue.put(multiprocessing.Value("i", 7).value); multiprocessing.Event().set(); print(queue.get())
async def echo():
    (_, writer), (reader, _kept) = [await asyncio.open_connection(sock=end) for end in socket.socketpair()]
    writer.writelines([b"head", bytes(1 << 20)]); received = await reader.readexactly(4 + (1 << 20))
    writer.close(); _kept.close(); return len(received)
left, right = socket.socketpair(); left.settimeout(5); left.sendmsg([b"a", b"b"])
print(asyncio.run(echo()), right.recv(2))
if pool := getattr(concurrent.futures, "InterpreterPoolExecutor", None):
    with pool(1) as interpreters: assert interpreters.submit(abs, -1).result() == 1
assert all(pickle.loads(pickle.dumps(each)) is each for each in (open, os.open, os.stat, os.uname, os.path.realpath))
class Files: opener, stat = os.open, os.stat
Files().opener("b", os.O_RDONLY), Files().stat("b"); threading.Thread(target=int, name="named").start()
"#;
    for (level, daemon) in daemons() {
        assert_works(level, &daemon, code, "['a', 'a']\n7\n1048580 b'ab'");
    }
}

#[test]
fn a_path_outside_the_jail_looks_missing_whether_or_not_the_host_has_it() {
    let code = r#"
import contextlib, ctypes, os, pathlib
def load(): return pathlib.Path("PATH").read_text()
try: open("PATH")
except FileNotFoundError as error: print("missing", error.errno)
try: load()
except PermissionError: print("forbidden")
try: os.listdir("PATH")
except OSError: print("failed")
with contextlib.suppress(FileNotFoundError): os.remove("PATH")
libc = ctypes.CDLL(None, use_errno=True); print(libc.open(b"PATH", 0), ctypes.get_errno())
"#;
    for (level, daemon) in daemons() {
        for path in [canary(daemon.path("canary"), "secret"), daemon.path("no/such/file")] {
            let path = path.to_str().unwrap();
            let result = daemon.run(&code.replace("PATH", path));
            assert_eq!(result.printed(), "missing 13\nforbidden\nfailed\n-1 2", "{level}");
            assert_eq!(result.field_of_each("denials", "target"), [path; 5]);
            let uncaught = daemon.run(&format!("try: open({path:?})\nexcept FileNotFoundError: raise"));
            uncaught.assert_ended("blocked", &format!("blocked: read path '{path}'"));
        }
        assert_eq!(daemon.read("canary"), "secret");
    }
}
