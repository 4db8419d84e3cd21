//! Stands in for every driver: it carries out the real agent's commands, and gives it the events that follow.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use super::commands::Commands;
use super::disk::Disk;
use super::owner::{self, Wishes, power_read};
use super::referee::{Broken, Connection, GPUS, Referee, Ruling, gpu_bytes};
use crate::agent::command::{Command, HistoryCommand, PairingCommand, SessionId};
use crate::agent::event::{CodeSheet, ConnectionEvent, Event, HistoryEvent, Now, PairingEvent, Saved};
use crate::agent::lending::CheckFailure;
use crate::agent::probing::ProbeEvent;
use crate::agent::probing::fake_backends::FakeBackends;
use crate::agent::{Agent, Facts, Role};
use crate::config::{Config, LogLevel, Mode, OnFatal};
use crate::protocol::close::{self, Fatal};
use crate::protocol::messages::{Host, ServerMessage};
use crate::protocol::pairing_reply::Outcome;
use crate::protocol::{Code, Token};
use crate::state::{Owner, Pauses, State};
use crate::testing::{at, gpu, test_config};

pub const BACKEND: &str = "nvml";
pub const WELCOME: &str = r#"{"type":"welcome"}"#;
const WATCHER_HEARTBEAT: Duration = Duration::from_secs(2);

/// A mistake made on purpose between the agent and its drivers, to show that the rules would catch it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plant {
    HelloIsDropped,
    OpeningIsTakenForAWelcome,
    CloseIsConfirmedEarly,
    FatalCloseIsTakenAsOrdinary,
    ClockRunsFast,
    FailedPairingIsNeverReported,
    PausesAreNotReadAtStart,
    CloseIsSlow,
    BusyIsSentAsFree,
    PairingIsNotRecorded,
    DeletionGoesUnnoticed,
    SaveIsReportedEarly,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Socket {
    Opening,
    Open,
    /// It waits for the server's close frame until then.
    Closing {
        until: Duration,
    },
}

/// What a driver will do after a while.
enum Later {
    Tell(Event),
    Save(Box<State>),
    AnswerCode(Owner),
    FinishCheck,
    AskKubelet,
    /// The server notices that this connection has gone.
    Forget(SessionId),
}

pub struct World {
    pub now: Duration,
    /// The wall clock at time zero. It changes when that clock is set.
    pub epoch: Timestamp,
    pub random: fastrand::Rng,
    pub referee: Referee,
    pub wishes: Wishes,
    pub backends: FakeBackends,
    pub disk: Disk,
    pub commands: Commands,
    /// From the next restart on.
    pub role: Role,
    pub has_exited: bool,
    /// At most.
    pub disk_takes: Duration,
    pub pairing_takes: Duration,
    pub refuses_codes: bool,
    pub sockets: BTreeMap<SessionId, Socket>,
    pub config: Config,
    /// From now on the server and the owner's check always say yes.
    pub is_calm: bool,
    /// What the agent has logged since the world became calm.
    pub log: Vec<String>,
    pub watcher_is_frozen: bool,
    /// What the watcher repeats, in place of what the owner's wishes make of it.
    pub watcher_line: Option<Vec<u8>>,
    /// The last that the agent has made.
    pub watcher_request: serde_json::Value,
    pub agent: Agent,
    agent_started: Duration,
    /// By time, and then in the order added.
    later: BTreeMap<(Duration, u64), Later>,
    next_number: u64,
    plant: Option<Plant>,
}

fn facts() -> Facts {
    let host = Host { os: "linux".into(), timezone: "UTC".into() };
    Facts { host, memory_bytes: 1 << 40, boot_id: "boot".into(), pid: 1 }
}

impl World {
    pub fn new(seed: u64, mode: Mode, plant: Option<Plant>) -> Self {
        let mut config = test_config();
        config.mode = mode;
        config.on_fatal = OnFatal::Hold;
        config.telemetry.backends = vec![BACKEND.into()];
        config.kubernetes.socket = Some("simulated".into());
        config.lend.max_temperature = Some(owner::MAX_TEMPERATURE);
        config.lend.check = vec!["simulated".into()];
        config.lend.check_every = at(5.0);
        config.lend.return_after = at(2.0);
        let mut world = Self {
            now: Duration::ZERO,
            epoch: "2027-01-04T12:30:00.4Z".parse().unwrap(),
            random: fastrand::Rng::with_seed(seed),
            referee: Referee::default(),
            wishes: Wishes::default(),
            backends: FakeBackends::new(&[BACKEND]),
            disk: Disk::default(),
            commands: Commands::default(),
            role: Role::Run,
            has_exited: false,
            disk_takes: at(0.3),
            pairing_takes: at(0.2),
            refuses_codes: false,
            sockets: BTreeMap::new(),
            is_calm: false,
            log: Vec::new(),
            watcher_is_frozen: false,
            watcher_line: None,
            watcher_request: serde_json::Value::Null,
            agent: Agent::new(config.clone(), Role::Run, facts(), State::default(), Pauses::default(), seed),
            config,
            agent_started: Duration::ZERO,
            later: BTreeMap::new(),
            next_number: 0,
            plant,
        };
        for bus in 1..=GPUS {
            world.plug(bus);
        }
        world.restart();
        world
    }

    pub fn plug(&mut self, bus: u8) {
        let mut gpu = gpu(bus);
        gpu.memory_total_bytes = Some(gpu_bytes(bus));
        self.backends.plug(BACKEND, gpu);
        self.heal(bus);
    }

    pub fn heal(&mut self, bus: u8) {
        let script = self.backends.script(BACKEND, bus);
        script.fault = None;
        script.reading.power_watts = Some(bus.into());
        script.reading.temperature_celsius = Some(50.0);
        script.reading.needs_reset = Some(String::new());
        script.reading.xids.clear();
        self.end_jobs(bus);
    }

    /// As after a crash: whatever was under way is gone, and a new agent reads the disk.
    pub fn restart(&mut self) {
        let state = self.disk.load();
        self.wishes.had_xid.retain(|bus| state.faults.xids.iter().any(|fault| fault.gpu == format!("GPU-{bus}")));
        let pauses = if self.has(Plant::PausesAreNotReadAtStart) { Pauses::default() } else { self.wishes.pauses() };
        self.agent = Agent::new(self.config.clone(), self.role, facts(), state, pauses, self.random.u64(..));
        self.agent_started = self.now;
        self.backends.kill_all();
        self.sockets.clear();
        self.later.clear();
        self.commands.open.clear();
        self.referee.agent_restarted();
        self.tell_after(0.0, power_read(self.wishes.on_battery));
        self.after(at(0.7), Later::AskKubelet);
    }

    pub fn wall(&self) -> Timestamp {
        self.epoch + self.now
    }

    fn has(&self, plant: Plant) -> bool {
        self.plant == Some(plant)
    }

    fn clock_speed(&self) -> u32 {
        if self.has(Plant::ClockRunsFast) { 2 } else { 1 }
    }

    fn agents_now(&self) -> Now {
        Now { uptime: (self.now - self.agent_started) * self.clock_speed(), wall: self.wall() }
    }

    pub fn view(&self) -> crate::status::Status {
        self.agent.view(self.agents_now())
    }

    /// Whether the agent has seen what has happened to its folder, and has nothing left to save or to answer.
    pub fn agent_is_settled(&self) -> bool {
        let is_news = |later: &Later| matches!(later, Later::Tell(Event::FolderChecked(_)));
        let is_at_work = !self.agent.storage.is_saved() || !self.agent.pairer.is_idle();
        !is_at_work && self.commands.open.is_empty() && !self.later.values().any(is_news)
    }

    pub fn delete_state_file(&mut self) {
        self.disk.delete_state_file();
        if !self.has(Plant::DeletionGoesUnnoticed) {
            self.tell_after(0.3, Event::FolderChecked(Ok(())));
        }
    }

    pub fn tell(&mut self, event: Event) -> Ruling {
        let failed = self.referee.failed_at.keys();
        let tokens: BTreeMap<_, _> = failed.map(|id| (*id, self.agent.sessions.token_offered_by(*id))).collect();
        let commands = self.agent.handle(self.agents_now(), event);
        // A session that has been given another token, or no GPU, owes no backoff.
        let sessions = &self.agent.sessions;
        self.referee.failed_at.retain(|id, _| tokens[id].is_some() && tokens[id] == sessions.token_offered_by(*id));
        for command in commands {
            self.execute(command)?;
        }
        self.check_jobs()?;
        self.referee.check_offers(self.now, &self.wishes.withheld(self.wall()))
    }

    pub fn tell_after(&mut self, seconds: f64, event: Event) {
        self.after(at(seconds), Later::Tell(event));
    }

    fn after(&mut self, delay: Duration, later: Later) {
        self.next_number += 1;
        self.later.insert((self.now + delay, self.next_number), later);
    }

    pub fn wait(&mut self, span: Duration) -> Ruling {
        let end = self.now + span;
        loop {
            if self.has_exited {
                return Ok(());
            }
            let nanoseconds = self.agent.deadline().as_nanos().div_ceil(self.clock_speed().into());
            let tick = self.agent_started + Duration::from_nanos(nanoseconds as u64);
            let later = self.later.keys().next().map(|(time, _)| *time);
            let probe = self.backends.next_event_time();
            let closing = self.sockets.iter().filter_map(|(id, socket)| match socket {
                Socket::Closing { until } => Some((*until, *id)),
                _ => None,
            });
            let close = closing.min();
            let next = [later, probe, close.map(|(time, _)| time)].into_iter().flatten().fold(tick, Duration::min);
            if next > end {
                self.now = end;
                return Ok(());
            }
            self.now = self.now.max(next);

            if let Some((_, id)) = close.filter(|(time, _)| *time == next) {
                self.closed(id, close::ABNORMAL)?;
            } else if later == Some(next) {
                let (_, later) = self.later.pop_first().unwrap();
                self.carry_out(later)?;
            } else if probe == Some(next) {
                self.pass_on_backend_events()?;
            } else {
                self.tell(Event::Tick)?;
            }
        }
    }

    fn pass_on_backend_events(&mut self) -> Ruling {
        let events = self.backends.events_due(self.now);
        for event in &events {
            if let ProbeEvent::Line { line, .. } = event {
                self.overhear_jobs(line);
            }
            // A driver tells an XID once.
            if let ProbeEvent::Line { line, .. } = event
                && let Some(bus) = self.wishes.overhear(line)
            {
                self.backends.script(BACKEND, bus).reading.xids.clear();
            }
        }
        self.tell(Event::Probe(events))
    }

    fn execute(&mut self, command: Command) -> Ruling {
        match command {
            Command::Probe(command) => self.backends.execute(self.now, command),
            Command::Connect(id) => return self.connect(id),
            Command::Send(id, message) => return self.send(id, &message.0),
            Command::Close(id, _) => self.close(id),
            Command::Pairing(command) => return self.pair(command),
            Command::SaveState { state, .. } => {
                let delay = self.disk_takes.mul_f64(self.random.f64());
                self.after(delay, Later::Save(state));
            }
            Command::Warn(id, warning) => self.commands.warnings.push((id, warning)),
            Command::Reply(id, reply) => return self.take_reply(id, reply),
            Command::LookUpProcesses(question) => self.look_up(question),
            Command::History(HistoryCommand::Save(_)) => {
                self.after(at(0.5), Later::Tell(Event::History(HistoryEvent::Saved(Ok(())))));
            }
            Command::History(HistoryCommand::Open(_)) => {}
            Command::TellWatcher(line) => self.watcher_request = serde_json::from_str(&line).unwrap(),
            Command::RunCheck(_) => self.after(at(0.5), Later::FinishCheck),
            Command::Exit(_) => {
                assert!(self.is_calm, "nothing asked the agent to exit");
                self.has_exited = true;
            }
            Command::Log(line) if self.is_calm && line.level != LogLevel::Debug => self.log.push(line.message),
            Command::WatchSheets { .. } | Command::Log(_) | Command::SetLogLevel(_) => {}
        }
        Ok(())
    }

    fn carry_out(&mut self, later: Later) -> Ruling {
        let event = match later {
            Later::Tell(event) => event,
            Later::Forget(id) => {
                self.referee.connections.remove(&id);
                return Ok(());
            }
            Later::Save(state) => Event::StateSaved(self.save(*state)),
            Later::AnswerCode(owner) => Event::Pairing(PairingEvent::Answered(self.judge_code(owner))),
            Later::FinishCheck => {
                self.wishes.check_failed = !self.is_calm && self.random.u8(..50) == 0;
                Event::CheckFinished(if self.wishes.check_failed {
                    Err(CheckFailure::SaidNo("not now".into()))
                } else {
                    Ok(())
                })
            }
            Later::AskKubelet => {
                self.after(WATCHER_HEARTBEAT, Later::AskKubelet);
                if self.watcher_is_frozen {
                    return Ok(());
                }
                Event::KubernetesLine(self.watcher_line.clone().unwrap_or_else(|| self.wishes.kubernetes_line()))
            }
        };
        self.tell(event)
    }

    fn save(&mut self, mut state: State) -> Result<Saved, String> {
        if self.has(Plant::PairingIsNotRecorded) {
            state.pending.clear();
        }
        if self.has(Plant::SaveIsReportedEarly) && self.commands.touch_a_token() && state.pending.is_empty() {
            return Ok(Saved::default());
        }
        let saved = self.disk.save(state)?;
        if !saved.restored.is_empty() {
            self.referee.count("restored token");
        }
        Ok(saved)
    }

    fn pair(&mut self, command: PairingCommand) -> Ruling {
        match command {
            PairingCommand::Connect if self.is_calm || self.random.u8(..4) > 0 => {
                self.tell_after(0.1, Event::Pairing(PairingEvent::Connected(Ok(()))));
            }
            PairingCommand::Connect if self.has(Plant::FailedPairingIsNeverReported) => {}
            PairingCommand::Connect => {
                self.tell_after(0.1, Event::Pairing(PairingEvent::Connected(Err("down".into()))))
            }
            PairingCommand::Send { code, .. } => {
                let stored = self.disk.load().pending.into_iter().find(|pairing| pairing.code == code);
                let owner = stored.ok_or(Broken::CodeSentBeforeStored)?.owner;
                self.referee.count("code");
                self.after(self.pairing_takes, Later::AnswerCode(owner));
            }
            PairingCommand::Disconnect => {}
        }
        Ok(())
    }

    fn judge_code(&mut self, owner: Owner) -> Outcome {
        if self.refuses_codes {
            return Outcome::Refused("expired".into());
        }
        match if self.is_calm { 9 } else { self.random.u8(..10) } {
            0 => Outcome::Refused("expired".into()),
            1 => Outcome::failed("no reply", true),
            _ => {
                let token = self.new_token();
                self.disk.owed.insert(owner, token.clone());
                Outcome::Paired { token, worker_id: None }
            }
        }
    }

    pub fn new_token(&mut self) -> Token {
        Token::parse(&self.random.u64(..).to_string()).unwrap()
    }

    pub fn bring_new_codes(&mut self) -> Ruling {
        let own: Vec<Code> = (0..GPUS).map(|_| self.random.u64(..).to_string().parse().unwrap()).collect();
        self.tell(Event::CodesRead(Ok(CodeSheet { own, ..CodeSheet::default() })))
    }

    fn connect(&mut self, id: SessionId) -> Ruling {
        let earlier = self.sockets.insert(id, Socket::Opening);
        assert!(earlier.is_none(), "a session has one socket");
        self.referee.dialled(self.now, id)
    }

    fn send(&mut self, id: SessionId, text: &str) -> Ruling {
        if self.has(Plant::HelloIsDropped) && text.contains("hello") {
            return Ok(());
        }
        let text = if self.has(Plant::BusyIsSentAsFree) { &text.replace(":true", ":false") } else { text };
        self.referee.received(self.now, id, text, &self.wishes.withheld(self.wall()))
    }

    fn close(&mut self, id: SessionId) {
        if self.sockets.get(&id) != Some(&Socket::Open) {
            self.sockets.remove(&id);
            return self.tell_after(0.0, Event::Connection(id, ConnectionEvent::Cancelled));
        }
        if self.has(Plant::CloseIsConfirmedEarly) {
            // The server still has the connection, under a number that the agent doesn't use.
            self.next_number += 1;
            let lingering = SessionId(u64::MAX - self.next_number);
            let mut connection = self.referee.connections.remove(&id).unwrap();
            connection.gpus.clear();
            self.referee.connections.insert(lingering, connection);
            self.after(at(1.0), Later::Forget(lingering));
            self.sockets.remove(&id);
            return self.tell_after(0.0, Event::Connection(id, ConnectionEvent::Cancelled));
        }
        let patience = if self.has(Plant::CloseIsSlow) { 4.0 } else { 1.0 };
        self.sockets.insert(id, Socket::Closing { until: self.now + at(patience) });
    }

    pub fn open(&mut self, id: SessionId) -> Ruling {
        self.sockets.insert(id, Socket::Open);
        self.referee.connections.insert(id, Connection::default());
        self.tell(Event::Connection(id, ConnectionEvent::Opened))?;
        if self.has(Plant::OpeningIsTakenForAWelcome) {
            self.tell(Event::Connection(id, ConnectionEvent::Received(ServerMessage::parse(WELCOME))))?;
        }
        Ok(())
    }

    pub fn refuse(&mut self, id: SessionId) -> Ruling {
        self.sockets.remove(&id);
        self.referee.failed_at.insert(id, self.now);
        let retry_after = if self.random.u8(..20) == 0 { Some(at(120.0)) } else { None };
        self.tell(Event::Connection(id, ConnectionEvent::Failed { cause: "refused".into(), retry_after }))
    }

    pub fn deliver(&mut self, id: SessionId, text: &str) -> Ruling {
        if text == WELCOME {
            self.referee.welcome(id);
        }
        self.tell(Event::Connection(id, ConnectionEvent::Received(ServerMessage::parse(text))))
    }

    pub fn closed(&mut self, id: SessionId, mut code: u16) -> Ruling {
        if Fatal::from_close_code(code).is_some() {
            self.referee.stop_token_of(id);
        }
        self.referee.connections.remove(&id);
        if self.sockets.remove(&id) == Some(Socket::Open) {
            self.referee.failed_at.insert(id, self.now);
        }
        if self.has(Plant::FatalCloseIsTakenAsOrdinary) {
            code = close::ABNORMAL;
        }
        self.tell(Event::Connection(id, ConnectionEvent::Closed(code)))
    }
}
