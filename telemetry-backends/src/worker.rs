//! Threads for calls that may be slow or hang. While none is, two threads serve every GPU.

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Mutex, PoisonError};
use std::thread;

/// One reads a GPU, and one takes its extra readings meanwhile.
const MAX_IDLE_WORKERS: usize = 2;

static IDLE_WORKERS: Mutex<Vec<Worker>> = Mutex::new(Vec::new());

type Job = Box<dyn FnOnce() + Send>;

/// A thread that runs jobs. Once this is dropped, it ends with its last job.
pub struct Worker(SyncSender<Job>);

impl Worker {
    /// An idle worker, or else a new one. `None` if no thread can be started.
    pub fn take() -> Option<Self> {
        let idle = IDLE_WORKERS.lock().unwrap_or_else(PoisonError::into_inner).pop();
        idle.or_else(Self::spawn)
    }

    fn spawn() -> Option<Self> {
        let (sender, jobs) = mpsc::sync_channel::<Job>(1);
        let work = move || {
            for job in jobs {
                job();
            }
        };
        thread::Builder::new().name("readings".to_owned()).spawn(work).ok()?;
        Some(Self(sender))
    }

    pub fn run(&self, job: Job) {
        // If the thread is gone, the job is dropped, which its owner sees as a closed channel.
        let _ = self.0.send(job);
    }

    /// For a worker whose job is done.
    pub fn give_back(self) {
        let mut idle = IDLE_WORKERS.lock().unwrap_or_else(PoisonError::into_inner);
        if idle.len() < MAX_IDLE_WORKERS {
            idle.push(self);
        }
    }
}
