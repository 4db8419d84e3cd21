//! Whether the owner is using a GPU. Unlike the rules that withhold, this is only advice to the server.

use std::time::Duration;

use crate::agent::gpus::Gpu;
use crate::agent::gpus::recent::MovingMean;
use crate::config;

const GIB: f64 = (1_u64 << 30) as f64;

#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    /// The mean load, in percent, is at the threshold or above.
    Load(f64),
    /// This many bytes are in use.
    Memory(u64),
    /// It was in use less than `busy.leave_after` ago, and will be free at this time.
    RecentUse { until: Duration },
    /// We don't offer a GPU that we can't see.
    LoadUnknown,
}

impl Cause {
    pub fn name(&self) -> &'static str {
        self.into()
    }

    pub fn describe(self) -> String {
        match self {
            Self::Load(percent) => format!("{percent:.0}% load"),
            Self::Memory(bytes) => format!("{:.1} GiB of memory in use", bytes as f64 / GIB),
            Self::RecentUse { .. } => "it was in use less than busy.leave_after ago".into(),
            Self::LoadUnknown => "its load is unknown, and a GPU that can't be seen isn't offered".into(),
        }
    }
}

#[derive(Debug, Default)]
pub struct BusyRule {
    /// Of the highest of compute, encode and decode.
    load: MovingMean,
    /// The latest figure that was known. A reading without one frees no memory.
    memory_used: Option<u64>,
    /// What those two say.
    in_use: Option<Cause>,
    /// When the GPU was first seen unused again.
    calm_since: Option<Duration>,
}

impl BusyRule {
    /// Takes in the GPU's latest reading.
    pub fn observe(&mut self, now: Duration, gpu: &Gpu, settings: &config::Busy) {
        let Some(reading) = gpu.history.reading(now) else { return };
        if let Some(compute) = gpu.history.compute_percent(now) {
            let video = [reading.encoder_percent, reading.decoder_percent];
            self.load.add(now, video.into_iter().flatten().fold(compute, f64::max), settings.window);
        }
        if reading.memory_used_bytes.is_some() || reading.asleep {
            self.memory_used = reading.memory_used_bytes;
        }

        let in_use = self.use_shown(gpu, settings);
        if in_use.is_some() {
            self.calm_since = None;
        } else if self.in_use.is_some() {
            self.calm_since = Some(now);
        }
        self.in_use = in_use;
    }

    /// Judges the latest figures by new settings. What they don't count as use needs no `leave_after`.
    pub fn reconsider(&mut self, gpu: &Gpu, settings: &config::Busy) {
        self.in_use = self.use_shown(gpu, settings);
    }

    fn use_shown(&self, gpu: &Gpu, settings: &config::Busy) -> Option<Cause> {
        // Memory comes first, as it is steady where load comes and goes.
        let limit = settings.memory_used.bytes(gpu.description.memory_total_bytes);
        if let (Some(used), Some(limit)) = (self.memory_used, limit)
            && used >= limit
        {
            return Some(Cause::Memory(used));
        }
        self.load.get().filter(|mean| *mean >= settings.util_percent).map(Cause::Load)
    }

    /// After a suspend, the samples are far older than their times say.
    pub fn forget_samples(&mut self) {
        self.load.clear();
    }

    pub fn cause(&self, now: Duration, gpu: &Gpu, settings: &config::Busy) -> Option<Cause> {
        if gpu.history.reading(now).is_some_and(|reading| reading.asleep) {
            return None;
        }
        if gpu.history.compute_percent(now).is_none() {
            return Some(Cause::LoadUnknown);
        }
        if self.in_use.is_some() {
            return self.in_use;
        }
        let until = self.calm_since? + settings.leave_after;
        if now < until { Some(Cause::RecentUse { until }) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use telemetry_types::Reading;

    use super::*;
    use crate::testing::{at, gpu, reading, test_config};

    /// The cause after each reading, taken a second apart with some jitter.
    fn causes(readings: impl IntoIterator<Item = Reading>) -> Vec<Option<Cause>> {
        let settings = test_config().busy;
        let mut rule = BusyRule::default();
        let mut state = Gpu { description: gpu(1), ..Gpu::default() };
        let mut causes = Vec::new();
        for (second, reading) in readings.into_iter().enumerate() {
            let now = at(second as f64 + [0.002, 0.001, 0.004][second % 3]);
            state.history.record(now, reading);
            rule.observe(now, &state, &settings);
            causes.push(rule.cause(now, &state, &settings));
        }
        causes
    }

    fn after_loads(loads: impl IntoIterator<Item = f64>) -> Vec<Option<Cause>> {
        causes(loads.into_iter().map(reading))
    }

    fn holding(bytes: u64) -> Reading {
        let mut idle = reading(0.0);
        idle.memory_used_bytes = Some(bytes);
        idle
    }

    #[test]
    fn a_gpu_loaded_at_start_is_busy_from_its_first_reading() {
        assert_eq!(after_loads([95.0]), [Some(Cause::Load(95.0))]);
    }

    #[test]
    fn one_spike_is_not_busy_and_two_seconds_of_full_load_are() {
        for idle in 5..12 {
            let seen = after_loads([0.0].repeat(idle).into_iter().chain([100.0, 100.0]));
            assert_eq!(seen[idle..], [None, Some(Cause::Load(40.0))]);
        }
    }

    #[test]
    fn a_job_that_pauses_between_steps_stays_busy() {
        assert!(after_loads([95.0, 95.0, 0.0, 0.0, 0.0].repeat(5)).iter().all(Option::is_some));
    }

    #[test]
    fn busy_ends_once_the_mean_has_stayed_low_for_leave_after() {
        let seen = after_loads([100.0; 5].into_iter().chain([0.0; 40]));
        let calm = seen.iter().position(|cause| matches!(cause, Some(Cause::RecentUse { .. })));
        assert_eq!((calm, seen.iter().position(Option::is_none)), (Some(8), Some(38)));
    }

    #[test]
    fn held_memory_is_busy_from_its_first_reading_and_an_idle_desktops_is_not() {
        let seen = causes([holding((3 << 30) - 1), holding(3 << 30), holding(0)]);
        assert_eq!(seen, [None, Some(Cause::Memory(3 << 30)), Some(Cause::RecentUse { until: at(32.004) })]);
        assert_eq!(Cause::Memory(20_582 << 20).describe(), "20.1 GiB of memory in use");
    }

    #[test]
    fn held_memory_counts_until_a_reading_shows_it_freed() {
        let mut without_memory = holding(0);
        without_memory.memory_used_bytes = None;
        assert_eq!(causes([holding(4 << 30), without_memory])[1], Some(Cause::Memory(4 << 30)));
    }

    #[test]
    fn memory_that_was_held_while_the_load_was_unknown_is_recent_use() {
        let mut without_load = holding(4 << 30);
        without_load.compute_percent = None;
        assert_eq!(causes([without_load, holding(0)])[1], Some(Cause::RecentUse { until: at(31.001) }));
    }

    #[test]
    fn video_work_is_busy() {
        let mut video = reading(9.0);
        video.encoder_percent = Some(60.0);
        assert_eq!(causes([video]), [Some(Cause::Load(60.0))]);
    }

    #[test]
    fn unknown_load_is_busy_until_the_first_good_reading() {
        assert_eq!(causes([Reading::default(), reading(0.0)]), [Some(Cause::LoadUnknown), None]);
    }

    #[test]
    fn a_sleeping_gpu_is_not_busy() {
        assert_eq!(causes([reading(100.0), Reading::asleep()])[1], None);
    }
}
