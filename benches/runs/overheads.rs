//! Measures overheads: how much a jail slows running code, how long the command takes, and how much memory Anvil uses.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::Path,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use crate::{
    programs::Program,
    runners::{Anvil, NewInterpreter, Runner, bubblewrap},
    support::{ANVIL, Daemon, Samples, anvil_at, processes, write},
    targets::Targets,
};

const PAUSE: Duration = Duration::from_millis(200);
const LARGE_INPUT_BYTES: u64 = 500 << 20;

/// Compares computing speed in a jail and in bare CPython. The programs time themselves, so CPython's start-up is left
/// out.
pub fn computing(daemon: &Daemon, python: &Path, rounds: usize, targets: &mut Targets) {
    let mut both: [Box<dyn Runner>; 2] = [Box::new(NewInterpreter::bare(python)), Box::new(Anvil::connect(daemon))];
    println!();
    for (name, file, maximum) in [("CPU-bound Python", "python.py", 1.05), ("1,000,000 rows", "pandas_rows.py", 1.1)] {
        let (program, mut times) = (Program::at(Path::new("computing").join(file)), <[Samples; 2]>::default());
        for _ in 0..rounds.div_ceil(4) {
            for (runner, times) in both.iter_mut().zip(&mut times) {
                runner.prepare(&program);
                sleep(PAUSE);
                times.extend([Duration::from_secs_f64(runner.run(&program).unwrap().trim().parse().unwrap())]);
            }
        }
        let [bare, jailed] = times.map(|times| times.median());
        println!("{name}: {jailed:.0} ms in a jail, {bare:.0} ms bare");
        targets.at_most(&format!("{name} ÷ bare CPython"), jailed / bare, maximum);
    }
}

/// Compares `anvil run` on an empty script with `python -c pass`, and `anvil exec -- true` with bubblewrap.
pub fn command(daemon: &Daemon, python: &Path, rounds: usize, targets: &mut Targets) {
    write(daemon.path("pass.py"), "pass");
    // Installers copy the binary. The linker's own file is cached in smaller pieces, which take longer to map.
    let installed = daemon.path("anvil");
    fs::copy(ANVIL, &installed).unwrap();
    let (mut bare, mut jailed) = (Command::new(python), bubblewrap(daemon.home.path()));
    println!();
    for (name, args, other_name, other) in [
        ("anvil run", &["run", "pass.py"][..], "python -c pass", bare.args(["-c", "pass"])),
        ("anvil exec -- true", &["exec", "--", "true"], "bubblewrap", jailed.arg("true")),
    ] {
        let mut anvil = anvil_at(&installed, daemon.home.path());
        let mut both = [anvil.env("ANVIL_SOCKET", &daemon.socket).args(args), other];
        let mut times = <[Samples; 2]>::default();
        for _ in 0..rounds {
            for (command, times) in both.iter_mut().zip(&mut times) {
                sleep(PAUSE);
                let started = Instant::now();
                assert!(command.env_remove("LD_LIBRARY_PATH").stdin(Stdio::null()).status().unwrap().success());
                times.extend([started.elapsed()]);
            }
        }
        let [anvil_ms, other_ms] = times.map(|times| times.median());
        println!("{name}: {anvil_ms:.2} ms, {other_name}: {other_ms:.2} ms");
        targets.at_most(&format!("{name} ÷ {other_name}"), anvil_ms / other_ms, 1.0);
    }
}

/// Measures memory use. It must run before the other parts, which would raise the daemon's peak.
pub fn memory(daemon: &Daemon, targets: &mut Targets) {
    sleep(5 * PAUSE);
    let pid = daemon.process.id();
    let template = daemon.status()["profiles"][0]["template_pid"].as_u64().unwrap() as u32;
    let worker_mb =
        processes::workers(template).into_iter().map(processes::private_megabytes).reduce(f64::max).unwrap();
    targets.at_most("the idle daemon, MB", processes::megabytes(pid, "VmRSS"), 25.0);
    targets.at_most("a waiting worker's own memory, MB", worker_mb, 5.0);

    let mut large = File::create(daemon.path("large.bin")).unwrap();
    io::copy(&mut io::repeat(b'x').take(LARGE_INPUT_BYTES), &mut large).unwrap();
    let started = Instant::now();
    write(daemon.path("size.py"), format!("import os\nassert os.path.getsize('large.bin') == {LARGE_INPUT_BYTES}"));
    let (mut process, mut client_peak_mb) = (daemon.anvil(&["run", "size.py", "large.bin"]).spawn().unwrap(), 0.0);
    while process.try_wait().unwrap().inspect(|status| assert!(status.success())).is_none() {
        client_peak_mb = processes::megabytes(process.id(), "VmHWM").max(client_peak_mb);
        sleep(Duration::from_millis(5));
    }
    println!("\na 500 MB input took {:.1} s", started.elapsed().as_secs_f64());
    targets.at_most("the daemon's peak with a 500 MB input, MB", processes::megabytes(pid, "VmHWM"), 50.0);
    targets.at_most("the client's peak with a 500 MB input, MB", client_peak_mb, 50.0);
}
