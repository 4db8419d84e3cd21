//! One session's life as a state machine: events and the time go in, actions and a deadline come out.

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde_json::value::RawValue;

use super::Token;
use super::backoff::Backoff;
use super::close::{self, Fatal, Reason};
use super::messages::{Gpu, ServerMessage};

pub const STATUS_INTERVAL: Duration = Duration::from_secs(5);
pub const CONNECT_DEADLINE: Duration = Duration::from_secs(15);
const WELCOME_DEADLINE: Duration = Duration::from_secs(15);
/// Two and a half of the server's ping intervals.
const SILENCE_DEADLINE: Duration = Duration::from_secs(50);
const STABLE_AFTER: Duration = Duration::from_secs(10);
/// Statuses fall on multiples of this, so that sessions which connect together share their wake-ups.
const STATUS_SLOT: Duration = Duration::from_millis(50);
/// After a stall, a status that would follow this closely on the late one is skipped.
const SHORTEST_STATUS_GAP: Duration = Duration::from_secs(1);

/// What a session lends, and under which token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub token: Token,
    pub gpu: Gpu,
    pub cards: Vec<String>,
}

#[derive(Debug)]
pub enum Event {
    /// What to lend from now on, or nothing.
    Offered(Option<Offer>),
    Opened,
    ConnectFailed,
    Received(ServerMessage),
    /// A ping or a pong.
    Heard,
    /// The connection is gone, with this close code.
    Closed(u16),
    /// The server broke WebSocket's rules or our size limit, and is owed this close code.
    Violated(u16),
    /// The machine woke from a suspend.
    Resumed,
    Tick,
}

#[derive(Debug)]
pub enum Action {
    Connect,
    SendHello,
    SendStatus,
    Decline(Box<RawValue>),
    /// Closes the connection, or gives up opening it.
    Close(u16),
    End(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Retry(Reason),
    Stop(Fatal),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Nothing is offered, or the offered token is stopped.
    Idle,
    Connecting {
        deadline: Duration,
    },
    Greeting {
        deadline: Duration,
    },
    Connected {
        since: Duration,
        next_status: Duration,
        last_heard: Duration,
    },
    Backoff {
        until: Duration,
    },
}

#[derive(Debug)]
pub struct Session {
    phase: Phase,
    offer: Option<Offer>,
    /// The token of the latest `hello`. A fatal close is its verdict, even one that crosses our own close.
    greeted_with: Option<Token>,
    stopped: Option<Token>,
    backoff: Backoff,
}

impl Session {
    pub fn new(seed: u64) -> Self {
        Self { phase: Phase::Idle, offer: None, greeted_with: None, stopped: None, backoff: Backoff::new(seed) }
    }

    pub fn phase(&self) -> Phase {
        self.phase
    }

    pub fn offer(&self) -> Option<&Offer> {
        self.offer.as_ref()
    }

    /// The token that the server last refused for good.
    pub fn stopped(&self) -> Option<&Token> {
        self.stopped.as_ref()
    }

    /// When the driver owes a `Tick`.
    pub fn deadline(&self) -> Option<Duration> {
        match self.phase {
            Phase::Idle => None,
            Phase::Connecting { deadline } | Phase::Greeting { deadline } => Some(deadline),
            Phase::Connected { next_status, last_heard, .. } => Some(next_status.min(last_heard + SILENCE_DEADLINE)),
            Phase::Backoff { until } => Some(until),
        }
    }

    /// `now` is monotonic time since the agent started.
    pub fn handle(&mut self, now: Duration, event: Event) -> Vec<Action> {
        if let (Event::Heard | Event::Received(_), Phase::Connected { last_heard, .. }) = (&event, &mut self.phase) {
            *last_heard = now;
        }
        match (event, self.phase) {
            (Event::Offered(offer), _) => self.change_offer(now, offer),
            (Event::Opened, Phase::Connecting { .. }) => {
                self.phase = Phase::Greeting { deadline: now + WELCOME_DEADLINE };
                self.greeted_with = self.offer.as_ref().map(|offer| offer.token.clone());
                vec![Action::SendHello]
            }
            (Event::ConnectFailed, Phase::Connecting { .. }) => vec![self.retry(now, Reason::ConnectFailed)],
            (Event::Received(message), _) if self.is_open() => self.receive(now, message),
            (Event::Closed(code), _) => match Fatal::from_close_code(code) {
                Some(fatal) => self.stop(fatal).into_iter().collect(),
                None if self.is_open() => vec![self.retry(now, Reason::Closed)],
                None => Vec::new(),
            },
            (Event::Violated(code), _) if self.is_open() => self.leave(now, code, Reason::ProtocolError),
            (Event::Resumed, _) if self.has_socket() => self.leave(now, close::GOING_AWAY, Reason::Timeout),
            (Event::Tick, _) if self.deadline().is_some_and(|deadline| now >= deadline) => self.expire(now),
            _ => Vec::new(),
        }
    }

    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Greeting { .. } | Phase::Connected { .. })
    }

    pub fn has_socket(&self) -> bool {
        self.is_open() || matches!(self.phase, Phase::Connecting { .. })
    }

    fn change_offer(&mut self, now: Duration, offer: Option<Offer>) -> Vec<Action> {
        let offer = offer.filter(|offer| self.stopped() != Some(&offer.token));
        match (&std::mem::replace(&mut self.offer, offer), &self.offer) {
            (old, new) if old == new => Vec::new(),
            // The protocol has no message for a change of cards, so it takes a new `hello`.
            (Some(old), Some(new)) if old.token == new.token && self.is_open() => {
                self.leave(now, close::NORMAL, Reason::CardsChanged)
            }
            (Some(old), Some(new)) if old.token == new.token => Vec::new(),
            (_, new) => {
                let actions = self.has_socket().then_some(Action::Close(close::GOING_AWAY));
                // Not `Connect` at once: the close may yet bring a verdict on the old token.
                self.phase = if new.is_some() { Phase::Backoff { until: now } } else { Phase::Idle };
                self.backoff.reset();
                actions.into_iter().collect()
            }
        }
    }

    fn receive(&mut self, now: Duration, message: ServerMessage) -> Vec<Action> {
        match message {
            ServerMessage::Welcome(_) if matches!(self.phase, Phase::Greeting { .. }) => {
                let slots = (now + STATUS_INTERVAL).div_duration_f64(STATUS_SLOT).round();
                self.phase = Phase::Connected { since: now, next_status: STATUS_SLOT.mul_f64(slots), last_heard: now };
                vec![Action::SendStatus]
            }
            ServerMessage::Job { id } => vec![Action::Decline(id)],
            other => match other.fatal() {
                Some(fatal) => self.stop(fatal).into_iter().chain([Action::Close(close::NORMAL)]).collect(),
                None => Vec::new(),
            },
        }
    }

    fn expire(&mut self, now: Duration) -> Vec<Action> {
        match &mut self.phase {
            Phase::Backoff { .. } => {
                self.phase = Phase::Connecting { deadline: now + CONNECT_DEADLINE };
                vec![Action::Connect]
            }
            Phase::Connected { next_status, last_heard, .. } if now < *last_heard + SILENCE_DEADLINE => {
                while *next_status < now + SHORTEST_STATUS_GAP {
                    *next_status += STATUS_INTERVAL;
                }
                vec![Action::SendStatus]
            }
            _ => self.leave(now, close::GOING_AWAY, Reason::Timeout),
        }
    }

    fn leave(&mut self, now: Duration, code: u16, reason: Reason) -> Vec<Action> {
        vec![self.retry(now, reason), Action::Close(code)]
    }

    fn retry(&mut self, now: Duration, reason: Reason) -> Action {
        if matches!(self.phase, Phase::Connected { since, .. } if now >= since + STABLE_AFTER) {
            self.backoff.reset();
        }
        self.phase = Phase::Backoff { until: now + self.backoff.next_delay() };
        Action::End(Ending::Retry(reason))
    }

    fn stop(&mut self, fatal: Fatal) -> Option<Action> {
        let token = self.greeted_with.take()?;
        if self.offer.take_if(|offer| offer.token == token).is_some() {
            self.phase = Phase::Idle;
        }
        self.stopped = Some(token);
        Some(Action::End(Ending::Stop(fatal)))
    }
}
