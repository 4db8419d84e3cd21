//! Time, and values that are worth keeping for a moment.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

pub type Clock = fn() -> Duration;

/// Counts a suspend too, so that nothing read before one passes for fresh.
pub fn since_boot() -> Duration {
    clock_gettime(ClockId::Boottime).try_into().unwrap_or_default()
}

/// Just under five reads that come a second apart.
const REUSE_FOR: Duration = Duration::from_millis(4500);

/// A slow-changing value, which need not be asked for on every read.
#[derive(Default)]
pub struct Recent<T>(Option<(Duration, T)>);

impl<T: Clone> Recent<T> {
    pub fn get(&self, now: Duration) -> Option<&T> {
        self.0.as_ref().filter(|(taken, _)| now.saturating_sub(*taken) < REUSE_FOR).map(|(_, value)| value)
    }

    pub fn set(&mut self, taken: Duration, value: T) {
        self.0 = Some((taken, value));
    }

    pub fn get_or_take(&mut self, now: Duration, take: impl FnOnce() -> T) -> T {
        self.get(now).cloned().unwrap_or_else(|| {
            let value = take();
            self.set(now, value.clone());
            value
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_taken_on_every_fifth_second_and_after_a_gap() {
        let mut recent = Recent::default();
        let served = [0, 1, 2, 3, 4, 5, 6, 60].map(|second| recent.get_or_take(Duration::from_secs(second), || second));
        assert_eq!(served, [0, 0, 0, 0, 0, 5, 5, 60]);
    }
}
