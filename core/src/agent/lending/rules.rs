//! The rules that can withhold a GPU, side by side.

use super::battery::BatteryRule;
use super::check::CheckRule;
use super::fault::FaultRule;
use super::heat::HeatRule;
use super::kubernetes::KubernetesRule;
use super::paused::PauseRule;
use super::rule::{Answer, Situation, Subject};
use super::schedule;
use crate::agent::gpus::Inventory;
use crate::status::Reason;

#[derive(Default)]
pub struct Rules {
    pub paused: PauseRule,
    heat: HeatRule,
    pub battery: BatteryRule,
    pub check: CheckRule,
    fault: FaultRule,
    pub kubernetes: KubernetesRule,
}

impl Rules {
    pub(super) fn answer(&mut self, reason: Reason, situation: &Situation, subject: Subject) -> Answer {
        match reason {
            Reason::Paused => self.paused.answer(situation, subject),
            Reason::Schedule => schedule::answer(situation, subject),
            Reason::Heat => self.heat.answer(situation, subject),
            Reason::Battery => self.battery.answer(situation),
            Reason::Check => self.check.answer(situation, subject),
            Reason::Fault => self.fault.answer(situation, subject),
            Reason::Busy => subject.busy.answer(situation.now, &subject.settings.busy),
            Reason::Kubernetes => self.kubernetes.answer(situation, subject),
        }
    }

    pub(super) fn forget_missing_gpus(&mut self, inventory: &Inventory) {
        self.heat.forget_missing_gpus(inventory);
        self.fault.forget_missing_gpus(inventory);
    }
}
