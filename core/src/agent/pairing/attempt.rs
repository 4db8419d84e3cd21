//! One try of one code, and what its outcome means for the state.

use crate::protocol::Token;
use crate::protocol::pairing_reply::Outcome;
use crate::state::{Change, Device, Pairing, State};

pub struct Attempt {
    pub pairing: Pairing,
    /// This code has been sent before, and its answer was lost.
    is_retry: bool,
    host_uuids: Vec<String>,
}

impl Attempt {
    pub fn new(pairing: Pairing, state: &State, host_uuids: Vec<String>) -> Self {
        let earlier = state.pending(&pairing.server, &pairing.owner);
        let is_retry = earlier.is_some_and(|earlier| earlier.code == pairing.code);
        Self { pairing, is_retry, host_uuids }
    }

    pub fn device(&self, token: &Token, worker_id: &Option<String>) -> Device {
        let Pairing { server, owner, name, .. } = self.pairing.clone();
        let device = Device::new(server, owner, name, token.clone(), &self.host_uuids);
        Device { worker_id: worker_id.clone(), ..device }
    }

    /// What to store. The code stays pending for as long as it may have been spent.
    pub fn change(&self, outcome: &Outcome) -> Option<Change> {
        match outcome {
            Outcome::Paired { token, worker_id } => {
                Some(Change::Paired(self.device(token, worker_id), Some(self.pairing.code.hash())))
            }
            Outcome::Failed { may_be_spent, .. } if *may_be_spent || self.is_retry => None,
            _ => Some(Change::Abandoned(self.pairing.clone())),
        }
    }

    /// A code that is refused after its answer was lost was probably spent by that first try.
    pub fn orphan_warning(&self, outcome: &Outcome) -> Option<String> {
        let was_refused = matches!(outcome, Outcome::Refused(_));
        if self.is_retry && was_refused { Some(self.pairing.orphan_warning()) } else { None }
    }

    /// The outcome where the code couldn't be stored as pending, and so wasn't sent.
    pub fn not_recorded(error: impl std::fmt::Display) -> Outcome {
        Outcome::failed(format!("no code was sent, as its token couldn't be stored: {error}"), false)
    }
}
