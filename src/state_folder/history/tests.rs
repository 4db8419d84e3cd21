use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;

use super::*;
use meris_core::history::files::{CURRENT, FULL_FILE_BYTES, Retention};
use meris_core::history::{DAY, Entry, History, Line, MINUTE, Millis, Record, RecordedGpu, Save, State, Usage};
use meris_core::status::GpuState::{Busy, Offered};
use meris_core::testing::seeded;

/// 2027-03-01T23:50Z
const START: Millis = 1_803_945_000_000;
const FIRST_DAY: &str = "2027-03-01.0.v1.tsv";

struct Disk(tempfile::TempDir);

impl Disk {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn folder(&self) -> Folder {
        Folder::at(self.0.path())
    }

    fn writer(&self) -> Writer {
        Writer::new(self.folder())
    }

    fn file(&self, name: &str) -> PathBuf {
        self.0.path().join(HISTORY).join(name)
    }

    fn names(&self) -> Vec<String> {
        let entries = fs::read_dir(self.file("")).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    fn read(&self, from: Millis, to: Millis) -> (History, Vec<String>) {
        let mut record = Record::between(from, to);
        let warnings = read(&self.folder(), &mut record).unwrap();
        (record.history(), warnings)
    }

    /// The minutes after `START` that have a span, and the warnings.
    fn minutes(&self) -> (Vec<Millis>, Vec<String>) {
        let (history, warnings) = self.read(0, START + 400 * DAY);
        let spans = history.gpus.iter().flat_map(|gpu| &gpu.spans).filter(|span| span.state != State::Stopped);
        (spans.map(|span| (span.from - START) / MINUTE).collect(), warnings)
    }
}

/// The GPU is offered in even minutes, and busy in odd ones.
fn entry(minute: Millis) -> (String, Entry) {
    let from = START + minute * MINUTE;
    let usage = Usage { peak_utilization_percent: Some(2), peak_memory_bytes: None, joules: Some(4080.5) };
    let offered = Entry { from, to: from + MINUTE, state: Offered, usage, ..Entry::default() };
    let busy = Entry {
        state: Busy,
        reason: Some("job".into()),
        detail: Some("python3 (zoë) holds 600 MiB".into()),
        who: Some("python3 (zoë)".into()),
        arrivals: 1,
        usage: Usage { peak_utilization_percent: Some(25), peak_memory_bytes: Some(600 << 20), joules: None },
        ..offered.clone()
    };
    ("GPU-1".into(), if minute % 2 == 0 { offered } else { busy })
}

/// The last of the minutes is unfinished.
fn save(minutes: std::ops::RangeInclusive<Millis>) -> Save {
    let gpu = RecordedGpu {
        id: "GPU-1".into(),
        index: 3,
        name: "Simulated GPU".into(),
        uuid: Some("GPU-1".into()),
        pci: "0000:01:00.0".parse().ok(),
        device_files: vec!["/dev/nvidia0".into()],
    };
    let (first, last) = minutes.into_inner();
    let keep = Duration::from_secs(30 * 86_400);
    Save {
        gpus: vec![gpu],
        finished: (first..last).map(entry).collect(),
        unfinished: vec![entry(last)],
        retention: Retention { now: START + (last + 1) * MINUTE, keep, clock_is_settled: false },
    }
}

#[test]
fn version_1_is_written_and_read_as_in_its_fixture() {
    let disk = Disk::new();
    disk.writer().save(&save(8..=11)).unwrap();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/history-v1");
    assert_eq!(disk.names(), [FIRST_DAY, "2027-03-02.0.v1.tsv", CURRENT]);
    for name in disk.names() {
        let stored = fs::read_to_string(fixture.join(HISTORY).join(&name)).unwrap();
        assert_eq!(fs::read_to_string(disk.file(&name)).unwrap(), stored);
    }

    let mut record = Record::between(START, START + 13 * MINUTE);
    assert_eq!(read(&Folder::at(&fixture), &mut record).unwrap(), [""; 0]);
    assert_eq!(record.gpus().collect::<Vec<_>>(), [&save(0..=0).gpus[0]]);
    let expected: serde_json::Value = serde_json::from_slice(&fs::read(fixture.join("shown.json")).unwrap()).unwrap();
    assert_eq!(serde_json::to_value(record.history()).unwrap(), expected);
}

#[test]
fn the_next_run_keeps_what_was_unfinished_and_counts_it() {
    let disk = Disk::new();
    disk.writer().save(&save(0..=2)).unwrap();
    let now = START + 20 * MINUTE;
    assert_eq!(count_offered(&disk.folder(), now).recent(Offered, now, now).last_7_days, 120.0);
    disk.writer().save(&save(20..=21)).unwrap();
    assert_eq!(disk.minutes(), (vec![0, 1, 2, 20, 21], vec![]));
}

#[test]
fn a_gpu_that_was_recorded_before_the_range_is_stopped_in_it() {
    let disk = Disk::new();
    disk.writer().save(&save(0..=2)).unwrap();
    fs::remove_file(disk.file(CURRENT)).unwrap();
    let (history, _) = disk.read(START + 2 * DAY, START + 3 * DAY);
    assert_eq!(history.gpus[0].seconds_by_state, [(State::Stopped, 86_400.0)].into());
}

#[test]
fn half_a_line_from_a_power_cut_spoils_no_later_one() {
    let disk = Disk::new();
    disk.writer().save(&save(0..=2)).unwrap();
    let text = fs::read(disk.file(FIRST_DAY)).unwrap();
    fs::write(disk.file(FIRST_DAY), &text[..text.len() - 5]).unwrap();
    disk.writer().save(&save(4..=5)).unwrap();
    let (minutes, warnings) = disk.minutes();
    assert_eq!(minutes, [0, 2, 4, 5]);
    assert!(warnings[0].contains(&format!("{FIRST_DAY} is damaged in 1 of its lines")), "{warnings:?}");
}

#[test]
fn a_full_file_is_followed_by_another_and_old_days_go() {
    let disk = Disk::new();
    let mut writer = disk.writer();
    writer.save(&save(0..=1)).unwrap();
    File::options().write(true).open(disk.file(FIRST_DAY)).unwrap().set_len(FULL_FILE_BYTES).unwrap();
    writer.save(&save(1..=2)).unwrap();
    assert_eq!(disk.names(), [FIRST_DAY, "2027-03-01.1.v1.tsv", CURRENT]);
    disk.writer().save(&save(50_000..=50_000)).unwrap();
    assert_eq!(disk.names(), [CURRENT]);
}

#[test]
fn the_group_may_read_and_nobody_else() {
    let disk = Disk::new();
    disk.writer().save(&save(0..=1)).unwrap();
    let mode = |name| fs::metadata(disk.file(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!(["", FIRST_DAY, CURRENT].map(mode), [0o750, 0o640, 0o640]);
}

#[test]
fn a_newer_file_or_a_folder_in_the_way_is_named_and_left_alone() {
    let disk = Disk::new();
    disk.writer().save(&save(0..=1)).unwrap();
    fs::write(disk.file("2027-03-03.0.v2.tsv"), "?").unwrap();
    fs::create_dir(disk.file("2027-03-04.0.v1.tsv")).unwrap();
    disk.writer().save(&save(2..=3)).unwrap();
    let (minutes, warnings) = disk.minutes();
    assert_eq!(minutes, [0, 1, 2, 3]);
    assert!(warnings[0].contains("a newer meris-agent") && warnings[1].contains("not a plain file"), "{warnings:?}");
}

/// Cuts the file short, or overwrites, takes out or puts in some bytes.
#[derive(Clone, Debug)]
struct Damage {
    place: Index,
    removed: usize,
    inserted: Vec<u8>,
}

fn damage() -> impl Strategy<Value = Damage> {
    let removed = prop_oneof![4 => 0..4usize, 2 => 0..300usize, 1 => Just(usize::MAX)];
    let byte = prop_oneof![any::<u8>(), proptest::sample::select(&b"\0\t\n0123456789"[..])];
    let inserted = prop_oneof![8 => vec(byte, 0..6), 1 => Just(vec![0; 20_000])];
    (any::<Index>(), removed, inserted).prop_map(|(place, removed, inserted)| Damage { place, removed, inserted })
}

/// The minutes of the entries of `whole` that are still lines of `damaged`, byte for byte.
fn surviving_minutes(whole: &[u8], damaged: &[u8]) -> Vec<Millis> {
    let remaining: Vec<_> = damaged.split(|byte| *byte == b'\n').collect();
    let surviving = whole.split(|byte| *byte == b'\n').filter(|line| remaining.contains(line));
    let minute = |line| match Line::parse(line)? {
        Line::Entry(_, entry) => Some((entry.from - START) / MINUTE),
        Line::Gpu(_) => None,
    };
    surviving.filter_map(minute).collect()
}

#[test]
fn whatever_damage_spares_is_shown_and_nothing_else() {
    let disk = Disk::new();
    disk.writer().save(&save(0..=20)).unwrap();
    let files: Vec<_> = disk.names().iter().map(|name| (disk.file(name), fs::read(disk.file(name)).unwrap())).collect();
    let undamaged = disk.read(0, START + 21 * MINUTE).0.gpus.remove(0).spans;

    proptest!(ProptestConfig { cases: 300, ..seeded() }, |(damages in vec(vec(damage(), 0..3), 3))| {
        let mut expected = Vec::new();
        let mut has_a_broken_line = false;
        for ((path, whole), damages) in files.iter().zip(damages) {
            let mut bytes = whole.clone();
            for Damage { place, removed, inserted } in damages {
                let start = place.index(bytes.len() + 1);
                bytes.splice(start..start.saturating_add(removed).min(bytes.len()), inserted);
            }
            fs::write(path, &bytes).unwrap();
            expected.extend(surviving_minutes(whole, &bytes));
            let is_original = |line: &[u8]| whole.split(|byte| *byte == b'\n').any(|original| original == line);
            has_a_broken_line |= !bytes.split(|byte| *byte == b'\n').all(is_original);
        }

        let (history, warnings) = disk.read(0, START + 21 * MINUTE);
        let spans = history.gpus.iter().flat_map(|gpu| &gpu.spans);
        let shown: Vec<_> = spans.filter(|span| span.state != State::Stopped).collect();
        let expected: Vec<_> = expected.iter().map(|minute| &undamaged[*minute as usize]).collect();
        prop_assert_eq!(shown, expected);
        prop_assert!(!has_a_broken_line || !warnings.is_empty());
    });
}
