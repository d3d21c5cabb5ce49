//! A disk that is full, and clients that never read.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::signal::{Signal, kill},
    unistd::Pid,
};

use crate::{
    census::Subject,
    runs,
    support::{CommandOutput, ResultFields, Setup, eventually, grpc, is_root_or_skip, processes, run_with_input},
    turn,
};

struct SmallDisk<'a>(&'a Path);

impl<'a> SmallDisk<'a> {
    fn cover(directory: &'a Path) -> Self {
        mount(Some("tmpfs"), directory, Some("tmpfs"), MsFlags::empty(), Some("size=4m,nr_inodes=200")).unwrap();
        Self(directory)
    }

    /// Of bytes, and of names.
    fn fill(&self) {
        fs::create_dir(self.0.join("filler")).unwrap();
        let create = |name: u32| File::create(self.0.join(format!("filler/{name}")));
        io::copy(&mut io::repeat(0), &mut create(0).unwrap()).unwrap_err();
        assert!((1..1000).any(|name| create(name).is_err()));
    }

    fn empty(&self) {
        fs::remove_dir_all(self.0.join("filler")).unwrap();
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        umount2(self.0, MntFlags::MNT_DETACH).unwrap();
    }
}

#[tokio::test]
async fn a_full_disk_is_named_and_the_daemon_outlasts_it() {
    let _turn = turn().await;
    for level in ["full", "landlock"].into_iter().filter(|_| is_root_or_skip()) {
        let mut subject = Subject::start(level, Setup::default());
        let (place, log) = (subject.temporary.path().to_owned(), subject.daemon.path("log"));
        // The log, the daemon's temporary files and the client's store all go on the small disk.
        subject.daemon.signal(Signal::SIGTERM);
        subject.daemon.process.wait().unwrap();
        let disk = SmallDisk::cover(&place);
        fs::remove_file(&log).and_then(|()| std::os::unix::fs::symlink(place.join("log"), &log)).unwrap();
        subject.daemon.restart();
        let mut client = subject.daemon.client().await;
        runs::honest(&mut client, 0).await.unwrap();
        let before = subject.census().await;

        disk.fill();
        for number in 0..100 {
            match runs::honest(&mut client, number).await {
                // Only without namespaces are a jail's files on the host's disk.
                Err(error) if level == "landlock" => assert!(error.contains("No space left on device"), "{error}"),
                done => done.unwrap(),
            }
        }
        let mut command = subject.daemon.anvil(&["run", "-"]);
        // A jail that ends may leave it room for a directory or two.
        command.env("XDG_STATE_HOME", place.join("filler")).env("TMPDIR", &place);
        let CommandOutput { code, stderr, .. } = run_with_input(&mut command, "open('out.txt', 'w').write('x')");
        assert!(code != Some(0) && stderr.contains("No space left on device"), "{stderr}");

        disk.empty();
        runs::honest(&mut client, 0).await.expect("the next run fails");
        subject.assert_back_at(&before).await;
    }
}

#[tokio::test]
async fn clients_that_never_read_lose_their_places_and_hold_up_nobody() {
    const FLOOD: &str = "open('large', 'wb').write(bytes(100_000_000))\nfor _ in range(5000): print('x' * 9999)";
    let _turn = turn().await;
    let subject = Subject::start("full", Setup::default());
    let (daemon, mut client) = (&subject.daemon, subject.daemon.client().await);
    runs::honest(&mut client, 0).await.unwrap();
    let before = subject.census().await;

    // One reads its socket and takes no message. The other reads nothing at all.
    let mut unread = runs::begin(&mut daemon.client().await, grpc::request(FLOOD, &[])).await.unwrap();
    runs::await_output(&mut unread).await;
    let frozen = daemon.start_run(&format!("import time; time.sleep(1)\n{FLOOD}"));
    kill(Pid::from_raw(frozen.id() as i32), Signal::SIGSTOP).unwrap();
    for number in 0..100 {
        runs::honest(&mut client, number).await.unwrap();
    }
    eventually("both have lost their places", || daemon.status()["running"] == 0);
    let peak_mb = processes::megabytes(subject.pid(), "VmHWM");
    assert!(peak_mb < 60.0, "the daemon reached {peak_mb} MB");

    kill(Pid::from_raw(frozen.id() as i32), Signal::SIGCONT).unwrap();
    let ran = CommandOutput::from(frozen.wait_with_output().unwrap());
    assert!(ran.code != Some(0) && ran.stderr.contains("kept the run waiting"), "{}", ran.stderr);
    let told = loop {
        if let Err(status) = unread.message().await.map(Option::unwrap) {
            break status;
        }
    };
    assert!(told.message().contains("kept the run waiting"), "{told}");
    drop(unread);
    assert_eq!(daemon.run("print(1)").printed(), "1");
    subject.assert_back_at(&before).await;
}
