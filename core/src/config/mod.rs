//! The settings as plain data. The program reads them from a file, the environment and flags.

mod duration;
mod memory;
mod reload;
mod schedule;
mod selector;
mod server;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize};

pub use self::duration::parse_duration;
pub use self::memory::MemoryLimit;
pub use self::schedule::Schedule;
pub use self::selector::Selector;
pub use self::server::Server;
use crate::protocol::Code;

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Config {
    pub server: Server,
    pub allow_insecure: bool,
    pub ca_file: Option<PathBuf>,
    pub name: String,
    pub mode: Mode,
    pub state_dir: PathBuf,
    pub on_fatal: OnFatal,
    pub pairing: Pairing,
    pub gpus: GpuChoice,
    pub telemetry: Telemetry,
    pub busy: Busy,
    pub lend: Lend,
    #[serde(default)]
    pub kubernetes: Kubernetes,
    pub metrics: Metrics,
    pub log: Log,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    PerHost,
    PerCard,
}

impl Mode {
    pub fn name(self) -> &'static str {
        match self {
            Self::PerHost => "per-host",
            Self::PerCard => "per-card",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum OnFatal {
    Exit,
    Hold,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pairing {
    pub codes: Vec<Code>,
    pub codes_file: Option<PathBuf>,
    pub tokens_file: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GpuChoice {
    pub include: Vec<Selector>,
    pub exclude: Vec<Selector>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Telemetry {
    pub backends: Vec<String>,
    #[serde(deserialize_with = "duration")]
    pub timeout: Duration,
    pub sysfs_root: PathBuf,
    pub nvml_library: Option<PathBuf>,
    pub rocm_library: Option<PathBuf>,
    pub nvidia_smi: Option<PathBuf>,
    pub plugins: Vec<Plugin>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plugin {
    pub name: String,
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Busy {
    pub util_percent: f64,
    #[serde(deserialize_with = "duration")]
    pub window: Duration,
    #[serde(deserialize_with = "duration")]
    pub leave_after: Duration,
    pub memory_used: MemoryLimit,
}

/// The owner's rules for when a GPU is withheld.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lend {
    /// `None` lends at all times.
    pub schedule: Option<Schedule>,
    /// The zone's name as it was set. Use `zone()` to tell the time.
    pub timezone: Option<String>,
    pub max_temperature: Option<f64>,
    pub on_battery: bool,
    pub when_faulty: bool,
    /// A program and its arguments. Empty means that there is no check.
    pub check: Vec<String>,
    #[serde(deserialize_with = "duration")]
    pub check_every: Duration,
    #[serde(deserialize_with = "duration")]
    pub return_after: Duration,
    /// Looking a zone up reads files, so `config::load` does it once.
    #[serde(skip, default = "utc")]
    pub resolved_zone: TimeZone,
}

impl Lend {
    /// The schedule's zone: `timezone`, or else the host's. It is UTC if neither a schedule nor a zone is set.
    pub fn zone(&self) -> &TimeZone {
        &self.resolved_zone
    }
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kubernetes {
    /// Where the agent listens for news of the GPUs that pods have been given.
    pub socket: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Metrics {
    /// `None` opens no port.
    #[serde(deserialize_with = "address_or_off")]
    pub listen: Option<SocketAddr>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Log {
    pub level: LogLevel,
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogLevel {
    Off,
    Error,
    #[serde(alias = "warning")]
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum LogFormat {
    Text,
    Json,
}

fn duration<'de, D: Deserializer<'de>>(input: D) -> Result<Duration, D::Error> {
    parse_duration(&String::deserialize(input)?).map_err(D::Error::custom)
}

fn address_or_off<'de, D: Deserializer<'de>>(input: D) -> Result<Option<SocketAddr>, D::Error> {
    let text = String::deserialize(input)?;
    if text == "off" {
        return Ok(None);
    }
    let address = text.parse().map_err(|_| D::Error::custom(format!("{text:?} is not an IP address with a port")))?;
    Ok(Some(address))
}

fn utc() -> TimeZone {
    TimeZone::UTC
}
