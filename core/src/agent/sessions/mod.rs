//! Keeps the sessions in line with the plan, and passes each its events.

mod gpu_time;
mod machine;
mod names;
pub mod plan;
mod session;
mod summary;
pub mod token_news;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

pub use self::gpu_time::{Condition, GpuTime, GpuTimes};
use self::plan::{Slot, TokenUse, Want};
pub use self::session::Context;
use self::session::Session;
use super::command::SessionId;
use super::event::ConnectionEvent;
use crate::protocol::Token;
use crate::protocol::close::Fatal;
use crate::state::Owner;
use crate::status::SessionReport;

pub struct Sessions {
    sessions: BTreeMap<SessionId, Entry>,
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

impl Sessions {
    pub fn new(seed: u64) -> Self {
        Self {
            sessions: BTreeMap::new(),
            next_id: 0,
            stopped: HashMap::new(),
            last_stop: None,
            all_are_stopped: false,
            gpu_times: GpuTimes::default(),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.sessions.values().filter_map(|entry| entry.session.deadline()).min()
    }

    pub fn reports(&self) -> impl Iterator<Item = &SessionReport> {
        self.sessions.values().map(|entry| entry.session.report())
    }

    pub fn reports_at(&self, now: Duration) -> Vec<SessionReport> {
        self.sessions.values().map(|entry| entry.session.report_at(now)).collect()
    }

    #[cfg(test)]
    pub fn token_offered_by(&self, id: SessionId) -> Option<Token> {
        self.sessions.get(&id)?.session.offered_token().cloned()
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
            }
        }
        for id in unplanned.into_values() {
            self.remove(id, context);
        }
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
        entry.session.end(context);
        if entry.session.token_in_use().is_none() {
            self.sessions.remove(&id);
        }
    }

    /// Does what is due in each session, and notes how each GPU then stands.
    pub fn tick(&mut self, context: &mut Context) {
        for Entry { session, .. } in self.sessions.values_mut() {
            session.tick(context);
        }
        self.record_every_gpu(context);
    }

    pub fn woke(&mut self, context: &mut Context) {
        for entry in self.sessions.values_mut() {
            entry.session.woke(context);
        }
    }

    pub fn handle(&mut self, id: SessionId, event: ConnectionEvent, context: &mut Context) {
        let Some(Entry { session, .. }) = self.sessions.get_mut(&id) else { return };
        session.handle(event, context);
        if let Some((token, fatal)) = session.take_new_stop() {
            self.stopped.insert(token, fatal);
            self.last_stop = Some(fatal);
        }
        // So that a report never shows a session and its GPUs at odds.
        self.gpu_times.record_gpus_of(session, context);
    }

    fn record_every_gpu(&mut self, context: &Context) {
        if !context.inventory.started {
            return;
        }
        self.gpu_times.forget_missing_gpus(context.inventory);
        let mut in_a_session = HashSet::new();
        for Entry { session, .. } in self.sessions.values() {
            self.gpu_times.record_gpus_of(session, context);
            in_a_session.extend(&session.report().gpus);
        }
        for id in context.inventory.gpus.keys().filter(|id| !in_a_session.contains(id)) {
            self.gpu_times.record(id, None, context);
        }
    }
}
