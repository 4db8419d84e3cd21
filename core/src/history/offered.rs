//! The time that the GPUs were offered for in the last week, in a size that doesn't grow with the record.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use super::{DAY, Entry, Line, MINUTE, Millis, seconds};
use crate::status::GpuState;

const WEEK: Millis = 7 * DAY;
/// Every time zone's midnight falls between two of these.
const STEP: Millis = 15 * MINUTE;
/// They are kept by number and not by age, so that a clock that is far ahead for a moment clears none.
const MAX_STEPS: usize = ((WEEK + DAY) / STEP) as usize;

/// GPU-seconds in one state.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RecentSeconds {
    pub today: f64,
    pub last_7_days: f64,
}

/// For each quarter of an hour by its start, and each state that counts as offered, the sum over all GPUs.
#[derive(Debug, Default)]
pub struct OfferedTime(BTreeMap<(Millis, GpuState), Millis>);

impl OfferedTime {
    pub fn add(&mut self, state: GpuState, mut from: Millis, to: Millis) {
        if !super::State::Gpu(state).is_on_offer() {
            return;
        }
        while from < to {
            let step = step_of(from);
            let end = to.min(step + STEP);
            *self.0.entry((step, state)).or_default() += end - from;
            from = end;
        }
        while self.0.len() > MAX_STEPS {
            self.0.pop_first();
        }
    }

    pub fn merge(&mut self, earlier: Self) {
        // The earlier is by far the larger, so it is kept and not copied.
        for (key, time) in std::mem::replace(&mut self.0, earlier.0) {
            *self.0.entry(key).or_default() += time;
        }
    }

    /// The clock has gone back to `now`, and the time after it will be counted again.
    pub fn go_back(&mut self, now: Millis, gpu_count: usize) {
        self.0.retain(|(step, _), _| *step < now);
        for ((step, _), time) in &mut self.0 {
            if *step == step_of(now) {
                *time = (*time).min((now - step) * gpu_count as Millis);
            }
        }
    }

    pub fn recent(&self, state: GpuState, now: Millis, midnight: Millis) -> RecentSeconds {
        RecentSeconds { today: self.since(state, midnight), last_7_days: self.since(state, now - WEEK) }
    }

    fn since(&self, state: GpuState, from: Millis) -> f64 {
        let mut sum = 0;
        for ((step, _), time) in self.0.iter().filter(|((_, counted), _)| *counted == state) {
            let part_in_range = (step + STEP - from).clamp(0, STEP);
            sum += time * part_in_range / STEP;
        }
        seconds(sum)
    }
}

fn step_of(moment: Millis) -> Millis {
    moment - moment.rem_euclid(STEP)
}

/// Counts the week before a moment from the stored lines, and keeps none of them.
pub struct OfferedCounter {
    pub from: Millis,
    pub to: Millis,
    /// For each GPU, how far it has been counted. Entries overlap after a step of the clock, or a crash.
    counted_to: HashMap<String, Millis>,
    pub time: OfferedTime,
}

impl OfferedCounter {
    pub fn of_the_week_before(to: Millis) -> Self {
        Self { from: step_of(to - WEEK), to, counted_to: HashMap::new(), time: OfferedTime::default() }
    }

    pub fn add(&mut self, line: Line) {
        let Line::Entry(id, Entry { from, to, state, .. }) = line else { return };
        if from >= self.to {
            return;
        }
        let counted_to = self.counted_to.entry(id.to_owned()).or_insert(self.from);
        self.time.add(state, from.max(*counted_to), to.min(self.to));
        *counted_to = to.max(*counted_to);
    }
}
