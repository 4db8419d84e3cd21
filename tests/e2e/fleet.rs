//! `fleet`, against real agents and against hosts that answer oddly or not at all.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::agent::column;
use crate::support::rig::{NO_SERVER, Rig};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_says, replace_file};

const READY: &str = r#"{"ready": true}"#;

/// A host that gives every request this answer.
fn host_on(address: &str, status: &str, body: &str) -> SocketAddr {
    let listener = TcpListener::bind(address).unwrap();
    let address = listener.local_addr().unwrap();
    let reply = format!("HTTP/1.1 {status}\r\ncontent-length: {}\r\n\r\n{body}", body.len());
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let _end_of_request = BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            let _ = stream.write_all(reply.as_bytes());
        }
    });
    address
}

fn host(body: &str) -> String {
    host_on("127.0.0.1:0", "200 OK", body).to_string()
}

fn words_of_row<'a>(table: &'a str, host: &str) -> Vec<&'a str> {
    let mut rows = table.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
    rows.find(|words| words.first() == Some(&host)).unwrap_or_else(|| panic!("no row for {host} in:\n{table}"))
}

#[test]
fn this_version_and_a_newer_one_are_asked_directly_whatever_the_proxy_and_the_config() {
    let sandbox = Sandbox::start();
    let agent_rig = Rig::paired(&sandbox);
    let agent = agent_rig.start_until(&["connected"]);
    let ours = agent.address.to_string();
    let newer =
        host(r#"{"ready": true, "version": "9.0.0", "gpus": [{"lent": true, "up": true, "state": "working"}]}"#);
    let mut rig = Rig::new(NO_SERVER);
    rig.set("no_such_key", 1);
    for variable in ["HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY"] {
        rig.variables.insert(variable, NO_SERVER.into());
    }

    let table = rig.run(&["fleet", &ours, &newer]).exits(0).says(&["2 of 2 hosts ready"]).stdout();

    assert_eq!(words_of_row(&table, &ours)[1..3], ["yes", "1/1"]);
    assert_eq!(words_of_row(&table, &newer)[1..], ["yes", "0/1", "0", "0", "0", "?", "9.0.0"]);
}

#[test]
fn json_passes_each_status_on_with_nothing_that_a_terminal_obeys() {
    let status = json!({"ready": false, "reasons": ["a\u{9b}2J\u{1b}[2Jb"], "from_the_future": [1, {"x": null}]});
    let target = host(&status.to_string());
    let mut fleet = Rig::new(NO_SERVER).run(&["fleet", "--json", &target]);
    assert_eq!(fleet.exits(1).json(), json!({"hosts": [{"target": target, "error": null, "status": status}]}));
    assert!(!fleet.stdout().contains(['\u{9b}', '\u{1b}']));
}

#[test]
fn each_way_of_failing_is_a_row_that_says_why() {
    // Nothing listens on a client's port, and no other test is given it while the client lives.
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
    let closed = client.local_addr().unwrap();
    let cases = [
        (closed.to_string(), "connection refused"),
        (host_on("127.0.0.1:0", "404 Not Found", "").to_string(), "HTTP 404"),
        (host("<html>"), "is not a status"),
        (host(&" ".repeat(9 << 20)), "over the limit of 8 MiB"),
        (
            host(&format!(r#"{{"ready":true,"gpus":[{}{{}}]}}"#, "{},".repeat(1 << 20))),
            "over the limit of 150000 values",
        ),
        (host_on("127.0.0.1:0", "401 Unauthorized", "").to_string(), "--token-file"),
    ];
    for (target, why) in cases {
        let table = Rig::new(NO_SERVER).run(&["fleet", &target]).exits(1).stdout();
        assert_says(words_of_row(&table, &target).join(" "), &[" no ", why]);
    }
}

#[test]
fn five_hundred_hosts_by_name_with_a_tenth_silent_take_under_ten_seconds() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent_port = silent.local_addr().unwrap().port();
    let live_ports = [(); 9].map(|()| host_on("127.0.0.1:0", "200 OK", READY).port());
    let port = |number: usize| live_ports.get(number % 10).unwrap_or(&silent_port);
    let targets: Vec<String> = (0..500).map(|number| format!("localhost:{}", port(number))).collect();
    let rig = Rig::new(NO_SERVER);
    replace_file(&rig.path("hosts.txt"), format!("\u{feff}# saved on Windows\r\n{}\r\n", targets.join("\r\n")));

    let start = Instant::now();
    let fleet = rig.run(&["fleet", "--json", "--targets", rig.path("hosts.txt").to_str().unwrap()]).exits(1).json();

    assert!(start.elapsed() < Duration::from_secs(10), "{:?}", start.elapsed());
    assert_eq!(column(&fleet["hosts"], "target"), targets);
    for (number, error) in column(&fleet["hosts"], "error").into_iter().enumerate() {
        match number % 10 {
            9 => assert_says(error, &["no answer", "within 3 s"]),
            _ => assert_eq!(error, Value::Null),
        }
    }
}

#[test]
#[ignore = "needs IPv6 on the loopback interface"]
fn an_ipv6_host_is_reached() {
    let target = host_on("[::1]:0", "200 OK", READY).to_string();
    Rig::new(NO_SERVER).run(&["fleet", &target]).exits(0).says(&[&target]);
}

#[test]
fn no_host_or_a_bad_file_is_bad_usage() {
    let rig = Rig::new(NO_SERVER);
    let file = rig.path("hosts.txt");
    let arguments = ["fleet", "--targets", file.to_str().unwrap()];
    rig.run(&["fleet"]).exits(2).says(&["no host is named"]);
    rig.run(&["fleet", "rig:port"]).exits(2).says(&["is not HOST or HOST:PORT"]);
    rig.run(&arguments).exits(2).says(&["hosts.txt", "No such file"]);
    replace_file(&file, "# nothing yet\n");
    rig.run(&arguments).exits(2).says(&["hosts.txt", "names no host"]);
    replace_file(&file, "127.0.0.1\n".repeat(10_001));
    rig.run(&arguments).exits(2).says(&["over the limit of 10000"]);
}
