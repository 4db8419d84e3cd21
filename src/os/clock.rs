//! The only code that reads a clock.

use std::time::Duration;

use jiff::Timestamp;
use rustix::time::{ClockId, clock_gettime};
use tokio::time::Instant;

/// Shorter gaps between the two clocks come from reading them one after the other.
const SHORTEST_SUSPEND: Duration = Duration::from_secs(1);

/// Monotonic, and counted from its start.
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

    /// Never ends where there is no deadline.
    pub async fn sleep_until(self, deadline: Option<Duration>) {
        match deadline {
            Some(deadline) => tokio::time::sleep_until(self.0 + deadline).await,
            None => std::future::pending().await,
        }
    }
}

/// It can jump, so it is only for what people mean by a time.
#[expect(clippy::disallowed_methods, reason = "this is the clock")]
pub fn wall_time() -> Timestamp {
    Timestamp::now()
}

/// Notices that the machine has been suspended, during which the monotonic clock stands still.
pub struct SuspendWatch {
    suspended_so_far: Duration,
}

impl SuspendWatch {
    pub fn start() -> Self {
        Self { suspended_so_far: time_suspended() }
    }

    /// Whether it has since the last call.
    pub fn has_slept(&mut self) -> bool {
        let before = self.suspended_so_far;
        self.suspended_so_far = time_suspended();
        self.suspended_so_far > before + SHORTEST_SUSPEND
    }
}

fn time_suspended() -> Duration {
    let read = |clock| Duration::try_from(clock_gettime(clock)).unwrap_or_default();
    read(ClockId::Boottime).saturating_sub(read(ClockId::Monotonic))
}
