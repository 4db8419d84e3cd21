//! A timer that costs one wake-up. Tokio's takes two or three for a one-second sleep, as it steps down its wheel.

use std::io;

use std::time::Duration;

use rustix::time::{Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec};
use rustix::time::{timerfd_create, timerfd_settime};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;

/// A timerfd is read like a pipe.
pub struct Alarm(pipe::Receiver);

impl Alarm {
    pub fn new() -> io::Result<Self> {
        let timer = timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::NONBLOCK | TimerfdFlags::CLOEXEC)?;
        pipe::Receiver::from_owned_fd_unchecked(timer).map(Self)
    }

    pub async fn sleep(&mut self, span: Duration) {
        // A zero would disarm it.
        let it_value = Timespec::try_from(span.max(Duration::from_nanos(1))).expect("a deadline is near");
        let once = Itimerspec { it_interval: Timespec::default(), it_value };
        timerfd_settime(&self.0, TimerfdTimerFlags::empty(), &once).expect("the timer and the time are valid");
        let _ = self.0.read(&mut [0; 16]).await;
    }
}
