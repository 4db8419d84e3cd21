//! One session: its state machine, its connection, and what it shows of both.

use std::time::Duration;

use super::machine::{Action, Ending, Event, Machine, Offer, Phase};
use super::plan::{Slot, Want};
use super::summary;
use crate::agent::command::{Command, Json, LogLine, SessionId};
use crate::agent::event::ConnectionEvent;
use crate::agent::gpus::Inventory;
use crate::agent::lending::Lending;
use crate::agent::outbox::Outbox;
use crate::config::LogLevel;
use crate::protocol::Token;
use crate::protocol::close::{self, Fatal, Reason};
use crate::protocol::messages::{AgentMessage, Host, OwnerSettings, ServerMessage, Status};
use crate::status::{GpuState, SessionReport, SessionState};

/// What a session needs from the rest of the agent.
pub struct Context<'a> {
    pub now: Duration,
    pub host: &'a Host,
    pub inventory: &'a Inventory,
    pub lending: &'a Lending,
    pub out: &'a mut Outbox,
}

struct Connection {
    token: Token,
    /// We have asked for it to be closed, and it hasn't ended yet.
    is_closing: bool,
}

pub struct Session {
    id: SessionId,
    machine: Machine,
    connection: Option<Connection>,
    report: SessionReport,
    /// Why the connection last ended or failed.
    trouble: String,
    connected_since: Option<Duration>,
    /// What the server has just said of a token, until it is taken.
    new_stop: Option<(Token, Fatal)>,
}

impl Session {
    pub fn new(id: SessionId, seed: u64) -> Self {
        Self {
            id,
            machine: Machine::new(seed),
            connection: None,
            report: SessionReport::default(),
            trouble: String::new(),
            connected_since: None,
            new_stop: None,
        }
    }

    /// Its `connected_seconds` leaves out the present connection. [`Self::report_at`] has that too.
    pub fn report(&self) -> &SessionReport {
        &self.report
    }

    pub fn report_at(&self, now: Duration) -> SessionReport {
        let mut report = self.report.clone();
        if let Some(since) = self.connected_since {
            report.connected_seconds += (now - since).as_secs_f64();
        }
        report
    }

    /// The token on the connection that is opening, open or closing.
    pub fn token_in_use(&self) -> Option<&Token> {
        self.connection.as_ref().map(|connection| &connection.token)
    }

    pub fn offered_token(&self) -> Option<&Token> {
        self.machine.offer().map(|offer| &offer.token)
    }

    pub fn is_welcomed(&self) -> bool {
        matches!(self.machine.phase(), Phase::Connected { .. })
    }

    pub fn take_new_stop(&mut self) -> Option<(Token, Fatal)> {
        self.new_stop.take()
    }

    /// Nothing is due while a connection closes: the next must wait, as the close may yet stop the token.
    pub fn deadline(&self) -> Option<Duration> {
        if self.is_closing() { None } else { self.machine.deadline() }
    }

    fn is_closing(&self) -> bool {
        self.connection.as_ref().is_some_and(|connection| connection.is_closing)
    }

    pub fn assign(&mut self, slot: Slot, context: &mut Context) {
        self.report.name = slot.name;
        self.report.gpus = slot.gpus;
        match slot.want {
            Want::Lend(offer) => self.feed(Event::Offered(Some(offer)), context),
            Want::Wait(state, detail) => {
                self.enter(state, &detail, context);
                self.withdraw(context);
            }
        }
    }

    /// The plan no longer has this session.
    pub fn end(&mut self, context: &mut Context) {
        self.report.gpus.clear();
        self.withdraw(context);
    }

    fn withdraw(&mut self, context: &mut Context) {
        self.feed(Event::Offered(None), context);
    }

    pub fn woke(&mut self, context: &mut Context) {
        self.feed(Event::Resumed, context);
    }

    pub fn tick(&mut self, context: &mut Context) {
        let was_reported_free = self.report.last_status.is_some_and(|status| !status.busy);
        if was_reported_free && self.is_welcomed() && self.has_a_busy_gpu(context) {
            self.feed(Event::TurnedBusy, context);
        }
        if self.deadline().is_some_and(|deadline| deadline <= context.now) {
            self.feed(Event::Tick, context);
        }
    }

    /// What a status would say now. It also holds for a dry run, which sends none.
    pub fn has_a_busy_gpu(&self, context: &Context) -> bool {
        let mut gpus = self.report.gpus.iter().filter_map(|id| context.inventory.gpus.get_key_value(id));
        gpus.any(|(id, gpu)| context.lending.verdict(id, gpu) == GpuState::Busy)
    }

    pub fn handle(&mut self, event: ConnectionEvent, context: &mut Context) {
        match event {
            ConnectionEvent::Opened => self.feed(Event::Opened, context),
            ConnectionEvent::Heard => self.feed(Event::Heard, context),
            ConnectionEvent::Violated(code) => self.feed(Event::Violated(code), context),
            ConnectionEvent::Received(message) => self.receive(message, context),
            ConnectionEvent::Cancelled => self.connection_ended(),
            ConnectionEvent::Failed { cause, retry_after } => {
                self.trouble = cause;
                self.connection_ended();
                self.feed(Event::ConnectFailed { retry_after }, context);
            }
            ConnectionEvent::Closed(code) => {
                self.trouble = match code {
                    close::ABNORMAL => "the connection broke".into(),
                    code => format!("the server closed the connection with code {code}"),
                };
                self.report.count_close(code);
                self.connection_ended();
                self.feed(Event::Closed(code), context);
            }
        }
    }

    fn connection_ended(&mut self) {
        self.connection = None;
        self.report.offered_gpus.clear();
    }

    fn receive(&mut self, message: ServerMessage, context: &mut Context) {
        self.report.messages_received.count(message.kind());
        context.out.log(self.line(LogLevel::Debug, "received", format!("received {}", message.kind())));
        match &message {
            ServerMessage::Welcome(settings) => self.take_settings(settings, false, context),
            ServerMessage::Config(settings) => self.take_settings(settings, true, context),
            ServerMessage::Error { code, message } => self.log_server_error(code, message, context),
            _ => {}
        }
        match message.fatal() {
            // It crossed our own close, and counts all the same.
            Some(fatal) if self.is_closing() => self.feed(Event::Closed(fatal.close_code()), context),
            _ => self.feed(Event::Received(message), context),
        }
    }

    /// Our reading: a field that an update leaves out keeps its value.
    fn take_settings(&mut self, update: &OwnerSettings, is_update: bool, context: &mut Context) {
        let report = &mut self.report;
        let before = report.describe_settings();
        let were_known = is_update || report.paused.is_some();
        report.paused = update.paused.or(report.paused);
        report.auto_yield = update.auto_yield.or(report.auto_yield);
        report.allocation_percent = update.allocation.or(report.allocation_percent);
        report.lent_vram_mib = update.lent_vram_mb.or(report.lent_vram_mib);

        // The first settings are no change, but a pause among them explains why no work comes.
        let after = report.describe_settings();
        if after != before && (were_known || report.paused == Some(true)) {
            context.out.log(self.line(LogLevel::Info, "config", format!("the server's config is now {after}")));
        }
    }

    fn log_server_error(&self, code: &str, message: &str, context: &mut Context) {
        let Some(token) = self.token_in_use() else { return };
        let line = self.line(LogLevel::Warn, "server error", format!("the server says: {}", token.hidden_in(message)));
        context.out.log(line.with("code", token.hidden_in(code)));
    }

    fn feed(&mut self, event: Event, context: &mut Context) {
        let phase_before = self.machine.phase();
        for action in self.machine.handle(context.now, event) {
            self.perform(action, phase_before, context);
        }
        self.count_connected_time(context.now);

        // The plan names the state while there is nothing to lend, and `perform` names a backoff with its cause.
        match self.machine.phase() {
            Phase::Connected { .. } => self.enter(SessionState::Connected, "", context),
            Phase::Ready { .. } | Phase::Connecting { .. } | Phase::Greeting { .. } => {
                self.enter(SessionState::Connecting, "", context);
            }
            Phase::Idle | Phase::Backoff { .. } => {}
        }
    }

    fn count_connected_time(&mut self, now: Duration) {
        if self.is_welcomed() {
            self.connected_since.get_or_insert(now);
        } else if let Some(since) = self.connected_since.take() {
            self.report.connected_seconds += (now - since).as_secs_f64();
        }
    }

    fn perform(&mut self, action: Action, phase_before: Phase, context: &mut Context) {
        match action {
            Action::Connect => {
                let Some(token) = self.offered_token().cloned() else { return };
                self.connection = Some(Connection { token, is_closing: false });
                context.out.push(Command::Connect(self.id));
            }
            Action::SendHello => {
                let Some(offer) = self.machine.offer() else { return };
                self.report.offered_gpus.clone_from(&offer.gpus);
                self.send(&AgentMessage::hello(&offer.token, &offer.gpu, context.host), context.out);
            }
            Action::SendStatus => {
                let Some(offer) = self.machine.offer() else { return };
                let status = status_of(offer, context);
                self.report.statuses_sent += 1;
                self.report.last_status = Some(status);
                self.send(&AgentMessage::Status(status), context.out);
            }
            Action::Decline(id) => {
                self.report.jobs_declined += 1;
                self.send(&AgentMessage::decline(&id), context.out);
            }
            Action::Close(code) => {
                if let Some(connection) = &mut self.connection {
                    connection.is_closing = true;
                    context.out.push(Command::Close(self.id, code));
                }
            }
            Action::End(Ending::Retry(reason)) => {
                self.report.reconnects.count(reason.name());
                let detail = self.explain(reason, phase_before).to_owned();
                self.enter(SessionState::Backoff, &detail, context);
            }
            Action::End(Ending::Stop(fatal)) => {
                self.new_stop = self.machine.stopped().map(|token| (token.clone(), fatal));
            }
        }
    }

    fn send(&self, message: &AgentMessage, out: &mut Outbox) {
        out.push(Command::Send(self.id, Json(message.to_json())));
    }

    fn explain(&self, reason: Reason, phase_before: Phase) -> &str {
        match reason {
            Reason::Closed | Reason::ConnectFailed => &self.trouble,
            Reason::GpusChanged => "its GPUs changed, which takes a new connection",
            Reason::ProtocolError => "the server sent a broken frame, a message over 16 MiB, or a large one too slowly",
            Reason::Timeout => match phase_before {
                Phase::Connecting { .. } => "no connection within 15 s; run `meris-agent doctor`",
                Phase::Greeting { .. } => "the server sent no welcome within 15 s",
                _ => "the server was silent for 50 s, or this machine was suspended",
            },
        }
    }

    /// Logs one line for each change. In an outage that is each new cause, and not each try.
    fn enter(&mut self, state: SessionState, detail: &str, context: &mut Context) {
        let before = self.report.state;
        self.report.state = state;

        // A retry keeps the last failure on show.
        let was_trying = matches!(before, SessionState::Connecting | SessionState::Backoff);
        if state == SessionState::Connecting && was_trying {
            return;
        }
        let is_same_failure = state == SessionState::Backoff && was_trying;
        if self.report.detail == detail && (state == before || is_same_failure) {
            return;
        }
        self.report.detail = detail.to_owned();

        let name = &self.report.name;
        let line = match state {
            // Each GPU logs why it is withheld.
            SessionState::Connecting | SessionState::Withheld => return,
            SessionState::NoGpu if context.inventory.is_warming_up => return,
            SessionState::Connected | SessionState::Released => self.line(LogLevel::Info, "session", state.name()),
            SessionState::DryRun => self.line(LogLevel::Info, "session", detail),
            _ => {
                let level = if state.is_stopped() { LogLevel::Error } else { LogLevel::Warn };
                let message = format!("session {name} is {}: {detail}", state.name());
                self.line(level, state.name(), message).with("state", state.name())
            }
        };
        context.out.log(line);
    }

    fn line(&self, level: LogLevel, kind: &'static str, message: impl Into<String>) -> LogLine {
        LogLine::new(level, kind, message).with("session", &self.report.name)
    }
}

fn status_of(offer: &Offer, context: &Context) -> Status {
    let mut histories = Vec::new();
    let mut any_is_busy = false;
    for id in &offer.gpus {
        let Some(gpu) = context.inventory.gpus.get(id) else {
            any_is_busy = true;
            continue;
        };
        histories.push(&gpu.history);
        // A welcome is answered before the next review, and a reading may have expired since the last.
        let load_is_unknown = gpu.history.compute_percent(context.now).is_none();
        any_is_busy |= load_is_unknown || context.lending.verdict(id, gpu) != GpuState::Offered;
    }
    summary::status(context.now, &histories, any_is_busy)
}
