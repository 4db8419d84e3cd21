//! A host of the test's own: its settings, its state folder and its simulated GPUs.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use serde::Serialize;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::agent::Agent;
use super::process::{self, Process};
use super::sandbox::Sandbox;
use super::{in_repository, replace_file, shared_library};

pub const NVML: &str = "libnvidia-ml.so.1";
/// For a rig that has no call to connect.
pub const NO_SERVER: &str = "http://127.0.0.1:0";

static SCRIPTED_NVML: LazyLock<PathBuf> = LazyLock::new(|| shared_library("telemetry-backends/tests/stand_ins/nvml.c"));

/// The id that the scripted NVML gives the GPU on this bus. Its first GPU is on bus 1.
pub fn gpu_id(bus: u8) -> String {
    format!("GPU-51a1a7ed-0000-4000-8000-{bus:012x}")
}

pub struct Rig {
    folder: TempDir,
    settings: BTreeMap<&'static str, Value>,
    plugins: String,
    pub program: PathBuf,
    pub variables: BTreeMap<&'static str, String>,
}

impl Rig {
    /// It is called "rig" and has one idle GPU.
    pub fn new(server: &str) -> Self {
        let mut rig = Self {
            folder: TempDir::new().unwrap(),
            settings: BTreeMap::new(),
            plugins: String::new(),
            program: env!("CARGO_BIN_EXE_meris-agent").into(),
            variables: BTreeMap::new(),
        };
        fs::copy(&*SCRIPTED_NVML, rig.path(NVML)).unwrap();
        rig.settings = BTreeMap::from([
            ("name", json!("rig")),
            ("state_dir", json!(rig.path("state"))),
            ("metrics.listen", json!("127.0.0.1:0")),
            ("telemetry.backends", json!(["nvml"])),
            ("telemetry.nvml_library", json!(rig.path(NVML))),
            ("telemetry.sysfs_root", json!(rig.path("sys"))),
            // A game on the machine that runs the tests must not fail them.
            ("busy.games", json!(false)),
            ("pairing.codes_file", json!(rig.path("codes.csv"))),
        ]);
        rig.set("server", server).gpus(&["card"]);
        rig
    }

    pub fn paired(sandbox: &Sandbox) -> Self {
        let rig = Self::new(&sandbox.url);
        rig.pair(sandbox);
        rig
    }

    pub fn with_token(server: &str, token: &str) -> Self {
        let rig = Self::new(server);
        rig.import(token).exits(0);
        rig
    }

    /// Each string is a GPU's keys in the scripted NVML.
    pub fn per_card(server: &str, gpus: &[&str]) -> Self {
        let (mut rig, lines) = (Self::new(server), Vec::from_iter(gpus.iter().map(|keys| format!("card {keys}"))));
        rig.set("mode", "per-card").gpus(&Vec::from_iter(lines.iter().map(String::as_str)));
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn set(&mut self, key: &'static str, value: impl Serialize) -> &mut Self {
        self.settings.insert(key, json!(value));
        let lines: String = self.settings.iter().map(|(key, value)| format!("{key} = {value}\n")).collect();
        replace_file(&self.path("agent.toml"), lines + &self.plugins);
        self
    }

    /// The scripted NVML's lines.
    pub fn gpus(&self, script: &[&str]) {
        replace_file(&self.path(&format!("{NVML}.script")), script.join("\n") + "\n");
    }

    /// Adds a last backend, with one GPU that has `fields` in its description.
    pub fn plugin(&mut self, name: &str, fields: Value, before_each_reading: &str) {
        let mut gpu = json!({"name": "Simulated GPU", "vendor": "nvidia", "memory_total_bytes": 8_u64 << 30});
        gpu.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let script = in_repository("tests/stand_ins/plugin.sh");
        let command = json!(["/bin/sh", script, gpu.to_string(), before_each_reading]);
        self.plugins += &format!("[[telemetry.plugins]]\nname = {}\ncommand = {command}\n", json!(name));
        let mut backends = self.settings["telemetry.backends"].as_array().unwrap().clone();
        backends.push(json!(name));
        self.set("telemetry.backends", backends);
    }

    /// By `cp`, as a file that this process has had open for writing may be too busy to run.
    pub fn copy_program(&self) -> PathBuf {
        let copy = self.path("meris-agent");
        process::run(Command::new("cp").arg(&self.program).arg(&copy)).exits(0);
        copy
    }

    pub fn sheet(&self, text: &str) {
        replace_file(&self.path("codes.csv"), text);
    }

    pub fn offer_codes(&self, sandbox: &Sandbox, count: usize) {
        self.sheet(&String::from_iter((0..count).map(|_| format!("rig,{}\n", sandbox.code()))));
    }

    /// Nothing of the caller's environment gets through, and the file always names a server.
    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.program);
        command.env_clear().env("PATH", "/usr/bin:/bin").env("MERIS_CONFIG", self.path("agent.toml"));
        command.envs(&self.variables).args(arguments);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Process {
        process::run(&mut self.command(arguments))
    }

    pub fn spawn(&self, arguments: &[&str]) -> Process {
        Process::start(&mut self.command(arguments))
    }

    #[track_caller]
    pub fn pair(&self, sandbox: &Sandbox) {
        assert_eq!(self.run(&["pair", &sandbox.code(), "--json"]).exits(0).json()["result"], "paired");
    }

    pub fn import(&self, token: &str) -> Process {
        process::run_with_input(&mut self.command(&["pair", "--token-file", "-"]), token)
    }

    #[track_caller]
    pub fn start(&self) -> Agent {
        Agent::start(self, &mut self.command(&["run"]))
    }

    /// Starts the agent, and waits for its sessions to be in these states.
    #[track_caller]
    pub fn start_until(&self, states: &[&str]) -> Agent {
        let agent = self.start();
        agent.wait_for_states(states);
        agent
    }

    /// Null where there is no state file.
    pub fn state(&self) -> Value {
        let text = fs::read_to_string(self.path("state/state.json"));
        text.map_or(Value::Null, |text| serde_json::from_str(&text).expect("the state file is whole"))
    }

    pub fn devices(&self) -> Vec<Value> {
        self.state()["devices"].as_array().cloned().unwrap_or_default()
    }

    pub fn token(&self) -> String {
        self.devices()[0]["token"].as_str().unwrap().to_owned()
    }

    /// How many processes have this rig's NVML loaded.
    pub fn nvml_users(&self) -> usize {
        let library = self.path(NVML);
        let maps = fs::read_dir("/proc").unwrap().flatten().flat_map(|entry| fs::read(entry.path().join("maps")));
        maps.filter(|maps| String::from_utf8_lossy(maps).contains(library.to_str().unwrap())).count()
    }
}
