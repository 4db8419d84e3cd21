//! Logs on stderr, with a limit on how often any one kind of line can come.

use std::sync::Mutex;
use std::time::Duration;

use tracing::callsite::Identifier;
use tracing::level_filters::LevelFilter;
use tracing::{Event, Metadata, Subscriber};
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::{Layer, fmt};

use crate::settings::{Log, LogFormat, LogLevel};

const WINDOW: Duration = Duration::from_secs(60);
const LINES_PER_WINDOW: u32 = 60;

static LIMITER: Mutex<Limiter<Identifier>> = Mutex::new(Limiter::new());

pub fn start(log: &Log) {
    let level = match log.level {
        LogLevel::Off => LevelFilter::OFF,
        LogLevel::Error => LevelFilter::ERROR,
        LogLevel::Warn => LevelFilter::WARN,
        LogLevel::Info => LevelFilter::INFO,
        LogLevel::Debug => LevelFilter::DEBUG,
        LogLevel::Trace => LevelFilter::TRACE,
    };
    // A log that can't be written must not stop the agent, and reporting that on stderr would panic.
    let lines = fmt().with_writer(std::io::stderr).with_max_level(level).with_target(false).log_internal_errors(false);
    let _ = match log.format {
        LogFormat::Text => tracing::subscriber::set_global_default(lines.finish().with(Gate)),
        LogFormat::Json => {
            tracing::subscriber::set_global_default(lines.json().flatten_event(true).finish().with(Gate))
        }
    };
}

/// Called about once a second. At the end of each window it says how many lines were held back.
pub fn tick(now: Duration) {
    let held_back = LIMITER.lock().map_or(0, |mut limiter| limiter.tick(now));
    if held_back > 0 {
        tracing::warn!(
            "{held_back} more lines like those above were not logged; `meris-agent status` shows the present state"
        );
    }
}

struct Gate;

impl<S: Subscriber> Layer<S> for Gate {
    /// Libraries' traces may hold the token.
    fn enabled(&self, metadata: &Metadata<'_>, _: Context<'_, S>) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn event_enabled(&self, event: &Event<'_>, _: Context<'_, S>) -> bool {
        LIMITER.lock().is_ok_and(|mut limiter| limiter.admits(event.metadata().callsite()))
    }
}

struct Limiter<Kind> {
    window_end: Duration,
    counts: Vec<(Kind, u32)>,
}

impl<Kind: PartialEq> Limiter<Kind> {
    const fn new() -> Self {
        Self { window_end: WINDOW, counts: Vec::new() }
    }

    fn admits(&mut self, kind: Kind) -> bool {
        let Some((_, count)) = self.counts.iter_mut().find(|(counted, _)| *counted == kind) else {
            self.counts.push((kind, 1));
            return true;
        };
        *count = count.saturating_add(1);
        *count <= LINES_PER_WINDOW
    }

    fn tick(&mut self, now: Duration) -> u64 {
        if now < self.window_end {
            return 0;
        }
        self.window_end = now + WINDOW;
        self.counts.drain(..).map(|(_, count)| u64::from(count.saturating_sub(LINES_PER_WINDOW))).sum()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::at;

    #[test]
    fn a_flood_of_one_line_is_cut_and_counted_and_silences_no_other() {
        let mut limiter = Limiter::new();
        assert_eq!((0..1000).filter(|_| limiter.admits("flood")).count(), 60);
        assert!(limiter.admits("other"));
        assert_eq!((limiter.tick(at(59.0)), limiter.tick(at(60.0))), (0, 940));
        assert!(limiter.admits("flood"));
    }
}
