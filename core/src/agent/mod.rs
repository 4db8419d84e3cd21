//! Every decision. Events go in, commands come out, and a view says how things stand.
//!
//! Nothing here touches a socket, file, clock, task or log sink. `clippy.toml` bans them in this crate.

mod advice;
pub mod command;
pub mod event;
mod gpu_log;
pub mod gpus;
pub mod lending;
mod outbox;
pub mod pairing;
pub mod probing;
mod recording;
mod reload;
pub mod requests;
mod role;
pub mod sessions;
mod shutdown;
#[cfg(test)]
mod simulation;
mod storage;
pub mod view;
mod watcher;

use std::time::Duration;

use self::command::{Command, LogLine, SessionId};
use self::event::{ConnectionEvent, Event, Now, PairingEvent};
use self::gpu_log::GpuLog;
use self::gpus::Inventory;
use self::lending::{Lending, Situation};
use self::outbox::{Outbox, Topic};
use self::pairing::{Need, Pairer};
use self::probing::{GpuRead, ProbeEvent, Prober};
use self::recording::Recording;
use self::reload::Reloads;
use self::requests::Requests;
pub use self::role::{Role, Survey};
use self::sessions::plan::{Slot, plan};
use self::sessions::{Sessions, token_news};
use self::shutdown::Shutdown;
use self::storage::Storage;
use self::watcher::Watcher;
use crate::config::{Config, LogLevel};
use crate::protocol::messages::Host;
use crate::state::{Change, Pauses, State, XidFault};
use crate::status::{BackendReport, GpuReport, Status};

/// Readings and connection events come in bursts, one for each GPU. A burst gets one review, this long after its
/// start at the latest, so that the cost grows with the number of GPUs and not with its square.
const BURST: Duration = Duration::from_millis(25);

/// What doesn't change while the agent runs.
pub struct Facts {
    pub host: Host,
    pub memory_bytes: u64,
    pub boot_id: String,
    pub pid: u32,
}

pub struct Agent {
    config: Config,
    role: Role,
    facts: Facts,
    out: Outbox,
    storage: Storage,
    inventory: Inventory,
    prober: Prober,
    gpu_log: GpuLog,
    lending: Lending,
    sessions: Sessions,
    pairer: Pairer,
    requests: Requests,
    reloads: Reloads,
    watcher: Watcher,
    recording: Recording,
    /// When the last event came.
    uptime: Duration,
    /// Set while events wait for their review.
    review_at: Option<Duration>,
    shutdown: Option<Shutdown>,
}

/// When everything is worked out again after an event.
enum Review {
    Now,
    /// Once no backend owes an answer, or else at the end of the burst.
    AfterTheReadings,
    AfterTheBurst,
    Needless,
}

impl Agent {
    /// The state and the pauses are given here, as no GPU may be offered before they are known.
    pub fn new(config: Config, role: Role, facts: Facts, state: State, pauses: Pauses, seed: u64) -> Self {
        let mut out = Outbox::default();
        let mut lending = Lending::default();
        lending.rules.paused.pauses = pauses;
        let mut inventory = Inventory::new(&config, &state, facts.memory_bytes);
        if role != Role::Run {
            lending.ask_no_rules();
            inventory.read_unwanted_gpus_too();
        }
        Self {
            prober: Prober::new(&config),
            pairer: Pairer::new(&config, role == Role::Run, seed, &mut out),
            requests: Requests::default(),
            storage: Storage::new(state),
            gpu_log: GpuLog::default(),
            sessions: Sessions::new(seed),
            reloads: Reloads::default(),
            recording: Recording::default(),
            watcher: Watcher::default(),
            uptime: Duration::ZERO,
            review_at: Some(Duration::ZERO),
            shutdown: None,
            inventory,
            lending,
            config,
            role,
            facts,
            out,
        }
    }

    /// When the next `Event::Tick` is due. It is never more than a second away.
    pub fn deadline(&self) -> Duration {
        let reading =
            if self.reads_gpus() { self.prober.deadline(&self.config) } else { self.uptime + Duration::from_secs(1) };
        self.review_deadline().map_or(reading, |review| review.min(reading))
    }

    /// The next deadline that isn't the prober's.
    fn review_deadline(&self) -> Option<Duration> {
        let shutdown = self.shutdown.map(|shutdown| self.exit_deadline(shutdown));
        let lookup = self.lending.deadline(self.uptime);
        let deadlines = [self.sessions.deadline(), self.pairer.deadline(self.uptime), lookup, self.review_at, shutdown];
        deadlines.into_iter().flatten().min()
    }

    pub fn handle(&mut self, now: Now, event: Event) -> Vec<Command> {
        let review = self.review_for(now, &event);
        self.uptime = now.uptime;
        self.take_in(now, event);
        match review {
            Review::Needless => {}
            Review::AfterTheReadings if !self.prober.awaits_answers() => self.review(now),
            Review::AfterTheReadings | Review::AfterTheBurst => {
                self.review_at.get_or_insert(now.uptime + BURST);
            }
            Review::Now => self.review(now),
        }
        self.out.take_commands()
    }

    pub fn view(&self, now: Now) -> Status {
        view::status(&view::Parts {
            now,
            config: &self.config,
            pid: self.facts.pid,
            state: self.storage.state(),
            inventory: &self.inventory,
            processes: self.prober.processes(),
            lending: &self.lending,
            sessions: &self.sessions,
            pairing_attempts: &self.pairer.attempts,
            reloads: &self.reloads,
            pool_is_exhausted: self.watcher.pool_is_exhausted(),
            recording: &self.recording,
            warnings: self.out.warnings(),
        })
    }

    /// Empty if the agent is ready. It is the view's `reasons`, without the cost of the rest.
    pub fn reasons_not_ready(&self) -> Vec<String> {
        view::reasons_not_ready(&self.sessions, &self.inventory)
    }

    /// The lines that the record's files lack to be current.
    pub fn unsaved_history(&mut self, now: Now) -> String {
        self.recording.unsaved_lines(now)
    }

    /// Whether every GPU has been read or has failed, and has been judged since.
    pub fn has_read_every_gpu(&self) -> bool {
        let is_judged = self.review_at.is_none() && self.lending.deadline(self.uptime).is_none();
        is_judged && self.inventory.started && self.prober.has_tried_every_gpu(&self.inventory)
    }

    pub fn into_survey(self, now: Now) -> Survey {
        Survey {
            status: self.view(now),
            gpus: GpuReport::all(now.uptime, &self.inventory, &self.lending),
            backends: BackendReport::all(&self.inventory, &[]),
        }
    }

    /// A review is most of an idle agent's work, so a quiet second has only one: when its readings are in.
    fn review_for(&self, now: Now, event: &Event) -> Review {
        match event {
            Event::Tick if self.review_deadline().is_some_and(|deadline| deadline <= now.uptime) => Review::Now,
            Event::Tick => Review::AfterTheReadings,
            Event::Probe(_) if self.prober.awaits_answers() => Review::AfterTheReadings,
            Event::ProcessesFound(found) if *found == self.lending.lookups.found => Review::Needless,
            Event::Probe(_) | Event::ProcessesFound(_) | Event::Connection(..) => Review::AfterTheBurst,
            _ => Review::Now,
        }
    }

    /// Passes an event to the part that it concerns.
    fn take_in(&mut self, now: Now, event: Event) {
        match event {
            Event::Tick => self.probe(now, Vec::new()),
            Event::Probe(events) => self.probe(now, events),
            Event::Connection(id, event) => self.handle_connection(now, id, event),
            Event::Pairing(event) => self.handle_pairing(now, event),
            Event::Request(id, request) => self.requests.add(now.uptime, id, request),
            Event::StateSaved(result) => self.storage.save_ended(now.uptime, result, &mut self.out),
            Event::FolderChecked(result) => {
                self.out.warn(Topic::Folder, result.err());
                self.storage.save_again();
            }
            Event::TrustReloaded(result) => self.out.warn(Topic::Trust, result.err()),
            Event::PortFilesRead { warning } => self.out.warn(Topic::Port, warning),
            Event::CodesRead(sheet) => self.pairer.codes_read(now.uptime, &self.config, sheet, &mut self.out),
            Event::TokensRead(sheet) => self.pairer.tokens_read(sheet, &mut self.out),
            Event::ConfigRead(read) => {
                if let Some(new) = self.reloads.take(&self.config, read, &mut self.out) {
                    self.run_on(now, new);
                }
            }
            Event::ConfigFileChanged(read) => {
                if let Some(new) = self.reloads.file_changed(&self.config, read, &mut self.out) {
                    self.run_on(now, new);
                }
            }
            Event::HostZoneChanged(zone) => self.config.lend.follow_host_zone(zone),
            Event::PausesRead(pauses) => self.lending.rules.paused.pauses = pauses,
            Event::PowerRead(power) => self.lending.rules.battery.power = Some(power),
            Event::CheckFinished(result) => self.lending.rules.check.finished(result),
            Event::ProcessesFound(found) => self.lending.lookups.answered(found),
            Event::KubernetesLine(line) => self.lending.rules.kubernetes.take_line(now.uptime, &line),
            Event::History(event) => self.recording.handle(event, &mut self.out),
            Event::Woke => self.woke(now),
            Event::Stop => self.begin_shutdown(now, None),
        }
    }

    /// Works everything out again from what is known now, so that no event has to say what it has changed.
    fn review(&mut self, now: Now) {
        self.review_at = None;
        if self.role == Role::Run {
            self.review_watcher(now);
        }
        self.judge_gpus(now);
        self.plan_sessions(now);
        self.advance_pairing(now);
        while self.advance_requests(now) {
            self.judge_gpus(now);
            self.plan_sessions(now);
        }
        self.pair_unasked(now);
        let (sessions, mut context) = self.sessions(now);
        sessions.tick(&mut context);
        if self.role == Role::Run {
            self.lending.rules.check.run_if_due(now.uptime, &self.config.lend, &mut self.out);
            self.recording.observe(now, &self.config, &self.inventory, &self.sessions.gpu_times, &mut self.out);
        }
        if self.role != Role::Survey {
            self.storage.advance(now.uptime, &mut self.out);
        }
        self.exit_if_finished(now);
    }

    /// `release` must work on a driver that hangs, so a command opens none without need.
    fn reads_gpus(&self) -> bool {
        self.role != Role::Command || self.requests.have_needed_gpus
    }

    fn probe(&mut self, now: Now, events: Vec<ProbeEvent>) {
        if !self.reads_gpus() {
            return;
        }
        let update = self.prober.handle(now.uptime, &self.config, &mut self.inventory, events);
        for command in update.commands {
            self.out.push(Command::Probe(command));
        }
        if !update.newly_known.is_empty() {
            self.storage.change(Change::GpusSeen(update.newly_known));
        }
        for id in update.forgotten {
            self.storage.change(Change::GpuForgotten(id));
        }
        if update.gpus_changed && self.inventory.started {
            self.gpu_log.log_changes(&self.inventory, &mut self.out);
        }
        for read in update.read {
            self.gpu_was_read(now, read);
        }
    }

    fn gpu_was_read(&mut self, now: Now, read: GpuRead) {
        for xid in read.xids.into_iter().filter(|xid| lending::needs_a_reset(*xid)) {
            let fault = XidFault { gpu: read.id.clone(), xid, boot_id: self.facts.boot_id.clone(), time: now.wall };
            self.storage.record_xid(fault);
        }
        if let Some(count) = read.uncorrected_errors {
            self.storage.record_error_count(&read.id, count, &self.facts.boot_id);
        }
        let (lending, situation, out) = self.lending(now);
        lending.gpu_was_read(&situation, &read.id, out);
    }

    /// Brings the GPUs in line with the state and the settings, and the verdicts with the GPUs.
    fn judge_gpus(&mut self, now: Now) {
        self.inventory.recall(self.storage.state());
        self.probe(now, Vec::new());
        let (lending, situation, out) = self.lending(now);
        lending.judge_all(&situation, out);
        self.inventory.let_rest(|id| self.lending.may_rest(id));
    }

    fn plan(&self) -> Vec<Slot> {
        let host_name = self.pairer.host_name(&self.config);
        plan(host_name, &self.config, &self.inventory, &self.lending, self.storage.state(), &self.sessions.token_use())
    }

    fn plan_sessions(&mut self, now: Now) {
        self.store_token_news();
        let mut slots = if self.shutdown.is_none() { self.plan() } else { Vec::new() };
        if self.role == Role::Run {
            self.pairer.set_needs(slots.iter().filter_map(need_of).collect());
            if self.out.warns_of_a_sheet() {
                slots.iter_mut().for_each(Slot::blame_the_sheet);
            }
        } else {
            for slot in &mut slots {
                role::leave_closed(slot, &self.config.server.to_string(), self.storage.state());
            }
        }
        let (sessions, mut context) = self.sessions(now);
        sessions.assign(slots, &mut context);

        if self.inventory.started {
            self.out.warn(Topic::UnlikeGpus, advice::unlike_gpus(&self.config, &self.inventory));
            self.out.warn(Topic::Selectors, advice::unmatched_selector(&self.config, &self.inventory));
        }
    }

    fn review_watcher(&mut self, now: Now) {
        self.watcher.review(&mut watcher::Context {
            now: now.uptime,
            config: &self.config,
            inventory: &self.inventory,
            sessions: &self.sessions,
            lending: &mut self.lending,
            pairer: &mut self.pairer,
            storage: &mut self.storage,
            out: &mut self.out,
        });
    }

    fn store_token_news(&mut self) {
        let server = self.config.server.to_string();
        for change in token_news::newly_welcomed(self.storage.state(), &server, &self.sessions, &self.inventory) {
            self.storage.change(change);
        }
        for token in token_news::newly_rejected(self.storage.state(), &server, &self.sessions) {
            if let Some(codes_at_hand) = self.pairer.own_codes() {
                self.storage.change(Change::Rejected { token, codes_at_hand });
            }
        }
    }

    fn handle_connection(&mut self, now: Now, id: SessionId, event: ConnectionEvent) {
        // A `hello` must not go out on verdicts that time has overtaken.
        if matches!(event, ConnectionEvent::Opened) {
            self.judge_gpus(now);
            self.plan_sessions(now);
        }
        let (sessions, mut context) = self.sessions(now);
        sessions.handle(id, event, &mut context);
    }

    fn handle_pairing(&mut self, now: Now, event: PairingEvent) {
        // Whatever the answer is, it gets its time to be saved.
        if let Some(shutdown) = &mut self.shutdown {
            shutdown.allow_time_to_save(now);
        }
        let (pairer, _, mut context) = self.pairer(now);
        pairer.handle(event, &mut context);
    }

    fn advance_pairing(&mut self, now: Now) {
        let (pairer, _, mut context) = self.pairer(now);
        pairer.advance(&mut context);
    }

    /// Says whether a request took a step.
    fn advance_requests(&mut self, now: Now) -> bool {
        if self.requests.is_empty() {
            return false;
        }
        let slots = self.plan();
        self.requests.advance(&mut requests::Context {
            now: now.uptime,
            role: self.role,
            is_stopping: self.shutdown.is_some(),
            config: &self.config,
            inventory: &self.inventory,
            prober: &self.prober,
            lending: &self.lending,
            slots: &slots,
            sessions: &self.sessions,
            pairer: &mut self.pairer,
            storage: &mut self.storage,
            out: &mut self.out,
        })
    }

    /// Pairs from the sheets and the settings. A command's code goes ahead of those.
    fn pair_unasked(&mut self, now: Now) {
        let (pairer, sessions, mut context) = self.pairer(now);
        pairer.take_listed_tokens(&mut context, |token| sessions.stop_of(token).is_some());
        // A session that has just taken a token needs no code.
        if self.sessions.reports().any(|session| session.state.needs_an_operator()) {
            self.plan_sessions(now);
        }
        let (pairer, _, mut context) = self.pairer(now);
        pairer.start_if_due(&mut context);
    }

    fn run_on(&mut self, now: Now, new: Config) {
        let on_offer = self.sessions.reports().flat_map(|session| &session.offered_gpus).cloned().collect();
        self.lending.settings_changed(&self.config, &new, on_offer);
        if new.pairing != self.config.pairing {
            self.pairer.settings_changed(now.uptime, &new, &mut self.out);
        }
        self.config = new;
        self.inventory.settings_changed();
    }

    fn woke(&mut self, now: Now) {
        let message = "the machine was suspended, so readings are dropped and sessions reconnect";
        self.out.log(LogLine::new(LogLevel::Info, "suspend", message));
        self.inventory.forget_readings();
        self.lending.forget_samples();
        self.lending.rules.check.woke();
        let (sessions, mut context) = self.sessions(now);
        sessions.woke(&mut context);
    }

    // Each of these three gives one part together with what it needs of the others.

    fn lending(&mut self, now: Now) -> (&mut Lending, Situation<'_>, &mut Outbox) {
        let situation = Situation {
            now,
            config: &self.config,
            inventory: &self.inventory,
            faults: &self.storage.state().faults,
            boot_id: &self.facts.boot_id,
        };
        (&mut self.lending, situation, &mut self.out)
    }

    fn sessions(&mut self, now: Now) -> (&mut Sessions, sessions::Context<'_>) {
        let context = sessions::Context {
            now: now.uptime,
            host: &self.facts.host,
            inventory: &self.inventory,
            lending: &self.lending,
            out: &mut self.out,
        };
        (&mut self.sessions, context)
    }

    fn pairer(&mut self, now: Now) -> (&mut Pairer, &Sessions, pairing::Context<'_>) {
        let context = pairing::Context {
            now: now.uptime,
            config: &self.config,
            inventory: &self.inventory,
            storage: &mut self.storage,
            out: &mut self.out,
        };
        (&mut self.pairer, &self.sessions, context)
    }
}

fn need_of(slot: &Slot) -> Option<Need> {
    Some(Need { owner: slot.owner.clone(), name: slot.name.clone(), accepts: slot.accepts? })
}
