//! How each GPU stands and why, how often its owner has taken it back, and the time that it has spent in each state.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::Context;
use super::session::Session;
use crate::agent::gpus::{Gpu, Inventory};
use crate::agent::lending::{Hold, Standing};
use crate::processes::Process;
use crate::status::{GpuState, Named, Reason, SessionReport, SessionState};

/// How a GPU stands at one moment.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Condition {
    pub state: GpuState,
    /// The first reason that it is withheld for, or the cause of busy, or `other_gpu`.
    pub reason: Option<&'static str>,
    /// The same in words. It may name a program, a user or a pod.
    pub detail: String,
    /// Who has taken it back, such as `python3 (alice)`.
    pub who: Option<String>,
    /// Its owner uses it, has paused it, or has given it to a pod.
    is_taken: bool,
}

impl Condition {
    fn of(id: &str, gpu: &Gpu, session: Option<InSession>, context: &Context) -> Self {
        let verdict = context.lending.verdict(id, gpu);
        let state = if verdict.is_in_session() { session.map_or(GpuState::Offline, InSession::state) } else { verdict };
        match (state, context.lending.standing(id)) {
            (GpuState::Withheld, Some(standing)) => Self::withheld(standing),
            (GpuState::Busy, Some(standing)) => Self::busy(standing),
            (GpuState::Offline, _) => Self::offline(gpu, session),
            _ => Self { state, ..Self::default() },
        }
    }

    fn withheld(standing: &Standing) -> Self {
        let first = standing.holds.first_key_value();
        Self {
            state: GpuState::Withheld,
            reason: first.map(|(reason, _)| reason.name()),
            detail: first.map(|(_, hold)| hold.describe()).unwrap_or_default(),
            who: first.and_then(|(reason, hold)| who_withholds(*reason, hold, standing)),
            is_taken: standing.holds.values().any(|hold| hold.is_taken_back),
        }
    }

    fn busy(standing: &Standing) -> Self {
        let state = GpuState::Busy;
        let Some(cause) = standing.busy.cause else {
            let detail = "another GPU of its session is busy".into();
            return Self { state, reason: Some("other_gpu"), detail, ..Self::default() };
        };
        let who = standing.busy.who();
        let detail = cause.describe_with(who);
        Self { state, reason: Some(cause.name()), detail, who: who.map(Process::name_and_user), is_taken: true }
    }

    fn offline(gpu: &Gpu, session: Option<InSession>) -> Self {
        let detail = match (gpu.why_not_lendable(), session) {
            (Some(why), _) => why.to_owned(),
            (None, Some(session)) => format!("its session {}", session.report.state.predicate()),
            (None, None) => String::new(),
        };
        Self { state: GpuState::Offline, detail, ..Self::default() }
    }

    /// Whether the change from `earlier` to this took a GPU on offer back for its owner.
    pub fn is_arrival_after(&self, earlier: &Self) -> bool {
        self.is_taken && matches!(earlier.state, GpuState::Offered | GpuState::DryRun)
    }
}

/// Without a program's container or Slurm job, so that its runs can be counted together.
fn who_withholds(reason: Reason, hold: &Hold, standing: &Standing) -> Option<String> {
    match reason {
        Reason::Busy => standing.busy.who().map(Process::name_and_user),
        Reason::Paused => hold.who.as_ref().map(|who| format!("a pause by {who}")),
        _ => hold.who.clone(),
    }
}

/// What a GPU's state takes from its session.
#[derive(Clone, Copy)]
pub(super) struct InSession<'a> {
    report: &'a SessionReport,
    has_a_busy_gpu: bool,
}

impl InSession<'_> {
    /// The state of each GPU that the rules leave in the session.
    fn state(self) -> GpuState {
        let was_reported_busy = self.report.last_status.is_some_and(|status| status.busy);
        match self.report.state {
            SessionState::DryRun if self.has_a_busy_gpu => GpuState::Busy,
            SessionState::DryRun => GpuState::DryRun,
            SessionState::Connected if self.report.paused == Some(true) => GpuState::Paused,
            SessionState::Connected if was_reported_busy => GpuState::Busy,
            SessionState::Connected => GpuState::Offered,
            _ => GpuState::Offline,
        }
    }
}

#[derive(Default)]
pub struct GpuTimes(HashMap<String, GpuTime>);

#[derive(Default)]
pub struct GpuTime {
    pub condition: Condition,
    /// When it entered its present state.
    pub since: Duration,
    /// Since the agent started.
    pub arrivals: u64,
    /// In the order of [`GpuState::ALL`], up to `since`.
    earlier: [Duration; GpuState::ALL.len()],
}

impl GpuTimes {
    pub fn get(&self, id: &str) -> Option<&GpuTime> {
        self.0.get(id)
    }

    pub(super) fn record_gpus_of(&mut self, session: &Session, context: &Context) {
        let in_session = InSession { report: session.report(), has_a_busy_gpu: session.has_a_busy_gpu(context) };
        for id in &session.report().gpus {
            self.record(id, Some(in_session), context);
        }
    }

    pub(super) fn record(&mut self, id: &str, session: Option<InSession>, context: &Context) {
        let Some(gpu) = context.inventory.gpus.get(id) else { return };
        let condition = Condition::of(id, gpu, session, context);
        let is_free_now = condition.state == GpuState::Busy && session.is_some_and(|session| !session.has_a_busy_gpu);
        match self.0.get_mut(id) {
            // To the server it is busy for the old reason until the next status.
            Some(time) if is_free_now && time.condition.state == GpuState::Busy => {}
            Some(time) => time.enter(context.now, condition),
            None => {
                self.0.insert(id.to_owned(), GpuTime { condition, since: context.now, ..GpuTime::default() });
            }
        }
    }

    pub fn forget_missing_gpus(&mut self, inventory: &Inventory) {
        self.0.retain(|id, _| inventory.gpus.contains_key(id));
    }
}

impl GpuTime {
    fn enter(&mut self, now: Duration, condition: Condition) {
        if condition.is_arrival_after(&self.condition) {
            self.arrivals += 1;
        }
        if condition.state != self.condition.state {
            self.earlier[self.condition.state as usize] += now - self.since;
            self.since = now;
        }
        self.condition = condition;
    }

    pub fn seconds_by_state(&self, now: Duration) -> BTreeMap<Named<GpuState>, f64> {
        let mut spent = self.earlier;
        spent[self.condition.state as usize] += now - self.since;
        let seconds = spent.map(|time| time.as_millis() as f64 / 1000.0);
        GpuState::ALL.iter().copied().map(Named::Known).zip(seconds).collect()
    }
}
