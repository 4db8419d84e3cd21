//! An agent's `/status`, as far as the views need it. All text in here is safe to print.

mod parse;
#[cfg(test)]
mod tests;

use std::time::Duration;

#[derive(Debug, Default)]
pub struct Report {
    pub ready: bool,
    /// Why it isn't ready.
    pub reasons: Vec<String>,
    pub version: String,
    pub pid: Option<u64>,
    pub server: String,
    pub mode: String,
    pub uptime: Option<Duration>,
    pub sessions: Vec<Session>,
    pub gpus: Vec<Gpu>,
    pub backends: Vec<Backend>,
    pub unused_tokens: Vec<UnusedToken>,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub struct Session {
    pub name: String,
    pub state: String,
    pub detail: String,
    /// It is connected, and the server has paused it.
    pub is_paused: bool,
    /// Its last status told the server that it is busy.
    pub is_busy: bool,
    pub allocation_percent: Option<f64>,
    pub statuses_sent: u64,
    pub reconnects: u64,
}

#[derive(Debug)]
pub struct Gpu {
    pub index: u64,
    pub id: String,
    pub name: String,
    pub pci: Option<String>,
    pub driver: Option<String>,
    pub backend: Option<String>,
    pub memory_total_bytes: Option<f64>,
    /// A position in [`Report::sessions`].
    pub session: Option<usize>,
    pub state: State,
    pub time_in_state: Option<Duration>,
    /// It should have a reading, and has none.
    pub is_down: bool,
    pub is_lent: bool,
    pub not_lent_reason: Option<String>,
    /// Why this GPU itself is busy. Its session may be busy for another GPU's sake.
    pub busy: Option<Cause>,
    pub withheld: Vec<Cause>,
    /// Unknown for an agent that doesn't count it.
    pub seconds_offered: Option<f64>,
    pub reading: Reading,
    /// Each backend that sees the GPU and can't read it, and why.
    pub problems: Vec<(String, String)>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum State {
    Offered,
    Busy,
    /// By the server.
    Paused,
    Offline,
    Withheld,
    Released,
    /// Seen and passed over, like a server's display chip.
    NotLent,
    /// A state that only a newer agent knows.
    Other(String),
}

/// Why a GPU is busy or withheld. The times are counted from when the agent answered, by the agent's clock.
#[derive(Debug, Default)]
pub struct Cause {
    pub reason: String,
    pub detail: Option<String>,
    pub lasted: Option<Duration>,
    pub left: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct Reading {
    pub asleep: bool,
    pub compute_percent: Option<f64>,
    pub encoder_percent: Option<f64>,
    pub decoder_percent: Option<f64>,
    pub memory_percent: Option<f64>,
    pub memory_used_bytes: Option<f64>,
    pub memory_reserved_bytes: Option<f64>,
    pub temperature_celsius: Option<f64>,
    pub memory_temperature_celsius: Option<f64>,
    pub fan_percent: Option<f64>,
    pub power_watts: Option<f64>,
    pub power_limit_watts: Option<f64>,
    pub energy_joules: Option<f64>,
    pub core_clock_mhz: Option<f64>,
    pub memory_clock_mhz: Option<f64>,
    pub throttled: Vec<String>,
    pub pcie_generation: Option<f64>,
    pub pcie_width: Option<f64>,
    pub pcie_max_width: Option<f64>,
    pub pcie_replays: Option<f64>,
    pub pcie_rx_bytes: Option<f64>,
    pub pcie_tx_bytes: Option<f64>,
    pub nvlink_rx_bytes: Option<f64>,
    pub nvlink_tx_bytes: Option<f64>,
    pub ecc_corrected: Option<f64>,
    pub ecc_uncorrected: Option<f64>,
    pub remapped_rows_corrected: Option<f64>,
    pub remapped_rows_uncorrected: Option<f64>,
    pub needs_reset: Option<String>,
    /// The largest first.
    pub processes: Vec<Process>,
    /// Each missing field, and why it is missing.
    pub unknown: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct Process {
    pub pid: u64,
    pub memory_bytes: Option<f64>,
    /// Agents don't tell it. It is looked up for this machine's GPUs only.
    pub name: Option<String>,
}

#[derive(Debug)]
pub struct Backend {
    pub name: String,
    pub detail: String,
    /// Each GPU that it lists and can't describe, and why.
    pub unidentified: Vec<(String, String)>,
}

#[derive(Debug)]
pub struct UnusedToken {
    pub name: String,
    pub mode: String,
    pub server: String,
}

impl Report {
    pub fn session_of(&self, gpu: &Gpu) -> Option<&Session> {
        self.sessions.get(gpu.session?)
    }

    pub fn is_paused_by_server(&self) -> bool {
        self.sessions.iter().any(|session| session.is_paused)
    }
}

impl Gpu {
    pub fn memory_used_percent(&self) -> Option<f64> {
        let total = self.memory_total_bytes.filter(|total| *total > 0.0)?;
        Some(100.0 * self.reading.memory_used_bytes? / total)
    }
}
