//! Drives one session's state machine over a real socket.

use std::pin::Pin;
use std::rc::Rc;

use super::{Desk, Shared};
use crate::agent::cards::{self as report, History};
use crate::net::NetError;
use crate::net::websocket::{Incoming, Socket};
use crate::observe::sessions::{SessionReport, SessionState};
use crate::protocol::close::{self, Reason};
use crate::protocol::messages::{AgentMessage, ServerMessage};
use crate::protocol::session::{Action, Ending, Event, Offer, Phase, Session};

enum Wire {
    Down,
    Opening(Pin<Box<dyn Future<Output = Result<Socket, NetError>>>>),
    Open(Box<Socket>),
}

enum Signal {
    Opened(Result<Box<Socket>, NetError>),
    Incoming(Incoming),
}

impl Wire {
    async fn signal(&mut self) -> Signal {
        match self {
            Self::Down => std::future::pending().await,
            Self::Opening(opening) => Signal::Opened(opening.await.map(Box::new)),
            Self::Open(socket) => Signal::Incoming(socket.receive().await),
        }
    }
}

pub struct Driver {
    shared: Rc<Shared>,
    desk: Rc<Desk>,
    session: Session,
    wire: Wire,
    /// Why the connection last ended or failed.
    trouble: String,
}

impl Driver {
    pub(super) fn new(shared: Rc<Shared>, desk: Rc<Desk>) -> Self {
        Self { shared, desk, session: Session::new(fastrand::u64(..)), wire: Wire::Down, trouble: String::new() }
    }

    pub async fn run(mut self) {
        let clock = self.shared.snapshot.clock;
        loop {
            // The plan and the clock come before the socket, so that a flood of messages delays neither.
            let posted = self.desk.inbox.borrow_mut().pop_front();
            let is_due = self.session.deadline().is_some_and(|deadline| clock.now() >= deadline);
            let mut event = match posted.or(is_due.then_some(Event::Tick)) {
                Some(event) => Some(event),
                None => tokio::select! {
                    biased;
                    () = self.desk.bell.notified() => None,
                    signal = self.wire.signal() => Some(self.interpret(signal).await),
                    () = clock.sleep_until(self.session.deadline()) => None,
                },
            };
            while let Some(next) = event.take() {
                let was = self.session.phase();
                for action in self.session.handle(clock.now(), next) {
                    event = self.perform(action, was).await.or(event);
                }
            }
            self.show_phase();
            // Messages that are already buffered touch no socket, so nothing else would make this task give way.
            tokio::task::consume_budget().await;
        }
    }

    async fn interpret(&mut self, signal: Signal) -> Event {
        let message = match signal {
            Signal::Opened(Ok(socket)) => {
                self.wire = Wire::Open(socket);
                return Event::Opened;
            }
            Signal::Opened(Err(error)) => {
                (self.wire, self.trouble) = (Wire::Down, error.to_string());
                self.let_go();
                return Event::ConnectFailed;
            }
            Signal::Incoming(Incoming::Closed(code)) => {
                if let Wire::Open(socket) = std::mem::replace(&mut self.wire, Wire::Down) {
                    Box::pin(socket.acknowledge_close()).await;
                }
                return self.closed(code);
            }
            Signal::Incoming(Incoming::Control) => return Event::Heard,
            Signal::Incoming(Incoming::Violation(code)) => return Event::Violated(code),
            Signal::Incoming(Incoming::Binary) => ServerMessage::Malformed,
            Signal::Incoming(Incoming::Text(text)) => ServerMessage::parse(&text),
        };
        let mut report = self.desk.report.borrow_mut();
        report.messages_received.count(message.kind());
        tracing::debug!(session = report.name, "received {}", message.kind());
        match (&message, self.session.offer()) {
            (ServerMessage::Welcome(settings) | ServerMessage::Config(settings), _) => report.take_settings(*settings),
            (ServerMessage::Error { code, message }, Some(Offer { token, .. })) => {
                tracing::warn!(
                    session = report.name,
                    code = token.hidden_in(code),
                    "the server says: {}",
                    token.hidden_in(message)
                );
            }
            _ => {}
        }
        Event::Received(message)
    }

    /// Gives what follows from the action, if the state machine must hear of it.
    async fn perform(&mut self, action: Action, was: Phase) -> Option<Event> {
        match action {
            Action::Connect => {
                let (offer, shared) = (self.session.offer()?, self.shared.clone());
                self.desk.held.replace(Some(offer.token.clone()));
                let opening =
                    async move { Socket::upgrade(shared.connector.server(), shared.connector.connect().await?).await };
                self.wire = Wire::Opening(Box::pin(opening));
                None
            }
            Action::SendHello => {
                let offer = self.session.offer()?;
                self.desk.report.borrow_mut().offered_gpus.clone_from(&offer.cards);
                self.send(AgentMessage::hello(&offer.token, &offer.gpu, &self.shared.host).to_json(), |_| ()).await
            }
            Action::SendStatus => {
                let status = {
                    let (snapshot, gone) = (&self.shared.snapshot, History::default());
                    let inventory = snapshot.inventory.borrow();
                    let history = |id| inventory.cards.get(id).map_or(&gone, |tracked| &tracked.history);
                    report::status(snapshot.clock.now(), self.session.offer()?.cards.iter().map(history))
                };
                let sent = |report: &mut SessionReport| {
                    (report.statuses_sent, report.last_status) = (report.statuses_sent + 1, Some(status))
                };
                self.send(AgentMessage::Status(status).to_json(), sent).await
            }
            Action::Decline(id) => {
                self.send(AgentMessage::decline(&id).to_json(), |report| report.jobs_declined += 1).await
            }
            Action::Close(code) => self.close(code).await,
            Action::End(Ending::Retry(reason)) => {
                let mut report = self.desk.report.borrow_mut();
                report.reconnects.count(reason.name());
                report.enter(SessionState::Backoff, explain(reason, was).unwrap_or(&self.trouble));
                None
            }
            Action::End(Ending::Stop(fatal)) => {
                self.shared.stops.borrow_mut().extend(self.session.stopped().map(|token| (token.clone(), fatal)));
                self.desk.has_news.set(true);
                self.shared.wake.notify_one();
                None
            }
        }
    }

    async fn send(&mut self, json: String, on_success: impl FnOnce(&mut SessionReport)) -> Option<Event> {
        let Wire::Open(socket) = &mut self.wire else { return None };
        if !socket.send(json).await {
            return self.close(close::GOING_AWAY).await;
        }
        on_success(&mut self.desk.report.borrow_mut());
        None
    }

    async fn close(&mut self, code: u16) -> Option<Event> {
        let Wire::Open(socket) = std::mem::replace(&mut self.wire, Wire::Down) else {
            self.let_go();
            return None;
        };
        // After a violation the server's frames can't be read, so the code that ended it is ours.
        let ours = matches!(code, close::TOO_BIG | close::INVALID_DATA | close::PROTOCOL_ERROR).then_some(code);
        let theirs = Box::pin(socket.close(code)).await;
        Some(self.closed(theirs.or(ours).unwrap_or(close::ABNORMAL)))
    }

    fn closed(&mut self, code: u16) -> Event {
        self.trouble = match code {
            close::ABNORMAL => "the connection broke".into(),
            code => format!("the server closed the connection with code {code}"),
        };
        self.desk.report.borrow_mut().count_close(code);
        self.let_go();
        Event::Closed(code)
    }

    fn let_go(&self) {
        self.desk.report.borrow_mut().offered_gpus.clear();
        // Only a token that the plan has taken away can be waited for, by another session or by the shutdown.
        if self.desk.held.take().as_ref() != self.desk.assigned.borrow().as_ref().map(|offer| &offer.token) {
            self.desk.has_news.set(true);
            self.shared.wake.notify_one();
        }
    }

    /// The plan words the states in which there is nothing to lend.
    fn show_phase(&self) {
        let state = match self.session.phase() {
            _ if self.desk.assigned.borrow().is_none() => return,
            Phase::Connected { .. } => SessionState::Connected,
            Phase::Connecting { .. } | Phase::Greeting { .. } => SessionState::Connecting,
            Phase::Idle | Phase::Backoff { .. } => return,
        };
        let mut report = self.desk.report.borrow_mut();
        if report.state != state {
            report.enter(state, "");
            self.desk.has_news.set(self.desk.has_news.get() || state == SessionState::Connected);
        }
    }
}

/// `None` where the socket has said more.
fn explain(reason: Reason, was: Phase) -> Option<&'static str> {
    match (reason, was) {
        (Reason::Closed | Reason::ConnectFailed, _) => None,
        (Reason::CardsChanged, _) => Some("its cards changed, which takes a new connection"),
        (Reason::ProtocolError, _) => Some("the server sent a broken frame, or a message over 16 MiB"),
        (Reason::Timeout, Phase::Connecting { .. }) => Some("no connection within 15 s; run `meris-agent doctor`"),
        (Reason::Timeout, Phase::Greeting { .. }) => Some("the server sent no welcome within 15 s"),
        (Reason::Timeout, _) => Some("the server was silent for 50 s, or this machine was suspended"),
    }
}
