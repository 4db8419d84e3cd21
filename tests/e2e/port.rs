//! The metrics port's token and TLS, and what each of its clients is told.

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use crate::support::agent::Agent;
use crate::support::certificate::{ALWAYS, Certificate};
use crate::support::rig::{NO_SERVER, Rig};
use crate::support::{assert_says, client, replace_file, wait_until};

fn get(agent: &Agent, path: &str, header: &str) -> (u16, String) {
    client::try_ask_with(agent.address, &format!("GET {path}"), &[header], "").unwrap()
}

fn code_for(agent: &Agent, path: &str, token: &str) -> u16 {
    get(agent, path, &format!("Authorization: Bearer {token}")).0
}

/// Over the local socket, which needs neither the token nor TLS.
fn local_status(rig: &Rig) -> String {
    rig.run(&["status", "--json"]).exits(1).stdout()
}

#[test]
fn a_stranger_gets_the_reasons_and_none_of_the_names() {
    let mut rig = Rig::new(NO_SERVER);
    rig.set("lend.check", ["sh", "-c", "echo tariff-kestrel; exit 1"]);
    let agent = rig.start_until(&["unpaired"]);
    rig.run(&["pause", "--reason", "project-nightjar", "--id", "ticket-bluebird"]).exits(0);
    let trusted = agent.wait_for_status("the check's output", |status| status.to_string().contains("kestrel"));
    let folder = rig.path("").display().to_string();
    let secrets = ["kestrel", "nightjar", "bluebird", &folder, "\"pid\""];
    assert_says(&trusted, &secrets);

    let routes = ["/status", "/metrics", "/readyz"];
    let told = routes.map(|path| get(&agent, path, "X-Forwarded-For: 192.0.2.1").1).concat();

    assert_says(&told, &[r#""reason":"paused""#, r#""reason":"check""#, "rig is unpaired"]);
    assert!(!secrets.iter().any(|secret| told.contains(secret)), "{told}");
}

#[test]
fn a_pauses_command_and_user_are_told_on_the_socket_alone() {
    let rig = Rig::new(NO_SERVER);
    let agent = rig.start_until(&["unpaired"]);
    let _paused = rig.spawn(&["pause", "--", "sleep", "60"]);

    let on_the_port =
        agent.wait_for_status("the pause", |status| status["gpus"][0]["withheld"][0]["reason"] == "paused");

    assert_says(local_status(&rig), &["'s sleep"]);
    assert!(!on_the_port.to_string().contains("sleep"), "{on_the_port}");
    assert!(on_the_port["gpus"][0]["withheld"][0]["who"].is_null());
}

#[test]
fn only_the_token_of_the_moment_opens_the_port() {
    let mut rig = Rig::new(NO_SERVER);
    let file = rig.path("token");
    replace_file(&file, "\u{feff}first-secret\r\n");
    let agent = rig.set("metrics.token_file", &file).start();
    let routes = ["/metrics", "/status", "/other", "/healthz"];
    assert_eq!(routes.map(|path| agent.get(path).0), [401, 401, 401, 200]);
    assert_eq!(routes.map(|path| code_for(&agent, path, "first-secret")), [200, 200, 404, 200]);
    let fleet = ["fleet", "--token-file", file.to_str().unwrap(), &agent.address.to_string()];
    wait_until("fleet to get in", || rig.run(&fleet).exits(1).stdout().contains("unpaired"));

    replace_file(&file, "second-secret");
    wait_until("the new token", || code_for(&agent, "/status", "second-secret") == 200);
    assert_eq!(code_for(&agent, "/status", "first-secret"), 401);

    replace_file(&file, "\n");
    wait_until("the port to shut", || code_for(&agent, "/status", "second-secret") == 401);
    assert_eq!([code_for(&agent, "/status", ""), agent.get("/status").0, agent.get("/healthz").0], [401, 401, 200]);
    wait_until("a warning", || local_status(&rig).contains("metrics.token_file"));

    replace_file(&file, "third-secret");
    wait_until("the port to open", || code_for(&agent, "/status", "third-secret") == 200);
    wait_until("the warning to end", || !local_status(&rig).contains("metrics.token_file"));
    assert!(!agent.stop().contains("-secret"));
}

fn install(rig: &mut Rig, certificate: &Certificate) {
    for (key, name, source) in
        [("metrics.tls_cert", "crt", certificate.chain()), ("metrics.tls_key", "key", certificate.key())]
    {
        let path = rig.path(name);
        replace_file(&path, fs::read(source).unwrap());
        rig.set(key, path);
    }
}

#[test]
fn the_port_speaks_only_tls_with_the_last_good_certificate_whoever_stalls_a_handshake() {
    let [first, second] = [(); 2].map(|()| Certificate::issued("127.0.0.1", ALWAYS));
    let mut rig = Rig::new(NO_SERVER);
    install(&mut rig, &first);
    let agent = rig.start();
    let host = agent.address.to_string();
    let is_trusted_by = |rig: &Rig, authority: &Certificate| {
        rig.run(&["fleet", "--ca-file", &authority.root(), &host]).exits(1).stdout().contains("unpaired")
    };
    let stalled = [(); 100].map(|()| TcpStream::connect(agent.address).unwrap());
    stalled.last().unwrap().write_all(b"\x16\x03\x01\x02\x00\x01").unwrap();

    wait_until("an answer", || is_trusted_by(&rig, &first));
    rig.run(&["fleet", &host]).exits(1).says(&["write https://"]);
    rig.run(&["fleet", &format!("https://{host}")]).exits(1).says(&["--ca-file"]);

    replace_file(&rig.path("crt"), fs::read(second.chain()).unwrap());
    assert!(is_trusted_by(&rig, &first));
    wait_until("a warning", || local_status(&rig).contains("don't make a pair"));

    install(&mut rig, &second);
    wait_until("the new certificate", || is_trusted_by(&rig, &second));
    assert!(!is_trusted_by(&rig, &first));
}

#[test]
fn a_bad_file_at_the_start_is_bad_configuration_and_is_named() {
    let [certificate, other] = [(); 2].map(|()| Certificate::issued("127.0.0.1", ALWAYS));
    let other_key = fs::read_to_string(other.key()).unwrap();
    let cases = [
        ("token", None, "No such file"),
        ("token", Some(" \n"), "empty"),
        ("crt", Some("text"), "no certificate"),
        ("key", None, "No such file"),
        ("key", Some(other_key.as_str()), "don't make a pair"),
    ];
    for (name, content, cause) in cases {
        let mut rig = Rig::new(NO_SERVER);
        install(&mut rig, &certificate);
        let token_file = rig.path("token");
        replace_file(&token_file, "secret");
        rig.set("metrics.token_file", token_file);
        match content {
            Some(content) => replace_file(&rig.path(name), content),
            None => fs::remove_file(rig.path(name)).unwrap(),
        }
        for command in ["run", "check"] {
            rig.run(&[command]).exits(2).says(&[rig.path(name).to_str().unwrap(), cause]);
        }
    }
}
