//! The memory that all sessions share for the large messages that they are receiving.
//!
//! A session that finds no room stops reading until there is some, so its message waits in the network.

use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures_util::FutureExt;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Interval, MissedTickBehavior, interval};

use meris_core::protocol::messages::MAX_MESSAGE_BYTES;

/// Two of the largest messages, and some smaller ones beside them.
const BUDGET_BYTES: usize = 2 * MAX_MESSAGE_BYTES + (4 << 20);
/// While others wait, a session must receive something in each such period to keep its room.
const CHECK_PERIOD: Duration = Duration::from_secs(2);
/// While others wait, a session keeps its room for at most this many periods, however steadily it receives.
const MAX_PERIODS: u32 = 10;

/// One permit for each byte. Sessions get room in the order in which they asked.
pub struct Budget(Semaphore);

impl Budget {
    pub const fn new() -> Self {
        Self(Semaphore::const_new(BUDGET_BYTES))
    }

    /// The semaphore gives all that is free to the first in line, so nothing is free while anyone waits.
    fn is_used_up(&self) -> bool {
        self.0.available_permits() == 0
    }
}

/// One session's part of the budget. Dropping it gives the room back.
pub struct Reservation {
    budget: &'static Budget,
    state: State,
}

enum State {
    Empty,
    Waiting(Pin<Box<dyn Future<Output = SemaphorePermit<'static>>>>),
    Held(Held),
}

struct Held {
    _permit: SemaphorePermit<'static>,
    checks: Interval,
    periods: u32,
    has_received_in_period: bool,
}

impl Reservation {
    pub fn new(budget: &'static Budget) -> Self {
        Self { budget, state: State::Empty }
    }

    /// Ready once the room is held. The size that counts is the first that was asked for since the last release.
    pub fn poll_reserve(&mut self, context: &mut Context<'_>, bytes: usize) -> Poll<()> {
        if let State::Empty = self.state {
            // Otherwise the allocator would keep what the budget counts as free.
            crate::os::ffi::map_large_blocks();
            let permit = self.budget.0.acquire_many(bytes as u32);
            self.state = State::Waiting(Box::pin(async { permit.await.expect("the semaphore is never closed") }));
        }
        if let State::Waiting(permit) = &mut self.state {
            let permit = ready!(permit.poll_unpin(context));
            let mut checks = interval(CHECK_PERIOD);
            checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            // Otherwise the first check would come at once.
            checks.reset();
            self.state = State::Held(Held { _permit: permit, checks, periods: 0, has_received_in_period: false });
        }
        Poll::Ready(())
    }

    pub fn release(&mut self) {
        self.state = State::Empty;
    }

    pub fn record_progress(&mut self) {
        if let State::Held(held) = &mut self.state {
            held.has_received_in_period = true;
        }
    }

    /// Ready once this session must give up its message, because it is stalled or slow and others are waiting.
    pub fn poll_overdue(&mut self, context: &mut Context<'_>) -> Poll<()> {
        let State::Held(held) = &mut self.state else { return Poll::Pending };
        loop {
            ready!(held.checks.poll_tick(context));
            held.periods += 1;
            let is_late = !held.has_received_in_period || held.periods >= MAX_PERIODS;
            if is_late && self.budget.is_used_up() {
                return Poll::Ready(());
            }
            held.has_received_in_period = false;
        }
    }
}
