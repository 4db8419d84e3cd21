//! Gets a token for each session that wants one: from the tokens sheet, or else by sending codes, one at a time.

mod attempt;
mod pool;
mod sheets;

use std::time::Duration;

pub use self::attempt::Attempt;
use self::pool::Pool;
pub use self::pool::{Accepts, Need};
use self::sheets::{Lookup, Sheets};
use super::command::{Command, LogLine, PairingCommand};
use super::event::{CodeSheet, PairingEvent, TokenSheet};
use super::gpus::Inventory;
use super::outbox::{Outbox, Topic};
use super::storage::Storage;
use crate::config::{Config, LogLevel};
use crate::protocol::pairing_reply::Outcome;
use crate::protocol::{CodeHash, Token};
use crate::state::{Change, Device, Pairing};
use crate::status::Tally;

const LOCK_RETRY: Duration = Duration::from_secs(1);

/// What pairing needs from the rest of the agent.
pub struct Context<'a> {
    pub now: Duration,
    pub config: &'a Config,
    pub inventory: &'a Inventory,
    pub storage: &'a mut Storage,
    pub out: &'a mut Outbox,
}

/// The steps of sending one code, in the order that loses nothing.
enum Step {
    Idle,
    /// The lock keeps a `pair` command from working on the same session.
    Locking,
    /// The state is read again under the lock, as a `pair` command may just have finished.
    Reading,
    /// Connecting comes before any write, so that an outage costs no writes.
    Connecting(Attempt),
    /// The code is stored before it is sent, so that a crash can't spend it unnoticed.
    Recording(Attempt),
    Sending(Attempt),
    /// The lock is kept until the outcome is on the disk.
    Saving,
}

pub struct Pairer {
    step: Step,
    pool: Pool,
    sheets: Sheets,
    needs: Vec<Need>,
    lock_retry_at: Duration,
    is_stopping: bool,
    pub attempts: Tally,
}

impl Pairer {
    pub fn new(config: &Config, seed: u64, out: &mut Outbox) -> Self {
        let mut pairer = Self {
            step: Step::Idle,
            pool: Pool::new(seed),
            sheets: Sheets::watch(config, out),
            needs: Vec::new(),
            lock_retry_at: Duration::ZERO,
            is_stopping: false,
            attempts: Tally::default(),
        };
        pairer.restock(Duration::ZERO, config);
        pairer
    }

    pub fn settings_changed(&mut self, now: Duration, config: &Config, out: &mut Outbox) {
        self.sheets = Sheets::watch(config, out);
        self.restock(now, config);
    }

    pub fn codes_read(&mut self, now: Duration, config: &Config, sheet: Result<CodeSheet, String>, out: &mut Outbox) {
        self.sheets.codes_read(sheet, out);
        self.restock(now, config);
    }

    pub fn tokens_read(&mut self, sheet: Result<TokenSheet, String>, out: &mut Outbox) {
        self.sheets.tokens_read(sheet, out);
    }

    fn restock(&mut self, now: Duration, config: &Config) {
        let Some(sheet) = self.sheets.codes() else { return };
        let own = config.pairing.codes.iter().chain(&sheet.own).cloned().collect();
        self.pool.stock(now, own, sheet.unnamed.clone());
    }

    pub fn set_needs(&mut self, needs: Vec<Need>) {
        self.needs = needs;
    }

    /// The codes that are meant for this host, once they are known.
    pub fn own_codes(&self) -> Option<Vec<CodeHash>> {
        self.sheets.codes()?;
        Some(self.pool.own_hashes())
    }

    pub fn sheets_have_been_read(&self) -> bool {
        self.sheets.have_been_read()
    }

    /// The end of a wait between two codes, which may fall between the agent's whole seconds.
    pub fn deadline(&self, now: Duration) -> Option<Duration> {
        Some(self.pool.not_before()).filter(|time| *time > now)
    }

    /// No further code is sent.
    pub fn stop(&mut self) {
        self.is_stopping = true;
    }

    /// Whether stopping now could lose a code's answer.
    pub fn has_a_code_under_way(&self) -> bool {
        matches!(self.step, Step::Recording(_) | Step::Sending(_))
    }

    /// Whether a code is under way, or a code or a listed token is still to be tried.
    pub fn may_yet_pair(&self, context: &Context, is_stopped: impl Fn(&Token) -> bool) -> bool {
        let has_a_new_token = |need| match self.sheets.token_for(need, context.config) {
            Lookup::Token(token) => !is_stopped(token) && !is_stored(token, context),
            _ => false,
        };
        !matches!(self.step, Step::Idle) || self.needs.iter().any(has_a_new_token) || self.next_code(context).is_some()
    }

    /// Stores the sheet's token for each session that wants one. `is_stopped` says which the server has stopped.
    pub fn take_listed_tokens(&mut self, context: &mut Context, is_stopped: impl Fn(&Token) -> bool) {
        // A `pair` command may have stored a token that we haven't read yet.
        let knows_the_state = context.storage.is_current() || context.storage.is_failing();
        if !matches!(self.step, Step::Idle) || !knows_the_state {
            return;
        }
        let mut problem = None;
        for need in &self.needs {
            match self.sheets.token_for(need, context.config) {
                Lookup::Token(token) if !is_stopped(token) && !is_stored(token, context) => {
                    take_token(need, token, context)
                }
                Lookup::Unusable(Some(why)) => problem = Some(format!("pairing.tokens_file: {why}")),
                _ => {}
            }
        }
        context.out.warn(Topic::TokenForName, problem);
    }

    /// Takes the next step, if it waits for nothing.
    pub fn advance(&mut self, context: &mut Context) {
        let is_synced_or_failing = context.storage.is_current() || context.storage.is_failing();
        match self.step {
            Step::Idle => self.lock_if_a_code_is_due(context),
            Step::Reading if context.storage.is_current() => self.choose_code(context),
            Step::Reading | Step::Saving if is_synced_or_failing => self.unlock(context),
            _ => {}
        }
    }

    fn next_code(&self, context: &Context) -> Option<Pairing> {
        let state = context.storage.state();
        if (self.needs.is_empty() && state.pending.is_empty()) || !self.sheets.have_been_read() || self.is_stopping {
            return None;
        }
        let may_take_a_code =
            |need: &&Need| !matches!(self.sheets.token_for(need, context.config), Lookup::Unusable(_));
        let needs: Vec<_> = self.needs.iter().filter(may_take_a_code).cloned().collect();
        self.pool.next(context.now, &context.config.server.to_string(), &needs, state)
    }

    fn lock_if_a_code_is_due(&mut self, context: &mut Context) {
        if self.next_code(context).is_none() {
            if self.needs.is_empty() {
                context.out.warn(Topic::Pairing, None);
            }
            return;
        }
        let must_wait = context.now < self.pool.not_before().max(self.lock_retry_at);
        if !must_wait && context.storage.is_current() {
            self.enter(Step::Locking, PairingCommand::Lock, context);
        }
    }

    fn choose_code(&mut self, context: &mut Context) {
        let Some(pairing) = self.next_code(context) else { return self.unlock(context) };
        if self.pool.has_expired(context.now, &pairing.code) {
            context.out.warn(Topic::Orphan, Some(pairing.orphan_warning()));
            context.storage.change(Change::Abandoned(pairing));
            self.step = Step::Saving;
            return;
        }
        let attempt = Attempt::new(pairing, context.storage.state(), context.inventory.hardware_uuids());
        self.enter(Step::Connecting(attempt), PairingCommand::Connect, context);
    }

    fn unlock(&mut self, context: &mut Context) {
        self.enter(Step::Idle, PairingCommand::Unlock, context);
    }

    fn enter(&mut self, step: Step, command: PairingCommand, context: &mut Context) {
        self.step = step;
        context.out.push(Command::Pairing(command));
    }

    pub fn handle(&mut self, event: PairingEvent, context: &mut Context) {
        // Each event answers the command of the present step, so the step is over.
        let step = std::mem::replace(&mut self.step, Step::Idle);
        match (step, event) {
            (Step::Locking, PairingEvent::Locked) => {
                context.storage.read_again();
                self.step = Step::Reading;
            }
            (Step::Locking, PairingEvent::LockBusy) => self.lock_retry_at = context.now + LOCK_RETRY,
            (Step::Locking, PairingEvent::LockFailed(error)) => {
                context.out.warn(Topic::Pairing, Some(format!("no code is sent: {error}")));
                self.lock_retry_at = context.now + LOCK_RETRY;
            }
            (Step::Connecting(attempt), PairingEvent::Connected(result)) => self.connected(attempt, result, context),
            (Step::Recording(attempt), PairingEvent::Recorded(result)) => self.recorded(attempt, result, context),
            (Step::Sending(attempt), PairingEvent::Answered(outcome)) => self.finish(&attempt, &outcome, context),
            (step, _) => self.step = step,
        }
    }

    fn connected(&mut self, attempt: Attempt, result: Result<(), String>, context: &mut Context) {
        if let Err(error) = result {
            return self.finish(&attempt, &Outcome::failed(error, false), context);
        }
        if self.is_stopping {
            return self.unlock(context);
        }
        let command = PairingCommand::Record(attempt.pairing.clone());
        self.enter(Step::Recording(attempt), command, context);
    }

    fn recorded(&mut self, attempt: Attempt, result: Result<(), String>, context: &mut Context) {
        if let Err(error) = result {
            return self.finish(&attempt, &Attempt::not_recorded(error), context);
        }
        context.storage.change(Change::Sending(attempt.pairing.clone()));
        let command = PairingCommand::Send { code: attempt.pairing.code.clone(), name: attempt.pairing.name.clone() };
        self.enter(Step::Sending(attempt), command, context);
    }

    fn finish(&mut self, attempt: &Attempt, outcome: &Outcome, context: &mut Context) {
        self.step = Step::Saving;
        self.pool.learn(context.now, &attempt.pairing.code, outcome);
        if let Some(change) = attempt.change(outcome) {
            context.storage.change(change);
        }

        let session = &attempt.pairing.name;
        let out = &mut *context.out;
        match outcome {
            Outcome::Paired { .. } => {
                self.attempts.count("paired");
                out.log(LogLine::new(LogLevel::Info, "paired", "paired").with("session", session));
                out.warn(Topic::Pairing, None);
            }
            Outcome::Refused(reason) => {
                self.attempts.count("refused");
                out.warn(Topic::Pairing, Some(format!("the server refused a code for {session}: {reason}")));
            }
            Outcome::Failed { cause, .. } => {
                self.attempts.count("failed");
                out.warn(Topic::Pairing, Some(format!("pairing {session} failed and is tried again: {cause}")));
            }
        }
        if let Some(warning) = attempt.orphan_warning(outcome) {
            out.warn(Topic::Orphan, Some(warning));
        }
    }
}

/// It is the very token that was rejected or is foreign, or it is another session's.
fn is_stored(token: &Token, context: &Context) -> bool {
    let server = context.config.server.to_string();
    let mut same_token = context.storage.state().devices.iter().filter(|device| device.token == *token);
    same_token.any(|device| device.server == server && device.owner.mode() == context.config.mode)
}

fn take_token(need: &Need, token: &Token, context: &mut Context) {
    let server = context.config.server.to_string();
    let state = context.storage.state();
    if let Some(pending) = state.pending(&server, &need.owner) {
        context.out.warn(Topic::Orphan, Some(pending.orphan_warning()));
    }
    let uuids = context.inventory.hardware_uuids();
    let device = Device::new(server, need.owner.clone(), need.name.clone(), token.clone(), &uuids);
    context.storage.change(Change::Paired(device, None));
    let line = LogLine::new(LogLevel::Info, "paired", "took its token from pairing.tokens_file");
    context.out.log(line.with("session", &need.name));
}
