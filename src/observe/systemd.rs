//! Readiness and the watchdog, for a unit of `Type=notify`.

use std::time::Duration;

use sd_notify::NotifyState;

use crate::clock::Clock;

/// Ready means that the process works, as for `/healthz`: an unpaired rig must not fail to start.
pub async fn keep_informed(clock: Clock) {
    if let Err(error) = sd_notify::notify(&[NotifyState::Ready]) {
        tracing::warn!("cannot reach systemd's NOTIFY_SOCKET: {error}; use Type=exec in the unit");
    }
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    // Whole seconds share the readings' wake-up.
    let interval = Some(Duration::from_secs(limit.as_secs() / 3)).filter(|whole| !whole.is_zero()).unwrap_or(limit / 3);
    let mut ticks = tokio::time::interval_at(clock.instant(interval), interval.max(Duration::from_millis(10)));
    loop {
        ticks.tick().await;
        let _ = sd_notify::notify(&[NotifyState::Watchdog]);
    }
}
