//! The network capability, against servers on the loopback interface.

use std::io::{BufRead, BufReader};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::json;

use crate::support::*;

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

#[test]
fn hop_by_hop_headers_are_passed_on_in_neither_direction() {
    let web = WebServer::start();
    let code = "import json, requests
hop = {'Connection': 'keep-alive, X-Hop', 'X-Hop': '1', 'Keep-Alive': '5', 'TE': 'trailers', 'Upgrade': 'h2c', 'Trailer': 'a'}
reply = requests.post('http://127.0.0.1:FIRST/headers', iter([b'a', b'b']), headers={**hop, 'Proxy-Authorization': 'x', 'X-Kept': '1'})
print(sorted(reply.json()), [name for name in ('X-Hop', 'Keep-Alive', 'X-Kept') if name in reply.headers])";
    assert_eq!(
        web.run(&web.daemon("'127.0.0.1:FIRST'"), code, &[]).printed(),
        "['accept', 'accept-encoding', 'host', 'transfer-encoding', 'user-agent', 'x-kept'] ['X-Kept']"
    );
}

#[test]
fn an_upstream_proxy_carries_http_and_https_to_the_listed_hosts_alone() {
    let web = WebServer::start();
    let daemon = |proxy: &str| {
        let capabilities = "network = true\nhosts = ['127.0.0.1:FIRST', 'localhost:SECURE', '*:*']";
        let profile = format!("preload = []\n[capabilities]\n{capabilities}\nupstream_proxy = '{proxy}'");
        Daemon::with(Setup { profile: &web.fill_ports(&profile), ..Setup::default() })
    };
    let code = "import os; os.environ['SSL_CERT_FILE'] = 'ca.pem'
print(urlopen('http://127.0.0.1:FIRST/a').status, urlopen('https://localhost:SECURE/b').status)";
    let with_password = daemon("http://ann:p%40ss@127.0.0.1:SECOND");
    assert_eq!(web.run(&with_password, code, &[]).printed(), "200 200");
    web.run(&with_password, "urlopen('http://2130706433:SECOND/')", &[]).assert_ended("blocked", "private or loopback");
    let refused = web.run(&daemon("http://127.0.0.1:SECOND"), "urlopen('https://localhost:SECURE/')", &[]);
    refused.assert_ended("error", &web.fill_ports("through the proxy 127.0.0.1:SECOND: 407"));
    web.assert_served(&[
        "SECOND 127.0.0.1:FIRST http://127.0.0.1:FIRST/a as ann:p@ss",
        "SECOND CONNECT localhost:SECURE as ann:p@ss",
        "SECURE localhost:SECURE /b",
        "SECOND CONNECT localhost:SECURE",
    ]);
}
