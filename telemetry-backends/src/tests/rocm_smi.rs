use super::host::{Device, Host, link, made_up_time, pass};
use super::{MIB, assert_explained, assert_fails, basics};
use crate::rocm_smi::RocmSmiProbe;
use crate::{Backend, ErrorKind, Field, GpuProbe, Reading};

const FIRST: &str = "0000:03:00.0";
/// Load, both temperatures and both powers; unlike those in sysfs, to tell who was asked.
const HEALTHY: &str = "40 55000 65000 200000000 210000000";

fn line(pci_id: &str, values: &str) -> String {
    format!("{pci_id} {} {} {values}\n", 24560 * MIB, 2000 * MIB)
}

fn rig(flags: &[&str], values: &str) -> (Host, Device, RocmSmiProbe) {
    let host = Host::new();
    host.compile("rocm_smi.c", flags);
    host.script(&line("0x300", values));
    host.kfd(&[3]);
    let gpu = host.amd(0, FIRST);
    let mut probe = RocmSmiProbe::new(&host.settings(), made_up_time);
    assert_eq!(probe.list().unwrap(), [FIRST]);
    (host, gpu, probe)
}

#[test]
fn describes_a_gpu_just_as_sysfs_does() {
    let (host, gpu, mut probe) = rig(&[], HEALTHY);
    gpu.sensor("in1_label", "vddnb").set("mem_info_gtt_total", "4096");
    let mut sysfs = crate::open(Backend::Sysfs, &host.settings());
    sysfs.list().unwrap();
    assert_eq!(probe.describe(FIRST).unwrap(), sysfs.describe(FIRST).unwrap());
}

#[test]
fn load_is_always_new_and_temperature_is_under_five_seconds_old() {
    let (host, _, mut probe) = rig(&[], HEALTHY);
    assert_eq!(basics(&probe.read(FIRST).unwrap()), (40.0, 2000, 55.0, 200.0));
    host.script(&line("0x300", "90 70000 0 300000000 0"));
    assert_eq!(basics(&probe.read(FIRST).unwrap()), (90.0, 2000, 55.0, 200.0));
    pass(5);
    assert_eq!(basics(&probe.read(FIRST).unwrap()), (90.0, 2000, 70.0, 300.0));
}

#[test]
fn the_junction_and_socket_power_stand_in_for_the_edge_and_the_average() {
    let (_host, _, mut probe) = rig(&[], "40 -2 65000 -2 210000000");
    assert_eq!(basics(&probe.read(FIRST).unwrap()), (40.0, 2000, 65.0, 210.0));
}

#[test]
fn unsupported_denied_and_missing_queries_are_unknown_fields() {
    let (_host, _, mut probe) = rig(&["-DROCM_5"], "-2 -4 -4 -2 210000000");
    let reading = probe.read(FIRST).unwrap();
    assert!(reading.load_unsupported && reading.memory_used_bytes.is_some());
    assert_explained(&reading, Field::Compute, "doesn't support");
    assert_explained(&reading, Field::Temperature, "render and video groups");
    assert_explained(&reading, Field::Power, "doesn't support");
}

#[test]
fn a_gpu_that_the_library_cannot_measure_is_left_to_the_next_back_end() {
    let (host, _, mut probe) = rig(&[], HEALTHY);
    host.script("0x300 -3 -3 -3 -3 -3 -3 -3");
    assert!(probe.describe(FIRST).unwrap().unreadable.unwrap().contains("status 3"));
    assert_fails(probe.read(FIRST), ErrorKind::Failed, "status 3");
}

#[test]
fn a_sleeping_gpu_is_not_measured_and_an_unplugged_one_is_lost() {
    let (host, gpu, mut probe) = rig(&[], HEALTHY);
    host.script("");
    gpu.set("power/runtime_status", "suspended");
    assert_eq!(probe.read(FIRST).unwrap(), Reading::asleep());
    gpu.unplug();
    assert_fails(probe.read(FIRST), ErrorKind::Lost, "unplugged");
}

#[test]
fn a_new_gpu_is_found_and_partitions_are_not_gpus() {
    let (host, _, mut probe) = rig(&[], HEALTHY);
    host.amd(1, "0001:03:00.0");
    let partitions = ["0x10000300", "0x301"].map(|id| line(id, "1 1 1 1 1")).concat();
    host.script(&[line("0x300", HEALTHY), partitions, line("0x100000300", "77 1 1 1 1")].concat());

    let keys = probe.list().unwrap();

    assert_eq!(keys, [FIRST, "0001:03:00.0"]);
    assert_eq!([0, 1].map(|n| probe.read(&keys[n]).unwrap().compute_percent), [Some(40.0), Some(77.0)]);
}

#[test]
fn a_reloaded_driver_starts_the_library_again() {
    let (host, gpu, mut probe) = rig(&[], HEALTHY);
    host.script(&[line("0x900", HEALTHY), line("0x300", "77 1 1 1 1")].concat());
    std::fs::rename(gpu.file("hwmon/hwmon7"), gpu.file("hwmon/hwmon8")).unwrap();
    probe.list().unwrap();
    assert_eq!(probe.read(FIRST).unwrap().compute_percent, Some(77.0));
}

#[test]
fn each_thing_that_the_library_needs_is_named_in_turn() {
    let host = Host::new();
    let mut probe = crate::open(Backend::RocmSmi, &host.settings());
    assert_fails(probe.list(), ErrorKind::Absent, "no GPU");
    host.amd(0, FIRST);
    assert_fails(probe.list(), ErrorKind::Absent, "telemetry.rocm_library");
    host.compile("rocm_smi.c", &[]);
    assert_fails(probe.list(), ErrorKind::Unsupported, "KFD");
    host.kfd(&[3]);
    assert_fails(probe.list(), ErrorKind::Failed, "status 8");
    host.script(&line("0x300", HEALTHY));
    assert_eq!(probe.list().unwrap(), [FIRST]);
}

#[test]
fn the_other_readings_and_an_apu_s_gtt_come_from_sysfs() {
    let (_host, gpu, mut probe) = rig(&[], HEALTHY);
    gpu.sensor("power1_cap", "290000000").sensor("in1_label", "vddnb");
    gpu.set("mem_info_gtt_total", (8000 * MIB).to_string()).set("mem_info_gtt_used", (3000 * MIB).to_string());
    let reading = probe.read(FIRST).unwrap();
    assert_eq!((basics(&reading), reading.power_limit_watts), ((40.0, 5000, 55.0, 200.0), Some(290.0)));
}

#[test]
fn status_nine_is_about_the_device_and_not_the_library_s_age() {
    let (_host, _, mut probe) = rig(&[], "-9 1 1 1 1");
    let reading = probe.read(FIRST).unwrap();
    assert_explained(&reading, Field::Compute, "for this device");
    assert!(reading.load_unsupported);
}

#[test]
fn a_gpu_that_stops_giving_its_load_is_not_taken_for_one_that_never_can() {
    let (host, _, mut probe) = rig(&[], HEALTHY);
    probe.read(FIRST).unwrap();
    host.script(&line("0x300", "-2 1 1 1 1"));
    let reading = probe.read(FIRST).unwrap();
    assert_explained(&reading, Field::Compute, "resetting or suspended");
    assert!(!reading.load_unsupported);
}

#[test]
fn a_library_before_5_5_1_is_never_started() {
    // Without a script, starting the stand-in fails with status 8.
    for (flags, file, kind, words) in [
        (&["-DROCM_5_2"][..], "librocm_smi64.so.1.0", ErrorKind::Unsupported, "older than 5.5.1"),
        (&[], "librocm_smi64.so.5.0.50500", ErrorKind::Unsupported, "older than 5.5.1"),
        (&["-DROCM_5_2"], "librocm_smi64.so.5.0.50501", ErrorKind::Failed, "status 8"),
        (&[], "librocm_smi64.so.1.0", ErrorKind::Failed, "status 8"),
    ] {
        let host = Host::new();
        host.amd(0, FIRST);
        host.kfd(&[3]);
        host.compile("rocm_smi.c", flags);
        std::fs::rename(host.vendor_file(), host.vendor_file().with_file_name(file)).unwrap();
        link(host.vendor_file(), file);
        assert_fails(crate::open(Backend::RocmSmi, &host.settings()).list(), kind, words);
    }
}
