//! Each GPU's state as the server sees it, and the time that it has spent in each.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use crate::agent::gpus::Inventory;
use crate::agent::lending::Verdict;
use crate::status::{GpuState, Named, SessionReport, SessionState};

impl GpuState {
    pub fn of(verdict: Verdict, session: Option<&SessionReport>) -> Self {
        match verdict {
            Verdict::Released => Self::Released,
            Verdict::Withheld => Self::Withheld,
            Verdict::NotLendable => Self::Offline,
            Verdict::Busy | Verdict::Free => session.map_or(Self::Offline, Self::in_session),
        }
    }

    fn in_session(session: &SessionReport) -> Self {
        if session.state != SessionState::Connected {
            return Self::Offline;
        }
        if session.paused == Some(true) {
            return Self::Paused;
        }
        if session.last_status.is_some_and(|status| status.busy) { Self::Busy } else { Self::Offered }
    }
}

#[derive(Default)]
pub struct GpuTimes(HashMap<String, GpuTime>);

pub struct GpuTime {
    pub state: GpuState,
    pub since: Duration,
    /// In the order of [`GpuState::ALL`], up to `since`.
    earlier: [Duration; GpuState::ALL.len()],
}

impl GpuTimes {
    pub fn get(&self, id: &str) -> Option<&GpuTime> {
        self.0.get(id)
    }

    pub fn record(&mut self, now: Duration, id: &str, state: GpuState) {
        let Some(time) = self.0.get_mut(id) else {
            self.0.insert(id.to_owned(), GpuTime { state, since: now, earlier: Default::default() });
            return;
        };
        if time.state != state {
            time.earlier[time.state as usize] += now - time.since;
            time.state = state;
            time.since = now;
        }
    }

    pub fn forget_missing_gpus(&mut self, inventory: &Inventory) {
        self.0.retain(|id, _| inventory.gpus.contains_key(id));
    }
}

impl GpuTime {
    pub fn seconds_by_state(&self, now: Duration) -> BTreeMap<Named<GpuState>, f64> {
        let mut spent = self.earlier;
        spent[self.state as usize] += now - self.since;
        let seconds = spent.map(|time| time.as_millis() as f64 / 1000.0);
        GpuState::ALL.iter().copied().map(Named::Known).zip(seconds).collect()
    }
}
