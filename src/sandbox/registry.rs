//! The sandbox's codes and devices.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use crate::clock::Clock;
use crate::protocol::Code;
use crate::protocol::close::Fatal;
use crate::text::printable;

const CODE_LIFE: Duration = Duration::from_secs(15 * 60);
const CODE_ALPHABET: &[u8] = b"ABCDEFGHJKMNPQRSTUVWXYZ23456789";

/// What the operator has a device sent.
pub enum Push {
    Config(Map<String, Value>),
    Job,
    Close(u16),
}

pub enum Outgoing {
    Message(Value),
    Close(u16),
}

/// Something that a device did or was sent, in words.
pub struct Happening {
    pub device: String,
    pub what: String,
    pub is_status: bool,
}

#[derive(Default, Serialize)]
pub struct Device {
    pub name: String,
    pub worker_id: String,
    pub connected: bool,
    pub connections: u64,
    pub statuses: u64,
    pub jobs_declined: u64,
    pub evictions: u64,
    pub hello: Value,
    pub last_status: Value,
    pub config: Map<String, Value>,
    #[serde(skip)]
    jobs_sent: u64,
    #[serde(skip)]
    outbox: Option<mpsc::UnboundedSender<Outgoing>>,
}

#[derive(Default, Serialize)]
pub struct Pairings {
    paired: u64,
    refused: u64,
}

pub struct Registry {
    clock: Clock,
    /// Each unspent code, and when it expires.
    codes: BTreeMap<Code, Duration>,
    /// By token.
    devices: BTreeMap<String, Device>,
    pub pairings: Pairings,
    observer: Box<dyn Fn(Happening)>,
}

impl Registry {
    pub fn new(clock: Clock, observer: impl Fn(Happening) + 'static) -> Self {
        Self {
            clock,
            codes: BTreeMap::new(),
            devices: BTreeMap::new(),
            pairings: Pairings::default(),
            observer: Box::new(observer),
        }
    }

    pub fn devices(&self) -> Vec<&Device> {
        let mut devices: Vec<_> = self.devices.values().collect();
        devices.sort_by_key(|device| (device.name.len(), &device.name));
        devices
    }

    pub fn issue_code(&mut self) -> String {
        let half =
            || String::from_iter((0..4).map(|_| char::from(CODE_ALPHABET[fastrand::usize(..CODE_ALPHABET.len())])));
        let code = format!("{}-{}", half(), half());
        self.accept_code(code.parse().expect("it has the shape of one"));
        code
    }

    pub fn accept_code(&mut self, code: Code) {
        self.codes.insert(code, self.clock.now() + CODE_LIFE);
    }

    /// The reply's body, if the code is good.
    pub fn pair(&mut self, code: &str, name: &str) -> Option<Value> {
        let expires = code.parse().ok().and_then(|code: Code| self.codes.remove(&code));
        if expires.is_none_or(|expires| self.clock.now() > expires) {
            self.pairings.refused += 1;
            self.tell(name, "sent a code that is invalid or expired".into());
            return None;
        }
        self.pairings.paired += 1;
        let (token, worker_id) =
            (format!("mw_sandbox{:032x}", fastrand::u128(..)), format!("{:016x}", fastrand::u64(..)));
        let reply = json!({"token": token, "workerId": worker_id, "name": name});
        self.devices.insert(token, Device { name: name.to_owned(), worker_id, ..Device::default() });
        self.tell(name, "paired".into());
        Some(reply)
    }

    /// Welcomes `hello`'s device on `outbox` in place of its earlier connection, and gives its token.
    pub fn connect(&mut self, mut hello: Value, outbox: mpsc::UnboundedSender<Outgoing>) -> Option<String> {
        let token = hello.as_object_mut().and_then(|hello| hello.remove("token")).filter(|_| hello["type"] == "hello");
        let token = token.as_ref().and_then(Value::as_str).unwrap_or_default();
        let Some(device) = self.devices.get_mut(token) else {
            let _ = outbox.send(Outgoing::Close(Fatal::Removed.close_code()));
            return None;
        };
        if let Some(earlier) = device.outbox.replace(outbox.clone()) {
            device.evictions += u64::from(earlier.send(Outgoing::Close(Fatal::Replaced.close_code())).is_ok());
        }
        let gpu = &hello["gpu"];
        let defaults = json!({"allocation": 100, "lentVramMb": gpu["vramMb"], "concurrency": 2, "paused": false, "autoYield": true});
        for (key, value) in defaults.as_object().into_iter().flatten() {
            device.config.entry(key).or_insert(value.clone());
        }
        let welcome =
            json!({"type": "welcome", "workerId": device.worker_id, "name": device.name, "config": device.config});
        let _ = outbox.send(Outgoing::Message(welcome));
        let verb = if device.connections == 0 { "connected" } else { "reconnected" };
        let what = format!("{verb}: {} × {}, {} MiB", gpu["count"], gpu["name"].as_str().unwrap_or("?"), gpu["vramMb"]);
        (device.connected, device.connections, device.hello) = (true, device.connections + 1, hello);
        let name = device.name.clone();
        self.tell(&name, what);
        Some(token.to_owned())
    }

    pub fn receive(&mut self, token: &str, message: Value) {
        let Some(device) = self.devices.get_mut(token) else { return };
        let is_status = message["type"] == "status";
        let what = if is_status {
            (device.statuses, device.last_status) = (device.statuses + 1, message.clone());
            let [load, used, temperature, busy] =
                ["gpuUtil", "vramUsedMb", "tempC", "busy"].map(|field| &message[field]);
            format!("status: gpuUtil {load}, vramUsedMb {used}, tempC {temperature}, busy {busy}")
        } else if message["type"] == "error" {
            device.jobs_declined += 1;
            format!("declined job {}", message["id"])
        } else {
            return;
        };
        (self.observer)(Happening { device: printable(&device.name), what: printable(&what), is_status });
    }

    /// Called once a connection has dropped its end of the outbox.
    pub fn disconnected(&mut self, token: &str) {
        let Some(device) = self.devices.get_mut(token) else { return };
        if device.outbox.take_if(|outbox| outbox.is_closed()).is_some() {
            device.connected = false;
            let name = device.name.clone();
            self.tell(&name, "disconnected".into());
        }
    }

    /// Says whether a device with this name or worker id is connected.
    pub fn push(&mut self, name: &str, push: Push) -> bool {
        let Some(device) = self.devices.values_mut().find(|device| device.connected && device.is(name)) else {
            return false;
        };
        let (outgoing, what) = match push {
            Push::Config(update) => {
                let what = format!("was sent config {}", Value::from(update.clone()));
                device.config.extend(update);
                (Outgoing::Message(json!({"type": "config", "config": device.config})), what)
            }
            Push::Job => {
                device.jobs_sent += 1;
                let job = json!({"type": "job", "id": format!("job-{}", device.jobs_sent)});
                let what = format!("was sent job {}", job["id"]);
                (Outgoing::Message(job), what)
            }
            Push::Close(code) => (Outgoing::Close(code), format!("was closed with code {code}")),
        };
        let (sent, name) =
            (device.outbox.as_ref().is_some_and(|outbox| outbox.send(outgoing).is_ok()), device.name.clone());
        self.tell(&name, what);
        sent
    }

    /// As the dashboard does. Says whether there was such a device.
    pub fn remove(&mut self, name: &str) -> bool {
        self.push(name, Push::Close(Fatal::Removed.close_code()));
        self.devices.extract_if(.., |_, device| device.is(name)).count() > 0
    }

    fn tell(&self, device: &str, what: String) {
        (self.observer)(Happening { device: printable(device), what: printable(&what), is_status: false });
    }
}

impl Device {
    fn is(&self, name: &str) -> bool {
        self.name == name || self.worker_id == name
    }
}
