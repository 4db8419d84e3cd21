//! The lines that wait for the writer thread. When it is full, new lines are dropped and counted.

use std::collections::VecDeque;
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

/// About 800 ordinary lines.
const MAX_BYTES: usize = 128 << 10;

/// The lock is never held during a write, so taking it never waits for stderr.
pub struct Queue {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    lines: VecDeque<String>,
    /// The size of `lines`, and of the line that the writer has taken and not yet finished with.
    unwritten_bytes: usize,
    dropped: u64,
    /// How many of the dropped lines the log has not mentioned yet.
    unreported: u64,
}

impl Queue {
    pub const fn new() -> Self {
        let state = State { lines: VecDeque::new(), unwritten_bytes: 0, dropped: 0, unreported: 0 };
        Self { state: Mutex::new(state), changed: Condvar::new() }
    }

    pub fn push(&self, line: String) {
        let mut state = self.state();
        if state.unwritten_bytes + line.len() > MAX_BYTES {
            state.count_dropped_line();
            return;
        }
        state.unwritten_bytes += line.len();
        state.lines.push_back(line);
        self.changed.notify_all();
    }

    /// Waits for a line and passes it to `write`, which returns whether it was written.
    /// If that empties the queue after lines were dropped, `report_dropped` gets their number.
    pub fn write_next(&self, write: impl FnOnce(&str) -> bool, report_dropped: impl FnOnce(u64)) {
        let line = self.wait_for_line();
        let was_written = write(&line);
        if was_written {
            // The report is queued while this line still counts as unwritten, so that a flush waits for both.
            let dropped = self.take_unreported_if_empty();
            if dropped > 0 {
                report_dropped(dropped);
            }
        } else {
            self.state().count_dropped_line();
        }
        self.state().unwritten_bytes -= line.len();
        self.changed.notify_all();
    }

    pub fn dropped(&self) -> u64 {
        self.state().dropped
    }

    pub fn wait_until_written(&self, patience: Duration) {
        drop(self.changed.wait_timeout_while(self.state(), patience, |state| state.unwritten_bytes > 0));
    }

    fn wait_for_line(&self) -> String {
        let mut state = self.state();
        loop {
            if let Some(line) = state.lines.pop_front() {
                return line;
            }
            state = self.changed.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
    }

    fn take_unreported_if_empty(&self) -> u64 {
        let mut state = self.state();
        if !state.lines.is_empty() {
            return 0;
        }
        std::mem::take(&mut state.unreported)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn count_dropped_line(&mut self) {
        self.dropped += 1;
        self.unreported += 1;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Writes `count` lines, and returns the reports of dropped lines that came meanwhile.
    fn write_lines(queue: &Queue, count: usize, succeeds: bool) -> Vec<u64> {
        let mut reports = Vec::new();
        for _ in 0..count {
            queue.write_next(|_| succeeds, |dropped| reports.push(dropped));
        }
        reports
    }

    #[test]
    fn a_full_queue_drops_lines_and_reports_them_once_it_has_drained() {
        let queue = Queue::new();
        for _ in 0..172 {
            queue.push("x".repeat(1024));
        }
        assert_eq!(queue.dropped(), 44);
        assert!(write_lines(&queue, 127, true).is_empty());
        assert_eq!(write_lines(&queue, 1, true), [44]);

        queue.push("later".to_owned());
        assert!(write_lines(&queue, 1, true).is_empty());
        assert_eq!(queue.dropped(), 44);
    }

    #[test]
    fn a_failed_write_is_counted_and_reported_only_after_one_that_works() {
        let queue = Queue::new();
        queue.push("lost".to_owned());
        assert!(write_lines(&queue, 1, false).is_empty());
        queue.push("written".to_owned());
        assert_eq!(write_lines(&queue, 1, true), [1]);
    }
}
