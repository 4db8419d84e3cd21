//! Draws each backend's part of the status.

use crate::agent::gpus::Inventory;
use crate::agent::probing::Process;
use crate::status::BackendReport;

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
