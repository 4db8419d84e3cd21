//! From JSON to a [`Report`]. A field that is missing or has another type is unknown, and never an error.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::{Backend, Cause, Gpu, Process, Reading, Report, Session, State, UnusedToken};
use meris_core::text::printable_up_to;

const MAX_ITEMS: usize = 4096;
const MAX_NAME_CHARS: usize = 128;
const MAX_SENTENCE_CHARS: usize = 2000;
/// No real figure is this large, and a larger one would print as hundreds of digits.
const MAX_NUMBER: f64 = 1e20;
/// A thousand years. Sums of such durations can't overflow.
const MAX_SECONDS: f64 = 3e10;

#[derive(Debug, thiserror::Error)]
#[error("the answer is not a meris-agent's status")]
pub struct NotAStatus;

impl Report {
    pub fn from_json(json: &[u8]) -> Result<Self, NotAStatus> {
        let status: Value = serde_json::from_slice(json).map_err(|_| NotAStatus)?;
        if !status["ready"].is_boolean() {
            return Err(NotAStatus);
        }
        Ok(Self::from_value(&status))
    }

    pub fn from_value(status: &Value) -> Self {
        let sessions: Vec<Session> = items(&status["sessions"]).map(session).collect();
        let context = Context::new(status, &sessions);
        let gpus = items(&status["gpus"]).enumerate().map(|(position, json)| context.gpu(position, json)).collect();
        Self {
            ready: status["ready"] == true,
            reasons: items(&status["reasons"]).filter_map(sentence).collect(),
            version: name_or_mark(&status["version"]),
            pid: status["pid"].as_u64(),
            server: name_or_mark(&status["server"]),
            mode: name_or_mark(&status["mode"]),
            uptime: seconds(&status["uptime_seconds"]).map(Duration::from_secs_f64),
            sessions,
            gpus,
            backends: items(&status["backends"]).map(backend).collect(),
            unused_tokens: items(&status["unused_tokens"]).map(unused_token).collect(),
            warnings: items(&status["warnings"]).filter_map(sentence).collect(),
        }
    }
}

/// What a GPU's entry needs from the rest of the status.
struct Context<'a> {
    now: Option<Timestamp>,
    sessions: &'a [Session],
    session_by_gpu: HashMap<&'a str, usize>,
    on_a_connection: HashSet<&'a str>,
}

impl<'a> Context<'a> {
    fn new(status: &'a Value, sessions: &'a [Session]) -> Self {
        let mut session_by_gpu = HashMap::new();
        let mut on_a_connection = HashSet::new();
        for (position, session) in items(&status["sessions"]).enumerate() {
            for id in items(&session["gpus"]).filter_map(Value::as_str) {
                session_by_gpu.insert(id, position);
            }
            if session["state"] == "connected" {
                on_a_connection.extend(items(&session["offered_gpus"]).filter_map(Value::as_str));
            }
        }
        Self { now: timestamp(&status["time"]), sessions, session_by_gpu, on_a_connection }
    }

    fn gpu(&self, position: usize, json: &Value) -> Gpu {
        let session = self.find_session(json);
        let state = self.state(json, session);
        let is_watched = !matches!(state, State::Released | State::NotLent);
        Gpu {
            index: json["index"].as_u64().unwrap_or(position as u64),
            id: name_or_mark(&json["id"]),
            name: name_or_mark(&json["name"]),
            pci: name(&json["pci"]),
            driver: name(&json["driver"]),
            backend: name(&json["backend"]),
            memory_total_bytes: number(&json["memory_total_bytes"]),
            session,
            state,
            time_in_state: self.time_since(&json["state_since"]),
            is_down: is_watched && json["up"] == false,
            is_lent: json["lent"] == true,
            not_lent_reason: sentence(&json["not_lent_reason"]),
            busy: self.busy(json),
            withheld: items(&json["withheld"]).map(|entry| self.withheld(entry)).collect(),
            seconds_offered: seconds_offered(&json["seconds_by_state"]),
            reading: reading(&json["reading"]),
            problems: sentences_by_name(&json["problems"]),
        }
    }

    /// A withheld GPU may have left its session's list, and 0.1.0 has only that list.
    fn find_session(&self, gpu: &Value) -> Option<usize> {
        if let Some(position) = gpu["id"].as_str().and_then(|id| self.session_by_gpu.get(id)) {
            return Some(*position);
        }
        let wanted = name(&gpu["session"])?;
        self.sessions.iter().position(|session| session.name == wanted)
    }

    fn state(&self, gpu: &Value, session: Option<usize>) -> State {
        if gpu["released"] == true {
            return State::Released;
        }
        if gpu["monitored"] == false && gpu["lent"] != true && gpu["state"] != "withheld" {
            return State::NotLent;
        }
        let Some(state) = name(&gpu["state"]) else {
            return self.state_by_session(gpu, session);
        };
        match state.as_str() {
            "offered" => State::Offered,
            "busy" => State::Busy,
            "paused" => State::Paused,
            "offline" => State::Offline,
            "withheld" => State::Withheld,
            "released" => State::Released,
            _ => State::Other(state),
        }
    }

    /// 0.1.0 gives its GPUs no state, so it is worked out as later agents do.
    fn state_by_session(&self, gpu: &Value, session: Option<usize>) -> State {
        let Some(session) = session.map(|position| &self.sessions[position]) else {
            return State::Offline;
        };
        if !gpu["id"].as_str().is_some_and(|id| self.on_a_connection.contains(id)) {
            return State::Offline;
        }
        if session.is_paused {
            return State::Paused;
        }
        if session.is_busy || gpu["busy"] == true {
            return State::Busy;
        }
        State::Offered
    }

    fn busy(&self, gpu: &Value) -> Option<Cause> {
        if gpu["busy"] != true {
            return None;
        }
        Some(Cause {
            reason: sentence(&gpu["busy_reason"]).unwrap_or_default(),
            detail: None,
            lasted: self.time_since(&gpu["busy_since"]),
            left: self.time_until(&gpu["busy_until"]),
        })
    }

    fn withheld(&self, entry: &Value) -> Cause {
        Cause {
            reason: name_or_mark(&entry["reason"]),
            detail: sentence(&entry["detail"]),
            lasted: self.time_since(&entry["since"]),
            left: self.time_until(&entry["until"]),
        }
    }

    fn time_since(&self, time: &Value) -> Option<Duration> {
        Some(between(timestamp(time)?, self.now?))
    }

    fn time_until(&self, time: &Value) -> Option<Duration> {
        Some(between(self.now?, timestamp(time)?))
    }
}

/// Zero if `end` comes first.
fn between(start: Timestamp, end: Timestamp) -> Duration {
    Duration::try_from(end.duration_since(start)).unwrap_or_default()
}

fn seconds_offered(seconds_by_state: &Value) -> Option<f64> {
    if !seconds_by_state.is_object() {
        return None;
    }
    Some(seconds(&seconds_by_state["offered"]).unwrap_or(0.0))
}

fn session(json: &Value) -> Session {
    let reconnects = entries(&json["reconnects"]).filter_map(|(_, count)| count.as_u64());
    Session {
        name: name_or_mark(&json["name"]),
        state: name_or_mark(&json["state"]),
        detail: sentence(&json["detail"]).unwrap_or_default(),
        is_paused: json["state"] == "connected" && json["paused"] == true,
        is_busy: json["last_status"]["busy"] == true,
        allocation_percent: number(&json["allocation_percent"]),
        statuses_sent: json["statuses_sent"].as_u64().unwrap_or(0),
        reconnects: reconnects.fold(0, u64::saturating_add),
    }
}

fn reading(json: &Value) -> Reading {
    let mut processes: Vec<Process> = items(&json["processes"]).filter_map(process).collect();
    processes.sort_by(|a, b| b.memory_bytes.unwrap_or(0.0).total_cmp(&a.memory_bytes.unwrap_or(0.0)));
    Reading {
        asleep: json["asleep"] == true,
        compute_percent: number(&json["compute_percent"]),
        encoder_percent: number(&json["encoder_percent"]),
        decoder_percent: number(&json["decoder_percent"]),
        memory_percent: number(&json["memory_percent"]),
        memory_used_bytes: number(&json["memory_used_bytes"]),
        memory_reserved_bytes: number(&json["memory_reserved_bytes"]),
        temperature_celsius: number(&json["temperature_celsius"]),
        memory_temperature_celsius: number(&json["memory_temperature_celsius"]),
        fan_percent: number(&json["fan_percent"]),
        power_watts: number(&json["power_watts"]),
        power_limit_watts: number(&json["power_limit_watts"]),
        energy_joules: number(&json["energy_joules"]),
        core_clock_mhz: number(&json["core_clock_mhz"]),
        memory_clock_mhz: number(&json["memory_clock_mhz"]),
        pcie_generation: number(&json["pcie_generation"]),
        pcie_width: number(&json["pcie_width"]),
        pcie_max_width: number(&json["pcie_max_width"]),
        pcie_replays: number(&json["pcie_replays"]),
        pcie_rx_bytes: number(&json["pcie_rx_bytes"]),
        pcie_tx_bytes: number(&json["pcie_tx_bytes"]),
        nvlink_rx_bytes: number(&json["nvlink_rx_bytes"]),
        nvlink_tx_bytes: number(&json["nvlink_tx_bytes"]),
        ecc_corrected: number(&json["ecc_corrected"]),
        ecc_uncorrected: number(&json["ecc_uncorrected"]),
        remapped_rows_corrected: number(&json["remapped_rows_corrected"]),
        remapped_rows_uncorrected: number(&json["remapped_rows_uncorrected"]),
        throttled: items(&json["throttled"]).filter_map(name).collect(),
        needs_reset: sentence(&json["needs_reset"]),
        processes,
        unknown: sentences_by_name(&json["unknown"]),
    }
}

fn process(json: &Value) -> Option<Process> {
    Some(Process { pid: json["pid"].as_u64()?, memory_bytes: number(&json["memory_bytes"]), name: None })
}

fn backend(json: &Value) -> Backend {
    Backend {
        name: name_or_mark(&json["name"]),
        detail: sentence(&json["detail"]).unwrap_or_default(),
        unidentified: sentences_by_name(&json["unidentified"]),
    }
}

fn unused_token(json: &Value) -> UnusedToken {
    UnusedToken {
        name: name_or_mark(&json["name"]),
        mode: name_or_mark(&json["mode"]),
        server: name_or_mark(&json["server"]),
    }
}

fn items(json: &Value) -> impl Iterator<Item = &Value> {
    json.as_array().into_iter().flatten().take(MAX_ITEMS)
}

fn entries(json: &Value) -> impl Iterator<Item = (&String, &Value)> {
    json.as_object().into_iter().flatten().take(MAX_ITEMS)
}

fn sentences_by_name(json: &Value) -> Vec<(String, String)> {
    entries(json).filter_map(|(key, value)| Some((printable_up_to(key, MAX_NAME_CHARS), sentence(value)?))).collect()
}

fn text(json: &Value, max_chars: usize) -> Option<String> {
    let text = printable_up_to(json.as_str()?, max_chars);
    if text.is_empty() { None } else { Some(text) }
}

fn name(json: &Value) -> Option<String> {
    text(json, MAX_NAME_CHARS)
}

fn name_or_mark(json: &Value) -> String {
    name(json).unwrap_or_else(|| "?".into())
}

fn sentence(json: &Value) -> Option<String> {
    text(json, MAX_SENTENCE_CHARS)
}

fn number(json: &Value) -> Option<f64> {
    json.as_f64().filter(|number| number.abs() < MAX_NUMBER)
}

fn seconds(json: &Value) -> Option<f64> {
    json.as_f64().filter(|seconds| (0.0..MAX_SECONDS).contains(seconds))
}

fn timestamp(json: &Value) -> Option<Timestamp> {
    json.as_str()?.parse().ok()
}
