//! Secrets that the proxy adds to requests, and that no jail sees.

use std::path::Path;

use walkdir::WalkDir;

use crate::support::*;

const VALUE: &str = "tok/en+5f1c9a7e\"03b24d68";
/// The part of `VALUE` that every spelling but base64 has.
const TELLING_PART: &str = "5f1c9a7e";
const PLACEHOLDER: &str = "anvil-secret-TOKEN-placeholder";
const PRELUDE: &str = "import os, requests\ntoken = os.environ['TOKEN']; bearer = {'Authorization': 'Bearer ' + token}";

/// `secret` has the keys of the secret TOKEN. The daemon's own environment has the value, as HOST_TOKEN.
fn daemon_with(web: &WebServer, secret: &str, trusted: &Path) -> Daemon {
    let capabilities = "[capabilities]\nnetwork = true\nhosts = ['127.0.0.1:*', 'localhost:*', '*.invalid']";
    let profile = &web.fill_ports(&format!("{NO_PRELOAD}\n{capabilities}\n[secrets.TOKEN]\n{secret}"));
    let environment = &[("HOST_TOKEN", Path::new(VALUE)), ("SSL_CERT_FILE", trusted)];
    Daemon::with(Setup { profile, workbench: profile, environment, ..Setup::default() })
}

fn daemon(web: &WebServer) -> Daemon {
    let secret = "env = 'HOST_TOKEN'\nhosts = ['127.0.0.1:FIRST', 'localhost:SECURE', 'api.invalid']";
    daemon_with(web, secret, &web.ca_certificate())
}

#[track_caller]
fn assert_is_nowhere_on_disk(daemon: &Daemon) {
    let files = WalkDir::new(daemon.home.path()).into_iter().flatten().filter(|entry| entry.file_type().is_file());
    let contents =
        Vec::from_iter(files.map(|file| String::from_utf8_lossy(&std::fs::read(file.path()).unwrap()).into_owned()));
    assert!(contents.iter().any(|text| text.contains(PLACEHOLDER)));
    assert!(!contents.iter().any(|text| text.contains(TELLING_PART)));
}

#[test]
fn a_secret_reaches_the_headers_of_its_own_hosts_and_nothing_else() {
    let web = WebServer::start();
    let daemon = daemon(&web);
    let code = format!(
        "{PRELUDE}
print(token); open('saved.txt', 'w').write(token + open('/proc/self/environ').read())
for url in 'http://127.0.0.1:FIRST/', 'https://localhost:SECURE/', 'http://127.0.0.1:SECOND/':
    print(requests.post(url + token, token, headers=bearer).text)
requests.get('https://localhost:SECURE/basic', auth=('ann', token), headers={{'Host': 'other'}})
from urllib.request import Request
urlopen(Request('https://localhost:SECURE/?to=http://127.0.0.1:SECOND/next', headers=bearer))"
    );
    assert_eq!(web.run(&daemon, &code, &[]).printed(), [PLACEHOLDER; 4].join("\n"));
    assert_eq!(daemon.run(&format!("{PRELUDE}\nprint(token)")).printed(), PLACEHOLDER);
    assert_is_nowhere_on_disk(&daemon);
    web.assert_served(&[
        &format!("FIRST 127.0.0.1:FIRST /{PLACEHOLDER} with Bearer {VALUE}"),
        &format!("SECURE localhost:SECURE /{PLACEHOLDER} with Bearer {VALUE}"),
        &format!("SECOND 127.0.0.1:SECOND /{PLACEHOLDER} with Bearer {PLACEHOLDER}"),
        &format!("SECURE localhost:SECURE /basic with ann:{VALUE}"),
        &format!("SECURE localhost:SECURE /?to=http://127.0.0.1:SECOND/next with Bearer {VALUE}"),
        &format!("SECOND 127.0.0.1:SECOND /next with Bearer {PLACEHOLDER}"),
    ]);
}

#[test]
fn a_secret_that_its_host_echoes_comes_back_as_the_placeholder() {
    let web = WebServer::start();
    let daemon = daemon(&web);
    let code = format!(
        "{PRELUDE}
for url in 'http://127.0.0.1:FIRST/echo', 'https://localhost:SECURE/echo', 'https://localhost:SECURE/echo/gzip':
    reply = requests.get(url, headers=bearer)
    print(reply.reason, reply.headers['X-Echo'], reply.text)
print(requests.get(url, auth=('ann', token)).text.split()[1])
print(requests.get('https://localhost:SECURE/echo/deflate', headers=bearer).status_code)"
    );
    let echo = "OK Bearer P Bearer P \"Bearer P\" Bearer%20P QmVhcmVyIP==";
    let expected = [echo, echo, echo, "YW5uOP==", "502"].join("\n");
    assert_eq!(web.run(&daemon, &code, &[]).printed().replace(PLACEHOLDER, "P"), expected);
    assert_is_nowhere_on_disk(&daemon);
}

#[test]
fn other_programs_use_a_secret_over_https_too() {
    let web = WebServer::start();
    let line = "python -c \"import os, urllib.request as u
u.urlopen(u.Request('https://localhost:SECURE/', headers={'Authorization': os.environ['TOKEN']}))\"";
    daemon(&web).shell(&web.fill_ports(line), &["--capability", "network"]).printed();
    web.assert_served(&[&format!("SECURE localhost:SECURE / with {VALUE}")]);
}

#[test]
fn a_secret_goes_neither_to_a_host_with_a_bad_certificate_nor_unencrypted() {
    let (web, other) = (WebServer::start(), WebServer::start());
    let daemon =
        daemon_with(&web, "env = 'HOST_TOKEN'\nhosts = ['localhost:SECURE', 'api.invalid']", &other.ca_certificate());
    let get =
        |url| web.run(&daemon, &format!("{PRELUDE}\nrequests.get('{url}', headers=bearer).raise_for_status()"), &[]);
    get("https://localhost:SECURE/").assert_ended("error", "invalid peer certificate");
    get("http://api.invalid/").assert_ended("blocked", "sending a secret to api.invalid:80 (plain HTTP");
    get("http://api.invalid:443/").assert_ended("blocked", "sending a secret to api.invalid:443 (plain HTTP");
    web.assert_served(&[]);
}

#[test]
fn a_secrets_file_is_read_for_each_run_and_its_faults_are_named_without_its_text() {
    let (web, directory) = (WebServer::start(), world_writable_dir());
    let file = directory.path().join("token");
    let daemon = daemon_with(&web, &format!("file = {file:?}\nhosts = ['127.0.0.1:FIRST']"), &web.ca_certificate());
    let code = web.fill_ports(&format!("{PRELUDE}\nrequests.get('http://127.0.0.1:FIRST/', headers=bearer)"));
    let run = || run_with_input(&mut daemon.anvil(&["run", "-", "--capability", "network"]), &code);
    run().assert_exit(5, &format!("cannot use the secret TOKEN: {}: No such file", file.display()));
    write(&file, format!("{VALUE}\n{VALUE}"));
    let refused = run();
    refused.assert_exit(5, "it must be one line");
    assert!(!refused.stderr.contains(TELLING_PART) && !daemon.log().contains(TELLING_PART));
    write(&file, format!("\u{feff}{VALUE}\r\n"));
    run().assert_exit(0, "");

    for (secret, problem) in [
        ("env = 'A'\nhosts = ['*']".to_owned(), "anyone could get it"),
        ("hosts = []".to_owned(), "either `file` or `env`"),
        ("file = '/usr/lib/token'\nhosts = []".to_owned(), "where jails can read it"),
        (format!("value = {TELLING_PART}\nhosts = []"), "line 2"),
    ] {
        write(daemon.path("config/anvil/profiles/other.toml"), format!("[secrets.A]\n{secret}"));
        let output = daemon.call(&["reload"]);
        assert!(output.stderr.contains(problem) && !output.stderr.contains(TELLING_PART), "{output:#?}");
    }
    web.assert_served(&[&format!("FIRST 127.0.0.1:FIRST / with Bearer {VALUE}")]);
}
