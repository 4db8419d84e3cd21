use std::env;
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use super::host::{Host, made_up_time, pass, write};
use super::{MIB, assert_explained, assert_fails, basics, this_test};
use crate::lines::{Answer, Op};
use crate::nvml::NvmlProbe;
use crate::{Backend, Card, ErrorKind, Field, GpuProbe, Reading, Throttle};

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

    fn describe(&mut self) -> Card {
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
fn describes_a_card() {
    let wanted = Card {
        uuid: Some("GPU-1".into()),
        pci: "0002:0c:00.0".parse().ok(),
        driver: Some("560.35.03".into()),
        memory_total_bytes: Some(24564 * MIB),
        device_files: vec![PathBuf::from("/dev/nvidia0")],
        ..Card::new("Simulated GPU", "nvidia")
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
fn an_idle_card_is_not_throttled_and_needs_no_excuse_for_having_no_encoder() {
    let reading = Rig::new("card throttle=1 encoder=unsupported").read();
    assert_eq!((reading.throttled, reading.encoder_percent, reading.ecc_corrected), (Some(vec![]), None, None));
    assert!(reading.unknown.is_empty());
}

#[test]
fn lists_the_most_cards_allowed_without_opening_one() {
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
    let mut probe = Backend::Nvml.probe(&Host::new().settings());
    assert_fails(probe.list(), ErrorKind::Absent, "telemetry.nvml_library");
    assert_fails(probe.read("0"), ErrorKind::Lost, "lists no card");
}

#[test]
fn another_library_is_named_as_such() {
    let host = Host::new();
    host.compile("rocm_smi.c", &[]);
    assert_fails(Backend::Nvml.probe(&host.settings()).list(), ErrorKind::Unsupported, "is not NVML");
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
fn a_card_plugged_in_later_is_found_by_starting_the_library_again() {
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
fn a_lost_card_fails_alone_and_comes_back() {
    let mut rig = Rig::new("card\ncard");
    for fault in ["fault=lost", "util=unknown total=unknown"] {
        rig.read();
        rig.script(&format!("card {fault}\ncard util=30"));
        assert_fails(rig.probe.read("0"), ErrorKind::Lost, "card 0");
        assert_fails(rig.probe.describe("0"), ErrorKind::Lost, "card 0");
        assert_eq!(rig.probe.list().unwrap(), ["0", "1"]);
        assert_eq!(rig.probe.read("1").unwrap().compute_percent, Some(30.0));
        rig.script("card util=7\ncard");
        assert_eq!(rig.read().compute_percent, Some(7.0));
    }
}

#[test]
fn a_unified_memory_part_shares_system_memory() {
    let mut rig = Rig::new("card total=unsupported");
    let card = rig.describe();
    assert_eq!((card.shares_system_memory, card.memory_total_bytes, card.unreadable), (true, None, None));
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
    assert!(!sizeless.shares_system_memory && sizeless.unreadable.unwrap().contains("denies"));
    assert_fails(rig.probe.describe("2"), ErrorKind::Unsupported, "permission");
}

#[test]
fn most_reads_ask_only_for_load_and_memory_that_the_card_has() {
    let mut rig = Rig::new("card decoder=unsupported");
    rig.read();
    for _ in 1..5 {
        pass(1);
        assert_eq!(rig.queries_of_a_read(), ["util 0", "encoder 0", "total 0"]);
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
fn sixteen_slow_cards_never_serve_a_temperature_that_aged_during_the_read() {
    let mut rig = Rig::new(&"card\n".repeat(16));
    let slow_clock = || {
        pass(3);
        made_up_time()
    };
    rig.probe = NvmlProbe::new(&rig.host.settings(), slow_clock);
    for key in rig.probe.list().unwrap() {
        for celsius in [50.0, 60.0] {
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
fn xids_are_reported_once_on_their_own_card_though_another_refuses_to_register() {
    let mut rig = Rig::new("card\ncard events=unsupported\ncard");
    let mut xids_after = |script| {
        rig.script(script);
        pass(5);
        ["0", "1", "2"].map(|key| rig.probe.read(key).unwrap().xids)
    };
    xids_after("card\ncard events=unsupported\ncard");
    let script = "card xids=48,63\ncard events=unsupported xids=13\ncard";
    assert_eq!(xids_after(script), [vec![48, 63], vec![], vec![]]);
    assert!(xids_after(script).iter().all(Vec::is_empty));
}

#[test]
fn the_xid_of_a_card_that_fell_off_the_bus_is_reported_before_its_loss() {
    let mut rig = Rig::new("card");
    rig.read();
    rig.script("card fault=lost xids=79");
    let last = rig.read();
    assert_eq!(last.xids, [79]);
    assert_explained(&last, Field::Compute, "fell off the bus");
    assert_fails(rig.probe.read("0"), ErrorKind::Lost, "fell off the bus");
}

#[test]
fn a_sleeping_card_gets_no_query() {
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
fn the_cards_before_one_that_hangs_or_crashes_the_library_are_answered() {
    const SETTINGS: &str = "SERVE_NVML_WITH";
    if let Ok(settings) = env::var(SETTINGS) {
        let mut probe = Backend::Nvml.probe(&serde_json::from_str(&settings).unwrap());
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
