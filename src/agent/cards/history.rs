//! One card's recent readings, and whether they make it busy.

use std::collections::VecDeque;
use std::time::Duration;

use telemetry_backends::Reading;

use crate::protocol::session::STATUS_INTERVAL;

const MAX_READING_AGE: Duration = Duration::from_secs(10);
const LOST_AFTER: Duration = Duration::from_secs(30);
/// Readings come about a second apart. Cutting a window between two keeps jitter from changing how many it holds.
const HALF_A_STEP: Duration = Duration::from_millis(500);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BusyRule {
    pub util_percent: f64,
    pub window: Duration,
    pub leave_after: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Idle,
    /// The mean load is at the threshold or above.
    Loaded,
    /// It was, less than `leave_after` ago.
    CoolingDown,
    /// We don't offer a card that we can't see.
    LoadUnknown,
}

impl Verdict {
    pub fn is_busy(self) -> bool {
        self != Self::Idle
    }
}

#[derive(Debug)]
struct Sample {
    time: Duration,
    compute: f64,
    /// The highest of compute, encode and decode.
    load: f64,
}

#[derive(Debug, Default)]
pub struct History {
    latest: Option<Reading>,
    read_at: Option<Duration>,
    samples: VecDeque<Sample>,
    /// What the known loads say.
    verdict: Option<Verdict>,
    calm_since: Duration,
}

impl History {
    pub fn record(&mut self, now: Duration, reading: Reading, rule: &BusyRule) {
        if let Some(compute) = compute_percent(&reading) {
            let load = [reading.encoder_percent, reading.decoder_percent].into_iter().flatten().fold(compute, f64::max);
            let kept = rule.window.max(STATUS_INTERVAL);
            while self.samples.pop_front_if(|sample| sample.time + kept < now).is_some() {}
            self.samples.push_back(Sample { time: now, compute, load });
            self.judge(now, rule);
        }
        self.latest = Some(reading);
        self.read_at = Some(now);
    }

    fn judge(&mut self, now: Duration, rule: &BusyRule) {
        let loaded = self.mean(rule.window, |sample| sample.load).is_some_and(|mean| mean >= rule.util_percent);
        if self.verdict == Some(Verdict::Loaded) {
            self.calm_since = now;
        }
        let was_busy = self.verdict.is_some_and(Verdict::is_busy);
        self.verdict = Some(match () {
            () if loaded => Verdict::Loaded,
            () if was_busy && now < self.calm_since + rule.leave_after => Verdict::CoolingDown,
            () => Verdict::Idle,
        });
    }

    /// Over the `span` that ends with the latest sample.
    fn mean(&self, span: Duration, value: fn(&Sample) -> f64) -> Option<f64> {
        let end = self.samples.back()?.time;
        let inside = |sample: &&Sample| end - sample.time <= span.saturating_sub(HALF_A_STEP);
        super::summary::mean(self.samples.iter().filter(inside).map(value))
    }

    /// A read failed, so what we knew no longer holds.
    pub fn forget_latest(&mut self) {
        self.latest = None;
    }

    /// After a suspend, the readings are far older than their times say.
    pub fn forget_readings(&mut self) {
        self.latest = None;
        self.samples.clear();
    }

    pub fn reading(&self, now: Duration) -> Option<&Reading> {
        self.latest.as_ref().filter(|_| self.read_within(now, MAX_READING_AGE))
    }

    /// A card that fails for a moment keeps its session.
    pub fn is_present(&self, now: Duration) -> bool {
        self.read_within(now, LOST_AFTER)
    }

    fn read_within(&self, now: Duration, span: Duration) -> bool {
        self.read_at.is_some_and(|time| now <= time + span)
    }

    pub fn compute_percent(&self, now: Duration) -> Option<f64> {
        compute_percent(self.reading(now)?)
    }

    /// The mean compute load over one status interval.
    pub fn mean_compute_percent(&self, now: Duration) -> Option<f64> {
        self.compute_percent(now).and(self.mean(STATUS_INTERVAL, |sample| sample.compute))
    }

    pub fn verdict(&self, now: Duration) -> Verdict {
        match self.reading(now) {
            Some(reading) if reading.asleep => Verdict::Idle,
            _ => self.compute_percent(now).and(self.verdict).unwrap_or(Verdict::LoadUnknown),
        }
    }
}

fn compute_percent(reading: &Reading) -> Option<f64> {
    if reading.asleep { Some(0.0) } else { reading.compute_percent }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{RULE, at, reading};

    /// The verdict after each load, read a second apart with some jitter.
    fn verdicts(loads: impl IntoIterator<Item = f64>) -> Vec<Verdict> {
        let mut history = History::default();
        let judge = |(second, load)| {
            let now = at(second as f64 + [0.002, 0.001, 0.004][second % 3]);
            history.record(now, reading(load), &RULE);
            history.verdict(now)
        };
        loads.into_iter().enumerate().map(judge).collect()
    }

    #[test]
    fn a_card_loaded_at_start_is_busy_from_its_first_reading() {
        assert_eq!(verdicts([95.0]), [Verdict::Loaded]);
    }

    #[test]
    fn one_spike_is_not_busy_and_two_seconds_of_full_load_are() {
        for idle in 5..12 {
            let seen = verdicts([0.0].repeat(idle).into_iter().chain([100.0, 100.0]));
            assert_eq!(seen[idle..], [Verdict::Idle, Verdict::Loaded]);
        }
    }

    #[test]
    fn a_job_that_pauses_between_steps_stays_busy() {
        assert!(verdicts([95.0, 95.0, 0.0, 0.0, 0.0].repeat(5).into_iter()).iter().all(|verdict| verdict.is_busy()));
    }

    #[test]
    fn busy_ends_once_the_mean_has_stayed_low_for_leave_after() {
        let seen = verdicts([100.0; 5].into_iter().chain([0.0; 40]));
        let calm = seen.iter().position(|verdict| *verdict == Verdict::CoolingDown).unwrap();
        assert_eq!((calm, seen.iter().position(|verdict| *verdict == Verdict::Idle)), (8, Some(38)));
    }

    #[test]
    fn video_work_is_busy_but_not_compute_load() {
        let (mut history, mut video) = (History::default(), reading(9.0));
        video.encoder_percent = Some(60.0);
        history.record(at(0.0), video, &RULE);
        assert_eq!((history.verdict(at(0.0)), history.mean_compute_percent(at(0.0))), (Verdict::Loaded, Some(9.0)));
    }

    #[test]
    fn unknown_load_is_busy_until_the_first_good_reading() {
        let mut history = History::default();
        assert_eq!(history.verdict(at(0.0)), Verdict::LoadUnknown);
        history.record(at(0.0), Reading::default(), &RULE);
        assert_eq!(history.verdict(at(0.0)), Verdict::LoadUnknown);
        history.record(at(1.0), reading(0.0), &RULE);
        assert_eq!(history.verdict(at(1.0)), Verdict::Idle);
        history.forget_latest();
        assert_eq!((history.verdict(at(1.0)), history.mean_compute_percent(at(1.0))), (Verdict::LoadUnknown, None));
    }

    #[test]
    fn a_reading_expires_after_10_seconds_and_its_card_after_30() {
        let mut history = History::default();
        history.record(at(0.0), reading(1.0), &RULE);
        assert!(history.reading(at(10.0)).is_some() && history.reading(at(10.1)).is_none());
        assert!(history.is_present(at(30.0)) && !history.is_present(at(30.1)));
    }

    #[test]
    fn a_sleeping_card_has_no_load_and_is_not_busy() {
        let mut history = History::default();
        history.record(at(0.0), reading(100.0), &RULE);
        history.record(at(9.0), Reading::asleep(), &RULE);
        assert_eq!((history.verdict(at(9.0)), history.mean_compute_percent(at(9.0))), (Verdict::Idle, Some(0.0)));
    }
}
