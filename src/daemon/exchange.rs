//! Sending one code, in the order that loses nothing.

use tokio::time::timeout;

use crate::net::{Connector, NetError, send_code};
use crate::protocol::Token;
use crate::protocol::pairing_reply::Outcome;
use crate::protocol::session::CONNECT_DEADLINE;
use crate::state::{Change, Device, Pairing, State};
use crate::store::Folder;

/// One try of one code.
pub struct Attempt {
    pub pairing: Pairing,
    /// This code has been sent before, and its answer was lost.
    is_retry: bool,
    host_uuids: Vec<String>,
}

impl Attempt {
    pub fn new(pairing: Pairing, state: &State, host_uuids: Vec<String>) -> Self {
        let is_retry =
            state.pending(&pairing.server, &pairing.owner).is_some_and(|earlier| earlier.code == pairing.code);
        Self { pairing, is_retry, host_uuids }
    }

    /// The caller holds the pairing lock, and stores [`Self::change`] next.
    pub async fn send(&self, connector: &Connector, folder: &Folder) -> Outcome {
        // Connecting comes first so that an outage, in which no code can be spent, costs no writes.
        let stream = match timeout(CONNECT_DEADLINE, connector.connect()).await.unwrap_or(Err(NetError::Timeout)) {
            Ok(stream) => stream,
            Err(error) => return Outcome::failed(error, false),
        };
        let (folder, sending) = (folder.clone(), [Change::Sending(self.pairing.clone())]);
        if let Err(error) = crate::blocking(move || folder.reserve_room().and_then(|()| folder.update(&sending))).await
        {
            return Outcome::failed(format!("no code was sent, as its token couldn't be stored: {error}"), false);
        }
        send_code(stream, connector.server(), &self.pairing.code, &self.pairing.name).await
    }

    pub fn device(&self, token: &Token, worker_id: &Option<String>) -> Device {
        let Pairing { server, owner, name, .. } = self.pairing.clone();
        Device { worker_id: worker_id.clone(), ..Device::new(server, owner, name, token.clone(), &self.host_uuids) }
    }

    /// What to store. The pending record stays for as long as the code's fate is in doubt.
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
        (self.is_retry && matches!(outcome, Outcome::Refused(_))).then(|| self.pairing.orphan_warning())
    }
}
