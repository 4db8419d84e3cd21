//! One verdict for each GPU, and the reason. Sessions and reports both take it from here.

mod battery;
mod busy;
mod check;
mod fault;
mod heat;
mod hold;
mod kubernetes;
mod paused;
mod rule;
mod rules;
mod schedule;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::Timestamp;

pub use self::busy::Cause;
use self::busy::{BusyRule, Lookups};
pub use self::check::CheckFailure;
pub use self::fault::needs_a_reset;
pub use self::hold::Hold;
pub use self::kubernetes::Claim;
pub use self::rule::Situation;
use self::rule::Subject;
pub use self::rules::Rules;
use super::command::LogLine;
use super::gpus::Gpu;
use super::outbox::{Outbox, Topic};
use crate::config::{Config, GpuSettings, LogLevel};
use crate::processes::Question;
use crate::status::{GpuState, Reason};

#[derive(Default)]
pub struct Lending {
    pub rules: Rules,
    pub lookups: Lookups,
    asks_no_rules: bool,
    gpus: BTreeMap<String, Standing>,
}

/// What the rules last said of one GPU.
#[derive(Default)]
pub struct Standing {
    pub holds: BTreeMap<Reason, Hold>,
    pub busy: BusyRule,
    pub busy_since: Option<Timestamp>,
    /// The `gpus.rules` that apply to it, numbered from 1.
    pub rules: Vec<usize>,
    /// Tells whether there is news for the log. Empty for a free GPU.
    logged: String,
}

impl Lending {
    /// For an agent that a command runs, which has none of the rules' facts. It only says which GPUs are busy.
    pub fn ask_no_rules(&mut self) {
        self.asks_no_rules = true;
    }

    /// The state that the GPU would have in a connected session of its own.
    pub fn verdict(&self, id: &str, gpu: &Gpu) -> GpuState {
        if gpu.released {
            return GpuState::Released;
        }
        if !gpu.is_lendable() {
            return GpuState::Offline;
        }
        // A GPU that the rules haven't been asked about is never offered.
        let Some(standing) = self.gpus.get(id) else { return GpuState::Withheld };
        if !standing.holds.is_empty() {
            return GpuState::Withheld;
        }
        if standing.busy.cause.is_some() { GpuState::Busy } else { GpuState::Offered }
    }

    /// Its processes are being looked up for the first time, which takes a moment at each start.
    pub fn awaits_only_a_lookup(&self, id: &str) -> bool {
        let Some(Standing { holds, .. }) = self.gpus.get(id) else { return false };
        holds.len() == 1 && holds.get(&Reason::Busy).is_some_and(|hold| !hold.has_a_known_cause())
    }

    pub fn standing(&self, id: &str) -> Option<&Standing> {
        self.gpus.get(id)
    }

    /// Takes in a GPU's new reading.
    pub fn gpu_was_read(&mut self, situation: &Situation, id: &str, out: &mut Outbox) {
        let Some(gpu) = situation.inventory.gpus.get(id) else { return };
        let standing = self.gpus.entry(id.to_owned()).or_default();
        let settings = situation.settings_of(id, gpu);
        standing.busy.observe(situation.now.uptime, gpu, &settings.busy);
        self.judge(situation, id, gpu, &settings, out);
    }

    /// Asks every rule about every GPU.
    pub fn judge_all(&mut self, situation: &Situation, out: &mut Outbox) {
        self.gpus.retain(|id, _| situation.inventory.gpus.contains_key(id));
        self.rules.forget_missing_gpus(situation.inventory);
        out.warn(Topic::NoSensor, heat::missing_sensor_warning(situation));
        let advice = "lend.check can't be started, so nothing is lent; `meris-agent status` says why";
        out.warn(Topic::Check, self.rules.check.cannot_start().map(|_| advice.into()));
        out.warn(Topic::Pauses, self.rules.paused.pauses.unreadable.clone());

        let now = situation.now.uptime;
        let mut question = Question::default();
        let mut unlisted = None;
        for (id, gpu) in &situation.inventory.gpus {
            let settings = situation.settings_of(id, gpu);
            self.judge(situation, id, gpu, &settings, out);
            question.add(busy::question_for(gpu, now, &settings.busy));
            unlisted = unlisted.or_else(|| busy::unlisted_warning(id, gpu, now, &settings.busy));
        }
        out.warn(Topic::Jobs, unlisted);
        self.lookups.ask_if_due(now, question, out);
    }

    /// When a GPU stops waiting for its processes to be looked up, if any waits.
    pub fn deadline(&self, now: Duration) -> Option<Duration> {
        self.gpus.values().filter_map(|standing| standing.busy.deadline(now)).min()
    }

    pub fn settings_changed(&mut self, old: &Config, new: &Config, on_offer: BTreeSet<String>) {
        self.rules.check.settings_changed(&old.lend, &new.lend, on_offer);
        for standing in self.gpus.values_mut() {
            standing.busy.settings_changed();
        }
    }

    pub fn forget_samples(&mut self) {
        for standing in self.gpus.values_mut() {
            standing.busy.forget_samples();
        }
    }

    fn judge(&mut self, situation: &Situation, id: &str, gpu: &Gpu, settings: &GpuSettings, out: &mut Outbox) {
        let now = situation.now;
        let standing = self.gpus.entry(id.to_owned()).or_default();
        standing.rules.clone_from(&settings.rules);
        standing.busy.judge(now.uptime, gpu, &self.lookups.found, &settings.busy);
        let reading = gpu.history.reading(now.uptime);
        let subject = Subject { id, gpu, reading, settings, busy: &standing.busy };

        let reasons = if self.asks_no_rules { &[] } else { Reason::ALL };
        for &reason in reasons {
            let answer = self.rules.answer(reason, situation, subject);
            let old = standing.holds.remove(&reason);
            let new = Hold::next(old, reason, answer, now, settings.lend.return_after);
            if let Some(hold) = new {
                standing.holds.insert(reason, hold);
            }
        }

        if standing.busy.cause.is_none() {
            standing.busy_since = None;
        } else if standing.busy_since.is_none() {
            standing.busy_since = Some(now.wall);
        }

        // Ids may still change while the agent starts.
        if situation.inventory.started && gpu.is_lendable() {
            standing.log_change(id, out);
        }
    }
}

impl Standing {
    fn describe_holds(&self) -> String {
        let holds: Vec<_> =
            self.holds.iter().map(|(reason, hold)| format!("{}: {}", reason.name(), hold.describe())).collect();
        holds.join("; ")
    }

    /// Changes when the GPU's state or reasons do, and not when only a figure does.
    fn summary(&self) -> String {
        let mut summary = String::new();
        for (reason, hold) in self.holds.iter().filter(|(_, hold)| hold.has_a_known_cause()) {
            summary += reason.name();
            // Each pause has a reason of its own.
            if *reason == Reason::Paused {
                summary += &hold.detail;
            }
        }
        if summary.is_empty() && self.busy.cause.is_some() {
            summary += "busy";
        }
        // Another program is news. The same one's passing from a job to recent use is not.
        if let Some(who) = self.busy.who().filter(|_| self.holds.keys().all(|reason| *reason == Reason::Busy)) {
            summary += &who.describe();
        }
        summary
    }

    fn log_change(&mut self, id: &str, out: &mut Outbox) {
        let summary = self.summary();
        if summary == self.logged {
            return;
        }
        self.logged = summary;
        let message = if !self.holds.is_empty() {
            format!("withheld: {}", self.describe_holds())
        } else if let Some(cause) = self.busy.cause {
            format!("busy: {}", cause.describe_with(self.busy.who()))
        } else {
            "free".into()
        };
        let level = if self.holds.contains_key(&Reason::Fault) { LogLevel::Warn } else { LogLevel::Info };
        out.log(LogLine::new(level, "verdict", message).with("gpu", id));
    }
}
