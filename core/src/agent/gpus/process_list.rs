//! Who has a GPU open, as its driver last said.

use std::time::Duration;

use telemetry_types::{Field, GpuProcess, Reading};

/// With neither `came_at` nor a `failure`, the driver has no such list, or the GPU hasn't been read yet.
#[derive(Debug, Default)]
pub struct ProcessList {
    /// The latest list that came. A failure leaves it as it is.
    pub latest: Vec<GpuProcess>,
    /// When it came. This also falls behind while the GPU isn't read at all.
    pub came_at: Option<Duration>,
    /// Why the latest reading had no list.
    pub failure: Option<String>,
}

impl ProcessList {
    pub fn record(&mut self, now: Duration, reading: &Reading) {
        // A sleeping GPU has nobody on it, but doesn't show whether its driver has a list.
        if reading.asleep && self.came_at.is_none() {
            return;
        }
        if reading.asleep || reading.processes.is_some() {
            self.latest = reading.processes.clone().unwrap_or_default();
            self.came_at = Some(now);
            self.failure = None;
            return;
        }
        self.failure = reading.unknown.get(Field::Processes.name()).cloned();
        if self.failure.is_none() && self.came_at.is_some() {
            self.failure = Some("its backend listed them before, and no longer does".to_owned());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{at, reading};

    fn with_one_process() -> ProcessList {
        let mut list = ProcessList::default();
        list.record(at(1.0), &Reading { processes: Some(vec![GpuProcess::new(7, None)]), ..reading(0.0) });
        list
    }

    #[test]
    fn a_list_that_fails_or_stops_coming_keeps_the_last_one_and_its_time() {
        let mut failed = reading(0.0);
        failed.explain(Field::Processes, "the query failed");
        for (next, words) in [(failed, "the query failed"), (reading(0.0), "no longer")] {
            let mut list = with_one_process();

            list.record(at(2.0), &next);

            assert_eq!((list.latest.len(), list.came_at), (1, Some(at(1.0))));
            assert!(list.failure.unwrap().contains(words));
        }
    }

    #[test]
    fn a_driver_without_a_list_has_not_failed_even_after_a_sleep() {
        let mut list = ProcessList::default();
        list.record(at(1.0), &Reading::asleep());
        list.record(at(2.0), &reading(0.0));
        assert_eq!((list.came_at, list.failure), (None, None));
    }

    #[test]
    fn a_gpu_that_falls_asleep_has_nobody_on_it() {
        let mut list = with_one_process();
        list.record(at(2.0), &Reading::asleep());
        assert_eq!((list.latest.len(), list.came_at), (0, Some(at(2.0))));
    }
}
