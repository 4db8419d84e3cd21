//! Takes the agent's replies back to whoever made each request.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::sync::mpsc::UnboundedSender;
use tokio::time::timeout;

use meris_core::agent::command::RequestId;
use meris_core::agent::requests::{Refusal, Reply};

/// Enough for a `pair` for each of 128 GPUs at once.
const MAX_OPEN_REQUESTS: usize = 256;
const DELIVERY_PATIENCE: Duration = Duration::from_millis(100);

/// Any warnings come first, and the reply last.
pub enum Message {
    Warning(String),
    Reply(Reply),
}

#[derive(Default)]
pub struct Replies {
    last_id: u64,
    open: BTreeMap<RequestId, UnboundedSender<Message>>,
    /// Those who have been sent their reply, and may not have taken it yet.
    answered: Vec<UnboundedSender<Message>>,
}

impl Replies {
    /// `None` if there are too many. The asker is then told to try again.
    pub fn open(&mut self, asker: UnboundedSender<Message>) -> Option<RequestId> {
        if self.open.len() >= MAX_OPEN_REQUESTS {
            let _ = asker.send(Message::Reply(Err(Refusal::Stopping)));
            return None;
        }
        self.last_id += 1;
        self.open.insert(RequestId(self.last_id), asker);
        Some(RequestId(self.last_id))
    }

    // A message is dropped where its asker has left.

    pub fn warn(&self, id: RequestId, warning: String) {
        if let Some(asker) = self.open.get(&id) {
            let _ = asker.send(Message::Warning(warning));
        }
    }

    pub fn reply(&mut self, id: RequestId, reply: Reply) {
        self.answered.retain(|asker| !asker.is_closed());
        if let Some(asker) = self.open.remove(&id) {
            let _ = asker.send(Message::Reply(reply));
            self.answered.push(asker);
        }
    }

    /// Before the exit, lets the last replies out.
    pub async fn deliver(&self) {
        for asker in &self.answered {
            let _ = timeout(DELIVERY_PATIENCE, asker.closed()).await;
        }
    }
}
