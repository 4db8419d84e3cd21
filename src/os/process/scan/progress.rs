//! Where a scanner is at, for another thread to see. Reading the `cmdline` of a process that is stuck in the kernel
//! hangs with it, and can't be interrupted.

use std::sync::Mutex;
use std::time::{Duration, Instant};

#[derive(Default)]
pub struct Progress(Mutex<Option<Step>>);

#[derive(Clone, Copy)]
struct Step {
    pid: u32,
    since: Instant,
    /// It waits for the user database, and not for the process.
    is_asking_for_a_name: bool,
}

impl Progress {
    pub(super) fn begin(&self, pid: u32) {
        self.set(Some(Step { pid, since: Instant::now(), is_asking_for_a_name: false }));
    }

    pub(super) fn end(&self) {
        self.set(None);
    }

    pub(super) fn asking_for_a_name<T>(&self, ask: impl FnOnce() -> T) -> T {
        let step = self.step();
        self.set(step.map(|step| Step { is_asking_for_a_name: true, ..step }));
        let answer = ask();
        self.set(step);
        answer
    }

    pub(super) fn is_reading(&self, pid: u32) -> bool {
        self.step().is_some_and(|step| step.pid == pid && !step.is_asking_for_a_name)
    }

    pub(super) fn is_asking_for_a_name(&self) -> bool {
        self.step().is_some_and(|step| step.is_asking_for_a_name)
    }

    /// How long it has been at one process. `None` between two looks.
    pub fn time_at_one_process(&self) -> Option<Duration> {
        self.step().map(|step| step.since.elapsed())
    }

    fn step(&self) -> Option<Step> {
        *self.0.lock().expect("nothing panics with the lock held")
    }

    fn set(&self, step: Option<Step>) {
        *self.0.lock().expect("nothing panics with the lock held") = step;
    }
}
