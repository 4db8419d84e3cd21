//! The sandbox's codes and devices.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;
use serde_json::{Value, json};

use super::device::{Device, Outbox, Outgoing, Push};
use crate::os::clock::Clock;
use meris_core::protocol::Code;
use meris_core::protocol::close::Fatal;
use meris_core::text::printable;

const CODE_LIFE: Duration = Duration::from_secs(15 * 60);
const CODE_ALPHABET: &[u8] = b"ABCDEFGHJKMNPQRSTUVWXYZ23456789";

/// Something that a device did or was sent, as a line for the operator.
pub struct Happening {
    pub device: String,
    pub what: String,
    pub is_status: bool,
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

    /// By name, with `gpu2` before `gpu10`.
    pub fn devices(&self) -> Vec<&Device> {
        let mut devices: Vec<_> = self.devices.values().collect();
        devices.sort_by_key(|device| (device.name.len(), &device.name));
        devices
    }

    pub fn issue_code(&mut self) -> String {
        let code = format!("{}-{}", random_characters(4), random_characters(4));
        self.accept_code(code.parse().expect("it has the shape of one"));
        code
    }

    pub fn accept_code(&mut self, code: Code) {
        self.codes.insert(code, self.clock.now() + CODE_LIFE);
    }

    /// Spends the code and makes a device. Returns the reply's body, or `None` if the code is no good.
    pub fn pair(&mut self, code: &str, name: &str) -> Option<Value> {
        let is_valid = self.spend_code(code);
        if !is_valid {
            self.pairings.refused += 1;
            self.report(name, "sent a code that is invalid or expired");
            return None;
        }
        self.pairings.paired += 1;
        let token = format!("mw_sandbox{:032x}", fastrand::u128(..));
        let device = Device::new(name);
        let reply = json!({"token": token, "workerId": device.worker_id, "name": name});
        self.devices.insert(token, device);
        self.report(name, "paired");
        Some(reply)
    }

    /// Returns whether the code was issued and has not expired.
    fn spend_code(&mut self, code: &str) -> bool {
        let Ok(code) = code.parse::<Code>() else { return false };
        let Some(expires) = self.codes.remove(&code) else { return false };
        self.clock.now() <= expires
    }

    /// Welcomes the device that sent `hello`, and returns its token. An unknown one is closed with 4001.
    pub fn connect(&mut self, mut hello: Value, outbox: Outbox) -> Option<String> {
        let token = take_token(&mut hello).unwrap_or_default();
        let Some(device) = self.devices.get_mut(&token) else {
            let _ = outbox.try_send(Outgoing::Close(Fatal::Removed.close_code()));
            return None;
        };
        let what = device.connect(hello, outbox);
        let name = device.name.clone();
        self.report(&name, &what);
        Some(token)
    }

    pub fn receive(&mut self, token: &str, message: Value) {
        let Some(device) = self.devices.get_mut(token) else { return };
        let is_status = message["type"] == "status";
        let what = match message["type"].as_str() {
            Some("status") => device.record_status(message),
            Some("error") => device.record_declined_job(&message),
            _ => return,
        };
        (self.observer)(Happening { device: printable(&device.name), what: printable(&what), is_status });
    }

    /// Called once a connection has dropped its end of the outbox.
    pub fn disconnected(&mut self, token: &str) {
        let Some(device) = self.devices.get_mut(token) else { return };
        // If a newer connection took over, the device is still connected.
        if device.has_lost_its_connection() {
            device.disconnect();
            let name = device.name.clone();
            self.report(&name, "disconnected");
        }
    }

    /// Sends something to the connected device with this name or worker id. Returns whether it was queued.
    pub fn push(&mut self, name: &str, push: Push) -> bool {
        let Some(device) = self.devices.values_mut().find(|device| device.connected && device.is_called(name)) else {
            return false;
        };
        let Some(what) = device.push(push) else { return false };
        let name = device.name.clone();
        self.report(&name, &what);
        true
    }

    /// Removes a device, as the dashboard does. Returns whether there was one with this name or worker id.
    pub fn remove(&mut self, name: &str) -> bool {
        self.push(name, Push::Close(Fatal::Removed.close_code()));
        let count_before = self.devices.len();
        self.devices.retain(|_, device| !device.is_called(name));
        self.devices.len() < count_before
    }

    fn report(&self, device: &str, what: &str) {
        (self.observer)(Happening { device: printable(device), what: printable(what), is_status: false });
    }
}

/// Takes the token out of a `hello`, since the rest is shown to the operator.
fn take_token(hello: &mut Value) -> Option<String> {
    if hello["type"] != "hello" {
        return None;
    }
    let token = hello.as_object_mut()?.remove("token")?;
    Some(token.as_str()?.to_owned())
}

fn random_characters(count: usize) -> String {
    (0..count).map(|_| char::from(CODE_ALPHABET[fastrand::usize(..CODE_ALPHABET.len())])).collect()
}
