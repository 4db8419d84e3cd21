//! Looks processes up. A thread that hangs on a stuck process is left behind, and a new one goes round that process.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, SyncSender, TryRecvError, sync_channel};
use std::time::Duration;

use crate::daemon::inbox::Inbox;
use crate::os::process::scan::{Progress, Scanner};
use meris_core::agent::event::Event;
use meris_core::processes::Question;

/// Reading one process takes microseconds.
const PATIENCE: Duration = Duration::from_millis(500);
const MAX_STUCK_THREADS: usize = 8;
/// Past this, a question is dropped. The agent asks again within a second.
const MAX_QUEUED_QUESTIONS: usize = 4;

pub struct ProcessLookups {
    root: PathBuf,
    inbox: Inbox,
    worker: Worker,
    /// Of the threads that were left behind.
    stuck: Vec<Arc<Progress>>,
}

struct Worker {
    questions: SyncSender<Question>,
    progress: Arc<Progress>,
}

impl ProcessLookups {
    pub fn start(root: PathBuf, inbox: Inbox) -> anyhow::Result<Self> {
        let worker = Worker::start(root.clone(), Vec::new(), inbox.clone())?;
        Ok(Self { root, inbox, worker, stuck: Vec::new() })
    }

    pub fn ask(&mut self, question: Question) {
        if self.worker.progress.time_at_one_process().is_some_and(|time| time >= PATIENCE) {
            self.replace_worker();
        }
        let _ = self.worker.questions.try_send(question);
    }

    /// Where there is no thread to spare, the questions go unanswered, and the agent warns of that.
    fn replace_worker(&mut self) {
        self.stuck.retain(|progress| progress.time_at_one_process().is_some());
        if self.stuck.len() >= MAX_STUCK_THREADS {
            return;
        }
        let mut stuck = self.stuck.clone();
        stuck.push(self.worker.progress.clone());
        if let Ok(worker) = Worker::start(self.root.clone(), stuck.clone(), self.inbox.clone()) {
            self.worker = worker;
            self.stuck = stuck;
        }
    }
}

impl Worker {
    fn start(root: PathBuf, stuck: Vec<Arc<Progress>>, inbox: Inbox) -> anyhow::Result<Self> {
        let (questions, asked) = sync_channel(MAX_QUEUED_QUESTIONS);
        let progress = Arc::new(Progress::default());
        let its_progress = progress.clone();
        super::spawn("processes", move || answer(Scanner::new(root, its_progress, stuck), &asked, &inbox))?;
        Ok(Self { questions, progress })
    }
}

/// Ends when the worker has been replaced, without the answer that it is late with.
fn answer(mut scanner: Scanner, asked: &Receiver<Question>, inbox: &Inbox) {
    let mut next = None;
    while let Some(question) = next.take().or_else(|| asked.recv().ok()) {
        let found = scanner.look(question);
        loop {
            match asked.try_recv() {
                Ok(newer) => next = Some(newer),
                Err(TryRecvError::Empty) => break,
                Err(TryRecvError::Disconnected) => return,
            }
        }
        inbox.send_from_thread(Event::ProcessesFound(found));
    }
}
