//! The rules that can withhold a GPU, side by side.

use super::battery::BatteryRule;
use super::check::CheckRule;
use super::fault::FaultRule;
use super::heat::HeatRule;
use super::kubernetes::KubernetesRule;
use super::paused::PauseRule;
use super::rule::{Answer, Reason, Situation, Subject};
use super::schedule;
use crate::agent::gpus::Inventory;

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
    pub(super) fn answer(&mut self, reason: Reason, situation: &Situation, gpu: Subject) -> Answer {
        match reason {
            Reason::Paused => self.paused.answer(situation, gpu),
            Reason::Schedule => schedule::answer(situation, gpu),
            Reason::Heat => self.heat.answer(situation, gpu),
            Reason::Battery => self.battery.answer(situation),
            Reason::Check => self.check.answer(situation, gpu),
            Reason::Fault => self.fault.answer(situation, gpu),
            Reason::Busy => gpu.busy.answer(situation.now, &gpu.settings.busy),
            Reason::Kubernetes => self.kubernetes.answer(situation, gpu),
        }
    }

    pub(super) fn forget_missing_gpus(&mut self, inventory: &Inventory) {
        self.heat.forget_missing_gpus(inventory);
        self.fault.forget_missing_gpus(inventory);
    }
}
