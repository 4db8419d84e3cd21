//! Cards and back ends as operators see them.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use telemetry_backends::{PciAddress, Reading};

use crate::agent::cards::Verdict;
use crate::agent::cards::{Inventory, Source};
use crate::settings::Selector;

#[derive(Debug, Serialize, Deserialize)]
pub struct GpuReport {
    pub index: usize,
    pub id: String,
    pub uuid: Option<String>,
    pub pci: Option<PciAddress>,
    pub name: String,
    pub vendor: String,
    pub driver: Option<String>,
    pub backend: Option<String>,
    pub memory_total_bytes: Option<u64>,
    /// It has a reading that is at most 10 s old.
    pub up: bool,
    pub lent: bool,
    pub not_lent_reason: Option<String>,
    pub released: bool,
    /// It is lent or has been, so it has metrics.
    pub monitored: bool,
    pub busy: Option<bool>,
    pub busy_reason: Option<String>,
    pub reading: Option<Reading>,
    pub xids: BTreeMap<u32, u64>,
    /// Why each back end that sees it and doesn't read it doesn't.
    pub problems: BTreeMap<String, String>,
    pub device_files: Vec<PathBuf>,
}

impl GpuReport {
    pub fn is(&self, selector: &Selector) -> bool {
        selector
            .index()
            .map_or_else(|| selector.matches(&self.id, self.uuid.as_deref(), self.pci), |index| index == self.index)
    }

    pub fn all(inventory: &Inventory, now: Duration) -> Vec<Self> {
        let mut problems: HashMap<&str, BTreeMap<String, String>> = HashMap::new();
        for source in &inventory.sources {
            for (id, problem) in
                source.sightings.values().filter_map(|sighting| sighting.id.as_deref().zip(sighting.problem()))
            {
                problems.entry(id).or_default().insert(source.name.clone(), problem.to_owned());
            }
        }
        let mut reports = Vec::with_capacity(inventory.cards.len());
        for (index, (id, tracked)) in inventory.in_order().into_iter().enumerate() {
            let (card, reading) = (tracked.card.clone(), tracked.history.reading(now).cloned());
            let verdict = tracked.present.then(|| tracked.history.verdict(now));
            reports.push(Self {
                index,
                id: id.clone(),
                uuid: card.uuid,
                pci: card.pci,
                name: card.name,
                vendor: card.vendor,
                driver: card.driver,
                backend: tracked.backend.map(|backend| inventory.sources[backend].name.clone()),
                memory_total_bytes: card.memory_total_bytes,
                up: reading.is_some(),
                lent: tracked.is_lendable(),
                not_lent_reason: tracked.why_not_lendable().map(str::to_owned),
                released: tracked.released,
                monitored: tracked.known && tracked.unwanted.is_none(),
                busy: verdict.map(Verdict::is_busy),
                busy_reason: verdict.and_then(busy_reason).map(str::to_owned),
                reading,
                xids: tracked.xids.clone(),
                problems: problems.remove(id.as_str()).unwrap_or_default(),
                device_files: card.device_files,
            });
        }
        reports
    }
}

fn busy_reason(verdict: Verdict) -> Option<&'static str> {
    match verdict {
        Verdict::Idle => None,
        Verdict::Loaded => Some("its mean load is at or above busy.util_percent"),
        Verdict::CoolingDown => Some("it was under load less than busy.leave_after ago"),
        Verdict::LoadUnknown => Some("its load is unknown, and a card that can't be seen isn't offered"),
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BackendReport {
    pub name: String,
    /// `None` while it isn't run, or is still loading.
    pub up: Option<bool>,
    pub detail: String,
    /// By key, the cards that it lists and can't even describe.
    pub unidentified: BTreeMap<String, String>,
    pub errors: u64,
    pub restarts: u64,
    pub read_seconds: Option<f64>,
    pub pids: Vec<u32>,
    /// Killed and not yet ended.
    pub dying_pids: Vec<u32>,
}

impl BackendReport {
    pub fn all(inventory: &Inventory, processes: &[crate::agent::probing::Process]) -> Vec<Self> {
        let pids = |backend, dying| {
            let processes = processes.iter().filter(|p| p.backend == backend && p.dying == dying);
            processes.map(|process| process.pid).collect()
        };
        let report = |(backend, source): (usize, &Source)| {
            let nameless = source.sightings.iter().filter(|(_, sighting)| sighting.card.is_none());
            Self {
                name: source.name.clone(),
                up: source.listed.as_ref().map(Result::is_ok),
                detail: source.summary(),
                unidentified: nameless.filter_map(|(key, s)| Some((key.clone(), s.problem()?.to_owned()))).collect(),
                errors: source.errors,
                restarts: source.restarts,
                read_seconds: source.read_time.map(|time| time.as_secs_f64()),
                pids: pids(backend, false),
                dying_pids: pids(backend, true),
            }
        };
        inventory.sources.iter().enumerate().map(report).collect()
    }
}
