//! The settings as plain data. The program reads them from a file, the environment and flags.
//!
//! Each key is declared here, once, on its field. Its default, its limits, its row in `check`, its entry in
//! `config/schema.json` and whether it reloads all follow from that. A field's doc comment is what an editor shows.

mod changes;
mod declare;
mod duration;
mod forms;
mod gpu_rules;
pub mod keys;
mod memory;
mod schedule;
mod selector;
mod server;

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{IntoStaticStr, VariantNames};

pub use self::changes::KeyChange;
pub use self::declare::{Declaration, KEYWORD as DECLARATION_KEYWORD, Kind};
use self::declare::{choice, flag, list, number, path, text, time};
pub use self::duration::{format_duration, parse_duration};
pub use self::gpu_rules::{GpuRule, GpuSettings};
pub use self::keys::Key;
pub use self::memory::MemoryLimit;
pub use self::schedule::{Schedule, minute_of_day};
pub use self::selector::Selector;
pub use self::server::Server;
use crate::protocol::Code;

const SELECTORS: &str = "a list of GPU ids or PCI addresses, as `meris-agent gpus` shows them";

/// The settings of meris-agent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Config {
    /// The service's address, for pairing and sessions.
    #[schemars(with = "String")]
    #[schemars(transform = text("a URL such as \"https://host\"").default("https://app.meris.network"))]
    pub server: Server,

    /// Allows an http:// server that isn't on loopback.
    #[schemars(transform = flag(false))]
    pub allow_insecure: bool,

    /// Certificates to trust beside the system's.
    #[schemars(transform = path("a PEM file"))]
    pub ca_file: Option<PathBuf>,

    /// The device's name in the dashboard and in the sheets. By default it is the host name.
    #[schemars(transform = text("text of 1 to 253 printable characters"))]
    pub name: String,

    /// One session for all GPUs, or one for each.
    #[schemars(with = "String", transform = choice(Mode::VARIANTS).default("per-host"))]
    pub mode: Mode,

    /// Where the tokens are kept.
    #[schemars(transform = path("a folder"))]
    pub state_dir: PathBuf,

    /// What to do when the server has stopped every session.
    #[schemars(with = "String", transform = choice(OnFatal::VARIANTS).default("exit"))]
    pub on_fatal: OnFatal,

    /// Reloads the file whenever it changes.
    #[schemars(transform = flag(false).reloads())]
    pub reload_on_change: bool,

    pub pairing: Pairing,
    pub gpus: GpuChoice,
    pub telemetry: Telemetry,
    pub busy: Busy,
    pub lend: Lend,
    pub history: History,
    pub kubernetes: Kubernetes,
    pub metrics: Metrics,
    pub log: Log,

    /// Not a key. The file that was read, unless there was none or it was empty.
    #[serde(skip)]
    pub file: Option<PathBuf>,

    /// Not a key. Only a name from the file counts in the hash, so that hosts which share a file share a hash.
    #[serde(skip)]
    pub name_is_from_file: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum Mode {
    PerHost,
    PerCard,
}

impl Mode {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum OnFatal {
    Exit,
    Hold,
}

/// Where `run` finds tokens and codes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Pairing {
    /// Codes to pair with.
    #[schemars(with = "Vec<String>", transform = list(Kind::Secrets, "a list such as [\"XXXX-XXXX\"]").reloads())]
    pub codes: Vec<Code>,

    /// A sheet of codes.
    #[schemars(transform = path("a file").reloads())]
    pub codes_file: Option<PathBuf>,

    /// A sheet of tokens, which is tried before any code.
    #[schemars(transform = path("a file that `meris-agent enroll` or `export` wrote").reloads())]
    pub tokens_file: Option<PathBuf>,
}

/// Which GPUs are lent, and on which terms.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GpuChoice {
    /// The GPUs to lend. Empty means every one that can be lent.
    #[schemars(with = "Vec<String>", transform = list(Kind::List, SELECTORS).reloads())]
    pub include: Vec<Selector>,

    /// The GPUs not to lend. It wins over `include`.
    #[schemars(with = "Vec<String>", transform = list(Kind::List, SELECTORS).reloads())]
    pub exclude: Vec<Selector>,

    /// Other settings for some GPUs. A later rule wins, key by key.
    #[schemars(transform = list(Kind::Rules, "[[gpus.rules]] tables in the file, with match or model").reloads())]
    pub rules: Vec<GpuRule>,
}

/// How GPUs and processes are read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Telemetry {
    /// Each GPU is read by the first of these that can.
    #[schemars(transform = list(Kind::Words, "a list of backends, such as \"nvml\" or \"sysfs\", and plugins' names")
        .default(["nvml", "rocm-smi", "nvidia-smi", "sysfs"]))]
    pub backends: Vec<String>,

    /// The timeout for one reading of one GPU.
    #[serde(with = "forms::duration")]
    #[schemars(with = "String", transform = time("100ms", "60s").default("3s"))]
    pub timeout: Duration,

    /// Where sysfs is mounted.
    #[schemars(transform = path("a folder").default("/sys"))]
    pub sysfs_root: PathBuf,

    /// Where processes are looked up.
    #[schemars(transform = path("a folder").default("/proc"))]
    pub proc_root: PathBuf,

    /// The NVML library.
    #[schemars(transform = path("libnvidia-ml.so.1"))]
    pub nvml_library: Option<PathBuf>,

    /// The ROCm-SMI library.
    #[schemars(transform = path("librocm_smi64.so"))]
    pub rocm_library: Option<PathBuf>,

    /// The nvidia-smi program.
    #[schemars(transform = path("nvidia-smi"))]
    pub nvidia_smi: Option<PathBuf>,

    /// Programs that read other GPUs.
    #[schemars(transform = list(Kind::Plugins, "[[telemetry.plugins]] tables in the file, with name and command"))]
    pub plugins: Vec<Plugin>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Plugin {
    pub name: String,
    pub command: Vec<String>,
    #[serde(default)]
    pub env: BTreeMap<String, String>,
}

/// When a GPU counts as in use by its owner.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Busy {
    /// A GPU is busy from this mean utilization.
    #[schemars(transform = number("a number", 1.0, 100.0).default(40).per_gpu())]
    pub util_percent: f64,

    /// The time over which that mean is taken.
    #[serde(with = "forms::duration")]
    #[schemars(with = "String", transform = time("1s", "10m").default("5s").per_gpu())]
    pub window: Duration,

    /// How long a GPU stays busy after its use has ended.
    #[serde(with = "forms::duration")]
    #[schemars(with = "String", transform = time("0s", "24h").default("30s").per_gpu())]
    pub leave_after: Duration,

    /// A GPU is busy with this much memory in use. "auto" is 3 GiB or three quarters of the GPU, whichever is less.
    #[schemars(with = "String")]
    #[schemars(transform = text("a size such as \"3GiB\", a share such as \"25%\", \"auto\"")
        .or_off().default("auto").per_gpu())]
    pub memory_used: MemoryLimit,

    /// A GPU is busy while a process computes on it.
    #[schemars(transform = flag(true).per_gpu())]
    pub jobs: bool,

    /// A GPU is busy while a game runs.
    #[schemars(transform = flag(true).per_gpu())]
    pub games: bool,

    /// A GPU is busy while one of these programs runs. Letter case means nothing.
    #[schemars(transform = list(Kind::Programs, "a list of programs' names, such as [\"blender\"]").per_gpu())]
    pub programs: Vec<String>,

    /// These programs are no job or game, and their memory isn't counted. Letter case means nothing.
    #[schemars(transform = list(Kind::Programs, "a list of programs' names, such as [\"rustdesk\"]").per_gpu())]
    pub ignore_programs: Vec<String>,

    /// Withholds a busy GPU, instead of telling the server that it is busy.
    #[schemars(transform = flag(false).per_gpu())]
    pub withhold: bool,
}

/// When a GPU is withheld.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Lend {
    /// The days and hours in which to lend.
    #[serde(with = "forms::schedule_or_always")]
    #[schemars(with = "String")]
    #[schemars(transform = text("days and hours such as \"Mon-Fri 19:00-07:00; Sat-Sun\", or \"always\"")
        .default("always").per_gpu())]
    pub schedule: Option<Schedule>,

    /// The zone of every schedule. By default it is the host's.
    #[schemars(transform = text("the name of a time zone, such as \"Europe/Paris\"").reloads())]
    pub timezone: Option<String>,

    /// A GPU is withheld from this temperature until it is 5 degrees cooler.
    #[serde(with = "forms::number_or_off")]
    #[schemars(with = "f64", transform = number("degrees Celsius", 1.0, 150.0).or_off().default("off").per_gpu())]
    pub max_temperature: Option<f64>,

    /// Lends while the machine runs on battery.
    #[schemars(transform = flag(false).reloads())]
    pub on_battery: bool,

    /// Lends a GPU that needs a reset.
    #[schemars(transform = flag(false).per_gpu())]
    pub when_faulty: bool,

    /// GPUs are lent only while this program's last run exited 0. Empty means that there is no check.
    #[schemars(transform = list(Kind::Command, "a program and its arguments, such as [\"/usr/local/bin/check\", \"-q\"]")
        .reloads())]
    pub check: Vec<String>,

    /// How often to run the check.
    #[serde(with = "forms::duration")]
    #[schemars(with = "String", transform = time("1s", "24h").default("60s").reloads())]
    pub check_every: Duration,

    /// How long a cause must be gone before a withheld GPU returns.
    #[serde(with = "forms::duration")]
    #[schemars(with = "String", transform = time("0s", "24h").default("30s").per_gpu())]
    pub return_after: Duration,

    /// Applies every rule, but contacts no server and lends nothing.
    #[schemars(transform = flag(false).reloads())]
    pub dry_run: bool,

    /// Not a key. Looking a zone up reads files, so the loader does it.
    #[serde(skip, default = "utc")]
    pub resolved_zone: TimeZone,
}

impl Lend {
    /// The zone in which to tell the time: `timezone`, or else the host's.
    pub fn zone(&self) -> &TimeZone {
        &self.resolved_zone
    }

    pub fn follow_host_zone(&mut self, zone: TimeZone) {
        if self.timezone.is_none() {
            self.resolved_zone = zone;
        }
    }
}

fn utc() -> TimeZone {
    TimeZone::UTC
}

/// The record that `meris-agent history` shows.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct History {
    /// How long the record is kept.
    #[serde(with = "forms::duration_or_off")]
    #[schemars(with = "String", transform = time("1h", "3660d").or_off().default("90d").reloads())]
    pub keep: Option<Duration>,
}

/// How the agent learns which GPUs pods have.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kubernetes {
    /// Where the agent listens for news of the GPUs that pods have been given.
    #[schemars(transform = path("a Unix socket for the agent to create"))]
    pub socket: Option<PathBuf>,

    /// More resources that are GPUs, beside those that the agent knows.
    #[schemars(transform = list(Kind::List, "a list of resource names, such as [\"example.com/accel\"]").reloads())]
    pub gpu_resources: Vec<String>,

    /// The prefix of the names in `pairing.tokens_file` that nodes share. The chart sets it.
    #[schemars(transform = text("the start of the pool's names, such as \"gpu-pool\""))]
    pub token_pool: Option<String>,
}

/// The port for /metrics and /status.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Metrics {
    /// The port's address.
    #[serde(with = "forms::address_or_off")]
    #[schemars(with = "String")]
    #[schemars(transform = text("an address such as \"127.0.0.1:9477\" or \"[::]:9477\"")
        .or_off().default("127.0.0.1:9477"))]
    pub listen: Option<SocketAddr>,

    /// The bearer token that every route but /healthz and /readyz then needs.
    #[schemars(transform = path("a file"))]
    pub token_file: Option<PathBuf>,

    /// With this certificate and `tls_key`, the port speaks only TLS.
    #[schemars(transform = path("a PEM file"))]
    pub tls_cert: Option<PathBuf>,

    /// The private key of `tls_cert`.
    #[schemars(transform = path("a PEM file"))]
    pub tls_key: Option<PathBuf>,
}

/// The log, on stderr.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Log {
    /// The least severe lines to log.
    #[schemars(with = "String", transform = choice(LogLevel::VARIANTS).alias("warning").default("info").reloads())]
    pub level: LogLevel,

    /// The form of each line.
    #[schemars(with = "String", transform = choice(LogFormat::VARIANTS).default("text"))]
    pub format: LogFormat,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, IntoStaticStr, VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LogLevel {
    Off,
    Error,
    #[serde(alias = "warning")]
    Warn,
    Info,
    Debug,
    Trace,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, VariantNames)]
#[serde(rename_all = "kebab-case")]
#[strum(serialize_all = "kebab-case")]
pub enum LogFormat {
    Text,
    Json,
}
