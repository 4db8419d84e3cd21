//! Keeps the sessions in line with the plan, and passes each its events.

mod deadlines;
mod gpu_time;
mod machine;
mod names;
pub mod plan;
mod session;
mod summary;
pub mod token_news;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use self::deadlines::Deadlines;
pub use self::gpu_time::GpuTimes;
use self::plan::{Slot, TokenUse, Want};
pub use self::session::Context;
use self::session::Session;
use super::command::SessionId;
use super::event::ConnectionEvent;
use crate::protocol::Token;
use crate::protocol::close::Fatal;
use crate::state::Owner;
pub use crate::status::{GpuState, SessionReport, SessionState};

pub struct Sessions {
    sessions: BTreeMap<SessionId, Entry>,
    /// Whatever changes a session must set its deadline here.
    deadlines: Deadlines,
    next_id: u64,
    /// The tokens that the server has stopped for good, which a restart tries once more.
    stopped: HashMap<Token, Fatal>,
    last_stop: Option<Fatal>,
    all_are_stopped: bool,
    pub gpu_times: GpuTimes,
    random: fastrand::Rng,
}

struct Entry {
    owner: Owner,
    session: Session,
}

/// What a connection's event means for the rest of the agent.
#[derive(Default)]
pub struct Consequence {
    /// A token was stopped or let go of, so the plan may be different now.
    pub needs_new_plan: bool,
    /// The server has just accepted this token.
    pub welcomed: Option<Token>,
}

impl Sessions {
    pub fn new(seed: u64) -> Self {
        Self {
            sessions: BTreeMap::new(),
            deadlines: Deadlines::default(),
            next_id: 0,
            stopped: HashMap::new(),
            last_stop: None,
            all_are_stopped: false,
            gpu_times: GpuTimes::default(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.deadlines.earliest()
    }

    pub fn reports(&self) -> impl Iterator<Item = &SessionReport> {
        self.sessions.values().map(|entry| entry.session.report())
    }

    pub fn reports_at(&self, now: Duration) -> Vec<SessionReport> {
        self.sessions.values().map(|entry| entry.session.report_at(now)).collect()
    }

    #[cfg(test)]
    pub fn state_of(&self, id: SessionId) -> Option<SessionState> {
        Some(self.sessions.get(&id)?.session.report().state)
    }

    pub fn owners(&self) -> HashSet<&Owner> {
        self.sessions.values().map(|entry| &entry.owner).collect()
    }

    pub fn has_connections(&self) -> bool {
        self.sessions.values().any(|entry| entry.session.token_in_use().is_some())
    }

    pub fn is_welcomed_with(&self, token: &Token) -> bool {
        self.sessions.values().any(|entry| entry.session.is_welcomed() && entry.session.token_in_use() == Some(token))
    }

    pub fn stop_of(&self, token: &Token) -> Option<Fatal> {
        self.stopped.get(token).copied()
    }

    /// The last one's reason, if the server has stopped every session.
    pub fn all_stopped(&self) -> Option<Fatal> {
        if self.all_are_stopped { self.last_stop } else { None }
    }

    pub fn token_use(&self) -> TokenUse {
        let mut connected = HashMap::new();
        for entry in self.sessions.values() {
            if let Some(token) = entry.session.token_in_use() {
                connected.insert(token.clone(), entry.owner.clone());
            }
        }
        TokenUse { stopped: self.stopped.clone(), connected }
    }

    /// Starts, changes and ends sessions until they are as `slots` say.
    pub fn assign(&mut self, slots: Vec<Slot>, context: &mut Context) {
        let is_stopped = |slot: &Slot| matches!(slot.want, Want::Wait(state, _) if state.is_stopped());
        self.all_are_stopped = !slots.is_empty() && slots.iter().all(is_stopped);

        let mut unplanned: BTreeMap<_, _> =
            self.sessions.iter().map(|(id, entry)| (entry.owner.clone(), *id)).collect();
        for slot in slots {
            let id = match unplanned.remove(&slot.owner) {
                Some(id) => id,
                None => self.add(&slot.owner),
            };
            if let Some(entry) = self.sessions.get_mut(&id) {
                entry.session.assign(slot, context);
                self.deadlines.set(id, entry.session.deadline());
            }
        }
        for id in unplanned.into_values() {
            self.remove(id, context);
        }
        self.record_every_gpu(context);
    }

    fn add(&mut self, owner: &Owner) -> SessionId {
        self.next_id += 1;
        let id = SessionId(self.next_id);
        self.sessions.insert(id, Entry { owner: owner.clone(), session: Session::new(id, self.random.u64(..)) });
        id
    }

    /// A session that is still closing stays for now, so that its token goes to no other meanwhile.
    fn remove(&mut self, id: SessionId, context: &mut Context) {
        let Some(entry) = self.sessions.get_mut(&id) else { return };
        entry.session.withdraw(context);
        self.deadlines.set(id, None);
        if entry.session.token_in_use().is_none() {
            self.sessions.remove(&id);
        }
    }

    pub fn tick(&mut self, context: &mut Context) {
        for id in self.deadlines.due(context.now) {
            let Some(Entry { session, .. }) = self.sessions.get_mut(&id) else { continue };
            session.tick(context);
            self.deadlines.set(id, session.deadline());
            record_gpus_of(session.report(), &mut self.gpu_times, context);
        }
    }

    pub fn woke(&mut self, context: &mut Context) {
        for (id, entry) in &mut self.sessions {
            entry.session.woke(context);
            self.deadlines.set(*id, entry.session.deadline());
        }
        self.record_every_gpu(context);
    }

    pub fn handle(&mut self, id: SessionId, event: ConnectionEvent, context: &mut Context) -> Consequence {
        let mut consequence = Consequence::default();
        let Some(Entry { session, .. }) = self.sessions.get_mut(&id) else { return consequence };
        let was_welcomed = session.is_welcomed();
        let token_before = session.token_in_use().cloned();

        session.handle(event, context);
        self.deadlines.set(id, session.deadline());
        record_gpus_of(session.report(), &mut self.gpu_times, context);

        if let Some((token, fatal)) = session.take_new_stop() {
            self.stopped.insert(token, fatal);
            self.last_stop = Some(fatal);
            consequence.needs_new_plan = true;
        }
        // Another session may be waiting for a token that this one won't use again.
        if session.token_in_use().is_none() && session.offered_token() != token_before.as_ref() {
            consequence.needs_new_plan = true;
        }
        if session.is_welcomed() && !was_welcomed {
            consequence.welcomed = token_before;
        }
        consequence
    }

    fn record_every_gpu(&mut self, context: &Context) {
        if !context.inventory.started {
            return;
        }
        self.gpu_times.forget_missing_gpus(context.inventory);
        let mut session_of = HashMap::new();
        for report in self.sessions.values().map(|entry| entry.session.report()) {
            session_of.extend(report.gpus.iter().map(|id| (id, report)));
        }
        for (id, gpu) in &context.inventory.gpus {
            let state = GpuState::of(context.lending.verdict(id, gpu), session_of.get(id).copied());
            self.gpu_times.record(context.now, id, state);
        }
    }
}

fn record_gpus_of(session: &SessionReport, times: &mut GpuTimes, context: &Context) {
    for id in &session.gpus {
        if let Some(gpu) = context.inventory.gpus.get(id) {
            times.record(context.now, id, GpuState::of(context.lending.verdict(id, gpu), Some(session)));
        }
    }
}
