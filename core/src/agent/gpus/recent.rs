//! One GPU's latest reading, and its load over the last few seconds.

use std::collections::VecDeque;
use std::time::Duration;

use telemetry_types::Reading;

use crate::protocol::STATUS_INTERVAL;

const MAX_READING_AGE: Duration = Duration::from_secs(10);
const LOST_AFTER: Duration = Duration::from_secs(30);
/// Readings come about a second apart. Cutting a window between two keeps jitter from changing how many it holds.
const HALF_A_STEP: Duration = Duration::from_millis(500);

/// The mean of a figure over the time that ends with its latest sample.
#[derive(Debug, Default)]
pub struct MovingMean {
    samples: VecDeque<(Duration, f64)>,
}

impl MovingMean {
    pub fn add(&mut self, now: Duration, value: f64, window: Duration) {
        let oldest_kept = now.saturating_sub(window.saturating_sub(HALF_A_STEP));
        self.samples.retain(|(time, _)| *time >= oldest_kept);
        self.samples.push_back((now, value));
    }

    pub fn get(&self) -> Option<f64> {
        mean(self.samples.iter().map(|(_, value)| *value))
    }

    pub fn clear(&mut self) {
        self.samples.clear();
    }
}

pub fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut sum = 0.0;
    let mut count = 0.0;
    for value in values {
        sum += value;
        count += 1.0;
    }
    if count > 0.0 { Some(sum / count) } else { None }
}

#[derive(Debug, Default)]
pub struct History {
    latest: Option<Reading>,
    read_at: Option<Duration>,
    compute: MovingMean,
}

impl History {
    pub fn record(&mut self, now: Duration, reading: Reading) {
        if let Some(percent) = compute_percent(&reading) {
            self.compute.add(now, percent, STATUS_INTERVAL);
        }
        self.latest = Some(reading);
        self.read_at = Some(now);
    }

    /// A read failed, so what we knew no longer holds.
    pub fn forget_latest(&mut self) {
        self.latest = None;
    }

    /// After a suspend, the readings are far older than their times say.
    pub fn forget_readings(&mut self) {
        self.latest = None;
        self.compute.clear();
    }

    pub fn reading(&self, now: Duration) -> Option<&Reading> {
        self.latest.as_ref().filter(|_| self.read_within(now, MAX_READING_AGE))
    }

    /// True for longer than a reading counts, so that a GPU that fails for a moment keeps its session.
    pub fn is_present(&self, now: Duration) -> bool {
        self.read_within(now, LOST_AFTER)
    }

    fn read_within(&self, now: Duration, span: Duration) -> bool {
        self.read_at.is_some_and(|time| now <= time + span)
    }

    pub fn compute_percent(&self, now: Duration) -> Option<f64> {
        compute_percent(self.reading(now)?)
    }

    /// The mean compute load over one status interval. Unknown if the latest is.
    pub fn mean_compute_percent(&self, now: Duration) -> Option<f64> {
        self.compute_percent(now)?;
        self.compute.get()
    }
}

fn compute_percent(reading: &Reading) -> Option<f64> {
    if reading.asleep { Some(0.0) } else { reading.compute_percent }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{at, reading};

    #[test]
    fn a_reading_expires_after_10_seconds_and_its_gpu_after_30() {
        let mut history = History::default();
        history.record(at(0.0), reading(1.0));
        assert!(history.reading(at(10.0)).is_some() && history.reading(at(10.1)).is_none());
        assert!(history.is_present(at(30.0)) && !history.is_present(at(30.1)));
    }

    #[test]
    fn a_failed_read_makes_the_load_unknown_and_a_sleeping_gpu_has_none() {
        let mut history = History::default();
        history.record(at(0.0), reading(100.0));
        history.forget_latest();
        assert_eq!(history.mean_compute_percent(at(1.0)), None);
        history.record(at(9.0), Reading::asleep());
        assert_eq!(history.mean_compute_percent(at(9.0)), Some(0.0));
    }
}
