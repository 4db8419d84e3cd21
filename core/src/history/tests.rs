use std::time::Duration;

use super::files::{self, DayFile, MAX_RECORD_BYTES, Retention};
use super::*;
use crate::agent::event::Now;
use crate::status::GpuState::{self, Busy, Offered, Withheld};

/// 2027-03-01T10:00Z
const START: Millis = 1_803_895_200_000;
const KEEP: Duration = Duration::from_secs(90 * 86_400);
const STOPPED: &str = "stopped";

/// A recorder of one GPU that draws 100 W, with made-up clocks and a made-up disk.
struct Rig {
    recorder: Recorder,
    sample: Sample,
    uptime: Millis,
    wall: Millis,
    disk_works: bool,
    appended: Lines,
    current: Lines,
    saves: usize,
}

impl Rig {
    fn new() -> Self {
        let gpu = RecordedGpu { id: "GPU-1".into(), ..RecordedGpu::default() };
        Self {
            recorder: Recorder::default(),
            sample: Sample { gpu, state: Offered, watts: Some(100.0), ..Sample::default() },
            uptime: 0,
            wall: START,
            disk_works: true,
            appended: Lines::default(),
            current: Lines::default(),
            saves: 0,
        }
    }

    fn now(&self) -> Now {
        Now { uptime: Duration::from_millis(self.uptime as u64), wall: timestamp(self.wall) }
    }

    fn spend(&mut self, state: GpuState, reason: Option<&'static str>, length: Millis) {
        self.sample.state = state;
        self.sample.reason = reason;
        self.observe();
        for _ in 0..length / SECOND {
            self.uptime += SECOND;
            self.wall += SECOND;
            self.observe();
        }
    }

    fn observe(&mut self) {
        self.recorder.observe(self.now(), vec![self.sample.clone()]);
        let Some(save) = self.recorder.save_if_due(self.now(), KEEP) else { return };
        if self.disk_works {
            self.appended.add_entries(&save.finished);
            self.current = Lines::default();
            self.current.add_entries(&save.unfinished);
        }
        self.saves += 1;
        self.recorder.saved(self.disk_works);
    }

    fn on_the_disk(&self, from: Millis, to: Millis) -> Record {
        let mut record = Record::between(from, to);
        add(&mut record, &self.appended.0);
        add(&mut record, &self.current.0);
        record
    }

    fn live(&mut self, from: Millis, to: Millis) -> Record {
        let mut record = self.on_the_disk(from, to);
        add(&mut record, &self.recorder.unsaved_lines(self.now()));
        record
    }

    fn gpu(&mut self) -> GpuHistory {
        self.live(0, self.wall).history().gpus.remove(0)
    }

    fn offered_this_week(&self) -> f64 {
        self.recorder.offered.recent(Offered, self.wall, self.wall).last_7_days
    }
}

fn add(record: &mut Record, text: &str) {
    for line in text.lines() {
        record.add(Line::parse(line.as_bytes()).unwrap());
    }
}

/// Each span's state and seconds.
fn told(gpu: &GpuHistory) -> Vec<(&'static str, Millis)> {
    assert!(gpu.spans.windows(2).all(|pair| pair[0].to == pair[1].from), "{gpu:?}");
    gpu.spans.iter().map(|span| (span.state.name(), span.length() / SECOND)).collect()
}

#[test]
fn at_rest_it_saves_once_a_minute_and_adds_a_line_an_hour() {
    let mut rig = Rig::new();
    rig.spend(Offered, None, 3 * HOUR + MINUTE);
    assert_eq!((rig.saves, rig.appended.0.lines().count()), (181, 3));
    let gpu = rig.gpu();
    assert_eq!(told(&gpu), [("offered", 10_860)]);
    assert_eq!(gpu.joules_by_state[&State::Gpu(Offered)], 1_086_000.0);
}

#[test]
fn a_kill_loses_less_than_a_minute_which_shows_as_stopped() {
    let mut rig = Rig::new();
    rig.spend(Offered, None, 124 * SECOND);
    assert_eq!(told(&rig.on_the_disk(0, rig.wall).history().gpus[0]), [("offered", 65), (STOPPED, 59)]);
}

#[test]
fn a_stop_saves_all_up_to_it_and_nothing_after() {
    let mut rig = Rig::new();
    rig.spend(Offered, None, 20 * SECOND);
    rig.recorder.stop(rig.now());
    assert!(rig.recorder.has_a_save_to_finish());
    rig.spend(GpuState::Offline, None, 2 * MINUTE);
    assert_eq!(told(&rig.on_the_disk(0, rig.wall).history().gpus[0]), [("offered", 20), (STOPPED, 120)]);
    assert!(rig.saves == 2 && !rig.recorder.has_a_save_to_finish());
}

#[test]
fn a_hung_disk_gets_one_save_and_is_noticed_after_a_minute() {
    let mut rig = Rig::new();
    rig.spend(Offered, None, SECOND);
    rig.uptime += 5 * SECOND;
    rig.wall += 5 * SECOND;
    assert!(rig.recorder.save_if_due(rig.now(), KEEP).is_some() && !rig.recorder.is_stuck(rig.now()));
    rig.spend(Busy, None, 10 * MINUTE);
    assert!(rig.saves == 0 && rig.recorder.is_stuck(rig.now()));
    assert_eq!(told(&rig.gpu()), [("offered", 6), ("busy", 600)]);
}

#[test]
fn a_sleep_a_step_forward_and_a_frozen_agent_are_stopped_time() {
    for (uptime, wall) in [(0, 8 * HOUR), (8 * HOUR, 8 * HOUR)] {
        let mut rig = Rig::new();
        rig.spend(Offered, None, MINUTE);
        rig.uptime += uptime;
        rig.wall += wall;
        rig.spend(Offered, None, MINUTE);
        assert_eq!(told(&rig.gpu()), [("offered", 60), (STOPPED, 28_800), ("offered", 60)]);
        assert_eq!(rig.offered_this_week(), 120.0);
    }
}

#[test]
fn time_that_a_step_back_repeats_counts_once() {
    let mut rig = Rig::new();
    rig.spend(Offered, None, 100 * MINUTE);
    rig.wall -= HOUR;
    rig.spend(Busy, Some("job"), 10 * MINUTE);
    assert_eq!(told(&rig.gpu()), [("offered", 2400), ("busy", 600)]);
    rig.spend(Offered, None, HOUR);
    let gpu = rig.gpu();
    assert_eq!(told(&gpu), [("offered", 2400), ("busy", 600), ("offered", 3600)]);
    assert_eq!((rig.offered_this_week(), gpu.joules_by_state[&State::Gpu(Offered)]), (6000.0, 600_000.0));
}

#[test]
fn a_clock_that_was_years_ahead_for_a_while_spoils_nothing() {
    let mut rig = Rig::new();
    rig.spend(Offered, None, MINUTE);
    rig.wall += 4000 * DAY;
    rig.spend(Offered, None, 2 * SECOND);
    rig.wall -= 4000 * DAY;
    rig.spend(Offered, None, MINUTE);
    assert_eq!(told(&rig.gpu()), [("offered", 60), (STOPPED, 2), ("offered", 60)]);
    assert_eq!(rig.offered_this_week(), 120.0);
}

#[test]
fn a_small_step_back_makes_no_gap() {
    let mut rig = Rig::new();
    rig.spend(Offered, None, 10 * SECOND);
    rig.wall -= SECOND;
    rig.spend(Busy, None, 10 * SECOND);
    assert_eq!(told(&rig.gpu()), [("offered", 10), ("busy", 9)]);
}

#[test]
fn what_a_full_disk_missed_is_saved_later_and_memory_stays_bounded_meanwhile() {
    let mut rig = Rig::new();
    rig.disk_works = false;
    for _ in 0..2500 {
        rig.spend(Offered, None, SECOND);
        rig.spend(Busy, None, SECOND);
    }
    assert_eq!(rig.saves, 84);
    rig.disk_works = true;
    rig.spend(Busy, None, MINUTE);
    assert_eq!(rig.appended.0.lines().count(), 4096);
}

#[test]
fn a_span_has_its_peaks_and_the_detail_that_held_longest_or_held_at_the_moment() {
    let mut rig = Rig::new();
    rig.spend(Offered, None, 10 * SECOND);
    rig.sample.arrivals = 1;
    for (detail, percent, seconds) in [("waiting", 5.0, 2), ("pod at\t10%", 90.0, 2), ("pod at\t20%", 7.0, 2)] {
        rig.sample.detail = Some(detail.into());
        rig.sample.utilization_percent = Some(percent);
        rig.spend(Withheld, Some("kubernetes"), seconds * SECOND);
    }
    let gpu = rig.gpu();
    assert_eq!((gpu.spans[1].detail.as_deref(), gpu.spans[1].peak_utilization_percent), (Some("pod at 10%"), Some(90)));
    assert_eq!((gpu.arrivals, gpu.arrivals_by["kubernetes"], gpu.spans[1].peak_memory_bytes), (1, 1, None));

    let gpu = &rig.live(0, rig.wall).at(START + 11 * SECOND).gpus[0];
    assert_eq!((told(gpu), gpu.spans[0].detail.as_deref()), (vec![("withheld", 6)], Some("waiting")));
}

#[test]
fn a_detail_that_keeps_changing_adds_few_lines() {
    let mut rig = Rig::new();
    for detail in ["connecting", "backoff"].repeat(200) {
        rig.sample.detail = Some(detail.into());
        rig.spend(GpuState::Offline, None, 10 * SECOND);
    }
    assert!(rig.appended.0.lines().count() <= 18, "nine in each of two hours");
}

#[test]
fn a_moment_has_one_whole_span_from_the_first_record_on() {
    let mut rig = Rig::new();
    rig.spend(Offered, None, 2 * HOUR);
    let mut at = |moment| rig.live(0, START + 3 * HOUR).at(moment).gpus.iter().flat_map(told).collect::<Vec<_>>();
    assert_eq!(at(START - 1), []);
    assert_eq!(at(START), [("offered", 7200)]);
    assert_eq!(at(START + 2 * HOUR), [(STOPPED, 3600)]);
    assert_eq!(at(START + 3 * HOUR), [(STOPPED, 3600)]);
}

#[test]
fn a_range_cuts_the_spans_the_energy_and_the_arrivals() {
    let mut rig = Rig::new();
    rig.spend(Offered, None, MINUTE);
    rig.sample.arrivals = 1;
    rig.spend(Busy, Some("job"), 10 * MINUTE);
    let gpu = &rig.live(START + 2 * MINUTE, START + 3 * MINUTE).history().gpus[0];
    assert_eq!((told(gpu), gpu.joules_by_state[&State::Gpu(Busy)], gpu.arrivals), (vec![("busy", 60)], 6000.0, 0));
    assert_eq!(told(&rig.live(START + DAY, START + 2 * DAY).history().gpus[0]), [(STOPPED, 86_400)]);
}

#[test]
fn the_week_is_counted_from_lines_that_may_be_there_twice() {
    let mut rig = Rig::new();
    rig.spend(Offered, None, 2 * HOUR + 5 * SECOND);
    let now = START + 7 * DAY + 30 * MINUTE;
    let mut counter = OfferedCounter::of_the_week_before(now);
    for line in rig.appended.0.repeat(2).lines() {
        counter.add(Line::parse(line.as_bytes()).unwrap());
    }
    let recent = counter.time.recent(Offered, now, START + HOUR + 45 * MINUTE);
    assert_eq!(recent, RecentSeconds { today: 900.0, last_7_days: 5400.0 });
}

#[test]
fn files_go_when_they_expire_or_the_record_is_too_big_but_not_for_a_wild_clock() {
    let day = |number| DayFile::first_of_day(START + number * DAY);
    let deleted = |now, size, clock_is_settled| {
        Retention { now, keep: KEEP, clock_is_settled }.files_to_delete(&[(day(0), size), (day(1), size), (day(2), 1)])
    };
    assert_eq!(deleted(START + 90 * DAY, 1, false), []);
    assert_eq!(deleted(START + 91 * DAY, 1, false), [day(0)]);
    assert_eq!(deleted(START + 2 * DAY, MAX_RECORD_BYTES / 2, false), [day(0)]);
    assert_eq!(deleted(START + 4000 * DAY, 1, false), []);
    assert_eq!(deleted(START + 4000 * DAY, 1, true).len(), 3);
}

#[test]
fn a_file_is_known_by_its_name() {
    assert_eq!(DayFile::named("2027-03-01.0.v1.tsv"), Some(DayFile::first_of_day(START)));
    for name in ["20270301.0.v1.tsv", "2027-03-01.00.v1.tsv", "2027-03-01.0.v1.tsv.bak", files::CURRENT] {
        assert!(DayFile::named(name).is_none() && !files::is_of_another_version(name), "{name}");
    }
    assert!(files::is_of_another_version("2027-03-01.0.v2.bin"));
}
