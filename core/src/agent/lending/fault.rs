//! Withholds a GPU that needs a reset, or on which no job could start.

use std::collections::BTreeMap;

use telemetry_types::Reading;

use super::rule::{Answer, Objection, Situation, Subject};
use crate::agent::gpus::Inventory;

/// The XIDs after which NVIDIA advises a reset or a reboot. The others are mostly a program's own errors.
const XIDS_THAT_NEED_A_RESET: [u32; 18] =
    [46, 48, 62, 64, 74, 79, 95, 110, 119, 120, 136, 140, 143, 150, 151, 155, 156, 158];

pub fn needs_a_reset(xid: u32) -> bool {
    XIDS_THAT_NEED_A_RESET.contains(&xid)
}

#[derive(Default)]
pub struct FaultRule {
    gpus: BTreeMap<String, DriverReport>,
}

/// What the driver last said. A reading that says nothing ends no fault, as a broken GPU often can't be read.
#[derive(Default)]
struct DriverReport {
    needs_reset: String,
    /// The last reading with `needs_reset` had no utilization, so the fault ends once there is one again.
    ends_when_load_returns: bool,
    cannot_compute: String,
    uncorrected_errors: u64,
}

impl DriverReport {
    fn update(&mut self, reading: &Reading) {
        let has_load = reading.compute_percent.is_some();
        if let Some(why) = &reading.needs_reset {
            self.needs_reset.clone_from(why);
            self.ends_when_load_returns = !has_load;
        } else if self.ends_when_load_returns && has_load {
            // Many GPUs never send an empty `needs_reset`. That they answer again is the only sign of the reset.
            self.needs_reset.clear();
        }
        if let Some(why) = &reading.cannot_compute {
            self.cannot_compute.clone_from(why);
        }
        if let Some(count) = reading.ecc_uncorrected {
            self.uncorrected_errors = count;
        }
    }
}

impl FaultRule {
    pub fn answer(&mut self, situation: &Situation, subject: Subject) -> Answer {
        let report = self.gpus.entry(subject.id.to_owned()).or_default();
        if let Some(reading) = subject.reading {
            report.update(reading);
        }
        if subject.settings.lend.when_faulty {
            return Answer::Off;
        }

        let mut causes = Vec::new();
        if !report.needs_reset.is_empty() {
            causes.push(format!("it needs a reset: {}", report.needs_reset));
        }
        if !report.cannot_compute.is_empty() {
            causes.push(report.cannot_compute.clone());
        }
        let new_errors = report.uncorrected_errors.saturating_sub(situation.faults.accepted_count(subject.id));
        if new_errors > 0 {
            let mut cause = format!("uncorrected ECC errors: {new_errors}; reset the GPU");
            if subject.gpu.description.vendor == "amd" {
                cause += &format!(" and run `meris-agent resume --gpu {}`", subject.id);
            }
            causes.push(cause);
        }
        let stored = situation.faults.xids.iter();
        let xids: Vec<_> =
            stored.filter(|fault| fault.gpu == subject.id && fault.boot_id == situation.boot_id).collect();
        if !xids.is_empty() {
            let numbers: Vec<_> = xids.iter().map(|fault| fault.xid.to_string()).collect();
            let remedy = format!("reboot, or reset the GPU and run `meris-agent resume --gpu {}`", subject.id);
            causes.push(format!("XID {}; {remedy}", numbers.join(", ")));
        }
        if let Some(problem) = &situation.faults.unreadable {
            causes.push(problem.clone());
        }

        if causes.is_empty() && subject.gpu.awaits_first_health(situation.now.uptime) {
            return Answer::NotYetKnown("waiting for the driver to say whether it is healthy");
        }
        if causes.is_empty() {
            return Answer::Lend;
        }
        let since = xids.iter().map(|fault| fault.time).min();
        Answer::Withhold(Objection { detail: causes.join("; "), since, until: None })
    }

    pub fn forget_missing_gpus(&mut self, inventory: &Inventory) {
        self.gpus.retain(|id, _| inventory.gpus.contains_key(id));
    }
}
