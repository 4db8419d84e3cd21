//! When each session is next due, in order, so that a wake-up needn't look at them all.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use crate::agent::command::SessionId;

#[derive(Default)]
pub struct Deadlines {
    in_order: BTreeSet<(Duration, SessionId)>,
    by_session: HashMap<SessionId, Duration>,
}

impl Deadlines {
    /// Replaces the session's deadline. With `None`, nothing is kept of the session.
    pub fn set(&mut self, id: SessionId, deadline: Option<Duration>) {
        if let Some(old) = self.by_session.remove(&id) {
            self.in_order.remove(&(old, id));
        }
        if let Some(new) = deadline {
            self.by_session.insert(id, new);
            self.in_order.insert((new, id));
        }
    }

    pub fn earliest(&self) -> Option<Duration> {
        let (deadline, _) = self.in_order.first()?;
        Some(*deadline)
    }

    pub fn due(&self, now: Duration) -> Vec<SessionId> {
        let due = self.in_order.iter().take_while(|(deadline, _)| *deadline <= now);
        due.map(|(_, id)| *id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    #[test]
    fn only_the_latest_deadline_of_each_session_counts() {
        let mut deadlines = Deadlines::default();
        for (id, seconds) in [(1, 1.0), (2, 2.0), (3, 3.0), (4, 3.0), (1, 4.0)] {
            deadlines.set(SessionId(id), Some(at(seconds)));
        }
        deadlines.set(SessionId(2), None);

        assert_eq!(deadlines.earliest(), Some(at(3.0)));
        assert_eq!(deadlines.due(at(3.0)), [SessionId(3), SessionId(4)]);
    }
}
