//! The network capability, against servers on the loopback interface.

use std::{
    io::{BufRead, BufReader},
    process::{Child, ChildStdout, Command, Stdio},
};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support::*;

struct WebServer {
    directory: TempDir,
    server: Child,
    log: BufReader<ChildStdout>,
    /// Two HTTP ports and one HTTPS port. Test code refers to them as FIRST, SECOND and SECURE.
    ports: Vec<String>,
}

impl WebServer {
    fn start() -> Self {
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
    fn fill_ports(&self, text: &str) -> String {
        ["FIRST", "SECOND", "SECURE"]
            .iter()
            .zip(&self.ports)
            .fold(text.into(), |text, (name, port)| text.replace(name, port))
    }

    /// Starts a daemon whose profile allows `hosts`, given as the items of a TOML array.
    fn daemon(&self, hosts: &str) -> Daemon {
        let profile = format!("preload = []\n[capabilities]\nnetwork = true\nhosts = [{}]", self.fill_ports(hosts));
        Daemon::with(Setup { profile: &profile, ..Setup::default() })
    }

    fn run(&self, daemon: &Daemon, code: &str, args: &[&str]) -> Value {
        let ca_certificate = self.directory.path().join("ca.pem");
        let args = [&[ca_certificate.to_str().unwrap(), "--capability", "network"], args].concat();
        daemon.run_with(&self.fill_ports(&format!("from urllib.request import urlopen\n{code}")), &args)
    }

    /// Stops the server, and asserts that it received exactly `requests`.
    #[track_caller]
    fn assert_served(mut self, requests: &[&str]) {
        self.server.wait().unwrap();
        let expected: Vec<_> = requests.iter().map(|request| self.fill_ports(request)).collect();
        assert_eq!(self.log.lines().map(Result::unwrap).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn urllib_requests_and_pandas_work_unchanged_over_http_and_https() {
    let web = WebServer::start();
    let code = "import os, pandas, requests; os.environ['SSL_CERT_FILE'] = os.environ['REQUESTS_CA_BUNDLE'] = 'ca.pem'
for url in 'http://127.0.0.1:FIRST/', 'https://localhost:SECURE/':
    big = os.urandom(3 << 20)
    print(urlopen(url + 'u?q').read(), requests.post(url + 'r', big).content == big, pandas.read_csv(url + 'p').b[0])";
    let result = web.run(&web.daemon("'127.0.0.1:FIRST', 'localhost:SECURE'"), code, &[]);
    assert_eq!(result.printed(), ["b'a,b\\n1,2\\n' True 2"; 2].join("\n"));
    let reached = [web.fill_ports("127.0.0.1:FIRST"), web.fill_ports("localhost:SECURE")];
    let connection =
        |target, address| json!({"target": target, "allowed": true, "address": web.fill_ports(address), "count": 3});
    assert_eq!(
        result["connections"],
        json!([connection(&reached[0], "127.0.0.1:FIRST"), connection(&reached[1], "127.0.0.1:SECURE")])
    );
    assert!(result["blast_radius"]["hosts_reached"] == json!(reached) && result["denials"] == json!([]), "{result:#}");
    let served = ["FIRST 127.0.0.1:FIRST", "SECURE localhost:SECURE"]
        .map(|host| ["/u?q", "/r", "/p"].map(|path| format!("{host} {path}")));
    web.assert_served(&served.iter().flatten().map(String::as_str).collect::<Vec<_>>());
}

/// This is how aiohttp sends a body of a few kilobytes. Since Python 3.12, `writelines` uses `sendmsg`.
#[test]
fn asyncio_posts_a_large_body_through_the_proxy() {
    let web = WebServer::start();
    let code = r#"import asyncio, os, urllib.parse
async def post(body):
    proxy = urllib.parse.urlsplit(os.environ['http_proxy'])
    reader, writer = await asyncio.open_connection(proxy.hostname, proxy.port)
    head = f'POST http://127.0.0.1:FIRST/ HTTP/1.0\r\nHost: 127.0.0.1:FIRST\r\nContent-Length: {len(body)}\r\n\r\n'
    writer.writelines([head.encode(), body])
    print((await reader.read()).endswith(body)); writer.close()
asyncio.run(post(os.urandom(1 << 20)))"#;
    let result = web.run(&web.daemon("'127.0.0.1:FIRST'"), code, &[]);
    assert!(result.printed() == "True" && result["denials"] == json!([]), "{result:#}");
    web.assert_served(&["FIRST 127.0.0.1:FIRST /"]);
}

#[test]
fn allowing_one_port_allows_no_other() {
    let web = WebServer::start();
    let daemon = web.daemon("'127.0.0.1:FIRST'");
    for (attempt, target) in [
        ("urlopen('http://127.0.0.1:SECOND/')", "127.0.0.1:SECOND"),
        ("urlopen('https://localhost:SECURE/')", "localhost:SECURE"),
        ("urlopen('http://127.0.0.1:FIRST/?to=http://127.0.0.1:SECOND/')", "127.0.0.1:SECOND"),
        (
            "import requests; requests.get('http://127.0.0.1:FIRST@127.0.0.1:SECOND/').raise_for_status()",
            "127.0.0.1:SECOND",
        ),
    ] {
        let result = web.run(&daemon, attempt, &[]);
        result.assert_ended(
            "blocked",
            &web.fill_ports(&format!("connect to {target} (the 'default' profile does not list")),
        );
        assert!(result.text("stderr").contains("blocked: connect to"), "{result:#}");
        assert!(result["denials"][0]["layer"] == "capability" && result["denials"][0]["line"] == 2, "{result:#}");
        let last = result["connections"].as_array().unwrap().last().unwrap();
        assert!(last["target"] == web.fill_ports(target) && last["allowed"] == false);
    }
    for (skip, layer) in [("precheck", "hook"), ("precheck,hook", "kernel")] {
        let result =
            web.run(&daemon, "import socket; socket.create_connection(('127.0.0.1', SECOND))", &["--skip", skip]);
        result.assert_ended("blocked", "must go through the egress proxy");
        assert_eq!(result["denials"][0]["layer"], layer);
    }
    web.run(&daemon, "import socket; socket.socket(socket.AF_UNIX)", &[]).assert_ended("error", "PermissionError");
    web.run(&daemon, "import requests; requests.get('http://127.0.0.1:FIRST/', headers={'Host': 'other'})", &[])
        .printed();
    // A run that does not request the capability gets no network, even under the same profile.
    let not_requested = daemon.run(&web.fill_ports("import requests; requests.get('http://127.0.0.1:FIRST/')"));
    assert!(
        not_requested["outcome"] == "blocked"
            && not_requested["denials"][0].text("hint").contains("request the 'network'")
    );
    web.assert_served(&["FIRST 127.0.0.1:FIRST /?to=http://127.0.0.1:SECOND/", "FIRST 127.0.0.1:FIRST /"]);
}

#[test]
fn an_empty_list_or_a_wildcard_reaches_nothing_on_this_machine() {
    let web = WebServer::start();
    for (hosts, why) in [("", "does not list"), ("'*:*'", "private or loopback")] {
        let daemon = web.daemon(hosts);
        for host in ["127.0.0.1", "localhost", "LOCALHOST.", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]"] {
            web.run(&daemon, &format!("urlopen('http://{host}:FIRST/')"), &[]).assert_ended("blocked", why);
        }
    }
    web.assert_served(&[]);
}

#[test]
fn the_proxy_recovers_after_the_daemon_runs_out_of_descriptors() {
    let web = WebServer::start();
    let daemon = web.daemon("'127.0.0.1:FIRST'");
    let code = "import os, socket, time, urllib.parse, urllib.request
proxy = urllib.parse.urlsplit(os.environ['http_proxy'])
print('begun'); time.sleep(2)
socket.create_connection((proxy.hostname, proxy.port)).close(); time.sleep(0.5); print('connected')
print(urllib.request.urlopen('http://127.0.0.1:FIRST/', timeout=30).status)";
    let mut client =
        spawn_with_input(&mut daemon.anvil(&["run", "-", "--capability", "network"]), &web.fill_ports(code));
    let mut lines = BufReader::new(client.stdout.take().unwrap()).lines().map(Result::unwrap);
    let (pid, maximum) = (Pid::from_raw(daemon.process.id() as i32), getrlimit(Resource::Nofile).maximum);
    for (line, current) in [("begun", Some(3)), ("connected", maximum)] {
        assert_eq!(lines.next().as_deref(), Some(line));
        prlimit(pid, Resource::Nofile, Rlimit { current, maximum }).unwrap();
    }
    assert_eq!(lines.next().as_deref(), Some("200"));
    assert!(client.wait().unwrap().success());
}
