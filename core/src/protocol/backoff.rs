//! How long to wait before trying again.

use std::time::Duration;

const SHORTEST: Duration = Duration::from_secs(1);
const LONGEST: Duration = Duration::from_secs(30);

/// 1, 2, 4, 8, 16, 30 s, each within ±20%, so that a fleet doesn't reconnect all at once.
#[derive(Debug)]
pub struct Backoff {
    failures: u32,
    random: fastrand::Rng,
}

impl Backoff {
    pub fn new(seed: u64) -> Self {
        Self { failures: 0, random: fastrand::Rng::with_seed(seed) }
    }

    pub fn next_delay(&mut self) -> Duration {
        let step = (SHORTEST * 2_u32.saturating_pow(self.failures)).min(LONGEST);
        self.failures = self.failures.saturating_add(1);
        // The range is cut before the draw: cutting the result would pile half a fleet on exactly 30 s.
        let low = step.mul_f64(0.8).max(SHORTEST);
        let high = step.mul_f64(1.2).min(LONGEST);
        low + (high - low).mul_f64(self.random.f64())
    }

    pub fn reset(&mut self) {
        self.failures = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_to_thirty_seconds_within_its_jitter_for_any_seed() {
        for seed in 0..500 {
            let mut backoff = Backoff::new(seed);
            for step in [1.0, 2.0, 4.0, 8.0, 16.0].into_iter().chain([30.0; 60]) {
                let delay = backoff.next_delay().as_secs_f64();
                assert!((f64::max(1.0, 0.8 * step)..=f64::min(30.0, 1.2 * step)).contains(&delay), "{step}: {delay}");
            }
        }
    }

    #[test]
    fn a_fleet_at_the_longest_delay_stays_spread_out() {
        let longest = |seed| {
            let mut backoff = Backoff::new(seed);
            (0..8).map(|_| backoff.next_delay()).last().unwrap()
        };
        let in_the_last_second = (0..600).filter(|seed| longest(*seed) > Duration::from_secs(29)).count();
        assert!((60..140).contains(&in_the_last_second), "{in_the_last_second}");
    }
}
