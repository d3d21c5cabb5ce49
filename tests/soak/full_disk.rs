//! A daemon and a client whose disk fills up.

use std::{
    fs::{self, File},
    io,
    path::Path,
};

use nix::{
    mount::{MntFlags, MsFlags, mount, umount2},
    sys::signal::Signal,
};

use crate::{
    resources::MonitoredDaemon,
    run_alone, runs,
    support::{CommandOutput, Setup, is_root_or_skip, run_with_input},
};

/// A 4 MB tmpfs, unmounted on drop.
struct SmallDisk<'a>(&'a Path);

impl<'a> SmallDisk<'a> {
    fn mount_over(directory: &'a Path) -> Self {
        mount(Some("tmpfs"), directory, Some("tmpfs"), MsFlags::empty(), Some("size=4m,nr_inodes=200")).unwrap();
        Self(directory)
    }

    /// Uses up both the blocks and the inodes.
    fn fill(&self) {
        fs::create_dir(self.0.join("filler")).unwrap();
        let create = |name: u32| File::create(self.0.join(format!("filler/{name}")));
        io::copy(&mut io::repeat(0), &mut create(0).unwrap()).unwrap_err();
        assert!((1..1000).any(|name| create(name).is_err()));
    }

    fn remove_filler(&self) {
        fs::remove_dir_all(self.0.join("filler")).unwrap();
    }
}

impl Drop for SmallDisk<'_> {
    fn drop(&mut self) {
        umount2(self.0, MntFlags::MNT_DETACH).unwrap();
    }
}

#[tokio::test]
async fn a_full_disk_is_reported_and_the_daemon_recovers() {
    let _alone = run_alone().await;
    for level in ["full", "landlock"].into_iter().filter(|_| is_root_or_skip()) {
        let mut monitored = MonitoredDaemon::start(level, Setup::default());
        let (disk_path, log) = (monitored.temp_dir.path().to_owned(), monitored.daemon.path("log"));
        // The log, the daemon's temporary files and the client's store all go on the small disk.
        monitored.daemon.signal(Signal::SIGTERM);
        monitored.daemon.process.wait().unwrap();
        let disk = SmallDisk::mount_over(&disk_path);
        fs::remove_file(&log).and_then(|()| std::os::unix::fs::symlink(disk_path.join("log"), &log)).unwrap();
        monitored.daemon.restart();
        let mut client = monitored.daemon.client().await;
        runs::well_behaved(&mut client, 0).await.unwrap();
        let before = monitored.snapshot().await;

        disk.fill();
        for number in 0..100 {
            match runs::well_behaved(&mut client, number).await {
                // A jail's files are on the host's disk only when there are no namespaces.
                Err(error) if level == "landlock" => assert!(error.contains("No space left on device"), "{error}"),
                result => result.unwrap(),
            }
        }
        let mut command = monitored.daemon.anvil(&["run", "-"]);
        // A jail that ends may free enough space for the client to create a directory or two.
        command.env("XDG_STATE_HOME", disk_path.join("filler")).env("TMPDIR", &disk_path);
        let CommandOutput { code, stderr, .. } = run_with_input(&mut command, "open('out.txt', 'w').write('x')");
        assert!(code != Some(0) && stderr.contains("No space left on device"), "{stderr}");

        disk.remove_filler();
        runs::well_behaved(&mut client, 0).await.expect("the next run fails");
        monitored.assert_returns_to(&before).await;
    }
}
