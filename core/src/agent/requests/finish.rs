//! The last stage of a request: its reply is known, and waits for the effect to hold.

use std::time::Duration;

use super::{Answer, Refusal, Reply, Stage, Turn};
use crate::agent::Role;
use crate::agent::storage::{DISK_IS_SILENT, Revision};
use crate::protocol::Token;

const PATIENCE: Duration = Duration::from_secs(15);
/// A new token exists only in memory, so the operator gets time to repair the disk.
const TOKEN_PATIENCE: Duration = Duration::from_secs(30);

/// What must hold before the reply goes out.
pub enum Effect {
    None,
    /// The change is on the disk.
    Saved,
    /// The token of the device with this name is on the disk.
    TokenSaved(String),
    /// The token is off the disk, and no connection has it.
    TokenGone(Token),
    /// The change is on the disk, and nothing has this GPU, or any.
    Released(Option<String>),
}

pub struct Finish {
    reply: Reply,
    effect: Effect,
    revision: Revision,
    since: Duration,
    has_warned: bool,
}

impl Turn<'_, '_> {
    pub(super) fn finish(&self, reply: Reply, effect: Effect) -> Stage {
        let revision = self.agent.storage.revision();
        Stage::Finishing(Finish { reply, effect, revision, since: self.agent.now, has_warned: false })
    }

    pub(super) fn reply_if_finished(&mut self, finish: &mut Finish) -> Option<Reply> {
        let is_late = self.agent.now >= finish.since + PATIENCE;
        let obstacle = match &finish.effect {
            Effect::None => return Some(finish.reply.clone()),
            Effect::TokenSaved(name) => return self.await_the_token(name.clone(), finish),
            Effect::Saved => None,
            Effect::TokenGone(token) => self.unpair_obstacle(token),
            Effect::Released(gpu) => self.release_obstacle(gpu.as_deref()),
        };
        if let Some(obstacle) = obstacle {
            return if is_late { Some(Err(Refusal::Failed(obstacle))) } else { None };
        }

        let mut reply = finish.reply.clone();
        if let Ok(Answer::Released { backends, .. }) = &mut reply {
            *backends = self.running_backends();
        }
        match self.agent.storage.outcome_of(finish.revision) {
            Some(Ok(())) => Some(reply),
            Some(Err(error)) => Some(self.reply_unsaved(reply, &error)),
            None if is_late => Some(self.reply_unsaved(reply, DISK_IS_SILENT)),
            None => None,
        }
    }

    fn reply_unsaved(&mut self, reply: Reply, error: &str) -> Reply {
        if reply.is_err() {
            self.warn(error.to_owned());
            return reply;
        }
        if self.agent.role != Role::Run {
            return Err(Refusal::Failed(error.to_owned()));
        }
        let text = format!("{error} (the running agent holds this in memory, and saves it once it can)");
        // Whoever wants a token forgotten must know that the disk still has it.
        if matches!(reply, Ok(Answer::Unpaired { .. })) {
            return Err(Refusal::Failed(text));
        }
        self.warn(text);
        reply
    }

    fn await_the_token(&mut self, name: String, finish: &mut Finish) -> Option<Reply> {
        let is_late = self.agent.now >= finish.since + TOKEN_PATIENCE;
        let error = match self.agent.storage.outcome_of(finish.revision) {
            Some(Ok(())) => return Some(finish.reply.clone()),
            Some(Err(error)) => error,
            None if is_late => DISK_IS_SILENT.to_owned(),
            None => return None,
        };
        if !is_late {
            if !finish.has_warned {
                finish.has_warned = true;
                self.warn(format!("{error} (the token is not stored yet; trying for {} s)", TOKEN_PATIENCE.as_secs()));
            }
            return None;
        }
        let consequence = match self.agent.role {
            Role::Run => format!("The running agent has the token of {name:?} only in memory, so don't stop it yet"),
            _ => format!("The token is lost, so {name:?} is orphaned: remove it in the dashboard"),
        };
        Some(Err(Refusal::Failed(format!("{error}. {consequence}"))))
    }
}
