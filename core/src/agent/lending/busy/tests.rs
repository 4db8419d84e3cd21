use telemetry_types::{Field, GpuProcess, ProcessKind, Reading};

use super::*;
use crate::processes::{Program, Question};
use crate::testing::{at, gpu, reading, test_config};

const GAME: &str = "reaper SteamLaunch AppId=7 -- run.sh";
use ProcessKind::{Both, Compute, Graphics};

/// One GPU of 8 GiB, whose processes are looked up at once.
struct Rig {
    settings: Busy,
    rule: BusyRule,
    gpu: Gpu,
    found: Found,
    readings: usize,
}

impl Rig {
    fn new() -> Self {
        let gpu = Gpu { description: gpu(1), present: true, ..Gpu::default() };
        Self { settings: test_config().busy, rule: BusyRule::default(), gpu, found: Found::default(), readings: 0 }
    }

    fn start(&mut self, pid: u32, ancestors: &[u32], command: &str) {
        let program = Program::of(command.split(' ').next().unwrap(), command.replace(' ', "\0").as_bytes());
        let process = Process { program, user: Some("ada".into()), place: None, ancestors: ancestors.to_vec() };
        self.found.processes.insert(pid, process);
    }

    /// Readings are a second apart, with some jitter.
    fn take(&mut self, reading: Reading) -> Duration {
        let now = at(self.readings as f64 + [0.002, 0.001, 0.004][self.readings % 3]);
        self.readings += 1;
        self.gpu.processes.record(now, &reading);
        self.gpu.history.record(now, reading);
        self.rule.observe(now, &self.gpu, &self.settings);
        now
    }

    fn read(&mut self, reading: Reading) -> Option<Cause> {
        let now = self.take(reading);
        self.found.question.add(question_for(&self.gpu, now, &self.settings));
        self.judge(now)
    }

    fn judge(&mut self, now: Duration) -> Option<Cause> {
        self.rule.judge(now, &self.gpu, &self.found, &self.settings);
        self.rule.cause
    }

    fn who(&self) -> Option<String> {
        self.rule.who().map(Process::describe)
    }
}

fn causes(readings: impl IntoIterator<Item = Reading>) -> Vec<Option<Cause>> {
    let mut rig = Rig::new();
    readings.into_iter().map(|reading| rig.read(reading)).collect()
}

fn after_loads(loads: impl IntoIterator<Item = f64>) -> Vec<Option<Cause>> {
    causes(loads.into_iter().map(reading))
}

fn holding(bytes: u64) -> Reading {
    Reading { memory_used_bytes: Some(bytes), ..reading(0.0) }
}

/// An idle GPU with these processes on it, each with so many MiB.
fn held_by(holders: &[(u32, u64, ProcessKind)]) -> Reading {
    let process = |(pid, mib, kind): &(u32, u64, ProcessKind)| GpuProcess::new(*pid, Some(mib << 20)).of_kind(*kind);
    let used = holders.iter().map(|(_, mib, _)| mib << 20).sum();
    Reading { processes: Some(holders.iter().map(process).collect()), ..holding(used) }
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
fn work_that_pauses_between_steps_stays_busy() {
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
fn a_small_gpu_is_busy_when_three_quarters_full() {
    let mut rig = Rig::new();
    rig.gpu.description.memory_total_bytes = Some(2 << 30);
    assert_eq!(rig.read(holding(1535 << 20)), None);
    assert_eq!(rig.read(holding(1536 << 20)), Some(Cause::Memory(1536 << 20)));
}

#[test]
fn held_memory_counts_until_a_reading_shows_it_freed() {
    assert_eq!(causes([holding(4 << 30), reading(0.0)])[1], Some(Cause::Memory(4 << 30)));
}

#[test]
fn memory_that_was_held_while_the_load_was_unknown_is_recent_use() {
    let without_load = Reading { compute_percent: None, ..holding(4 << 30) };
    assert_eq!(causes([without_load, holding(0)])[1], Some(Cause::RecentUse { until: at(31.001) }));
}

#[test]
fn video_work_is_busy() {
    assert_eq!(causes([Reading { encoder_percent: Some(60.0), ..reading(9.0) }]), [Some(Cause::Load(60.0))]);
}

#[test]
fn unknown_load_is_busy_until_the_first_good_reading() {
    assert_eq!(causes([Reading::default(), reading(0.0)]), [Some(Cause::LoadUnknown), None]);
    assert_eq!(causes([reading(100.0), Reading::default()])[1], Some(Cause::LoadUnknown));
}

#[test]
fn a_sleeping_gpu_is_busy_only_for_a_game_or_a_program() {
    let mut rig = Rig::new();
    rig.read(reading(100.0));
    assert_eq!(rig.read(Reading::asleep()), None);
    rig.start(20, &[1], GAME);
    assert_eq!(rig.read(Reading::asleep()), Some(Cause::Game));
}

#[test]
fn a_job_computes_without_drawing_and_holds_64_mib_or_an_unknown_amount() {
    let no_jobs = [(1, 504, Both), (2, 390, Graphics), (3, 63, Compute), (4, 500, ProcessKind::Other)];
    assert_eq!(causes([held_by(&no_jobs)]), [None]);
    assert_eq!(causes([held_by(&[(3, 64, Compute)])]), [Some(Cause::Job(Some(64 << 20)))]);
    let unknown = Reading { processes: Some(vec![GpuProcess::new(3, None).of_kind(Compute)]), ..reading(0.0) };
    assert_eq!(causes([unknown]), [Some(Cause::Job(None))]);
}

#[test]
fn a_job_is_named_and_is_recent_use_once_it_has_gone() {
    let mut rig = Rig::new();
    rig.start(20, &[], "python3 train.py");
    let cause = rig.read(held_by(&[(20, 600, Compute)])).unwrap();
    assert_eq!(cause.describe_with(rig.rule.who()), "python3 (ada) holds 600 MiB");
    assert_eq!(cause.describe(), "a job holds 600 MiB");
    assert_eq!(rig.read(held_by(&[])), Some(Cause::RecentUse { until: at(31.001) }));
    assert_eq!(rig.who().unwrap(), "python3 (ada)");
}

#[test]
fn a_list_that_fails_changes_nothing_for_30_seconds() {
    let mut rig = Rig::new();
    let mut failed = reading(0.0);
    failed.explain(Field::Processes, "the query failed");
    rig.read(held_by(&[(20, 600, Compute)]));
    for _ in 0..30 {
        assert_eq!(rig.read(failed.clone()), Some(Cause::Job(Some(600 << 20))));
    }
    assert_eq!(unlisted_warning("GPU-1", &rig.gpu, at(30.0), &rig.settings), None);
    assert!(matches!(rig.read(failed), Some(Cause::RecentUse { .. })));
    assert!(unlisted_warning("GPU-1", &rig.gpu, at(31.0), &rig.settings).unwrap().ends_with("the query failed"));
}

#[test]
fn without_a_figure_for_memory_the_processes_sum_counts() {
    let shared = Reading { memory_used_bytes: None, ..held_by(&[(20, 2048, Both), (21, 1024, Graphics)]) };
    assert_eq!(causes([shared]), [Some(Cause::Memory(3 << 30))]);
}

#[test]
fn a_game_takes_the_gpus_that_it_is_on_and_every_gpu_until_that_is_known() {
    let mut rig = Rig::new();
    rig.settings.leave_after = at(0.0);
    rig.start(20, &[1], GAME);
    assert_eq!((rig.read(held_by(&[])), rig.who().unwrap()), (Some(Cause::Game), "steam-app-7 (ada)".into()));

    rig.start(22, &[21, 20, 1], "puzzle");
    rig.found.question.holders.insert(22);
    assert_eq!(rig.read(held_by(&[])), None, "it is on another GPU");
    assert_eq!((rig.read(held_by(&[(22, 400, Both)])), rig.who().unwrap()), (Some(Cause::Game), "puzzle (ada)".into()));
}

#[test]
fn a_windows_program_is_a_game_only_with_a_context() {
    let mut rig = Rig::new();
    rig.start(20, &[], "C:\\puzzle.EXE");
    assert_eq!(rig.read(held_by(&[])), None);
    assert_eq!(rig.read(held_by(&[(20, 90, Graphics)])), Some(Cause::Game));
}

#[test]
fn a_named_programs_helpers_are_on_the_gpu_that_it_is_on() {
    let mut rig = Rig::new();
    rig.settings.programs = vec!["editor".into()];
    rig.start(20, &[1], "editor");
    rig.start(21, &[20, 1], "editor --helper");
    rig.found.question.holders.insert(20);
    assert_eq!(rig.read(held_by(&[])), None);
    rig.start(30, &[1], "editor");
    assert_eq!(rig.read(held_by(&[])), Some(Cause::Program));
}

#[test]
fn an_ignored_program_is_no_cause_and_only_its_load_counts() {
    let mut rig = Rig::new();
    rig.settings.programs = vec!["server".into()];
    rig.settings.ignore_programs = vec!["server".into(), "store.exe".into()];
    rig.start(10, &[1], "server");
    rig.start(20, &[1], "lutris-wrapper Store");
    rig.start(21, &[20, 1], "store.exe");
    let idle = held_by(&[(10, 6000, Compute), (21, 200, Graphics)]);
    assert_eq!(rig.read(idle.clone()), None);
    assert_eq!(rig.read(Reading { compute_percent: Some(100.0), ..idle }), Some(Cause::Load(50.0)));
}

#[test]
fn a_new_process_waits_a_moment_for_its_name() {
    let mut rig = Rig::new();
    rig.read(held_by(&[]));
    let now = rig.take(held_by(&[(20, 600, Compute)]));
    assert_eq!(rig.judge(now), None);
    assert_eq!(rig.rule.deadline(now), Some(now + LOOKUP_PATIENCE));
    assert_eq!(rig.judge(now + LOOKUP_PATIENCE), Some(Cause::Job(Some(600 << 20))));
}

#[test]
fn no_gpu_is_offered_before_the_first_search_for_games() {
    let mut rig = Rig::new();
    let now = Now { uptime: rig.take(reading(0.0)), wall: jiff::Timestamp::UNIX_EPOCH };
    rig.judge(now.uptime);
    assert!(matches!(rig.rule.answer(now, &rig.settings), Answer::NotYetKnown(_)));
    rig.found.question = Question { games: true, ..Question::default() };
    rig.judge(now.uptime);
    assert_eq!(rig.rule.answer(now, &rig.settings), Answer::Lend);
}

#[test]
fn what_new_settings_do_not_count_needs_no_leave_after() {
    let mut rig = Rig::new();
    rig.read(held_by(&[(20, 600, Compute)]));
    rig.settings.jobs = false;
    rig.rule.settings_changed();
    assert_eq!(rig.judge(at(0.5)), None);
}
