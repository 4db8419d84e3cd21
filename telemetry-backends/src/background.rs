//! Readings taken on another thread, so that a slow or hung query never costs a GPU its load reading.

use std::sync::mpsc::{self, Receiver, RecvTimeoutError, TryRecvError};
use std::time::Duration;

use crate::clock::{Clock, Timer};
use crate::worker::Worker;

/// How long a read waits for a new value before it goes on with the last one. The next read then gets the new one.
const WAIT: Duration = Duration::from_millis(25);
/// The same when there is no last one, so that the first reading is whole.
const FIRST_WAIT: Duration = Duration::from_millis(250);
/// A value whose successor is this late is no longer served.
const MAX_AGE: Duration = Duration::from_secs(30);

/// A value that is measured again once a period, by at most one job at a time.
pub struct Background<T> {
    timer: Timer,
    latest: Option<Measured<T>>,
    running: Option<Running<T>>,
}

struct Measured<T> {
    started: Duration,
    value: T,
}

struct Running<T> {
    started: Duration,
    result: Receiver<T>,
    worker: Worker,
}

impl<T: Send + 'static> Background<T> {
    pub fn new(period: Duration) -> Self {
        Self { timer: Timer::new(period), latest: None, running: None }
    }

    /// The latest value. If a new one is due, this first starts `measure` on a copy of `source`, and waits a moment.
    pub fn get<S: Clone + Send + 'static>(&mut self, clock: Clock, source: &S, measure: fn(&S) -> T) -> Option<&T> {
        self.collect();
        let now = clock();
        if self.running.is_none() && self.timer.is_due(now) {
            self.timer.restart(now);
            let wait = if self.latest_at(now).is_some() { WAIT } else { FIRST_WAIT };
            self.start(now, source, measure);
            self.wait(clock, wait);
        }
        self.latest_at(now)
    }

    /// A job has been running for this long, so the latest value is older than it should be.
    pub fn has_run_for(&self, now: Duration, span: Duration) -> bool {
        self.running.as_ref().is_some_and(|running| now >= running.started + span)
    }

    fn latest_at(&self, now: Duration) -> Option<&T> {
        let latest = self.latest.as_ref()?;
        if now.saturating_sub(latest.started) >= MAX_AGE {
            return None;
        }
        Some(&latest.value)
    }

    fn start<S: Clone + Send + 'static>(&mut self, now: Duration, source: &S, measure: fn(&S) -> T) {
        let Some(worker) = Worker::take() else {
            // No thread can be started. A risk of delay is better than no temperature.
            self.latest = Some(Measured { started: now, value: measure(source) });
            return;
        };
        let (sender, result) = mpsc::sync_channel(1);
        let source = source.clone();
        worker.run(Box::new(move || {
            let value = measure(&source);
            // Dropped before the answer, so that a finished job never keeps a library loaded.
            drop(source);
            let _ = sender.send(value);
        }));
        self.running = Some(Running { started: now, result, worker });
    }

    /// Waits for the running job, until `clock` says that it has run for `limit`.
    fn wait(&mut self, clock: Clock, limit: Duration) {
        let Some(running) = &self.running else { return };
        loop {
            match running.result.recv_timeout(limit) {
                Ok(value) => return self.finish(value),
                Err(RecvTimeoutError::Timeout) if clock() < running.started + limit => {}
                Err(_) => return,
            }
        }
    }

    /// Takes the result of a job that outlasted its wait.
    fn collect(&mut self) {
        let Some(running) = &self.running else { return };
        match running.result.try_recv() {
            Ok(value) => self.finish(value),
            Err(TryRecvError::Empty) => {}
            // The job panicked, and its thread is gone.
            Err(TryRecvError::Disconnected) => self.running = None,
        }
    }

    fn finish(&mut self, value: T) {
        let Some(running) = self.running.take() else { return };
        self.latest = Some(Measured { started: running.started, value });
        running.worker.give_back();
    }
}
