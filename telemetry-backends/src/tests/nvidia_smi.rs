use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use serde_json::{Value, json};

use super::host::{Host, link, stand_in};
use super::{MIB, assert_explained, assert_fails, basics};
use crate::clock::Clock;
use crate::nvidia_smi::NvidiaSmiProbe;
use crate::{Backend, Description, ErrorKind, Field, GpuProbe, Reading, Throttle};

const FIRST: &str = "0000:01:00.0";
const SECOND: &str = "0000:02:00.0";
const SECOND_IS_LOST: &str = "Unable to determine the device handle for GPU0000:02:00.0: Unknown Error";

/// The tool's listener thread reads the clock too, so each test's time is a static of its own.
macro_rules! rig {
    ($($step:expr),*) => {{
        static SECONDS: AtomicU64 = AtomicU64::new(0);
        Rig::new(&SECONDS, || Duration::from_secs(SECONDS.load(Ordering::SeqCst)), json!([$($step),*]))
    }};
}

struct Rig {
    probe: NvidiaSmiProbe,
    host: Host,
    seconds: &'static AtomicU64,
}

impl Rig {
    fn new(seconds: &'static AtomicU64, clock: Clock, steps: Value) -> Self {
        let host = Host::new();
        link(host.vendor_file(), stand_in("nvidia_smi.py"));
        host.script(&steps.to_string());
        Self { probe: NvidiaSmiProbe::new(&host.settings(), clock), host, seconds }
    }

    fn listed(mut self) -> Self {
        self.probe.list().unwrap();
        self
    }

    fn script(&self, steps: Value) {
        self.host.script(&steps.to_string());
    }

    fn pass(&self, seconds: u64) {
        self.seconds.fetch_add(seconds, Ordering::SeqCst);
    }

    /// Waits out the tool's start, which a busy machine draws out.
    fn try_read(&mut self, key: &str) -> Result<Reading, crate::ProbeError> {
        let starting = Ok(Reading::unknown("nvidia-smi is still starting"));
        (0..20).map(|_| self.probe.read(key)).find(|answer| *answer != starting).unwrap()
    }

    fn read(&mut self, key: &str) -> Reading {
        self.try_read(key).unwrap()
    }

    /// A round of reads too late for the list's rows, after one that they served.
    fn follow(&mut self, keys: &[&str]) {
        for seconds in [0, 2] {
            self.pass(seconds);
            for key in keys {
                self.read(key);
            }
        }
    }

    /// The options of each run since the last call, and whether it still runs.
    fn runs(&self) -> Vec<(String, bool)> {
        let run = |line: &String| {
            let (pid, options) = line.split_once(' ').unwrap_or((line, ""));
            (options.to_owned(), Path::new("/proc").join(pid).exists())
        };
        self.host.take_log().iter().map(run).collect()
    }
}

/// A change to `null` removes the field.
fn gpu_with(bus: u8, changes: Value) -> Value {
    let mut gpu = json!({
        "pci.bus_id": format!("00000000:{bus:02X}:00.0"), "uuid": format!("GPU-{bus}"), "name": "Simulated GPU, rev. 2",
        "driver_version": "595.80", "memory.total": "46068", "memory.used": "1235", "utilization.gpu": "9",
        "utilization.encoder": "60", "utilization.decoder": "0", "temperature.gpu": "54", "power.draw": "110.23",
        "clocks_event_reasons.active": "0x0000000000000004", "ecc.errors.corrected.volatile.total": "3",
        "ecc.errors.uncorrected.volatile.total": "0", "mig.mode.current": "[N/A]", "memory.reserved": "609",
        "utilization.memory": "2", "temperature.memory": "N/A", "enforced.power.limit": "350.00", "fan.speed": "38",
        "clocks.current.sm": "2520", "clocks.current.memory": "9001", "pcie.link.gen.current": "4",
        "pcie.link.width.current": "8", "pcie.link.width.max": "16", "remapped_rows.correctable": "2",
        "remapped_rows.uncorrectable": "1", "remapped_rows.pending": "No", "remapped_rows.failure": "No",
        "gpu_recovery_action": "None", "retired_pages.pending": "[N/A]", "compute_mode": "Default",
        "fabric.state": "N/A", "fabric.status": "N/A",
    });
    let fields = gpu.as_object_mut().unwrap();
    fields.extend(changes.as_object().unwrap().clone());
    fields.retain(|_, value| !value.is_null());
    gpu
}

fn gpu(bus: u8) -> Value {
    gpu_with(bus, json!({}))
}

#[test]
fn describes_and_reads_a_gpu_doing_video_work() {
    let mut rig = rig![gpu(1)].listed();
    let wanted = Description {
        uuid: Some("GPU-1".into()),
        pci: FIRST.parse().ok(),
        driver: Some("595.80".into()),
        memory_total_bytes: Some(46068 * MIB),
        ..Description::new("Simulated GPU, rev. 2", "nvidia")
    };
    assert_eq!(rig.probe.describe(FIRST).unwrap(), wanted);
    let reading = rig.read(FIRST);
    assert_eq!(basics(&reading), (9.0, 1235, 54.0, 110.23));
    assert_eq!((reading.encoder_percent, reading.ecc_corrected), (Some(60.0), Some(3)));
    assert_eq!(reading.throttled.unwrap(), [Throttle::PowerCap]);
}

#[test]
fn an_old_tool_is_asked_by_old_names_and_not_for_what_it_lacks() {
    let old = json!({
        "clocks_event_reasons.active": null, "clocks_throttle_reasons.active": "0x0000000000000080",
        "utilization.encoder": null, "utilization.decoder": null, "mig.mode.current": null,
    });
    let mut rig = rig![gpu_with(1, old)].listed();
    rig.pass(2);
    let reading = rig.read(FIRST);
    assert_eq!(basics(&reading), (9.0, 1235, 54.0, 110.23));
    assert_explained(&reading, Field::Encoder, "too old");
    assert_eq!(reading.throttled.unwrap(), [Throttle::PowerBrake]);
}

#[test]
fn placeholders_are_unknown_with_their_reasons() {
    let mut rig = rig![
        gpu_with(1, json!({"utilization.gpu": "[N/A]", "utilization.encoder": "[N/A]", "mig.mode.current": "Enabled"})),
        gpu_with(
            2,
            json!({"utilization.gpu": "[Unknown Error]", "power.draw": "[Not Supported]",
            "temperature.gpu": "[Insufficient Permissions]"})
        )
    ]
    .listed();
    let mig = rig.read(FIRST);
    let odd = rig.read(SECOND);
    assert_explained(&mig, Field::Compute, "MIG");
    assert_eq!((mig.load_unsupported, mig.unknown.len(), odd.load_unsupported), (true, 2, false));
    assert_explained(&odd, Field::Compute, "Unknown Error");
    assert_explained(&odd, Field::Power, "doesn't support");
    assert_explained(&odd, Field::Temperature, "container");
}

#[test]
fn only_a_system_on_a_chip_gets_the_host_s_memory() {
    let sizeless = |bus, name, text| gpu_with(bus, json!({"name": name, "memory.total": text, "memory.used": text}));
    let mut rig = rig![
        sizeless(1, "Simulated GB10", "[N/A]"),
        sizeless(2, "Simulated GPU", "[N/A]"),
        sizeless(3, "Simulated GB10", "[Insufficient Permissions]")
    ]
    .listed();
    let [unified, discrete, denied] = [FIRST, SECOND, "0000:03:00.0"].map(|key| rig.probe.describe(key).unwrap());
    assert!(unified.shares_system_memory && unified.unreadable.is_none());
    assert!(!discrete.shares_system_memory && discrete.unreadable.unwrap().contains("doesn't support"));
    assert!(!denied.shares_system_memory && denied.unreadable.unwrap().contains("denies"));
}

#[test]
fn gives_every_reading_that_the_tool_has() {
    let wanted = json!({
        "compute_percent": 9, "memory_percent": 2, "encoder_percent": 60, "decoder_percent": 0,
        "memory_used_bytes": 1235 * MIB, "memory_reserved_bytes": 609 * MIB, "temperature_celsius": 54,
        "power_watts": 110.23, "power_limit_watts": 350, "throttled": ["power_cap"], "core_clock_mhz": 2520,
        "memory_clock_mhz": 9001, "fan_percent": 38, "pcie_generation": 4, "pcie_width": 8, "pcie_max_width": 16,
        "ecc_corrected": 3, "ecc_uncorrected": 0, "remapped_rows_corrected": 2, "remapped_rows_uncorrected": 1,
        "needs_reset": "", "cannot_compute": "",
    });
    let mut reading = rig![gpu(1)].listed().read(FIRST);
    assert_explained(&reading, Field::Processes, "can't tell a job");
    reading.unknown.remove(Field::Processes.name());
    assert_eq!(reading, serde_json::from_value(wanted).unwrap());
}

#[test]
fn each_sign_that_a_gpu_needs_a_reset_is_told() {
    let mut rig = rig![
        gpu_with(1, json!({"gpu_recovery_action": "Drain and Reset"})),
        gpu_with(2, json!({"remapped_rows.pending": "Yes"})),
        gpu_with(3, json!({"remapped_rows.failure": "Yes"})),
        gpu_with(4, json!({"gpu_recovery_action": "[N/A]", "remapped_rows.pending": "[N/A]"}))
    ]
    .listed();
    let mut reason = |bus| rig.read(&format!("0000:0{bus}:00.0")).needs_reset;
    assert!(reason(1).unwrap().contains("Drain and Reset"));
    assert!(reason(2).unwrap().contains("next GPU reset"));
    assert!(reason(3).unwrap().contains("could not be remapped"));
    assert_eq!(reason(4), None);
}

#[test]
fn each_sign_that_a_gpu_cannot_work_is_told() {
    let mut rig = rig![
        gpu_with(1, json!({"compute_mode": "Prohibited"})),
        gpu_with(2, json!({"fabric.state": "In Progress"})),
        gpu_with(3, json!({"fabric.state": "Completed", "fabric.status": "Insufficient Resources"})),
        gpu_with(4, json!({"fabric.state": "Completed", "fabric.status": "Success", "retired_pages.pending": "Yes"}))
    ]
    .listed();
    let [prohibited, waiting, failed, retiring] = [1, 2, 3, 4].map(|bus| rig.read(&format!("0000:0{bus}:00.0")));
    assert!(prohibited.cannot_compute.unwrap().contains("Prohibited"));
    assert!(waiting.cannot_compute.unwrap().contains("hasn't joined"));
    assert!(failed.cannot_compute.unwrap().contains("failed to join"));
    assert_eq!(retiring.cannot_compute.unwrap(), "");
    assert!(retiring.needs_reset.unwrap().contains("faulty memory page"));
}

#[test]
fn an_old_tool_s_fields_are_learnt_once_and_it_still_tells_of_a_reset() {
    let old = json!({
        "remapped_rows.correctable": null, "remapped_rows.uncorrectable": null, "remapped_rows.pending": null,
        "remapped_rows.failure": null, "gpu_recovery_action": null, "reset_status.reset_required": "Yes",
    });
    let mut rig = rig![gpu_with(1, old), SECOND_IS_LOST].listed();
    assert_eq!(rig.runs().len(), 3);
    assert!(rig.read(FIRST).needs_reset.unwrap().contains("Reset"));

    rig.probe.list().unwrap();

    assert_eq!(rig.runs().len(), 1);
}

#[test]
fn a_gpu_that_answers_only_by_asking_for_a_reset_is_read_as_needing_one() {
    let refusal = "[GPU requires reset]";
    let mut rig = rig![gpu_with(1, json!({"utilization.gpu": refusal, "memory.used": refusal}))].listed();
    let reading = rig.read(FIRST);
    assert_explained(&reading, Field::Compute, "must be reset");
    assert!(reading.needs_reset.unwrap().contains("refuses"));
    assert_fails(rig.probe.describe(FIRST), ErrorKind::Lost, "requires reset");
}

#[test]
fn an_error_line_between_good_rows_blames_its_own_gpu_until_it_heals() {
    let mut rig = rig![gpu(1), SECOND_IS_LOST, "WARNING: infoROM is corrupted at gpu 0000:03:00.0", gpu(3)];
    assert_eq!(rig.probe.list().unwrap(), [FIRST, SECOND, "0000:03:00.0"]);
    assert_fails(rig.probe.describe(SECOND), ErrorKind::Lost, "Unknown Error");
    rig.host.take_log();

    for _ in 0..3 {
        rig.follow(&[FIRST, "0000:03:00.0"]);
    }

    assert_eq!(rig.runs(), [("-lms 1000 -i 0000:01:00.0,0000:03:00.0".to_owned(), true)]);
    rig.script(json!([gpu(1), gpu(2), gpu(3)]));
    rig.probe.list().unwrap();
    assert_eq!(rig.probe.describe(SECOND).unwrap().uuid.unwrap(), "GPU-2");
}

#[test]
fn a_tool_that_gives_up_at_a_lost_gpu_is_run_again_without_it() {
    let mut rig = rig![gpu(1), gpu(2)].listed();
    rig.read(FIRST);
    rig.read(SECOND);
    rig.host.take_log();
    rig.script(json!([SECOND_IS_LOST, 15]));
    rig.pass(2);

    assert_fails(rig.try_read(FIRST), ErrorKind::Failed, "ended early");

    let options: Vec<_> = rig.runs().into_iter().map(|(options, _)| options).collect();
    assert_eq!(options, ["-lms 1000", "-lms 1000 -i 0000:01:00.0"]);
}

#[test]
fn one_process_serves_every_list_and_read_and_ends_with_the_probe() {
    let mut rig = rig![gpu(1), gpu(2)];
    for _ in 0..5 {
        assert_eq!(rig.probe.list().unwrap(), [FIRST, SECOND]);
        rig.follow(&[FIRST, SECOND]);
    }
    let log = std::fs::read(rig.host.log_file()).unwrap();
    assert_eq!(rig.runs(), [(String::new(), false), ("-lms 1000".to_owned(), true)]);

    rig.probe = NvidiaSmiProbe::new(&rig.host.settings(), Duration::default);

    std::fs::write(rig.host.log_file(), log).unwrap();
    assert!(rig.runs().iter().all(|(_, is_running)| !is_running));
}

#[test]
fn a_gpu_that_sleeps_or_is_no_longer_read_is_left_out() {
    for sleeps in [true, false] {
        let mut rig = rig![gpu(1), gpu(2)];
        let device = rig.host.pci_device(SECOND, "10DE:26B9", "nvidia");
        rig = rig.listed();
        rig.follow(&[FIRST, SECOND]);
        if sleeps {
            device.set("power/runtime_status", "suspended");
            assert_eq!(rig.read(SECOND), Reading::asleep());
        } else {
            rig.pass(10);
        }
        rig.follow(&[FIRST]);
        let running: Vec<_> = rig.runs().into_iter().filter(|(_, is_running)| *is_running).collect();
        assert_eq!(running, [("-lms 1000 -i 0000:01:00.0".to_owned(), true)]);
    }
}

#[test]
fn an_old_row_is_never_served() {
    let mut rig = rig![gpu(1)].listed();
    rig.script(json!([gpu_with(1, json!({"utilization.gpu": "80"}))]));
    rig.pass(2);
    assert_eq!(rig.read(FIRST).compute_percent, Some(80.0));
}

#[test]
fn a_tool_that_stays_silent_is_starting_and_then_has_failed() {
    let mut rig = rig![gpu(1)].listed();
    rig.script(json!([]));
    rig.pass(2);
    for _ in 0..5 {
        assert_explained(&rig.probe.read(FIRST).unwrap(), Field::Compute, "still starting");
        rig.pass(6);
    }
    assert_fails(rig.probe.read(FIRST), ErrorKind::Failed, "no row for 0000:01:00.0");
}

#[test]
fn a_gpu_plugged_in_later_is_listed() {
    let mut rig = rig![gpu(1)].listed();
    rig.script(json!([gpu(1), gpu(2)]));
    rig.host.pci_device(SECOND, "10DE:26B9", "nvidia");
    assert_eq!(rig.probe.list().unwrap(), [FIRST, SECOND]);
}

#[test]
fn the_tool_s_own_failures_are_explained() {
    let mut rig = rig![];
    for (line, kind, words) in [
        (
            "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.",
            ErrorKind::Absent,
            "not loaded",
        ),
        ("Failed to initialize NVML: Insufficient Permissions", ErrorKind::Absent, "/dev/nvidiactl"),
        ("Failed to initialize NVML: Driver/library version mismatch", ErrorKind::Failed, "reboot"),
        ("Failed to initialize NVML: Unknown Error", ErrorKind::Failed, "recreate a container"),
        ("Segmentation fault", ErrorKind::Failed, "Segmentation fault"),
    ] {
        rig.script(json!([line, 9]));
        assert_fails(rig.probe.list(), kind, words);
    }
    rig.script(json!(["No devices were found", 6]));
    assert!(rig.probe.list().unwrap().is_empty());
}

#[test]
fn a_missing_tool_is_absent() {
    assert_fails(
        crate::open(Backend::NvidiaSmi, &Host::new().settings()).list(),
        ErrorKind::Absent,
        "telemetry.nvidia_smi",
    );
}
