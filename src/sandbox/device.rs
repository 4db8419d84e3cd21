//! A device that has paired with the sandbox. Methods that return a `String` say what happened, for the operator.

use serde::Serialize;
use serde_json::{Map, Value, json};
use tokio::sync::mpsc;

use meris_core::protocol::close::Fatal;

/// What the operator can send to a device.
pub enum Push {
    Config(Map<String, Value>),
    Job,
    Close(u16),
}

/// The queue to a device's connection.
pub type Outbox = mpsc::Sender<Outgoing>;

pub enum Outgoing {
    Message(Value),
    Close(u16),
}

/// The public fields are what `GET /sandbox/devices` shows.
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
    outbox: Option<Outbox>,
}

impl Device {
    pub(super) fn new(name: &str) -> Self {
        Self { name: name.to_owned(), worker_id: format!("{:016x}", fastrand::u64(..)), ..Self::default() }
    }

    pub(super) fn is_called(&self, name_or_worker_id: &str) -> bool {
        self.name == name_or_worker_id || self.worker_id == name_or_worker_id
    }

    /// Sends `welcome` on the new connection, and closes any earlier one with 4002.
    pub(super) fn connect(&mut self, hello: Value, outbox: Outbox) -> String {
        let was_evicted = self.send(Outgoing::Close(Fatal::Replaced.close_code()));
        if was_evicted {
            self.evictions += 1;
        }
        self.outbox = Some(outbox);
        self.connected = true;
        self.connections += 1;
        self.hello = hello;

        self.fill_in_default_config();
        let welcome = json!({"type": "welcome", "workerId": self.worker_id, "name": self.name, "config": self.config});
        self.send(Outgoing::Message(welcome));

        let verb = if self.connections == 1 { "connected" } else { "reconnected" };
        let gpu = &self.hello["gpu"];
        format!("{verb}: {} × {}, {} MiB", gpu["count"], gpu["name"].as_str().unwrap_or("?"), gpu["vramMb"])
    }

    fn fill_in_default_config(&mut self) {
        let defaults = [
            ("allocation", json!(100)),
            ("lentVramMb", self.hello["gpu"]["vramMb"].clone()),
            ("concurrency", json!(2)),
            ("paused", json!(false)),
            ("autoYield", json!(true)),
        ];
        for (key, value) in defaults {
            self.config.entry(key).or_insert(value);
        }
    }

    pub(super) fn has_lost_its_connection(&self) -> bool {
        self.outbox.as_ref().is_some_and(Outbox::is_closed)
    }

    pub(super) fn disconnect(&mut self) {
        self.outbox = None;
        self.connected = false;
    }

    pub(super) fn record_status(&mut self, status: Value) -> String {
        let figures = ["gpuUtil", "vramUsedMb", "tempC", "busy"].map(|field| format!("{field} {}", status[field]));
        self.statuses += 1;
        self.last_status = status;
        format!("status: {}", figures.join(", "))
    }

    pub(super) fn record_declined_job(&mut self, error: &Value) -> String {
        self.jobs_declined += 1;
        format!("declined job {}", error["id"])
    }

    /// `None` if it couldn't be queued.
    pub(super) fn push(&mut self, push: Push) -> Option<String> {
        let what;
        let outgoing = match push {
            Push::Config(update) => {
                what = format!("was sent config {}", Value::from(update.clone()));
                self.config.extend(update);
                Outgoing::Message(json!({"type": "config", "config": self.config}))
            }
            Push::Job => {
                self.jobs_sent += 1;
                let id = format!("job-{}", self.jobs_sent);
                what = format!("was sent job {id:?}");
                Outgoing::Message(json!({"type": "job", "id": id}))
            }
            Push::Close(code) => {
                what = format!("was closed with code {code}");
                Outgoing::Close(code)
            }
        };
        let is_queued = self.send(outgoing);
        if is_queued { Some(what) } else { None }
    }

    /// Returns whether there is a connection with room for it.
    fn send(&self, outgoing: Outgoing) -> bool {
        let Some(outbox) = &self.outbox else { return false };
        outbox.try_send(outgoing).is_ok()
    }
}
