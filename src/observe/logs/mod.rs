//! The log on stderr. A caller only puts a line in a bounded queue, so a stuck stderr can't block it.

mod limiter;
mod line;
mod queue;
mod writer;

use std::io;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use self::limiter::Limiter;
use self::line::Style;
use self::queue::Queue;
pub use self::writer::stderr_is_the_journal;
use meris_core::config::{Log, LogLevel};

static QUEUE: Queue = Queue::new();
/// `None` until [`start`], so that commands other than `run` log nothing.
static LOGGER: Mutex<Option<Logger>> = Mutex::new(None);

struct Logger {
    level: LogLevel,
    style: Style,
    limiter: Limiter,
}

/// Starts the thread that writes to stderr. It is started once, as there may be no thread to spare later.
pub fn start(log: &Log) -> io::Result<()> {
    let mut logger = logger();
    if logger.is_some() {
        return Ok(());
    }
    let style = Style { format: log.format, has_priority: stderr_is_the_journal() };
    writer::start(&QUEUE, report_dropped)?;
    *logger = Some(Logger { level: log.level, style, limiter: Limiter::new() });
    Ok(())
}

pub fn set_level(level: LogLevel) {
    if let Some(logger) = logger().as_mut() {
        logger.level = level;
    }
}

/// Logs one line. Each `kind` has its own rate limit, so a flood of one kind silences no other.
pub fn write(level: LogLevel, kind: &'static str, message: &str, fields: &[(&'static str, String)]) {
    let mut logger = logger();
    let Some(logger) = logger.as_mut() else { return };
    if !is_shown(level, logger.level) {
        return;
    }
    let is_within_limit = logger.limiter.count(kind);
    if is_within_limit {
        QUEUE.push(logger.style.line(line::wall_clock(), level, message, fields));
    }
}

/// Called about once a second. At the end of each minute it says how many lines the rate limit held back.
pub fn tick(now: Duration) {
    let held_back = match logger().as_mut() {
        Some(logger) => logger.limiter.tick(now),
        None => 0,
    };
    if held_back > 0 {
        let message = format!(
            "{held_back} more lines like those above were not logged; `meris-agent status` shows the present state"
        );
        write(LogLevel::Warn, "rate limit", &message, &[]);
    }
}

/// The lines lost since the start because stderr was full or closed. Those that the rate limit held back don't count.
pub fn dropped_lines() -> u64 {
    QUEUE.dropped()
}

/// Waits until the queued lines are written, but no longer than `patience`. Call it before the process exits.
pub fn flush(patience: Duration) {
    QUEUE.wait_until_written(patience);
}

fn report_dropped(count: u64) {
    let message = format!("{count} log lines were dropped because stderr was full; check what reads the log");
    write(LogLevel::Warn, "dropped lines", &message, &[]);
}

fn is_shown(level: LogLevel, threshold: LogLevel) -> bool {
    // The levels are declared in order, from `Off` to `Trace`.
    level != LogLevel::Off && level as u8 <= threshold as u8
}

fn logger() -> MutexGuard<'static, Option<Logger>> {
    LOGGER.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_threshold_shows_its_own_level_and_the_more_urgent_ones() {
        use LogLevel::*;
        let shown = |threshold| -> Vec<LogLevel> {
            [Off, Error, Warn, Info, Debug, Trace].into_iter().filter(|level| is_shown(*level, threshold)).collect()
        };
        assert_eq!(shown(Off), []);
        assert_eq!(shown(Warn), [Error, Warn]);
        assert_eq!(shown(Trace), [Error, Warn, Info, Debug, Trace]);
    }
}
