//! The agent's one source of time: monotonic, and counted from its start.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    #[expect(clippy::disallowed_methods, reason = "this is the clock")]
    pub fn start() -> Self {
        Self(Instant::now())
    }

    pub fn now(self) -> Duration {
        self.0.elapsed()
    }

    pub fn instant(self, time: Duration) -> Instant {
        self.0 + time
    }

    /// Never ends where there is no deadline.
    pub async fn sleep_until(self, deadline: Option<Duration>) {
        match deadline {
            Some(deadline) => tokio::time::sleep_until(self.instant(deadline)).await,
            None => std::future::pending().await,
        }
    }
}

/// All periodic work falls on whole seconds, so that it shares one wake-up.
pub fn next_second(now: Duration) -> Duration {
    Duration::from_secs(now.as_secs() + 1)
}

/// How long the machine has been suspended since it booted. The monotonic clock stands still meanwhile.
pub fn time_suspended() -> Duration {
    let read = |clock| Duration::try_from(clock_gettime(clock)).unwrap_or_default();
    read(ClockId::Boottime).saturating_sub(read(ClockId::Monotonic))
}
