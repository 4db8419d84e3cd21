//! A GPU's recent readings, one a second.

use std::collections::VecDeque;
use std::time::Duration;

use ratatui::style::Color;

use crate::ui::style;
use meris_core::status::GpuReport;

/// The longest time between two requests to one host.
pub const LONGEST_PERIOD_SECONDS: u64 = 10;
/// A sample stands for the seconds since the one before, unless `top` itself was stopped meanwhile.
const LONGEST_FILL_SECONDS: u64 = LONGEST_PERIOD_SECONDS + 5;
const SECONDS_KEPT: usize = 180;
const SECONDS_SHOWN_AT_LEAST: usize = 60;

/// The default is a second of which nothing is known.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sample {
    pub load_percent: Option<u8>,
    pub memory_percent: Option<u8>,
    /// That of the GPU's state at the time.
    pub color: Color,
}

impl Sample {
    pub fn of(gpu: &GpuReport) -> Self {
        let whole = |percent: f64| percent.round().clamp(0.0, 100.0) as u8;
        Self {
            load_percent: gpu.reading.as_ref().and_then(|reading| reading.compute_percent).map(whole),
            memory_percent: gpu.memory_used_percent().map(whole),
            color: style::of_gpu(gpu).fg.unwrap_or_default(),
        }
    }

    /// The higher figures, so that a short spike shows, and the later color.
    fn merge(self, later: Self) -> Self {
        Self {
            load_percent: self.load_percent.max(later.load_percent),
            memory_percent: self.memory_percent.max(later.memory_percent),
            color: later.color,
        }
    }
}

#[derive(Default)]
pub struct History {
    /// The newest first.
    samples: VecDeque<Sample>,
    newest_second: u64,
}

impl History {
    pub fn record(&mut self, now: Duration, sample: Sample) {
        let elapsed = now.as_secs().saturating_sub(self.newest_second);
        if elapsed == 0 {
            self.samples.pop_front();
        }
        if !self.samples.is_empty() {
            let filler = if elapsed <= LONGEST_FILL_SECONDS { sample } else { Sample::default() };
            for _ in 1..elapsed.min(SECONDS_KEPT as u64) {
                self.samples.push_front(filler);
            }
        }
        self.samples.push_front(sample);
        self.samples.truncate(SECONDS_KEPT);
        self.newest_second = now.as_secs();
    }

    /// A sample for each column of a chart, the oldest first.
    pub fn columns(&self, width: usize) -> Vec<Sample> {
        let step = seconds_per_column(width);
        // Columns end on fixed seconds, so that the chart scrolls and doesn't change shape.
        let seconds_in_newest = (self.newest_second % step as u64) as usize + 1;
        let column = |back: usize| {
            let end = seconds_in_newest + back * step;
            let seconds = (end.saturating_sub(step)..end).rev().filter_map(|age| self.samples.get(age));
            seconds.copied().fold(Sample::default(), Sample::merge)
        };
        (0..width).rev().map(column).collect()
    }
}

/// So that a chart of any width shows at least a minute.
pub fn seconds_per_column(width: usize) -> usize {
    SECONDS_SHOWN_AT_LEAST.div_ceil(width.max(1))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn history(loads: &[(u64, u8)]) -> History {
        let mut history = History::default();
        for (second, load) in loads {
            history.record(Duration::from_secs(*second), Sample { load_percent: Some(*load), ..Sample::default() });
        }
        history
    }

    fn last_loads(history: &History, width: usize, count: usize) -> Vec<Option<u8>> {
        history.columns(width)[width - count..].iter().map(|sample| sample.load_percent).collect()
    }

    #[test]
    fn a_host_that_is_asked_seldom_has_no_gaps() {
        let history = history(&[(5, 1), (5, 2), (8, 3)]);
        assert_eq!(last_loads(&history, 60, 5), [None, Some(2), Some(3), Some(3), Some(3)]);
    }

    #[test]
    fn a_long_silence_is_left_empty() {
        assert_eq!(last_loads(&history(&[(0, 1), (100_000, 3)]), 60, 3), [None, None, Some(3)]);
    }

    #[test]
    fn a_narrow_chart_keeps_spikes_and_scrolls_by_whole_columns() {
        let loads = [(0, 1), (1, 90), (2, 2), (3, 3), (4, 4)];
        assert_eq!(last_loads(&history(&loads[..3]), 30, 2), [Some(90), Some(2)]);
        assert_eq!(last_loads(&history(&loads[..4]), 30, 2), [Some(90), Some(3)]);
        assert_eq!(last_loads(&history(&loads), 30, 3), [Some(90), Some(3), Some(4)]);
    }
}
