//! Draws each GPU's part of the status.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use jiff::Timestamp;
use telemetry_types::GpuProcess;

use crate::agent::event::Now;
use crate::agent::gpus::{Gpu, Inventory};
use crate::agent::lending::{Cause, Lending, Standing};
use crate::agent::sessions::GpuTimes;
use crate::processes::{Found, Process};
use crate::status::{GpuReport, GpuState, SessionReport, Withholding};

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
                report.state = time.condition.state.into();
                report.state_since = Some(to_the_second(now.wall_at(time.since)));
                report.arrivals = time.arrivals;
                report.seconds_by_state = time.seconds_by_state(now.uptime);
            }
            if let Some(standing) = lending.standing(&report.id) {
                report.add_times(now, standing);
            }
        }
        reports
    }

    fn of_gpu(now: Duration, id: &str, gpu: &Gpu, lending: &Lending) -> Self {
        let description = gpu.description.clone();
        let reading = gpu.history.reading(now).cloned();
        let processes = reading.as_ref().and_then(|reading| reading.processes.as_ref());
        let verdict = lending.verdict(id, gpu);
        let standing = lending.standing(id);
        let busy = standing.and_then(|standing| standing.busy.cause);
        let who = standing.and_then(|standing| standing.busy.who());
        let mut report = Self {
            id: id.to_owned(),
            uuid: description.uuid,
            pci: description.pci,
            name: description.name,
            vendor: description.vendor,
            driver: description.driver,
            memory_total_bytes: description.memory_total_bytes,
            up: reading.is_some(),
            lent: verdict.is_in_session(),
            passed_over: gpu.passed_over().map(|reason| reason.name().to_owned()),
            released: gpu.released,
            resting: gpu.resting,
            monitored: gpu.known && gpu.is_wanted() && !gpu.replaced,
            state: if verdict.is_in_session() { GpuState::Offline.into() } else { verdict.into() },
            busy: if gpu.present { Some(busy.is_some()) } else { None },
            busy_cause: busy.map(|cause| cause.name().to_owned()),
            busy_who: who.map(Process::describe),
            busy_detail: busy.map(|cause| cause.describe_with(who)),
            busy_reason: busy.map(Cause::describe),
            pods: lending.rules.kubernetes.pods_on(id, gpu),
            process_count: processes.map(|processes| processes.len() as u64),
            process_names: process_names(processes.map_or(&[], Vec::as_slice), &lending.lookups.found),
            rules: standing.map(|standing| standing.rules.clone()).unwrap_or_default(),
            reading,
            xids: gpu.xids.clone(),
            device_files: description.device_files,
            ..Self::default()
        };
        // No rule applies to a GPU that the settings leave out.
        if report.monitored || verdict == GpuState::Withheld {
            report.withheld = standing.map(withholdings).unwrap_or_default();
        }
        report.not_lent_reason = match verdict {
            GpuState::Withheld => report.not_lent_as_withheld(),
            _ => gpu.why_not_lendable().map(str::to_owned),
        };
        report
    }

    fn add_times(&mut self, now: Now, standing: &Standing) {
        self.busy_since = standing.busy_since.map(to_the_second);
        if let Some(Cause::RecentUse { until }) = standing.busy.cause {
            self.busy_until = Some(to_the_second(now.wall_at(until)));
        }
    }
}

fn process_names(processes: &[GpuProcess], found: &Found) -> BTreeMap<u32, String> {
    let name = |pid: u32| Some((pid, found.processes.get(&pid)?.program.name.clone()));
    processes.iter().filter_map(|process| name(process.pid)).collect()
}

fn withholdings(standing: &Standing) -> Vec<Withholding> {
    let withholdings = standing.holds.iter().map(|(reason, hold)| Withholding {
        reason: (*reason).into(),
        detail: hold.detail.clone(),
        who: hold.who.clone(),
        since: Some(to_the_second(hold.since)),
        until: hold.until.map(to_the_second),
    });
    withholdings.collect()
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
