//! What the agent asks of the watcher, which alone talks to Kubernetes' API server: a name from the pool, and Events.

mod token_pool;
mod troubles;

use std::time::Duration;

use serde::Serialize;

use self::token_pool::TokenPool;
use self::troubles::{SettledTroubles, Troubles};
use super::command::Command;
use super::gpus::Inventory;
use super::lending::Lending;
use super::outbox::Outbox;
use super::pairing::Pairer;
use super::sessions::Sessions;
use super::storage::Storage;
use crate::config::Config;

pub use self::token_pool::pool_name_in;

/// What this needs from the rest of the agent.
pub struct Context<'a> {
    pub now: Duration,
    pub config: &'a Config,
    pub inventory: &'a Inventory,
    pub sessions: &'a Sessions,
    pub lending: &'a mut Lending,
    pub pairer: &'a mut Pairer,
    pub storage: &'a mut Storage,
    pub out: &'a mut Outbox,
}

/// The line for the watcher. It never holds a token.
#[derive(Default, PartialEq, Serialize)]
struct Request {
    wants_name: bool,
    last_name: Option<String>,
    troubles: Option<Troubles>,
}

#[derive(Default)]
pub struct Watcher {
    pool: TokenPool,
    troubles: SettledTroubles,
    last_request: Request,
}

impl Watcher {
    /// Comes before the GPUs are judged, so that none is offered under a name that the node doesn't hold.
    pub fn review(&mut self, context: &mut Context) {
        if context.config.kubernetes.socket.is_none() {
            return;
        }
        self.pool = TokenPool::review(context);
        if context.inventory.started {
            self.troubles.observe(context.now, troubles::present(context, self.pool.is_exhausted));
        }
        let request = Request {
            wants_name: self.pool.wants_name,
            last_name: self.pool.stored_name.clone(),
            troubles: self.troubles.settled.clone(),
        };
        if request != self.last_request {
            let line = serde_json::to_string(&request).expect("it holds only text and flags");
            context.out.push(Command::TellWatcher(line));
            self.last_request = request;
        }
    }

    /// Whether the node waits for a name because other nodes have them all.
    pub fn pool_is_exhausted(&self) -> bool {
        self.pool.is_exhausted
    }
}
