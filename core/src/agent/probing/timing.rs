//! When periodic work and retries fall due: always on whole seconds, so that they share one wake-up.

use std::time::Duration;

/// For what takes a new process each time. With a tick and a list on top, it stays under 30 s.
pub const LONGEST_RETRY: Duration = Duration::from_secs(25);
/// A failure that comes this long after the last delay has ended counts as the first.
const FAILURE_MEMORY: Duration = Duration::from_secs(60);

pub fn next_second(now: Duration) -> Duration {
    whole_seconds_after(now, Duration::from_secs(1))
}

pub fn whole_seconds_after(now: Duration, delay: Duration) -> Duration {
    Duration::from_secs(now.as_secs()) + delay
}

/// 1 s after the first failure, and twice as long after each further one.
pub fn retry_delay(failures: u32, longest: Duration) -> Duration {
    let seconds = 2_u64.saturating_pow(failures.saturating_sub(1));
    Duration::from_secs(seconds).min(longest)
}

#[derive(Default)]
pub struct Backoff {
    failures: u32,
    until: Duration,
}

impl Backoff {
    pub fn allows(&self, now: Duration) -> bool {
        now >= self.until
    }

    pub fn record_failure(&mut self, now: Duration, longest: Duration) {
        if now > self.until + FAILURE_MEMORY {
            self.failures = 0;
        }
        self.failures += 1;
        self.until = whole_seconds_after(now, retry_delay(self.failures, longest));
    }
}
