//! The loop: it gives the agent each event, and hands the agent's commands to the drivers. It decides nothing, and
//! nothing on its thread may block.

pub mod announcement;
pub mod control;
mod drivers;
mod http;
mod inbox;
pub mod once;
mod outside;
pub mod port;
mod replies;
mod startup;
mod systemd;
mod threads;

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use tokio::net::{TcpListener, UnixListener};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::{JoinHandle, spawn_local};

pub use self::inbox::Inbox;
use self::inbox::Input;
use self::outside::{Network, Outside};
use self::startup::Startup;
use self::systemd::Systemd;
use self::threads::config::ConfigReader;
use self::threads::disk::Disk;
use self::threads::folder::FolderWatcher;
use self::threads::history::HistoryThread;
use self::threads::processes::ProcessLookups;
use self::threads::sheets::SheetWatcher;
use crate::config_loader::Inputs;
use crate::observe::logs;
use crate::os::clock::{Clock, SuspendWatch, wall_time};
use crate::os::files::Stamp;
use crate::os::process::{Alarm, Backends};
use crate::state_folder::StateWriter;
use meris_core::agent::event::{Event, Now};
use meris_core::agent::{Agent, Role};
use meris_core::config::{Config, LogLevel};
use meris_core::protocol::close::Fatal;

/// Free memory is handed back often while the agent starts, and then this often.
const TIDY_INTERVAL: Duration = Duration::from_secs(60);
const TIDY_AFTER_REPORT: Duration = Duration::from_millis(500);
/// A disk that hangs must not hold up the exit.
const LAST_LOOK_PATIENCE: Duration = Duration::from_millis(200);

pub struct Daemon {
    /// Where the HTTP routes are served, unless that is off.
    pub listen: Option<SocketAddr>,
    agent: Agent,
    clock: Clock,
    alarm: Alarm,
    inbox: Inbox,
    inputs: mpsc::Receiver<Input>,
    outside: Outside,
    folder: Option<FolderWatcher>,
    local_server: Option<JoinHandle<()>>,
    reload: Option<(Signal, ConfigReader)>,
    systemd: Option<Systemd>,
    suspend_watch: SuspendWatch,
    next_tidy: Duration,
}

impl Daemon {
    pub async fn start(config: Config) -> anyhow::Result<Self> {
        crate::os::host::allow_many_sockets();
        let startup = Startup::run(&config).await?;
        let (inbox, inputs) = Inbox::new();
        let listen = startup.metrics_listener.as_ref().map(TcpListener::local_addr).transpose()?;
        let pauses = startup.folder.pauses.pauses();

        let writer = StateWriter::new(startup.folder.folder.clone(), &startup.state);
        let disk = Disk::start(writer, None, inbox.clone())?;
        let history = HistoryThread::start(startup.folder.folder.clone(), inbox.clone())?;
        let folder = FolderWatcher::start(startup.folder, inbox.clone())?;
        let sheets = SheetWatcher::start(config.name.clone(), config.server.clone(), startup.ca_file, inbox.clone())?;
        threads::power::start(config.telemetry.sysfs_root.clone(), startup.power, inbox.clone())?;
        let mut outside = Outside::new(Backends::new(&config.telemetry)?, &inbox);
        outside.network = Some(Network::new(startup.connector, &inbox));
        outside.disk = Some(disk);
        outside.history = Some(history);
        outside.sheets = Some(sheets);
        outside.processes = Some(ProcessLookups::start(config.telemetry.proc_root.clone(), inbox.clone())?);

        if let Some(listener) = startup.metrics_listener {
            port::start(listener, startup.port_files, inbox.clone())?;
        }
        if let Some(listener) = startup.kubernetes_listener {
            let request = outside.kubernetes_request.subscribe();
            spawn_local(drivers::kubernetes::serve(UnixListener::from_std(listener)?, request, inbox.clone()));
        }
        if let Some(listener) = startup.local_listener {
            inbox.send(Input::LocalSocket(listener)).await;
        }
        inbox.send(Event::PowerRead(startup.power)).await;
        log_start(&config, listen);

        let agent = Agent::new(config, Role::Run, startup.facts, startup.state, pauses, fastrand::u64(..));
        Ok(Self { listen, folder: Some(folder), ..Self::new(agent, outside, inbox, inputs)? })
    }

    fn new(agent: Agent, outside: Outside, inbox: Inbox, inputs: mpsc::Receiver<Input>) -> anyhow::Result<Self> {
        Ok(Self {
            listen: None,
            agent,
            clock: Clock::start(),
            alarm: Alarm::new()?,
            inbox,
            inputs,
            outside,
            folder: None,
            local_server: None,
            reload: None,
            systemd: None,
            suspend_watch: SuspendWatch::start(),
            next_tidy: Duration::from_secs(1),
        })
    }

    /// Reads the configuration from `inputs` again at each `hangup`, and once its file differs from `file_stamp`.
    pub fn reload_on(&mut self, hangup: Signal, inputs: Inputs, file_stamp: Stamp) -> anyhow::Result<()> {
        self.reload = Some((hangup, ConfigReader::start(inputs, file_stamp, self.inbox.clone())?));
        Ok(())
    }

    /// For asking the agent how it stands, from within this process.
    pub fn inbox(&self) -> Inbox {
        self.inbox.clone()
    }

    /// Says that the agent is ready, and feeds the watchdog from now on.
    pub fn notify_systemd(&mut self) {
        self.systemd = Systemd::connect().unwrap_or_else(|error| {
            let message = format!("cannot reach systemd's NOTIFY_SOCKET: {error}; use Type=exec in the unit");
            logs::write(LogLevel::Warn, "systemd", &message, &[]);
            None
        });
    }

    /// Works until `stop`, or until the server has stopped every session, and then gives the last one's reason.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> Option<Fatal> {
        let mut stop = pin!(stop);
        let mut is_stopping = false;
        loop {
            tokio::select! {
                () = &mut stop, if !is_stopping => {
                    is_stopping = true;
                    self.give(Event::Stop);
                }
                () = self.take_a_turn() => {}
            }
            if let Some(cause) = self.outside.exit {
                tokio::join!(self.outside.replies.deliver(), save_the_pauses(self.folder.as_ref()));
                return cause;
            }
        }
    }

    /// Waits for the next thing to happen, and acts on it. Cancelling it loses nothing.
    async fn take_a_turn(&mut self) {
        let wait = self.deadline().saturating_sub(self.clock.now());
        tokio::select! {
            () = request_reloads(&mut self.reload) => {}
            Some(input) = self.inputs.recv() => self.take_inputs(input),
            events = self.outside.backends.next_events() => self.give(Event::Probe(events)),
            () = self.alarm.sleep(wait) => {}
        }
        self.do_what_is_due();
    }

    fn now(&self) -> Now {
        Now { uptime: self.clock.now(), wall: wall_time() }
    }

    fn deadline(&self) -> Duration {
        let watchdog = self.systemd.as_ref().and_then(Systemd::deadline);
        self.agent.deadline().min(watchdog.unwrap_or(Duration::MAX))
    }

    fn give(&mut self, event: Event) {
        for command in self.agent.handle(self.now(), event) {
            self.outside.execute(command);
        }
    }

    /// Takes what else is waiting too, though not for ever, so that a flood delays no deadline.
    fn take_inputs(&mut self, first: Input) {
        self.take_input(first);
        for _ in 0..inbox::CAPACITY {
            let Ok(input) = self.inputs.try_recv() else { return };
            self.take_input(input);
        }
    }

    fn take_input(&mut self, input: Input) {
        // A reply is dropped where its client has left.
        match input {
            Input::Event(event) => self.give(event),
            Input::Trust(trust) => {
                self.outside.network().connector.set_trust(trust);
                self.give(Event::TrustReloaded(Ok(())));
            }
            Input::LocalSocket(listener) => self.serve_locally(listener),
            Input::AskView(reply) => {
                let _ = reply.send(self.agent.view(self.now()));
                // A report takes more memory than all else together, and only for a moment.
                self.next_tidy = self.next_tidy.min(self.clock.now() + TIDY_AFTER_REPORT);
            }
            Input::AskReadiness(reply) => {
                let _ = reply.send(self.agent.reasons_not_ready());
            }
            Input::AskUnsavedHistory(reply) => {
                let _ = reply.send(self.agent.unsaved_history(self.now()));
            }
            Input::Request(request, asker) => {
                if let Some(id) = self.outside.replies.open(asker) {
                    self.give(Event::Request(id, request));
                }
            }
        }
    }

    fn serve_locally(&mut self, listener: std::os::unix::net::UnixListener) {
        if let Some(earlier) = &self.local_server {
            earlier.abort();
        }
        if let (Ok(listener), Some(folder)) = (UnixListener::from_std(listener), &self.folder) {
            self.local_server = Some(spawn_local(control::serve(listener, self.inbox.clone(), folder.clone())));
        }
    }

    fn do_what_is_due(&mut self) {
        if self.suspend_watch.has_slept() {
            self.give(Event::Woke);
        }
        let now = self.clock.now();
        if now >= self.agent.deadline() {
            self.give(Event::Tick);
            logs::tick(now);
        }
        if let Some(systemd) = &mut self.systemd {
            systemd.ping_if_due(now);
        }
        if now >= self.next_tidy {
            if let Some(network) = &mut self.outside.network {
                network.connections.forget_ended();
            }
            crate::os::ffi::return_free_memory();
            self.next_tidy = now + TIDY_INTERVAL.min(now);
        }
    }
}

/// Never ends.
async fn request_reloads(reload: &mut Option<(Signal, ConfigReader)>) {
    if let Some((hangup, reader)) = reload {
        while hangup.recv().await.is_some() {
            reader.request();
        }
    }
    std::future::pending().await
}

fn log_start(config: &Config, listen: Option<SocketAddr>) {
    let fields = [
        ("version", meris_core::VERSION.to_owned()),
        ("mode", config.mode.name().to_owned()),
        ("server", config.server.to_string()),
        ("metrics", listen.map_or("off".into(), |address| address.to_string())),
    ];
    logs::write(LogLevel::Info, "started", "started", &fields);
}

/// Ends on SIGTERM or SIGINT, counting from this call.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

/// The folder may have been deleted, or the disk mended, since the last look.
async fn save_the_pauses(folder: Option<&FolderWatcher>) {
    if let Some(folder) = folder {
        let _ = tokio::time::timeout(LAST_LOOK_PATIENCE, folder.ask(threads::folder::Task::Look)).await;
    }
}
