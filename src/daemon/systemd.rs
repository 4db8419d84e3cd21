//! Readiness and the watchdog, for a unit of `Type=notify`.

use std::io;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::time::Duration;

const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);

/// The loop itself feeds the watchdog, so that a stuck loop gets the agent restarted.
pub struct Systemd {
    /// It doesn't block: a message that systemd has no room for is dropped.
    socket: UnixDatagram,
    interval: Option<Duration>,
    next_ping: Duration,
}

impl Systemd {
    /// `None` where systemd doesn't listen.
    pub fn connect() -> io::Result<Option<Self>> {
        let Ok(name) = std::env::var("NOTIFY_SOCKET") else { return Ok(None) };
        let address = match name.strip_prefix('@') {
            Some(abstract_name) => SocketAddr::from_abstract_name(abstract_name)?,
            None => SocketAddr::from_pathname(name)?,
        };
        let socket = UnixDatagram::unbound()?;
        socket.connect_addr(&address)?;
        // Ready means that the process works, as for `/healthz`: an unpaired rig must not fail to start.
        socket.send(b"READY=1")?;
        socket.set_nonblocking(true)?;
        Ok(Some(Self { socket, interval: watchdog_limit().map(ping_interval), next_ping: Duration::ZERO }))
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.interval.map(|_| self.next_ping)
    }

    pub fn ping_if_due(&mut self, now: Duration) {
        let Some(interval) = self.interval else { return };
        if now < self.next_ping {
            return;
        }
        let _ = self.socket.send(b"WATCHDOG=1");
        while self.next_ping <= now {
            self.next_ping += interval;
        }
    }
}

fn watchdog_limit() -> Option<Duration> {
    let is_for_another_process = std::env::var("WATCHDOG_PID").is_ok_and(|pid| pid != std::process::id().to_string());
    if is_for_another_process {
        return None;
    }
    std::env::var("WATCHDOG_USEC").ok()?.parse().ok().map(Duration::from_micros)
}

fn ping_interval(limit: Duration) -> Duration {
    // Whole seconds share the readings' wake-up.
    match limit.as_secs() / 3 {
        0 => (limit / 3).max(SHORTEST_INTERVAL),
        seconds => Duration::from_secs(seconds),
    }
}
