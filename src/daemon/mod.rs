//! The running agent: wires the parts, and keeps its sessions in line with the cards and tokens that exist.

mod card_log;
pub mod exchange;
mod keeper;
mod link;
mod pairer;
mod reconciler;
mod sampler;

use std::net::SocketAddr;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Context;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::Notify;
use tokio::task::{JoinSet, spawn_local};

use self::keeper::Keeper;
use self::link::Shared;
use self::pairer::Pairer;
use self::reconciler::Reconciler;
use self::sampler::Sampler;
use crate::clock::{Clock, next_second, time_suspended};
use crate::net::{Connector, listener};
use crate::observe::snapshot::Snapshot;
use crate::observe::{http, logs, systemd};
use crate::protocol::close::Fatal;
use crate::settings::{Config, OnFatal};
use crate::store::{Folder, RunLock, RunningAgent};

const SHUTDOWN_DEADLINE: Duration = Duration::from_millis(1500);
/// Shorter gaps between the two clocks come from reading them one after the other.
const SHORTEST_SUSPEND: Duration = Duration::from_secs(1);
/// Free memory is handed back often while the agent starts, and then this often.
const TRIM_INTERVAL: Duration = Duration::from_secs(60);

pub struct Agent {
    pub listen: SocketAddr,
    on_fatal: OnFatal,
    shared: Rc<Shared>,
    keeper: Keeper,
    pairer: Pairer,
    reconciler: Reconciler,
    /// The sampler and the HTTP server.
    tasks: JoinSet<()>,
    _lock: RunLock,
}

impl Agent {
    pub async fn start(config: &Config) -> anyhow::Result<Self> {
        let clock = Clock::start();
        let folder = Folder::prepare(&config.state_dir)?;
        let lock =
            RunLock::take(&folder).context("only one `run` can use a state folder, as two would evict each other")?;
        let keeper = Keeper::open(folder.clone())?;
        let address = config.metrics.listen.context("this version needs an address in metrics.listen")?;
        let listener = listener::bind(address)
            .map_err(|error| anyhow::anyhow!("cannot listen on {address}: {error}; change metrics.listen"))?;
        let listen = listener.local_addr()?;
        let running =
            RunningAgent { pid: std::process::id(), server: config.server.to_string(), mode: config.mode, listen };
        lock.announce(&folder, &running)?;
        crate::host::allow_many_sockets();
        crate::ffi::share_one_heap();

        // The back ends are set going first, to load their libraries while we load the system's roots.
        let mut sampler = Sampler::new(config, keeper.state(), clock)?;
        sampler.step().await;
        tokio::task::yield_now().await;
        let connector = Connector::new(config)?;
        let snapshot = Rc::new(Snapshot::new(config, clock, sampler.inventory.clone()));
        let shared = Rc::new(Shared {
            snapshot,
            connector,
            host: crate::host::describe(),
            wake: Notify::new(),
            stops: Default::default(),
        });
        let mut tasks = JoinSet::new();
        tasks.spawn_local(sample(sampler, shared.clone()));
        tasks.spawn_local(http::serve(listener, shared.snapshot.clone()));
        spawn_local(systemd::keep_informed(clock));
        let (version, mode) = (crate::VERSION, config.mode.name());
        tracing::info!(version, mode, server = running.server, metrics = %listen, "started");

        let (pairer, reconciler) =
            (Pairer::new(config, folder, shared.clone()), Reconciler::new(config, shared.clone()));
        Ok(Self { listen, on_fatal: config.on_fatal, shared, keeper, pairer, reconciler, tasks, _lock: lock })
    }

    pub fn snapshot(&self) -> Rc<Snapshot> {
        self.shared.snapshot.clone()
    }

    /// Works until `stop`, or until the server has stopped every session, and then gives the last one's reason.
    pub async fn run(mut self, stop: impl Future<Output = ()>) -> Option<Fatal> {
        let fatal = tokio::select! {
            fatal = self.work() => Some(fatal),
            () = stop => None,
        };
        self.tasks.abort_all();
        let Self { keeper, pairer, reconciler, shared, tasks, .. } = &mut self;
        let store = async {
            pairer.finish(keeper).await;
            keeper.sync(&shared.snapshot).await;
        };
        let farewell = async { tokio::join!(reconciler.close_all(), store, tasks.shutdown()) };
        let _ = tokio::time::timeout(SHUTDOWN_DEADLINE, farewell).await;
        for name in keeper.unsaved_tokens() {
            tracing::error!(
                "the token of {name:?} could not be saved and is lost; remove that device in the dashboard, and pair again"
            );
        }
        fatal
    }

    async fn work(&mut self) -> Fatal {
        let snapshot = self.snapshot();
        let (mut suspended, mut next_trim) = (time_suspended(), Duration::from_secs(1));
        loop {
            logs::tick(snapshot.clock.now());
            if std::mem::replace(&mut suspended, time_suspended()) + SHORTEST_SUSPEND < suspended {
                tracing::info!("the machine was suspended, so readings are dropped and sessions reconnect");
                self.reconciler.resume();
            }
            self.keeper.sync(&snapshot).await;
            self.pairer.restock().await;
            self.reconciler.reconcile(&mut self.keeper, &self.pairer);
            let is_pairing = self.pairer.advance(&mut self.keeper, self.reconciler.needs());
            if let Some(fatal) = self.reconciler.all_stopped().filter(|_| self.on_fatal == OnFatal::Exit && !is_pairing)
            {
                return fatal;
            }
            if self.keeper.has_untried_changes() {
                continue;
            }
            let now = snapshot.clock.now();
            if now >= next_trim {
                crate::ffi::return_free_memory();
                next_trim = now + TRIM_INTERVAL.min(now);
            }
            tokio::select! {
                () = snapshot.clock.sleep_until(Some(self.pairer.pause_end()).filter(|end| *end > now)) => {}
                () = self.shared.wake.notified() => {}
                () = self.pairer.finish(&mut self.keeper), if self.pairer.is_sending() => {}
            }
        }
    }
}

/// Also wakes the agent's loop, each second and on news, which saves that loop a timer of its own.
async fn sample(mut sampler: Sampler, shared: Rc<Shared>) {
    let (mut log, mut revision, mut next_wake) = (card_log::CardLog::default(), 0, Duration::ZERO);
    loop {
        sampler.step().await;
        let (inventory, now) = (sampler.inventory.borrow(), shared.snapshot.clock.now());
        let has_news = inventory.started && std::mem::replace(&mut revision, inventory.revision) != revision;
        if has_news {
            log.changes(&inventory);
        }
        if has_news || now >= next_wake {
            next_wake = next_second(now);
            shared.wake.notify_one();
        }
    }
}

/// Ends on SIGTERM or SIGINT, counting from this call.
pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
