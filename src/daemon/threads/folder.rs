//! Reads the pauses whenever the state folder changes, and puts back what has been deleted from it.

use std::io;
use std::os::fd::OwnedFd;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use tokio::net::unix::pipe;
use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio::time::timeout;

use crate::daemon::control::Unstored;
use crate::daemon::inbox::{Inbox, Input};
use crate::observe::logs;
use crate::os::clock::wall_time;
use crate::state_folder::pauses::{self, KeptPauses};
use crate::state_folder::{Folder, RunLock, StateError, local_socket};
use meris_core::agent::event::Event;
use meris_core::config::LogLevel;
use meris_core::state::{Pause, Pauses, Unpause};

/// A change is looked at once the folder has been quiet this long, so that `rm -r` is seen whole, as a lost folder,
/// and not as one ended pause after the other. Commands don't wait for this: they ask.
const QUIET: Duration = Duration::from_millis(300);
/// For what no event announces: the end of a paused command, and a disk that works again.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);
/// As many as the socket has clients.
const MAX_WAITING_TASKS: usize = 64;
const PAUSES_LOST: &str = "the pauses had disappeared from the state folder, and are saved again; to end a pause, run \
                           `meris-agent unpause`";

/// Each is answered after a look at the folder, whose news is then ahead in the loop's queue.
pub enum Task {
    Look(oneshot::Sender<()>),
    /// With a pidfd, if it is a command's pause.
    Hold(Box<Pause>, Option<OwnedFd>, oneshot::Sender<Result<(), String>>),
    End(Unpause, oneshot::Sender<Unstored>),
}

/// The folder as the agent found it at its start.
pub struct Claimed {
    pub folder: Folder,
    pub lock: RunLock,
    pub pauses: KeptPauses,
}

#[derive(Clone)]
pub struct FolderWatcher(SyncSender<Task>);

impl FolderWatcher {
    pub fn start(claimed: Claimed, inbox: Inbox) -> anyhow::Result<Self> {
        let (tasks, queue) = sync_channel(MAX_WAITING_TASKS);
        let watcher = Self(tasks);
        let inotify = watcher.listen_for_changes().inspect_err(warn_of_polling).ok();
        let told_pauses = claimed.pauses.pauses();
        let watched = Watched { claimed, inotify, is_watching: false, told_pauses, needs_repair: false, inbox };
        super::spawn("folder", move || watched.watch(&queue))?;
        Ok(watcher)
    }

    /// `None` if too many wait already.
    pub async fn ask<T>(&self, task: impl FnOnce(oneshot::Sender<T>) -> Task) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.0.try_send(task(reply)).ok()?;
        answer.await.ok()
    }

    /// The events are read on the loop's thread, as that never blocks. Adding a watch can, so the thread does that.
    fn listen_for_changes(&self) -> io::Result<OwnedFd> {
        let inotify = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC)?;
        let events = pipe::Receiver::from_owned_fd_unchecked(inotify.try_clone()?)?;
        spawn_local(self.clone().look_after_changes(events));
        Ok(inotify)
    }

    async fn look_after_changes(self, events: pipe::Receiver) {
        while discard_events(&events).await.is_ok() {
            while let Ok(Ok(())) = timeout(QUIET, discard_events(&events)).await {}
            self.ask(Task::Look).await;
        }
    }
}

/// Waits for some. What they say doesn't matter, as each look is at everything.
async fn discard_events(events: &pipe::Receiver) -> io::Result<()> {
    loop {
        events.readable().await?;
        match events.try_read(&mut [0; 4096]) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            read => {
                // A flood of events must not keep the loop from its turn.
                tokio::task::yield_now().await;
                return read.map(|_| ());
            }
        }
    }
}

/// A user has 128 inotify instances by default, and a busy node's containers can take them all.
fn warn_of_polling(error: &io::Error) {
    let message = format!(
        "cannot use inotify: {error}; the state folder is read every second; raise fs.inotify.max_user_instances"
    );
    logs::write(LogLevel::Warn, "inotify", &message, &[]);
}

struct Watched {
    claimed: Claimed,
    inotify: Option<OwnedFd>,
    is_watching: bool,
    told_pauses: Pauses,
    needs_repair: bool,
    inbox: Inbox,
}

impl Watched {
    fn watch(mut self, queue: &Receiver<Task>) {
        self.look();
        loop {
            let needs_checks = self.is_in_trouble() || self.claimed.pauses.has_a_command();
            let task = queue.recv_timeout(if needs_checks { CHECK_INTERVAL } else { Duration::MAX });
            // Once the agent has ended, the folder may be deleted for good.
            if self.inbox.is_closed() {
                return;
            }
            match task {
                Ok(task) => self.carry_out(task),
                Err(RecvTimeoutError::Disconnected) => return,
                Err(_) if self.is_in_trouble() || self.claimed.pauses.any_command_has_ended() => self.look(),
                Err(_) => {}
            }
        }
    }

    fn is_in_trouble(&self) -> bool {
        !self.is_watching || self.needs_repair || self.told_pauses.unreadable.is_some()
    }

    fn carry_out(&mut self, task: Task) {
        // A reply is dropped where its client has left.
        match task {
            Task::Look(reply) => {
                self.look();
                let _ = reply.send(());
            }
            Task::Hold(pause, process, reply) => {
                let held = self.claimed.pauses.hold(*pause, process);
                self.tell_pauses();
                self.note_unstored_pauses();
                let _ = reply.send(held.map_err(|error| error.to_string()));
                self.look();
            }
            Task::End(request, reply) => {
                let changed = self.claimed.pauses.end_unstored(&request);
                self.tell_pauses();
                self.note_unstored_pauses();
                let _ = reply.send(Unstored { changed, remaining: self.claimed.pauses.unstored() });
            }
        }
    }

    fn look(&mut self) {
        if self.claimed.pauses.notice_a_lost_folder() {
            logs::write(LogLevel::Warn, "pauses restored", PAUSES_LOST, &[]);
        }
        let own_files = self.restore_own_files().map_err(|error| error.to_string());
        // Before the reading, so that no change falls between the two unseen.
        self.is_watching = self.add_watches().is_some();
        self.claimed.pauses.read_again(wall_time());
        self.tell_pauses();

        let stored = self.claimed.pauses.store_the_rest();
        self.note_unstored_pauses();
        let pauses = stored.map_err(|error| format!("{error} (until then, pauses are held in memory)"));
        let repair = pauses.and(own_files);
        self.needs_repair = repair.is_err();
        self.inbox.send_from_thread(Event::FolderChecked(repair));
    }

    fn tell_pauses(&mut self) {
        let pauses = self.claimed.pauses.pauses();
        if pauses != self.told_pauses {
            self.told_pauses = pauses.clone();
            self.inbox.send_from_thread(Event::PausesRead(pauses));
        }
    }

    fn note_unstored_pauses(&mut self) {
        // Where this fails too, the warning that they are held in memory stands.
        let _ = self.claimed.lock.note_pauses(self.claimed.pauses.unstored());
    }

    fn restore_own_files(&mut self) -> Result<(), StateError> {
        let folder = &self.claimed.folder;
        self.claimed.lock.restore()?;
        if !local_socket::exists(folder) {
            self.inbox.send_from_thread(Input::LocalSocket(local_socket::bind(folder)?));
        }
        if !pauses::path(folder).exists() {
            pauses::prepare(folder)?;
        }
        Ok(())
    }

    /// Adding a watch again does no harm, and follows a folder that has been replaced.
    fn add_watches(&self) -> Option<()> {
        let entries = WatchFlags::CREATE | WatchFlags::DELETE | WatchFlags::MOVE;
        let changes = entries | WatchFlags::CLOSE_WRITE | WatchFlags::ATTRIB | WatchFlags::MOVE_SELF;
        let inotify = self.inotify.as_ref()?;
        inotify::add_watch(inotify, self.claimed.folder.path(), changes).ok()?;
        inotify::add_watch(inotify, pauses::path(&self.claimed.folder), changes).ok()?;
        Some(())
    }
}
