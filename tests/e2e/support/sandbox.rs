//! `meris-agent sandbox`, as the far end.

use std::net::SocketAddr;

use serde_json::{Value, json};

use super::certificate::Certificate;
use super::process::Process;
use super::rig::{NO_SERVER, Rig};
use super::{client, wait_for};

pub struct Sandbox {
    _process: Process,
    pub url: String,
    pub address: SocketAddr,
}

impl Sandbox {
    pub fn start() -> Self {
        Self::with(&[])
    }

    /// It can't be steered, as the tests' client speaks no TLS.
    pub fn with_tls(certificate: &Certificate, code: &str) -> Self {
        Self::with(&["--tls-cert", &certificate.chain(), "--tls-key", &certificate.key(), "--code", code])
    }

    fn with(arguments: &[&str]) -> Self {
        let rig = Rig::new(NO_SERVER);
        let process = Process::start(rig.command(&["sandbox", "--listen", "127.0.0.1:0"]).args(arguments));
        let url = wait_for("the sandbox's address", || {
            Some(process.stdout().split_once('\n')?.0.strip_prefix("listening on ")?.to_owned())
        });
        Self { _process: process, address: url.rsplit('/').next().unwrap().parse().unwrap(), url }
    }

    #[track_caller]
    fn steer(&self, route: &str, body: &str) -> Value {
        let (status, reply) = client::ask(self.address, route, body);
        assert_eq!(status, 200, "{route}: {reply}");
        serde_json::from_str(&reply).unwrap()
    }

    pub fn code(&self) -> String {
        self.steer("POST /sandbox/codes", "")["code"].as_str().unwrap().to_owned()
    }

    /// Spends the code on a device called "elsewhere". Gives no token if it was spent before.
    pub fn redeem(&self, code: &str) -> Option<String> {
        let body = json!({"code": code, "name": "elsewhere"}).to_string();
        let reply: Value = serde_json::from_str(&client::ask(self.address, "POST /api/worker/pair", &body).1).unwrap();
        reply["token"].as_str().map(str::to_owned)
    }

    /// How many codes it has taken, and how many it has refused.
    pub fn pairings(&self) -> [u64; 2] {
        let counts = self.steer("GET /sandbox/pairings", "");
        ["paired", "refused"].map(|result| counts[result].as_u64().unwrap())
    }

    /// In the order of their names.
    pub fn devices(&self) -> Value {
        self.steer("GET /sandbox/devices", "")
    }

    #[track_caller]
    pub fn wait_for_device(&self, name: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(&format!("the server's view of {name}"), || {
            self.devices().as_array().unwrap().iter().find(|device| device["name"] == name && holds(device)).cloned()
        })
    }

    /// `what` is `job`, `config` or `close/CODE`.
    #[track_caller]
    pub fn push(&self, name: &str, what: &str, body: &str) {
        self.steer(&format!("POST /sandbox/devices/{name}/{what}"), body);
    }

    #[track_caller]
    pub fn remove(&self, name: &str) {
        self.steer(&format!("DELETE /sandbox/devices/{name}"), "");
    }
}
