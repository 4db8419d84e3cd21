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
use super::storage::{DISK_IS_SILENT, Revision, SLOW_SAVE, Storage};
use crate::config::{Config, LogLevel};
use crate::protocol::pairing_reply::Outcome;
use crate::protocol::{CodeHash, Token};
use crate::state::{Change, Device, Owner, Pairing};
use crate::status::Tally;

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
    /// Connecting comes before any write, so that an outage costs no writes.
    Connecting(Attempt),
    /// The code is stored before it is sent, so that a crash can't spend it unnoticed.
    Recording {
        attempt: Attempt,
        revision: Revision,
        since: Duration,
    },
    Sending(Attempt),
    /// A command's code has had its answer, which waits to be taken.
    Answered(Attempt, Outcome),
}

pub struct Pairer {
    step: Step,
    /// The code under way is a command's, which reports the outcome itself.
    is_for_a_command: bool,
    pool: Pool,
    sheets: Sheets,
    needs: Vec<Need>,
    /// Whether it sends codes that no command has given it.
    works_unasked: bool,
    is_stopping: bool,
    /// The tries that may have left a device in the dashboard, for sessions that have had no token since.
    orphans: Vec<Pairing>,
    pub attempts: Tally,
}

impl Pairer {
    pub fn new(config: &Config, works_unasked: bool, seed: u64, out: &mut Outbox) -> Self {
        let mut pairer = Self {
            step: Step::Idle,
            pool: Pool::new(seed),
            sheets: Sheets::watch(config, None, out),
            needs: Vec::new(),
            is_for_a_command: false,
            works_unasked,
            is_stopping: false,
            orphans: Vec::new(),
            attempts: Tally::default(),
        };
        pairer.restock(Duration::ZERO, config);
        pairer
    }

    pub fn settings_changed(&mut self, now: Duration, config: &Config, out: &mut Outbox) {
        self.sheets = Sheets::watch(config, self.sheets.pool_name.take(), out);
        self.restock(now, config);
    }

    /// From now on the host goes by this name from Kubernetes' pool of tokens.
    pub fn take_pool_name(&mut self, name: &str, config: &Config, out: &mut Outbox) {
        self.sheets = Sheets::watch(config, Some(name.to_owned()), out);
    }

    pub fn pool_name(&self) -> Option<&str> {
        self.sheets.pool_name.as_deref()
    }

    pub fn host_name<'a>(&'a self, config: &'a Config) -> &'a str {
        self.sheets.host_name(config)
    }

    /// Whether a session needs a token, and the sheets have nothing under the host's name.
    pub fn lacks_a_line(&self) -> bool {
        !self.needs.is_empty() && self.sheets.lack_a_line()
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
        // A node with no line of its own gets a token from the pool, and must not also become a new device.
        let unnamed = if config.kubernetes.token_pool.is_some() { Vec::new() } else { sheet.unnamed.clone() };
        self.pool.stock(now, own, unnamed);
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

    pub fn is_idle(&self) -> bool {
        matches!(self.step, Step::Idle)
    }

    /// Whether stopping now could lose a token.
    pub fn awaits_the_servers_reply(&self) -> bool {
        matches!(self.step, Step::Sending(_))
    }

    /// The pairer must be idle. [`Self::take_outcome`] tells how it went.
    pub fn send_for_a_command(&mut self, attempt: Attempt, out: &mut Outbox) {
        self.is_for_a_command = true;
        self.enter(Step::Connecting(attempt), PairingCommand::Connect, out);
    }

    pub fn take_outcome(&mut self) -> Option<(Attempt, Outcome)> {
        match std::mem::replace(&mut self.step, Step::Idle) {
            Step::Answered(attempt, outcome) => Some((attempt, outcome)),
            step => {
                self.step = step;
                None
            }
        }
    }

    /// For when this session is paired or unpaired. Whoever did that has seen the warning, and the log keeps it.
    pub fn clear_orphan_warning(&mut self, owner: &Owner, out: &mut Outbox) {
        self.orphans.retain(|pairing| pairing.owner != *owner);
        out.warn(Topic::Orphan, self.orphans.last().map(Pairing::orphan_warning));
    }

    fn warn_of_an_orphan(&mut self, pairing: &Pairing, out: &mut Outbox) {
        self.orphans.retain(|earlier| earlier.owner != pairing.owner);
        self.orphans.push(pairing.clone());
        out.warn(Topic::Orphan, Some(pairing.orphan_warning()));
    }

    /// Whether a code is under way, or a code or a listed token is still to be tried.
    pub fn may_yet_pair(&self, context: &Context, is_stopped: impl Fn(&Token) -> bool) -> bool {
        let has_a_new_token = |need| match self.sheets.token_for(need, context.config) {
            Lookup::Token(token) => !is_stopped(token) && !is_stored(token, context),
            _ => false,
        };
        !self.is_idle() || self.needs.iter().any(has_a_new_token) || self.next_code(context).is_some()
    }

    /// Stores the sheet's token for each session that wants one. `is_stopped` says which the server has stopped.
    pub fn take_listed_tokens(&mut self, context: &mut Context, is_stopped: impl Fn(&Token) -> bool) {
        if !self.is_idle() {
            return;
        }
        let mut problem = None;
        let mut served = Vec::new();
        for need in &self.needs {
            match self.sheets.token_for(need, context.config) {
                Lookup::Token(token) if !is_stopped(token) && !is_stored(token, context) => {
                    take_token(need, token, context);
                    served.push(need.owner.clone());
                }
                Lookup::Unusable(Some(why)) => problem = Some(format!("pairing.tokens_file: {why}")),
                _ => {}
            }
        }
        context.out.warn(Topic::TokenForName, problem);
        for owner in served {
            self.clear_orphan_warning(&owner, context.out);
        }
    }

    /// Sends the next of its own codes, if one is due.
    pub fn start_if_due(&mut self, context: &mut Context) {
        if !self.is_idle() {
            return;
        }
        let Some(pairing) = self.next_code(context) else {
            if self.needs.is_empty() {
                context.out.warn(Topic::Pairing, None);
            }
            return;
        };
        // While the last token is only in memory, no further code is spent.
        if context.now < self.pool.not_before() || !context.storage.is_saved() {
            return;
        }
        if self.pool.has_expired(context.now, &pairing.code) {
            self.warn_of_an_orphan(&pairing, context.out);
            context.storage.change(Change::Abandoned(pairing));
            return;
        }
        let attempt = Attempt::new(pairing, context.storage.state(), context.inventory.hardware_uuids());
        self.is_for_a_command = false;
        self.enter(Step::Connecting(attempt), PairingCommand::Connect, context.out);
    }

    /// Takes the code that is under way a step further, if it waits for nothing.
    pub fn advance(&mut self, context: &mut Context) {
        match std::mem::replace(&mut self.step, Step::Idle) {
            Step::Connecting(attempt) | Step::Recording { attempt, .. } if self.is_stopping => {
                self.give_up(attempt, Outcome::failed("stopped before the code was sent", false), context);
            }
            Step::Recording { attempt, revision, since } => match context.storage.outcome_of(revision) {
                Some(Ok(())) => {
                    let Pairing { code, name, .. } = attempt.pairing.clone();
                    self.enter(Step::Sending(attempt), PairingCommand::Send { code, name }, context.out);
                }
                Some(Err(error)) => self.give_up(attempt, Attempt::not_recorded(error), context),
                None if context.now >= since + SLOW_SAVE => {
                    self.give_up(attempt, Attempt::not_recorded(DISK_IS_SILENT), context);
                }
                None => self.step = Step::Recording { attempt, revision, since },
            },
            step => self.step = step,
        }
    }

    fn next_code(&self, context: &Context) -> Option<Pairing> {
        // Not even a code whose answer was lost is sent again.
        if context.config.lend.dry_run {
            return None;
        }
        let state = context.storage.state();
        let may_send = self.works_unasked && !self.is_stopping && self.sheets.have_been_read();
        if !may_send || (self.needs.is_empty() && state.pending.is_empty()) {
            return None;
        }
        let may_take_a_code =
            |need: &&Need| !matches!(self.sheets.token_for(need, context.config), Lookup::Unusable(_));
        let needs: Vec<_> = self.needs.iter().filter(may_take_a_code).cloned().collect();
        self.pool.next(context.now, &context.config.server.to_string(), &needs, state)
    }

    fn enter(&mut self, step: Step, command: PairingCommand, out: &mut Outbox) {
        self.step = step;
        out.push(Command::Pairing(command));
    }

    pub fn handle(&mut self, event: PairingEvent, context: &mut Context) {
        // Each event answers the command of the present step, so the step is over.
        let step = std::mem::replace(&mut self.step, Step::Idle);
        match (step, event) {
            (Step::Connecting(attempt), PairingEvent::Connected(Ok(()))) => {
                context.storage.change(Change::Sending(attempt.pairing.clone()));
                self.step = Step::Recording { attempt, revision: context.storage.revision(), since: context.now };
            }
            (Step::Connecting(attempt), PairingEvent::Connected(Err(error))) => {
                self.finish(attempt, Outcome::failed(error, false), context);
            }
            (Step::Sending(attempt), PairingEvent::Answered(outcome)) => self.finish(attempt, outcome, context),
            (step, _) => self.step = step,
        }
    }

    /// Ends a try whose code hasn't been sent.
    fn give_up(&mut self, attempt: Attempt, outcome: Outcome, context: &mut Context) {
        context.out.push(Command::Pairing(PairingCommand::Disconnect));
        self.finish(attempt, outcome, context);
    }

    fn finish(&mut self, attempt: Attempt, outcome: Outcome, context: &mut Context) {
        self.pool.learn(context.now, &attempt.pairing.code, &outcome);
        if let Some(change) = attempt.change(&outcome) {
            context.storage.change(change);
        }
        self.report(&attempt, &outcome, context.out);
        if self.is_for_a_command {
            self.step = Step::Answered(attempt, outcome);
        }
    }

    fn report(&mut self, attempt: &Attempt, outcome: &Outcome, out: &mut Outbox) {
        let session = &attempt.pairing.name;
        let problem = match outcome {
            Outcome::Paired { .. } => {
                self.attempts.count("paired");
                out.log(LogLine::new(LogLevel::Info, "paired", "paired").with("session", session));
                out.warn(Topic::Pairing, None);
                return self.clear_orphan_warning(&attempt.pairing.owner, out);
            }
            Outcome::Refused(reason) => {
                self.attempts.count("refused");
                format!("the server refused a code for {session}: {reason}")
            }
            Outcome::Failed { cause, .. } => {
                self.attempts.count("failed");
                format!("pairing {session} failed and is tried again: {cause}")
            }
        };
        if !self.is_for_a_command && !self.is_stopping {
            out.warn(Topic::Pairing, Some(problem));
        }
        if attempt.orphan_warning(outcome).is_some() {
            self.warn_of_an_orphan(&attempt.pairing, out);
        }
    }
}

/// Whether some session has this token already. Taking it from the sheet would then be no use: either it is the one
/// that this session found rejected or foreign, or two sessions would share it and evict each other.
fn is_stored(token: &Token, context: &Context) -> bool {
    let server = context.config.server.to_string();
    context.storage.state().devices_for(&server, context.config.mode).any(|device| device.token == *token)
}

fn take_token(need: &Need, token: &Token, context: &mut Context) {
    let server = context.config.server.to_string();
    let state = context.storage.state();
    if let Some(pending) = state.pending(&server, &need.owner) {
        context.out.log(LogLine::new(LogLevel::Warn, "orphan", pending.orphan_warning()));
    }
    let uuids = context.inventory.hardware_uuids();
    let device = Device::new(server, need.owner.clone(), need.name.clone(), token.clone(), &uuids);
    context.storage.change(Change::Paired(device, None));
    let line = LogLine::new(LogLevel::Info, "paired", "took its token from pairing.tokens_file");
    context.out.log(line.with("session", &need.name));
}
