//! A backend as operators see it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::agent::gpus::Inventory;
use crate::agent::probing::Process;

#[derive(Debug, Serialize, Deserialize)]
pub struct BackendReport {
    pub name: String,
    /// `None` while it isn't run, or is still loading.
    pub up: Option<bool>,
    pub detail: String,
    /// By key, the GPUs that it lists and can't even describe.
    pub unidentified: BTreeMap<String, String>,
    pub errors: u64,
    pub restarts: u64,
    pub read_seconds: Option<f64>,
    pub pids: Vec<u32>,
    /// Killed and not yet ended.
    pub dying_pids: Vec<u32>,
}

impl BackendReport {
    pub fn all(inventory: &Inventory, processes: &[Process]) -> Vec<Self> {
        let mut reports = Vec::new();
        for (backend, source) in inventory.sources.iter().enumerate() {
            let own = || processes.iter().filter(|process| process.backend == backend);
            reports.push(Self {
                name: source.name.clone(),
                up: source.listed.as_ref().map(Result::is_ok),
                detail: source.summary(),
                unidentified: source.unidentified().map(|(key, problem)| (key.into(), problem.into())).collect(),
                errors: source.errors,
                restarts: source.restarts,
                read_seconds: source.read_time.map(|time| time.as_secs_f64()),
                pids: own().filter(|process| !process.dying).map(|process| process.pid).collect(),
                dying_pids: own().filter(|process| process.dying).map(|process| process.pid).collect(),
            });
        }
        reports
    }
}
