//! A GPU as operators see it.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use telemetry_types::{PciAddress, Reading};

use crate::agent::event::Now;
use crate::agent::gpus::{Gpu, Inventory};
use crate::agent::lending::{Cause, Lending, Reason, Standing, Verdict};
use crate::agent::sessions::{GpuState, GpuTimes, SessionReport};
use crate::config::Selector;

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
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
    pub passed_over: Option<String>,
    pub released: bool,
    /// It could be lent, now or earlier, so it has metrics.
    pub monitored: bool,
    pub session: Option<String>,
    pub state: GpuState,
    pub state_since: Option<Timestamp>,
    pub seconds_by_state: BTreeMap<GpuState, f64>,
    pub withheld: Vec<Withholding>,
    pub busy: Option<bool>,
    pub busy_reason: Option<String>,
    pub busy_since: Option<Timestamp>,
    /// When it will be free again, if it stays unused.
    pub busy_until: Option<Timestamp>,
    pub reading: Option<Reading>,
    pub xids: BTreeMap<u32, u64>,
    /// For each backend that sees it and can't read it, why not.
    pub problems: BTreeMap<String, String>,
    pub device_files: Vec<PathBuf>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Withholding {
    pub reason: Reason,
    pub detail: String,
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl GpuReport {
    /// For a command that has read the GPUs once, and knows nothing of sessions.
    pub fn all(now: Duration, inventory: &Inventory, lending: &Lending) -> Vec<Self> {
        let mut problems = problems_by_gpu(inventory);
        let mut reports = Vec::new();
        for (index, (id, gpu)) in inventory.in_order().into_iter().enumerate() {
            let backend = gpu.backend.map(|backend| inventory.sources[backend].name.clone());
            let problems = problems.remove(id.as_str()).unwrap_or_default();
            reports.push(Self { index, backend, problems, ..Self::of_gpu(now, id, gpu, lending) });
        }
        reports
    }

    pub(super) fn of_agent(
        now: Now,
        inventory: &Inventory,
        lending: &Lending,
        times: &GpuTimes,
        sessions: &[SessionReport],
    ) -> Vec<Self> {
        let mut session_of = HashMap::new();
        for session in sessions {
            session_of.extend(session.gpus.iter().map(|id| (id, &session.name)));
        }
        let mut reports = Self::all(now.uptime, inventory, lending);
        for report in &mut reports {
            report.session = session_of.get(&report.id).map(|name| (*name).clone());
            if let Some(time) = times.get(&report.id) {
                report.state = time.state;
                report.state_since = Some(to_the_second(now.wall_at(time.since)));
                report.seconds_by_state = time.seconds_by_state(now.uptime);
            }
            if let Some(standing) = lending.standing(&report.id) {
                report.add_times(now, standing);
            }
        }
        reports
    }

    fn of_gpu(now: Duration, id: &str, state: &Gpu, lending: &Lending) -> Self {
        let gpu = state.description.clone();
        let reading = state.history.reading(now).cloned();
        let verdict = lending.verdict(id, state);
        let busy = lending.standing(id).and_then(|standing| standing.busy);
        let not_lent_reason = match verdict {
            Verdict::Withheld => lending.why_withheld(id).map(|why| format!("it is withheld: {why}")),
            _ => state.why_not_lendable().map(str::to_owned),
        };
        Self {
            id: id.to_owned(),
            uuid: gpu.uuid,
            pci: gpu.pci,
            name: gpu.name,
            vendor: gpu.vendor,
            driver: gpu.driver,
            memory_total_bytes: gpu.memory_total_bytes,
            up: reading.is_some(),
            lent: verdict.is_in_session(),
            not_lent_reason,
            passed_over: state.passed_over().map(|reason| reason.name().to_owned()),
            released: state.released,
            monitored: state.known && state.is_wanted() && !state.replaced,
            state: GpuState::of(verdict, None),
            busy: if state.present { Some(busy.is_some()) } else { None },
            busy_reason: busy.map(Cause::describe),
            reading,
            xids: state.xids.clone(),
            device_files: gpu.device_files,
            ..Self::default()
        }
    }

    fn add_times(&mut self, now: Now, standing: &Standing) {
        self.busy_since = standing.busy_since.map(to_the_second);
        if let Some(Cause::RecentUse { until }) = standing.busy {
            self.busy_until = Some(to_the_second(now.wall_at(until)));
        }
        // No rule applies to a GPU that the settings leave out.
        if !self.monitored && self.state != GpuState::Withheld {
            return;
        }
        for (reason, hold) in &standing.holds {
            self.withheld.push(Withholding {
                reason: *reason,
                detail: hold.detail.clone(),
                since: Some(to_the_second(hold.since)),
                until: hold.until.map(to_the_second),
            });
        }
    }

    pub fn is(&self, selector: &Selector) -> bool {
        match selector.index() {
            Some(index) => index == self.index,
            None => selector.matches(&self.id, self.uuid.as_deref(), self.pci),
        }
    }
}

fn to_the_second(time: Timestamp) -> Timestamp {
    time.round(jiff::Unit::Second).unwrap_or(time)
}

fn problems_by_gpu(inventory: &Inventory) -> HashMap<&str, BTreeMap<String, String>> {
    let mut problems: HashMap<&str, BTreeMap<String, String>> = HashMap::new();
    for source in &inventory.sources {
        for listing in source.listings.values() {
            if let (Some(id), Some(problem)) = (&listing.id, listing.problem()) {
                problems.entry(id).or_default().insert(source.name.clone(), problem.to_owned());
            }
        }
    }
    problems
}
