//! A running agent, as its HTTP routes show it.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use serde_json::Value;

use super::process::Process;
use super::rig::Rig;
use super::{client, wait_for, wait_until};

pub struct Agent {
    pub process: Process,
    pub address: SocketAddr,
}

impl Agent {
    #[track_caller]
    pub fn start(rig: &Rig, command: &mut Command) -> Self {
        let mut process = Process::start(command);
        let address = wait_for("the agent's address", || {
            assert!(!process.has_ended(), "the agent didn't start");
            let note: Value = serde_json::from_slice(&fs::read(rig.path("state/run.lock")).ok()?).ok()?;
            (note["pid"] == process.pid()).then(|| note["listen"].as_str().unwrap().parse().unwrap())
        });
        Self { process, address }
    }

    pub fn get(&self, path: &str) -> (u16, String) {
        client::ask(self.address, &format!("GET {path}"), "")
    }

    pub fn status(&self) -> Value {
        serde_json::from_str(&self.get("/status").1).unwrap()
    }

    #[track_caller]
    pub fn wait_for_status(&self, what: &str, holds: impl Fn(&Value) -> bool) -> Value {
        wait_for(what, || Some(self.status()).filter(&holds))
    }

    /// One for each session, in the order of their names.
    #[track_caller]
    pub fn wait_for_states(&self, states: &[&str]) -> Value {
        self.wait_for_status(&format!("the states {states:?}"), |status| column(&status["sessions"], "state") == states)
    }

    #[track_caller]
    pub fn wait_for_warning(&self, phrase: &str) {
        self.wait_for_status(phrase, |status| status["warnings"].to_string().contains(phrase));
    }

    /// The value of the one series of `name` that has these label values.
    pub fn metric(&self, name: &str, labels: &[&str]) -> Option<f64> {
        let text = self.get("/metrics").1;
        let has_labels = |line: &&str| labels.iter().all(|label| line.contains(&format!("=\"{label}\"")));
        let mut series = text.lines().filter(|line| line.split(['{', ' ']).next() == Some(name)).filter(has_labels);
        let value = series.next()?.rsplit(' ').next().unwrap().parse().unwrap();
        assert_eq!(series.next(), None, "{name} {labels:?} is more than one series");
        Some(value)
    }

    #[track_caller]
    pub fn wait_for_metric(&self, name: &str, labels: &[&str], value: f64) {
        wait_until(&format!("{name} {labels:?} to be {value}"), || self.metric(name, labels) == Some(value));
    }

    #[track_caller]
    pub fn stop(mut self) -> String {
        self.process.stop().stderr()
    }
}

/// One field of each object in a list.
pub fn column(list: &Value, field: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|row| row[field].clone()).collect()
}
