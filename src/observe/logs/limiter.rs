//! A limit on how often each kind of line is logged, since a peer can repeat whatever causes one.

use std::collections::BTreeMap;
use std::time::Duration;

const WINDOW: Duration = Duration::from_secs(60);
const LINES_PER_WINDOW: u64 = 60;

pub struct Limiter {
    window_end: Duration,
    counts: BTreeMap<&'static str, u64>,
}

impl Limiter {
    pub fn new() -> Self {
        Self { window_end: WINDOW, counts: BTreeMap::new() }
    }

    /// Counts a line, and returns whether it is within the limit.
    pub fn count(&mut self, kind: &'static str) -> bool {
        let count = self.counts.entry(kind).or_default();
        *count += 1;
        *count <= LINES_PER_WINDOW
    }

    /// If the window is over, starts the next one and returns how many lines were over the limit.
    pub fn tick(&mut self, now: Duration) -> u64 {
        if now < self.window_end {
            return 0;
        }
        let held_back = self.counts.values().map(|count| count.saturating_sub(LINES_PER_WINDOW)).sum();
        self.counts.clear();
        self.window_end = now + WINDOW;
        held_back
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use meris_core::testing::at;

    #[test]
    fn a_flood_of_one_line_is_cut_and_counted_and_silences_no_other() {
        let mut limiter = Limiter::new();
        assert_eq!((0..1000).filter(|_| limiter.count("flood")).count(), 60);
        assert!(limiter.count("other"));
        assert_eq!(limiter.tick(at(59.0)), 0);
        assert_eq!(limiter.tick(at(60.0)), 940);
        assert!(limiter.count("flood"));
    }
}
