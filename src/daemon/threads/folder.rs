//! Watches the state folder for what commands write, and puts back what has been deleted.

use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use tokio::sync::oneshot;

use crate::daemon::inbox::{Inbox, Input};
use crate::observe::logs;
use crate::os::clock::wall_time;
use crate::os::files::Stamp;
use crate::state_folder::{Folder, RunLock, RunningAgent, StateError, local_socket, pauses};
use meris_core::agent::event::Event;
use meris_core::config::LogLevel;
use meris_core::state::Pauses;

/// How often the folder is polled for changes that no command announces, such as the end of a `pause --` command.
const INTERVAL: Duration = Duration::from_secs(1);
/// As many as there can be HTTP clients.
const MAX_WAITING_REQUESTS: usize = 64;
const PAUSES_RESTORED: &str = "the pauses had disappeared from the state folder, and were saved again, except those of \
                               running commands; to end a pause, run `meris-agent unpause`";

/// The folder as it was last seen.
pub struct Watched {
    pub folder: Folder,
    pub lock: RunLock,
    pub note: RunningAgent,
    pub boot_id: String,
    pub stamps: [Stamp; 2],
    pub pauses: Pauses,
    pub repair: Result<(), String>,
}

pub struct FolderWatcher(SyncSender<oneshot::Sender<()>>);

impl FolderWatcher {
    pub fn start(watched: Watched, inbox: Inbox) -> anyhow::Result<Self> {
        let (requests, requested) = sync_channel(MAX_WAITING_REQUESTS);
        super::spawn("folder", move || watched.watch(&requested, &inbox))?;
        Ok(Self(requests))
    }

    /// Looks now. `reply` comes back to the loop as `Input::Refreshed`.
    pub fn refresh(&self, reply: oneshot::Sender<()>) {
        let _ = self.0.try_send(reply);
    }
}

impl Watched {
    fn watch(mut self, requested: &Receiver<oneshot::Sender<()>>, inbox: &Inbox) {
        loop {
            let reply = match requested.recv_timeout(INTERVAL) {
                Ok(reply) => Some(reply),
                Err(RecvTimeoutError::Timeout) => None,
                Err(RecvTimeoutError::Disconnected) => return,
            };
            self.look_at_pauses(inbox);
            if let Some(reply) = reply {
                inbox.send_from_thread(Input::Refreshed(reply));
            }
            self.look_at_own_files(inbox);
            self.look_at_state(inbox);
        }
    }

    fn look_at_pauses(&mut self, inbox: &Inbox) {
        // `unpause` never removes the folder, so this is a loss and not the owner's wish.
        if !self.pauses.list.is_empty() && !pauses::exists(&self.folder) {
            if self.restore_pauses().is_err() {
                // The pauses in memory go on, and `look_at_own_files` tells of the trouble.
                return;
            }
            logs::write(LogLevel::Warn, "pauses restored", PAUSES_RESTORED, &[]);
        }
        let pauses = pauses::read(&self.folder, wall_time(), &self.boot_id);
        if pauses != self.pauses {
            self.pauses = pauses.clone();
            inbox.send_from_thread(Event::PausesRead(pauses));
        }
    }

    fn restore_pauses(&self) -> Result<(), StateError> {
        // A command's pause lasts while its lock is held, and that lock went with the folder.
        for pause in self.pauses.list.iter().filter(|pause| pause.command.is_none()) {
            pauses::add(&self.folder, pause)?.sync()?;
        }
        Ok(())
    }

    fn look_at_state(&mut self, inbox: &Inbox) {
        let stamps = self.folder.stamps();
        if stamps != self.stamps {
            self.stamps = stamps;
            inbox.send_from_thread(Event::StateFileChanged);
        }
    }

    fn look_at_own_files(&mut self, inbox: &Inbox) {
        let repair = self.restore_own_files(inbox).map_err(|error| error.to_string());
        if repair != self.repair {
            self.repair = repair.clone();
            inbox.send_from_thread(Event::FolderChecked(repair));
        }
    }

    fn restore_own_files(&mut self, inbox: &Inbox) -> Result<(), StateError> {
        self.lock.restore(&self.note)?;
        if !local_socket::exists(&self.folder) {
            inbox.send_from_thread(Input::LocalSocket(local_socket::bind(&self.folder)?));
        }
        if !pauses::exists(&self.folder) {
            pauses::prepare(&self.folder)?;
        }
        Ok(())
    }
}
