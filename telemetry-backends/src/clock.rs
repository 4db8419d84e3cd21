//! Time, and how often each kind of reading is taken.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub type Clock = fn() -> Duration;

/// For what a lending rule needs. Reads come about a second apart, so this makes every fifth one due.
pub const HEALTH_PERIOD: Duration = Duration::from_millis(4500);
/// For what is only shown: every fifteenth read.
pub const DETAILS_PERIOD: Duration = Duration::from_millis(14_500);

/// Counts a suspend too, so that nothing read before one passes for fresh.
pub fn since_boot() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

/// Says when something that is done once a period is due again. It is due at first.
pub struct Timer {
    period: Duration,
    started: Option<Duration>,
}

impl Timer {
    pub fn new(period: Duration) -> Self {
        Self { period, started: None }
    }

    pub fn is_due(&self, now: Duration) -> bool {
        self.started.is_none_or(|started| now.saturating_sub(started) >= self.period)
    }

    pub fn restart(&mut self, now: Duration) {
        self.started = Some(now);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn health_is_due_on_every_fifth_second_and_after_a_gap() {
        let mut timer = Timer::new(HEALTH_PERIOD);
        let mut due = Vec::new();
        for second in [0, 1, 2, 3, 4, 5, 6, 60] {
            if timer.is_due(Duration::from_secs(second)) {
                timer.restart(Duration::from_secs(second));
                due.push(second);
            }
        }
        assert_eq!(due, [0, 5, 60]);
    }
}
