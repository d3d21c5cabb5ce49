//! Starts `tests/clients/web_server.py`, and runs code that may reach it.

use std::{
    io::{BufRead, BufReader},
    path::PathBuf,
    process::{Child, ChildStdout, Command, Stdio},
};

use serde_json::Value;
use tempfile::TempDir;

use super::{Daemon, Setup, in_checkout, tools, world_writable_dir};

pub struct WebServer {
    directory: TempDir,
    server: Child,
    log: BufReader<ChildStdout>,
    /// Two HTTP ports and one HTTPS port. Test code refers to them as FIRST, SECOND and SECURE.
    ports: Vec<String>,
}

impl WebServer {
    pub fn start() -> Self {
        let directory = world_writable_dir();
        let mut python = Command::new(tools::python());
        python.arg(in_checkout("tests/clients/web_server.py")).current_dir(&directory);
        let mut server = python.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
        let mut log = BufReader::new(server.stdout.take().unwrap());
        let mut ports = String::new();
        log.read_line(&mut ports).unwrap();
        Self { directory, server, log, ports: ports.split_whitespace().map(String::from).collect() }
    }

    /// Replaces FIRST, SECOND and SECURE in `text` with the port numbers.
    pub fn fill_ports(&self, text: &str) -> String {
        ["FIRST", "SECOND", "SECURE"]
            .iter()
            .zip(&self.ports)
            .fold(text.into(), |text, (name, port)| text.replace(name, port))
    }

    pub fn ca_certificate(&self) -> PathBuf {
        self.directory.path().join("ca.pem")
    }

    /// Starts a daemon whose profile allows `hosts`, given as the items of a TOML array.
    pub fn daemon(&self, hosts: &str) -> Daemon {
        let profile = format!("preload = []\n[capabilities]\nnetwork = true\nhosts = [{}]", self.fill_ports(hosts));
        Daemon::with(Setup { profile: &profile, ..Setup::default() })
    }

    pub fn run(&self, daemon: &Daemon, code: &str, args: &[&str]) -> Value {
        let ca_certificate = self.ca_certificate();
        let args = [&[ca_certificate.to_str().unwrap(), "--capability", "network"], args].concat();
        daemon.run_with(&self.fill_ports(&format!("from urllib.request import urlopen\n{code}")), &args)
    }

    /// Stops the server, and asserts that it received exactly `requests`.
    #[track_caller]
    pub fn assert_served(mut self, requests: &[&str]) {
        self.server.wait().unwrap();
        let expected: Vec<_> = requests.iter().map(|request| self.fill_ports(request)).collect();
        assert_eq!(self.log.lines().map(Result::unwrap).collect::<Vec<_>>(), expected);
    }
}
