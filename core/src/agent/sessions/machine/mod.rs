//! One session's life as a state machine: events and the time go in, actions and a deadline come out.

#[cfg(test)]
mod tests;

use std::time::Duration;

use serde_json::value::RawValue;

use crate::protocol::backoff::Backoff;
use crate::protocol::close::{self, Fatal, Reason};
use crate::protocol::messages::{HelloGpu, ServerMessage};
use crate::protocol::{CONNECT_DEADLINE, STATUS_INTERVAL, Token};

const WELCOME_DEADLINE: Duration = Duration::from_secs(15);
/// Two and a half of the server's ping intervals.
const SILENCE_DEADLINE: Duration = Duration::from_secs(50);
/// A connection that has lasted this long starts the backoff over.
const STABLE_AFTER: Duration = Duration::from_secs(10);
/// However fast its GPUs come and go, a session connects at most this often.
const SHORTEST_CONNECT_GAP: Duration = Duration::from_secs(1);
/// The protocol's longest wait between two tries.
const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(30);
/// Statuses fall on multiples of this, so that sessions which connect together share their wake-ups.
const STATUS_SLOT: Duration = Duration::from_millis(50);
/// After a stall, a status that would follow this closely on the late one is skipped.
const SHORTEST_STATUS_GAP: Duration = Duration::from_secs(1);

/// What a session lends, and under which token.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Offer {
    pub token: Token,
    pub gpu: HelloGpu,
    pub gpus: Vec<String>,
}

#[derive(Debug)]
pub enum Event {
    /// What to lend from now on, or nothing.
    Offered(Option<Offer>),
    Opened,
    ConnectFailed {
        retry_after: Option<Duration>,
    },
    Received(ServerMessage),
    /// A ping or a pong.
    Heard,
    /// The connection is gone, with this close code.
    Closed(u16),
    /// The server broke WebSocket's rules or our size limit, and is owed this close code.
    Violated(u16),
    /// The machine woke from a suspend.
    Resumed,
    /// The last status said that the GPUs were free, and they no longer are.
    TurnedBusy,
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
    /// The offer is new, and no try at it has failed.
    Ready {
        at: Duration,
    },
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
pub struct Machine {
    phase: Phase,
    offer: Option<Offer>,
    /// The token of the latest `hello`. A fatal close is about this one, even if we have moved on to another.
    greeted_with: Option<Token>,
    stopped: Option<Token>,
    backoff: Backoff,
    /// No new offer connects before this.
    earliest_connect: Duration,
}

impl Machine {
    pub fn new(seed: u64) -> Self {
        Self {
            phase: Phase::Idle,
            offer: None,
            greeted_with: None,
            stopped: None,
            backoff: Backoff::new(seed),
            earliest_connect: Duration::ZERO,
        }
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

    /// When the next `Tick` is due.
    pub fn deadline(&self) -> Option<Duration> {
        match self.phase {
            Phase::Idle => None,
            Phase::Ready { at } => Some(at),
            Phase::Connecting { deadline } | Phase::Greeting { deadline } => Some(deadline),
            Phase::Connected { next_status, last_heard, .. } => Some(next_status.min(last_heard + SILENCE_DEADLINE)),
            Phase::Backoff { until } => Some(until),
        }
    }

    /// `now` is monotonic time since the agent started.
    pub fn handle(&mut self, now: Duration, event: Event) -> Vec<Action> {
        match event {
            Event::Offered(offer) => self.change_offer(now, offer),
            Event::Opened if self.is_connecting() => self.greet(now),
            Event::ConnectFailed { retry_after } if self.is_connecting() => self.connect_failed(now, retry_after),
            Event::Received(message) if self.is_open() => self.receive(now, message),
            Event::Heard => {
                self.note_sign_of_life(now);
                Vec::new()
            }
            Event::Closed(code) => self.closed(now, code),
            Event::Violated(code) if self.is_open() => self.leave(now, code, Reason::ProtocolError),
            Event::Resumed if self.has_socket() => self.leave(now, close::GOING_AWAY, Reason::Timeout),
            Event::TurnedBusy => self.report_at_once(now),
            Event::Tick if self.deadline().is_some_and(|deadline| now >= deadline) => self.expire(now),
            _ => Vec::new(),
        }
    }

    fn is_connecting(&self) -> bool {
        matches!(self.phase, Phase::Connecting { .. })
    }

    fn is_open(&self) -> bool {
        matches!(self.phase, Phase::Greeting { .. } | Phase::Connected { .. })
    }

    fn has_socket(&self) -> bool {
        self.is_open() || self.is_connecting()
    }

    fn change_offer(&mut self, now: Duration, offer: Option<Offer>) -> Vec<Action> {
        let new = offer.filter(|offer| self.stopped() != Some(&offer.token));
        if new == self.offer {
            return Vec::new();
        }
        let both = self.offer.as_ref().zip(new.as_ref());
        let keeps_token = both.is_some_and(|(old, new)| old.token == new.token);
        let keeps_gpus = both.is_some_and(|(old, new)| old.gpus == new.gpus);
        self.offer = new;

        if !keeps_token {
            return self.start_over(now, close::GOING_AWAY);
        }
        if !self.is_open() {
            // No `hello` has gone out, and the next one names the new GPUs.
            return Vec::new();
        }
        // The protocol has no message for a change of GPUs, so it takes a new connection.
        if keeps_gpus {
            // Only a description changed. A backend could do that at every turn, so this backs off.
            return self.leave(now, close::NORMAL, Reason::GpusChanged);
        }
        self.start_over(now, close::NORMAL)
    }

    /// Closes by our own choice, which is no failure: it isn't counted, and brings no backoff.
    fn start_over(&mut self, now: Duration, code: u16) -> Vec<Action> {
        let had_socket = self.has_socket();
        self.backoff.reset();
        self.phase = match self.offer {
            Some(_) => Phase::Ready { at: now.max(self.earliest_connect) },
            None => Phase::Idle,
        };
        if had_socket { vec![Action::Close(code)] } else { Vec::new() }
    }

    fn greet(&mut self, now: Duration) -> Vec<Action> {
        self.phase = Phase::Greeting { deadline: now + WELCOME_DEADLINE };
        self.greeted_with = self.offer.as_ref().map(|offer| offer.token.clone());
        vec![Action::SendHello]
    }

    fn connect_failed(&mut self, now: Duration, retry_after: Option<Duration>) -> Vec<Action> {
        if let Some(wait) = retry_after {
            self.earliest_connect = self.earliest_connect.max(now + wait.min(LONGEST_RETRY_AFTER));
        }
        vec![self.retry(now, Reason::ConnectFailed)]
    }

    fn note_sign_of_life(&mut self, now: Duration) {
        if let Phase::Connected { last_heard, .. } = &mut self.phase {
            *last_heard = now;
        }
    }

    fn receive(&mut self, now: Duration, message: ServerMessage) -> Vec<Action> {
        self.note_sign_of_life(now);
        if let Some(fatal) = message.fatal() {
            let mut actions = self.stop(fatal);
            actions.push(Action::Close(close::NORMAL));
            return actions;
        }
        match message {
            ServerMessage::Welcome(_) if matches!(self.phase, Phase::Greeting { .. }) => {
                self.phase = Phase::Connected { since: now, next_status: status_after(now), last_heard: now };
                vec![Action::SendStatus]
            }
            ServerMessage::Job { id } => vec![Action::Decline(id)],
            _ => Vec::new(),
        }
    }

    /// Our reading: the protocol's 5 s is the longest gap between statuses, so the owner needn't wait for the next.
    fn report_at_once(&mut self, now: Duration) -> Vec<Action> {
        let Phase::Connected { next_status, .. } = &mut self.phase else { return Vec::new() };
        *next_status = status_after(now);
        vec![Action::SendStatus]
    }

    fn closed(&mut self, now: Duration, code: u16) -> Vec<Action> {
        if let Some(fatal) = Fatal::from_close_code(code) {
            return self.stop(fatal);
        }
        if self.is_open() { vec![self.retry(now, Reason::Closed)] } else { Vec::new() }
    }

    fn expire(&mut self, now: Duration) -> Vec<Action> {
        match &mut self.phase {
            Phase::Ready { .. } | Phase::Backoff { .. } => {
                self.phase = Phase::Connecting { deadline: now + CONNECT_DEADLINE };
                self.earliest_connect = now + SHORTEST_CONNECT_GAP;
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
        let after_backoff = now + self.backoff.next_delay();
        self.phase = Phase::Backoff { until: after_backoff.max(self.earliest_connect) };
        Action::End(Ending::Retry(reason))
    }

    fn stop(&mut self, fatal: Fatal) -> Vec<Action> {
        // It is gone where an `error` has stopped the token already, and this is the close that follows.
        let Some(token) = self.greeted_with.take() else { return Vec::new() };
        if self.offer.as_ref().is_some_and(|offer| offer.token == token) {
            self.offer = None;
            self.phase = Phase::Idle;
        }
        self.stopped = Some(token);
        vec![Action::End(Ending::Stop(fatal))]
    }
}

/// When the status is due that follows one sent at `now`.
fn status_after(now: Duration) -> Duration {
    let slots = (now + STATUS_INTERVAL).div_duration_f64(STATUS_SLOT).round();
    STATUS_SLOT.mul_f64(slots)
}
