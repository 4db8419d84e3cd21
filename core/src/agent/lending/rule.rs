//! What every lending rule is asked, and what it can answer.

use jiff::Timestamp;
use telemetry_types::Reading;

use super::busy::BusyRule;
use crate::agent::event::Now;
use crate::agent::gpus::{Gpu, Inventory};
use crate::config::{Config, GpuSettings};
use crate::state::Faults;
use crate::status::Reason;

impl Reason {
    /// These can't flap, so the GPU need not wait for `return_after`. The owner ends them, or `busy.leave_after` does.
    pub fn ends_at_once(self) -> bool {
        matches!(self, Self::Paused | Self::Schedule | Self::Busy)
    }
}

/// What a rule may look at, beside its own memory.
pub struct Situation<'a> {
    pub now: Now,
    pub config: &'a Config,
    pub inventory: &'a Inventory,
    pub faults: &'a Faults,
    pub boot_id: &'a str,
}

impl<'a> Situation<'a> {
    pub fn settings_of(&self, id: &str, gpu: &Gpu) -> GpuSettings<'a> {
        self.config.for_gpu(&gpu.description.name, |selector| gpu.is(id, selector))
    }
}

/// The GPU that a rule is asked about.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub id: &'a str,
    pub gpu: &'a Gpu,
    pub reading: Option<&'a Reading>,
    /// The host's `busy` and `lend`, with the `gpus.rules` that fit this GPU.
    pub settings: &'a GpuSettings<'a>,
    pub busy: &'a BusyRule,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// The settings turn this rule off.
    Off,
    Lend,
    /// The rule has no facts yet. The GPU is withheld, and is lent as soon as the rule agrees.
    NotYetKnown(&'static str),
    Withhold(Objection),
    /// Withholds it because its owner wants it, and not for the hour or its health.
    TakenBack {
        objection: Objection,
        /// A program or a user. Unlike the objection, it stays on this machine.
        by: Option<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Objection {
    pub detail: String,
    /// Given where the cause may be older than this run of the agent.
    pub since: Option<Timestamp>,
    pub until: Option<Timestamp>,
}

impl Answer {
    pub fn withhold(detail: impl Into<String>) -> Self {
        Self::Withhold(Objection { detail: detail.into(), since: None, until: None })
    }
}
