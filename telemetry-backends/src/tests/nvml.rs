use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::Duration;

use serde_json::json;

use super::host::{Host, made_up_time, pass, write};
use super::{MIB, assert_explained, assert_fails, basics, this_test};
use crate::lines::{Answer, Op};
use crate::nvml::NvmlProbe;
use crate::{Backend, Description, ErrorKind, Field, GpuProbe, GpuProcess, ProcessKind, Reading, Throttle};

struct Rig {
    probe: NvmlProbe,
    host: Host,
}

impl Rig {
    fn unlisted(flags: &[&str], script: &str) -> Self {
        let host = Host::new();
        host.compile("nvml.c", flags);
        let rig = Self { probe: NvmlProbe::new(&host.settings(), made_up_time), host };
        rig.script(script);
        rig
    }

    fn built_with(flags: &[&str], script: &str) -> Self {
        let mut rig = Self::unlisted(flags, script);
        rig.probe.list().unwrap();
        rig
    }

    fn new(script: &str) -> Self {
        Self::built_with(&[], script)
    }

    fn script(&self, script: &str) {
        self.host.script(&format!("fixed\nlog {}\n{script}", self.host.log_file().display()));
    }

    fn describe(&mut self) -> Description {
        self.probe.describe("0").unwrap()
    }

    fn read(&mut self) -> Reading {
        self.probe.read("0").unwrap()
    }

    fn queries_of_a_read(&mut self) -> Vec<String> {
        self.host.take_log();
        self.read();
        self.host.take_log()
    }
}

#[test]
fn describes_a_gpu() {
    let wanted = Description {
        uuid: Some("GPU-1".into()),
        pci: "0002:0c:00.0".parse().ok(),
        driver: Some("560.35.03".into()),
        memory_total_bytes: Some(24564 * MIB),
        device_files: vec![PathBuf::from("/dev/nvidia0")],
        ..Description::new("Simulated GPU", "nvidia")
    };
    assert_eq!(Rig::new("card uuid=GPU-1 domain=2 bus=12").describe(), wanted);
}

#[test]
fn reads_load_video_work_and_health() {
    let reading = Rig::new("card util=9 encoder=60 decoder=2 throttle=0x45 corrected=7 uncorrected=1").read();
    assert_eq!(basics(&reading), (9.0, 1000, 50.0, 120.0));
    assert_eq!((reading.encoder_percent, reading.decoder_percent), (Some(60.0), Some(2.0)));
    assert_eq!((reading.ecc_corrected, reading.ecc_uncorrected), (Some(7), Some(1)));
    assert_eq!(reading.throttled.unwrap(), [Throttle::PowerCap, Throttle::Thermal]);
}

#[test]
fn an_idle_gpu_is_not_throttled_and_needs_no_excuse_for_having_no_encoder() {
    let reading = Rig::new("card throttle=1 encoder=unsupported").read();
    assert_eq!((reading.throttled, reading.encoder_percent, reading.ecc_corrected), (Some(vec![]), None, None));
    assert!(reading.unknown.is_empty());
}

#[test]
fn lists_the_most_gpus_allowed_without_opening_one() {
    let mut rig = Rig::new(&"card\n".repeat(1024));
    assert_eq!(rig.probe.list().unwrap().len(), 1024);
    assert_eq!(rig.host.take_log(), ["init 0"]);
    assert_eq!(rig.probe.describe("1023").unwrap().pci, "0004:00:00.0".parse().ok());
}

#[test]
fn a_name_that_is_not_utf8_keeps_the_rest_of_its_letters() {
    let mut rig = Rig::new("card");
    write(rig.host.vendor_file().with_extension("script"), b"card name=Simulated\xae_GPU");
    assert_eq!(rig.describe().name, "Simulated\u{fffd} GPU");
}

#[test]
fn a_missing_library_is_absent() {
    let mut probe = crate::open(Backend::Nvml, &Host::new().settings());
    assert_fails(probe.list(), ErrorKind::Absent, "telemetry.nvml_library");
    assert_fails(probe.read("0"), ErrorKind::Lost, "lists no GPU");
}

#[test]
fn another_library_is_named_as_such() {
    let host = Host::new();
    host.compile("rocm_smi.c", &[]);
    assert_fails(crate::open(Backend::Nvml, &host.settings()).list(), ErrorKind::Unsupported, "is not NVML");
}

#[test]
fn a_driver_that_is_not_ready_is_explained_and_found_once_it_is() {
    let mut rig = Rig::unlisted(&[], "");
    for (code, kind, words) in [
        (9, ErrorKind::Absent, "not loaded"),
        (4, ErrorKind::Absent, "/dev/nvidiactl"),
        (17, ErrorKind::Absent, "container"),
        (18, ErrorKind::Failed, "mismatch"),
        (999, ErrorKind::Failed, "kernel's log"),
        (999, ErrorKind::Failed, "recreate a container"),
        (28, ErrorKind::Failed, "no GPU was found (NVML error 28)"),
    ] {
        rig.script(&format!("init {code}"));
        assert_fails(rig.probe.list(), kind, words);
    }
    rig.script("");
    assert!(rig.probe.list().unwrap().is_empty());
    rig.script("card");
    assert_eq!(rig.probe.list().unwrap(), ["0"]);
}

#[test]
fn a_gpu_plugged_in_later_is_found_by_starting_the_library_again() {
    let mut rig = Rig::new("card");
    rig.read();
    rig.script("card\ncard");
    assert_eq!(rig.probe.list().unwrap(), ["0"]);
    rig.host.pci_device("0000:02:00.0", "10DE:2684", "nvidia");
    assert_eq!(rig.probe.list().unwrap(), ["0", "1"]);
}

#[test]
fn a_driver_upgraded_underneath_starts_the_library_again() {
    let mut rig = Rig::new("card");
    rig.read();
    rig.host.take_log();
    rig.script("driver 570.1\ncard");
    write(rig.host.sys.join("module/nvidia/version"), "570.1");

    rig.probe.list().unwrap();

    assert_eq!(rig.host.take_log(), ["shutdown 0", "init 0"]);
    assert_eq!(rig.describe().driver.unwrap(), "570.1");
}

#[test]
fn a_lost_gpu_fails_alone_and_comes_back() {
    let mut rig = Rig::new("card\ncard");
    for fault in ["fault=lost", "util=unknown total=unknown"] {
        rig.read();
        rig.script(&format!("card {fault}\ncard util=30"));
        assert_fails(rig.probe.read("0"), ErrorKind::Lost, "GPU 0");
        assert_fails(rig.probe.describe("0"), ErrorKind::Lost, "GPU 0");
        assert_eq!(rig.probe.list().unwrap(), ["0", "1"]);
        assert_eq!(rig.probe.read("1").unwrap().compute_percent, Some(30.0));
        rig.script("card util=7\ncard");
        assert_eq!(rig.read().compute_percent, Some(7.0));
    }
}

#[test]
fn a_unified_memory_part_shares_system_memory() {
    let mut rig = Rig::new("card name=Simulated_GB10 total=unsupported");
    let gpu = rig.describe();
    assert_eq!((gpu.shares_system_memory, gpu.memory_total_bytes, gpu.unreadable), (true, None, None));
    assert_explained(&rig.read(), Field::MemoryUsed, "shares system memory");
}

#[test]
fn load_is_unsupported_while_mig_is_on() {
    let mut rig = Rig::new("card mig=1");
    let reading = rig.read();
    assert!(reading.load_unsupported && reading.memory_used_bytes == Some(1000 * MIB));
    assert_explained(&reading, Field::Compute, "MIG");
    rig.script("card");
    pass(5);
    assert!(!rig.read().load_unsupported);
}

#[test]
fn an_old_driver_gives_what_it_has() {
    assert_eq!(basics(&Rig::built_with(&["-DOLD_DRIVER"], "card").read()), (5.0, 1400, 50.0, 120.0));

    let mut rig = Rig::built_with(&["-DBARE"], "card");
    assert_eq!(rig.describe().memory_total_bytes, Some(24564 * MIB));
    let reading = rig.read();
    assert_eq!(reading.compute_percent, Some(5.0));
    assert_explained(&reading, Field::Power, "too old");
    assert_explained(&reading, Field::Encoder, "too old");
}

#[test]
fn a_container_s_denials_are_explained() {
    let mut rig = Rig::new("card power=denied\ncard total=denied\ncard open=denied");
    let reading = rig.read();
    assert_eq!(reading.compute_percent, Some(5.0));
    assert_explained(&reading, Field::Power, "container");
    let sizeless = rig.probe.describe("1").unwrap();
    assert!(!sizeless.shares_system_memory && sizeless.unreadable.unwrap().contains("container while MIG is on"));
    assert_fails(rig.probe.describe("2"), ErrorKind::Unsupported, "permission");
}

#[test]
fn most_reads_ask_only_for_load_and_memory_that_the_gpu_has() {
    let mut rig = Rig::new("card decoder=unsupported");
    rig.read();
    for _ in 1..5 {
        pass(1);
        assert_eq!(rig.queries_of_a_read(), ["util 0", "total 0", "encoder 0"]);
    }
}

#[test]
fn load_is_always_new_and_temperature_is_under_five_seconds_old() {
    let mut rig = Rig::new("card");
    rig.read();
    rig.script("card util=90 used=2000 temp=80 power=300");
    pass(4);
    assert_eq!(basics(&rig.read()), (90.0, 2000, 50.0, 120.0));
    pass(1);
    assert_eq!(basics(&rig.read()), (90.0, 2000, 80.0, 300.0));
}

#[test]
fn sixteen_slow_gpus_never_serve_the_last_round_s_temperature() {
    let mut rig = Rig::new(&"card\n".repeat(16));
    for key in rig.probe.list().unwrap() {
        for celsius in [50.0, 60.0] {
            pass(16);
            rig.script(&format!("card temp={celsius}\n").repeat(16));
            assert_eq!(rig.probe.read(&key).unwrap().temperature_celsius, Some(celsius));
        }
    }
}

#[test]
fn a_query_that_failed_once_is_tried_on_the_next_read() {
    let mut rig = Rig::new("card");
    rig.read();
    rig.script("card util=unknown");
    let reading = rig.read();
    assert_explained(&reading, Field::Compute, "failed");
    assert!(!reading.load_unsupported);
    rig.script("card util=8");
    assert_eq!(rig.read().compute_percent, Some(8.0));
}

#[test]
fn xids_are_reported_once_on_their_own_gpu_though_another_refuses_to_register() {
    let mut rig = Rig::new("card\ncard events=unsupported\ncard");
    let mut xids_after = |script| {
        rig.script(script);
        pass(1);
        ["0", "1", "2"].map(|key| rig.probe.read(key).unwrap().xids)
    };
    xids_after("card\ncard events=unsupported\ncard");
    let script = "card xids=48,63\ncard events=unsupported xids=13\ncard";
    assert_eq!(xids_after(script), [vec![48, 63], vec![], vec![]]);
    assert!(xids_after(script).iter().all(Vec::is_empty));
}

#[test]
fn the_xid_of_a_gpu_that_fell_off_the_bus_is_reported_before_its_loss() {
    let mut rig = Rig::new("card");
    rig.read();
    rig.script("card fault=lost xids=79");
    let last = rig.read();
    assert_eq!(last.xids, [79]);
    assert_explained(&last, Field::Compute, "fell off the bus");
    assert_fails(rig.probe.read("0"), ErrorKind::Lost, "fell off the bus");
}

#[test]
fn a_sleeping_gpu_gets_no_query() {
    let mut rig = Rig::new("card");
    let device = rig.host.pci_device("0000:01:00.0", "10DE:2684", "nvidia");
    rig.describe();
    device.set("power/runtime_status", "suspended");
    assert_eq!(rig.read(), Reading::asleep());
    assert!(rig.queries_of_a_read().is_empty());
    device.set("power/runtime_status", "active");
    assert_eq!(rig.read().compute_percent, Some(5.0));
}

#[test]
fn the_gpus_before_one_that_hangs_or_crashes_the_library_are_answered() {
    const SETTINGS: &str = "SERVE_NVML_WITH";
    if let Ok(settings) = env::var(SETTINGS) {
        let mut probe = crate::open(Backend::Nvml, &serde_json::from_str(&settings).unwrap());
        // The test harness has stdout.
        return crate::serve(&mut *probe, io::stdin().lock(), io::BufWriter::new(io::stderr())).unwrap();
    }
    for fault in ["hang", "crash"] {
        let rig = Rig::unlisted(&[], &format!("card\ncard fault={fault}\ncard"));
        let [program, arguments @ ..] = this_test();
        let mut command = Command::new(program);
        command.args(arguments).env(SETTINGS, serde_json::to_string(&rig.host.settings()).unwrap());
        command.current_dir(&rig.host.sys).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        crate::die_with_parent(&mut command);
        let mut child = command.spawn().unwrap();
        let requests = [r#"{"v":1,"op":"list"}"#, r#"{"v":1,"op":"read","cards":["0","1","2"]}"#];
        writeln!(child.stdin.take().unwrap(), "{}", requests.join("\n")).unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).split(b'\n').skip(1);

        let first = Answer::decode(&lines.next().unwrap().unwrap(), Op::Read, Some("0"));
        if fault == "hang" {
            child.kill().unwrap();
        }

        assert!(matches!(first, Ok(Answer::Read(_))) && lines.next().is_none(), "{fault}");
        assert_eq!(child.wait().unwrap().code(), None);
    }
}

#[test]
fn reads_the_whole_gpu_with_old_and_new_drivers() {
    for flags in [&[][..], &["-DNEW_DRIVER"], &["-DOLD_DRIVER"]] {
        let mut wanted = json!({
            "compute_percent": 5, "memory_percent": 7, "encoder_percent": 0, "decoder_percent": 0,
            "memory_used_bytes": 1000 * MIB, "memory_reserved_bytes": 400 * MIB, "temperature_celsius": 50,
            "memory_temperature_celsius": 64, "power_watts": 120, "power_limit_watts": 450, "energy_joules": 123456,
            "throttled": ["power_cap"], "core_clock_mhz": 2520, "memory_clock_mhz": 10501, "fan_percent": 35,
            "pcie_generation": 4, "pcie_width": 8, "pcie_max_width": 16, "pcie_replays": 3, "pcie_rx_bytes": 9000,
            "pcie_tx_bytes": 5000, "nvlink_rx_bytes": 70 * 1024, "nvlink_tx_bytes": 30 * 1024, "needs_reset": "",
            "remapped_rows_corrected": 2, "remapped_rows_uncorrected": 1, "memory_critical_celsius": 95,
            "cannot_compute": "",
            "processes": [{"pid": 4242, "memory_bytes": 100 * MIB, "kind": "both"}],
        });
        if flags == ["-DOLD_DRIVER"] {
            wanted["memory_used_bytes"] = json!(1400 * MIB);
            wanted["memory_reserved_bytes"] = json!(null);
        }
        let wanted: Reading = serde_json::from_value(wanted).unwrap();
        let mut rig = Rig::built_with(flags, "card extras=1 throttle=4");

        assert_eq!(rig.read(), wanted, "{flags:?}");
        pass(1);
        assert_eq!(rig.read(), wanted, "{flags:?}, between two refreshes");
    }
}

#[test]
fn each_query_runs_at_its_own_rate_and_never_twice_in_a_read() {
    let mut rig = Rig::new("card extras=1");
    rig.read();
    let mut queries = Vec::new();
    for _ in 0..30 {
        pass(1);
        let mut of_one_read = rig.queries_of_a_read();
        // Compute and graphics are two queries with one name in the log.
        of_one_read.retain(|query| query != "processes 0");
        assert!(of_one_read.iter().all(|query| of_one_read.iter().filter(|other| *other == query).count() == 1));
        queries.extend(of_one_read);
    }
    let count = |name: &str| queries.iter().filter(|query| **query == format!("{name} 0")).count();
    assert_eq!(["util", "total", "temp", "reset", "remapped", "fan", "energy"].map(count), [30, 30, 6, 6, 6, 2, 2]);
}

#[test]
fn a_failing_load_query_is_not_repeated_within_a_read() {
    let mut rig = Rig::new("card");
    rig.read();
    rig.script("card util=unknown");
    for _ in 0..6 {
        pass(1);
        assert_eq!(rig.queries_of_a_read().iter().filter(|query| *query == "util 0").count(), 1);
    }
}

/// Ends every wait for a slow query at its first look.
fn hurried_time() -> Duration {
    pass(1);
    made_up_time()
}

#[test]
fn an_extra_that_hangs_costs_neither_load_nor_temperature_and_is_not_asked_again() {
    for extra in ["fan", "remapped"] {
        let mut rig = Rig::unlisted(&[], &format!("card extras=1 slow={extra}:600000"));
        rig.probe = NvmlProbe::new(&rig.host.settings(), hurried_time);
        rig.probe.list().unwrap();
        rig.read();
        rig.script(&format!("card extras=1 slow={extra}:600000 util=90 temp=80"));

        let mut queries = 0;
        let mut warm_reads = 0;
        // The other threads take real time, so this goes on until they have caught up.
        while queries == 0 || warm_reads < 10 {
            let reading = rig.read();
            assert_eq!(reading.compute_percent, Some(90.0));
            assert!(made_up_time() < Duration::from_secs(1_000_000), "{extra} or the temperature is never asked for");
            warm_reads += usize::from(reading.temperature_celsius == Some(80.0));
            queries = std::fs::read_to_string(rig.host.log_file()).unwrap().matches(&format!("{extra} 0")).count();
        }

        assert_eq!(queries, 1, "{extra}");
    }
}

#[test]
fn a_temperature_that_hangs_is_served_for_a_while_and_then_unknown() {
    thread_local!(static IS_HURRIED: std::cell::Cell<bool> = const { std::cell::Cell::new(false) });
    let mut rig = Rig::unlisted(&[], "card");
    let clock = || if IS_HURRIED.get() { hurried_time() } else { made_up_time() };
    rig.probe = NvmlProbe::new(&rig.host.settings(), clock);
    rig.probe.list().unwrap();
    rig.read();
    rig.script("card slow=temp:600000");
    IS_HURRIED.set(true);

    pass(5);
    assert_eq!(basics(&rig.read()), (5.0, 1000, 50.0, 120.0));
    pass(30);
    let reading = rig.read();

    assert_eq!(reading.compute_percent, Some(5.0));
    assert_explained(&reading, Field::Temperature, "slow to answer");
    assert!(reading.health_pending);
}

#[test]
fn extras_that_fail_in_any_way_are_unknown_and_the_load_stays() {
    let signs_of_a_reset = "reset=denied remapped=unknown retire_pending=unknown";
    let reading = Rig::new(&format!("card extras=1 fan=lost energy=unknown processes=-27 {signs_of_a_reset}")).read();
    assert_eq!((basics(&reading), reading.core_clock_mhz), ((5.0, 1000, 50.0, 120.0), Some(2520.0)));
    assert_eq!((reading.fan_percent, reading.energy_joules), (None, None));
    assert_eq!((reading.needs_reset, reading.processes), (None, None));
}

#[test]
fn each_sign_that_a_gpu_needs_a_reset_shows_within_five_seconds() {
    let mut rig = Rig::new("card");
    assert_eq!(rig.read().needs_reset, None);
    for (keys, words) in [
        ("reset=1", "\"Reset\""),
        ("reset=2", "\"Reboot\""),
        ("reset=5", "Recover IMEX Domain"),
        ("reset=77", "number 77"),
        ("retire_pending=1", "faulty memory page"),
        ("remapped=0 remap_pending=1", "next GPU reset"),
        ("extras=1 remap_failed=1", "could not be remapped"),
    ] {
        rig.script(&format!("card {keys}"));
        pass(5);
        assert!(rig.read().needs_reset.unwrap().contains(words), "{keys}");
        rig.script("card reset=0");
        pass(5);
        assert_eq!(rig.read().needs_reset.unwrap(), "");
    }
}

#[test]
fn a_prohibited_gpu_or_one_outside_its_fabric_cannot_compute() {
    for flags in [&[][..], &["-DOLD_DRIVER"]] {
        let mut rig = Rig::built_with(flags, "card fabric=0");
        assert_eq!(rig.read().cannot_compute, None);
        let mut reason_for = |keys| {
            rig.script(&format!("card {keys}"));
            pass(5);
            rig.read().cannot_compute.unwrap()
        };
        assert!(reason_for("compute_mode=2 fabric=3").contains("Prohibited"));
        assert!(reason_for("fabric=1").contains("hasn't joined"));
        assert!(reason_for("fabric=2").contains("hasn't joined"));
        assert!(reason_for("fabric=4").contains("failed to join"));
        assert_eq!([reason_for("fabric=3"), reason_for("compute_mode=3")], ["", ""]);
    }
}

#[test]
fn pcie_bytes_keep_growing_when_their_counter_wraps() {
    let mut rig = Rig::new("card");
    let totals = [4_294_967_000_u64, 4_294_967_200, 104, 104].map(|raw| {
        rig.script(&format!("card pcie_rx={raw}"));
        pass(15);
        rig.read().pcie_rx_bytes.unwrap()
    });
    assert_eq!(totals, [4_294_967_000, 4_294_967_200, 4_294_967_400, 4_294_967_400]);
}

#[test]
fn many_processes_are_all_listed_once() {
    let processes = Rig::new("card processes=200").read().processes.unwrap();
    assert!(processes.iter().map(|process| process.pid).eq(4242..4442));
}

#[test]
fn every_read_has_the_processes_of_all_three_lists_with_their_kinds() {
    let mut rig = Rig::new("card processes=0");
    assert_eq!(rig.read().processes, Some(vec![]));
    rig.script("card processes=2 mps=1");
    pass(1);

    let wanted = [(4242, ProcessKind::Both), (4243, ProcessKind::Compute), (5252, ProcessKind::Compute)];
    let wanted = wanted.map(|(pid, kind)| GpuProcess::new(pid, Some(100 * MIB)).of_kind(kind));
    assert_eq!(rig.read().processes.unwrap(), wanted);
}

#[test]
fn a_list_that_fails_is_explained_and_one_that_the_driver_lacks_is_not() {
    for keys in ["processes=unknown", "processes=denied", "processes=1 mps=unknown"] {
        let reading = Rig::new(&format!("card {keys}")).read();
        assert_explained(&reading, Field::Processes, "query");
        assert_eq!(basics(&reading), (5.0, 1000, 50.0, 120.0));
    }
    let reading = Rig::new("card processes=unsupported").read();
    assert!(reading.processes.is_none() && reading.unknown.is_empty());
}

#[test]
fn a_list_that_hangs_is_soon_explained_and_costs_no_other_reading() {
    let mut rig = Rig::unlisted(&[], "card processes=1");
    rig.probe = NvmlProbe::new(&rig.host.settings(), hurried_time);
    rig.probe.list().unwrap();
    rig.read();
    rig.script("card processes=1 slow=processes:600000 util=90");

    // The other thread takes real time, so its last answer may still be on its way.
    let late = std::iter::repeat_with(|| rig.read()).take(1000).find(|reading| reading.processes.is_none()).unwrap();

    assert_explained(&late, Field::Processes, "slow to answer");
    assert_eq!((late.compute_percent, late.memory_used_bytes), (Some(90.0), Some(1000 * MIB)));
}

#[test]
fn the_first_memory_query_stands_in_however_the_second_fails() {
    for error in ["unknown", "unsupported", "denied", "-25"] {
        let mut rig = Rig::new(&format!("card total=2048 memory2={error}"));
        let gpu = rig.describe();
        assert_eq!((gpu.memory_total_bytes, gpu.shares_system_memory), (Some(2048 * MIB), false), "{error}");
        assert_eq!(rig.read().memory_used_bytes, Some(1400 * MIB), "{error}");
    }
}

#[test]
fn falling_back_to_the_first_memory_query_does_not_look_like_a_job() {
    let mut rig = Rig::new("card");
    rig.read();
    rig.script("card memory2=unknown");
    assert_eq!(rig.read().memory_used_bytes, Some(1000 * MIB));
}

#[test]
fn a_discrete_gpu_that_gives_no_memory_size_does_not_get_the_host_s() {
    for name in ["Simulated_GPU", "Simulated_GB100"] {
        let gpu = Rig::new(&format!("card name={name} total=unsupported")).describe();
        assert!(!gpu.shares_system_memory && gpu.unreadable.unwrap().contains("memory size is unknown"));
    }
}

#[test]
fn a_load_query_that_stops_working_has_failed_whatever_its_error() {
    for (error, words) in
        [("-17", "operating system"), ("-27", "not ready"), ("unsupported", "worked before"), ("denied", "denies")]
    {
        let mut rig = Rig::new("card");
        rig.read();
        rig.script(&format!("card util={error}"));
        let reading = rig.read();
        assert_explained(&reading, Field::Compute, words);
        assert!(!reading.load_unsupported, "{error}");
    }
}

#[test]
fn turning_mig_on_is_no_failure() {
    let mut rig = Rig::new("card");
    rig.read();
    rig.script("card mig=1");
    assert!(rig.read().load_unsupported);
}
