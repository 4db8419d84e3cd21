use std::fs;
use std::path::PathBuf;

use serde_json::json;

use super::host::{Host, link, made_up_time, pass, write};
use super::{MIB, assert_explained, assert_fails, basics};
use crate::sysfs::SysfsProbe;
use crate::{Description, ErrorKind, Field, Form, GpuProbe, GpuProcess, ProcessKind, Reading};

const FIRST: &str = "0000:03:00.0";
const SECOND: &str = "0000:04:00.0";

fn probe(host: &Host) -> Box<dyn GpuProbe> {
    let mut probe = Box::new(SysfsProbe::new(host.sys.clone(), made_up_time));
    probe.list().unwrap();
    probe
}

fn describe(host: &Host, key: &str) -> Description {
    probe(host).describe(key).unwrap()
}

fn read(host: &Host) -> Reading {
    probe(host).read(FIRST).unwrap()
}

#[test]
fn describes_an_amdgpu_gpu() {
    let host = Host::new();
    host.amd(1, FIRST);
    write(host.sys.join("module/amdgpu/version"), "6.8.5");

    let wanted = Description {
        uuid: Some("00a1b2c3d4e5f601".into()),
        pci: FIRST.parse().ok(),
        driver: Some("6.8.5".into()),
        memory_total_bytes: Some(24560 * MIB),
        device_files: ["/dev/dri/card1", "/dev/dri/renderD129"].map(PathBuf::from).into(),
        ..Description::new("Simulated Radeon", "amd")
    };
    assert_eq!(describe(&host, FIRST), wanted);
}

#[test]
fn the_kernel_s_own_driver_goes_by_the_kernel_s_release() {
    let host = Host::new();
    host.amd(0, FIRST);
    let release = std::process::Command::new("uname").arg("-r").output().unwrap().stdout;
    assert_eq!(describe(&host, FIRST).driver.unwrap().as_bytes(), release.trim_ascii());
}

#[test]
fn readings_follow_the_files() {
    let host = Host::new();
    let gpu = host.amd(0, FIRST);
    let mut probe = probe(&host);
    assert_eq!(basics(&probe.read(FIRST).unwrap()), (5.0, 1000, 50.0, 68.0));

    gpu.set("gpu_busy_percent", "100").set("mem_info_vram_used", "0").sensor("temp1_input", "-5500");
    let reading = probe.read(FIRST).unwrap();

    assert_eq!(basics(&reading), (100.0, 0, -5.5, 68.0));
    assert!(reading.unknown.is_empty() && !reading.load_unsupported);
}

#[test]
fn video_work_and_ecc_counts_are_read_where_the_gpu_has_them() {
    let host = Host::new();
    host.amd(0, FIRST).set("vcn_busy_percent", "70").set("ras/umc_err_count", "ue: 1\nce: 12");
    let reading = read(&host);
    assert_eq!(
        (reading.encoder_percent, reading.ecc_corrected, reading.ecc_uncorrected),
        (Some(70.0), Some(12), Some(1))
    );
}

#[test]
fn gaps_and_domains_give_gpus_and_connectors_partitions_and_other_devices_do_not() {
    let host = Host::new();
    host.amd(1, "0001:00:00.0").node("card1-DP-1");
    host.amd(12, "0002:00:00.0");
    host.platform_device("amdgpu_xcp_0", "MODALIAS=platform:amdgpu_xcp_0").node("card2");
    host.pci_device("0001:00:00.1", "1002:AB30", "snd_hda_intel").set("class", "0x040300");
    write(host.sys.join("class/drm/version"), "drm 1.1.0");

    assert_eq!(probe(&host).list().unwrap(), ["0001:00:00.0", "0002:00:00.0"]);
}

#[test]
fn a_tree_of_plain_folders_without_a_bus_is_read() {
    let host = Host::new();
    let device = host.sys.join("class/drm/card0/device");
    write(device.join("uevent"), format!("DRIVER=amdgpu\nPCI_ID=1002:FFFE\nPCI_SLOT_NAME={FIRST}"));
    write(device.join("gpu_busy_percent"), "3");
    assert_eq!(read(&host).compute_percent, Some(3.0));
}

#[test]
fn management_chips_and_virtual_displays_are_displays() {
    let host = Host::new();
    let chips =
        [("1A03:2000", "ast"), ("102B:0536", "mgag200"), ("1234:1111", "bochs-drm"), ("1AF4:1050", "virtio-pci")];
    for (bus, (id, driver)) in chips.into_iter().chain([("1002:515E", "radeon"), ("1A03:2000", "")]).enumerate() {
        host.pci_device(&format!("0000:0{bus}:00.0"), id, driver).node(&format!("card{bus}"));
    }
    host.platform_device("simple-framebuffer.0", "DRIVER=simple-framebuffer").node("card9");

    let keys = probe(&host).list().unwrap();

    assert_eq!(keys.len(), 7);
    for gpu in keys.iter().map(|key| describe(&host, key)) {
        assert!(gpu.form == Form::Display && gpu.unreadable.as_ref().unwrap().contains("console"), "{gpu:?}");
    }
}

#[test]
fn other_drivers_gpus_are_listed_with_the_reason_that_they_are_not_read() {
    for (id, driver, vendor, words) in [
        ("10DE:2704", "nvidia", "nvidia", "nvml or nvidia-smi"),
        ("10DE:2704", "nouveau", "nvidia", "install NVIDIA's driver"),
        ("10DE:2704", "vfio-pci", "nvidia", "virtual machine"),
        ("1002:744C", "", "amd", "no driver"),
        ("1002:6818", "radeon", "amd", "switch to amdgpu"),
        ("8086:E20B", "xe", "intel", "a plugin"),
    ] {
        let host = Host::new();
        host.pci_device(FIRST, id, driver);
        let gpu = describe(&host, FIRST);
        assert_eq!((gpu.vendor.as_str(), gpu.form), (vendor, Form::Discrete));
        assert_eq!(gpu.lacks_compute_driver, driver != "nvidia");
        assert!(gpu.unreadable.unwrap().contains(words), "{driver}");
        assert_fails(probe(&host).read(FIRST), ErrorKind::Unsupported, words);
    }
}

#[test]
fn integrated_gpus_are_told_from_the_discrete_ones_beside_them() {
    let host = Host::new();
    host.amd(0, FIRST);
    host.amd(1, SECOND).set("mem_info_vram_vendor", "unknown");
    host.amd(2, "0000:c1:00.0").sensor("in1_label", "vddnb");
    host.pci_device("0000:00:02.0", "8086:9B41", "i915").node("card3");
    host.pci_device("0000:0b:00.0", "8086:56A0", "i915").node("card4");
    host.platform_device("fb000000.gpu", "DRIVER=panthor").node("card5");

    let keys = probe(&host).list().unwrap();
    let integrated: Vec<_> = keys.iter().filter(|key| describe(&host, key).form == Form::Integrated).collect();

    assert_eq!(keys.len(), 6);
    assert_eq!(integrated, ["0000:00:02.0", "0000:c1:00.0", "card5"]);
}

#[test]
fn a_missing_or_zero_id_is_no_id() {
    let host = Host::new();
    host.amd(0, FIRST).without("unique_id");
    host.amd(1, SECOND).set("unique_id", "0000000000000000");
    assert_eq!((describe(&host, FIRST).uuid, describe(&host, SECOND).uuid), (None, None));
}

#[test]
fn a_name_that_is_empty_or_not_utf8_still_names_the_gpu() {
    let host = Host::new();
    host.amd(0, FIRST).set("product_name", "\0");
    host.amd(1, SECOND).set("product_name", b"Simulated\xae Radeon");
    assert_eq!(describe(&host, FIRST).name, "AMD GPU 1002:fffe");
    assert_eq!(describe(&host, SECOND).name, "Simulated\u{fffd} Radeon");
}

#[test]
fn a_gpu_with_no_size_is_unreadable() {
    let host = Host::new();
    host.amd(0, FIRST).without("mem_info_vram_total");
    host.amd(1, SECOND).set("mem_info_vram_total", "0");
    for (key, words) in [(FIRST, "mem_info_vram_total"), (SECOND, "0 bytes")] {
        let gpu = describe(&host, key);
        assert!(gpu.memory_total_bytes.is_none() && gpu.unreadable.unwrap().contains(words));
    }
}

#[test]
fn a_gpu_with_no_load_file_will_never_give_its_load() {
    let host = Host::new();
    host.amd(0, FIRST).without("gpu_busy_percent");
    let reading = read(&host);
    assert!(reading.load_unsupported);
    assert_explained(&reading, Field::Compute, "gpu_busy_percent");
}

#[test]
fn the_junction_stands_in_for_a_missing_edge_and_the_memory_sensor_never_does() {
    let host = Host::new();
    let gpu = host.amd(0, FIRST);
    gpu.sensor("temp1_label", "mem");
    assert_eq!(read(&host).temperature_celsius, Some(61.0));
    gpu.without_sensor("temp2_input");
    assert_explained(&read(&host), Field::Temperature, "no edge or junction");
    gpu.without_sensor("temp1_label");
    assert_eq!(read(&host).temperature_celsius, Some(50.0));
}

#[test]
fn present_power_stands_in_for_an_average_that_fails() {
    let host = Host::new();
    host.amd(0, FIRST).sensor("power1_average", "").sensor("power1_input", "9087000");
    assert_eq!(read(&host).power_watts, Some(9.087));
}

#[test]
fn a_file_that_cannot_be_read_is_one_unknown_field_until_it_heals() {
    let host = Host::new();
    let gpu = host.amd(0, FIRST);
    // Permissions don't stop root, but a folder opens and then fails to be read, like a file of a stuck driver.
    link(gpu.without("gpu_busy_percent").file("gpu_busy_percent"), ".");
    gpu.set("mem_info_vram_used", "-1");
    let mut probe = probe(&host);

    let reading = probe.read(FIRST).unwrap();

    assert_explained(&reading, Field::Compute, "cannot read");
    assert_explained(&reading, Field::MemoryUsed, "\"-1\"");
    assert!(!reading.load_unsupported && reading.temperature_celsius == Some(50.0));
    gpu.without("gpu_busy_percent").set("gpu_busy_percent", "9");
    assert_eq!(probe.read(FIRST).unwrap().compute_percent, Some(9.0));
}

#[test]
fn a_dying_gpu_s_impossible_values_end_up_unknown() {
    let host = Host::new();
    host.amd(0, FIRST).set("gpu_busy_percent", "65535").sensor("temp1_input", "511000");
    let mut reading = read(&host);
    reading.drop_impossible(None);
    assert_explained(&reading, Field::Compute, "65535");
    assert_explained(&reading, Field::Temperature, "511");
}

#[test]
fn a_sleeping_gpu_is_not_read_until_it_wakes() {
    let host = Host::new();
    let gpu = host.amd(0, FIRST);
    gpu.set("power/runtime_status", "suspended");
    let mut probe = probe(&host);
    assert_eq!(probe.read(FIRST).unwrap(), Reading::asleep());
    gpu.set("power/runtime_status", "active");
    assert_eq!(probe.read(FIRST).unwrap().compute_percent, Some(5.0));
}

#[test]
fn an_unplugged_gpu_is_lost_alone_and_its_successor_is_read() {
    let host = Host::new();
    let gpu = host.amd(0, FIRST);
    host.amd(1, SECOND);
    let mut probe = probe(&host);
    probe.read(FIRST).unwrap();

    gpu.unplug();

    assert_fails(probe.read(FIRST), ErrorKind::Lost, "unplugged");
    assert_fails(probe.describe(FIRST), ErrorKind::Lost, FIRST);
    assert_eq!(probe.read(SECOND).unwrap().compute_percent, Some(5.0));
    assert_eq!(probe.list().unwrap(), [SECOND]);
    host.amd(2, FIRST).set("gpu_busy_percent", "30");
    assert_eq!(probe.list().unwrap(), [FIRST, SECOND]);
    assert_eq!(probe.read(FIRST).unwrap().compute_percent, Some(30.0));
}

#[test]
fn a_gpu_swapped_between_two_reads_does_not_keep_the_old_one_s_values() {
    let host = Host::new();
    let gpu = host.amd(0, FIRST);
    let mut probe = probe(&host);
    probe.read(FIRST).unwrap();
    gpu.unplug();
    host.amd(0, FIRST);
    assert_fails(probe.read(FIRST), ErrorKind::Lost, "took its place");
}

#[test]
fn no_graphics_is_no_gpus_and_no_tree_names_the_setting() {
    let host = Host::new();
    let mut probe = probe(&host);
    assert!(probe.list().unwrap().is_empty());
    fs::remove_dir(&host.sys).unwrap();
    assert_fails(probe.list(), ErrorKind::Absent, "telemetry.sysfs_root");
}

#[test]
fn ten_thousand_reads_leave_no_more_files_open_than_one() {
    let host = Host::new();
    host.amd(0, FIRST);
    let mut probe = probe(&host);
    let mut open_after = |reads| {
        for _ in 0..reads {
            probe.read(FIRST).unwrap();
        }
        let targets = fs::read_dir("/proc/self/fd").unwrap().filter_map(|fd| fd.ok()?.path().read_link().ok());
        targets.filter(|target| target.starts_with(&host.sys)).count()
    };
    assert_eq!([open_after(1), open_after(10_000)], [6, 6]);
}

#[test]
fn reads_the_whole_gpu() {
    let host = Host::new();
    let gpu = host.amd(0, FIRST);
    gpu.sensor("freq1_label", "sclk").sensor("freq1_input", "2100000000");
    gpu.sensor("freq2_label", "mclk").sensor("freq2_input", "96000000");
    gpu.sensor("temp3_label", "mem").sensor("temp3_input", "72000");
    gpu.sensor("energy1_input", "5000000").sensor("power1_cap", "290000000");
    gpu.sensor("pwm1", "102").sensor("pwm1_max", "255");
    gpu.set("mem_busy_percent", "12").set("pcie_replay_count", "6");
    gpu.set("current_link_speed", "16.0 GT/s PCIe").set("current_link_width", "4").set("max_link_width", "16");

    let wanted = json!({
        "compute_percent": 5, "memory_used_bytes": 1000 * MIB, "temperature_celsius": 50, "power_watts": 68,
        "core_clock_mhz": 2100, "memory_clock_mhz": 96, "memory_temperature_celsius": 72, "energy_joules": 5,
        "hot_spot_temperature_celsius": 61,
        "power_limit_watts": 290, "fan_percent": 40, "memory_percent": 12, "pcie_replays": 6, "pcie_generation": 4,
        "pcie_width": 4, "pcie_max_width": 16,
    });
    assert_eq!(read(&host), serde_json::from_value(wanted).unwrap());
}

#[test]
fn each_kernel_s_spelling_of_the_link_speed_gives_its_generation() {
    let host = Host::new();
    let gpu = host.amd(0, FIRST);
    gpu.set("current_link_width", "0").set("max_link_width", "255");
    for (speed, generation) in
        [("2.5 GT/s PCIe", Some(1)), ("5 GT/s", Some(2)), ("32.0 GT/s", Some(5)), ("Unknown", None)]
    {
        gpu.set("current_link_speed", speed);
        let reading = read(&host);
        assert_eq!((reading.pcie_generation, reading.pcie_width, reading.pcie_max_width), (generation, None, None));
    }
}

#[test]
fn the_details_are_kept_for_fifteen_seconds_and_late_sensors_are_found() {
    let host = Host::new();
    let gpu = host.amd(0, FIRST);
    gpu.set("mem_busy_percent", "1");
    let mut probe = probe(&host);
    probe.read(FIRST).unwrap();
    gpu.set("mem_busy_percent", "2").sensor("pwm1", "255");
    probe.list().unwrap();

    let details = [14, 1].map(|seconds| {
        pass(seconds);
        let reading = probe.read(FIRST).unwrap();
        (reading.memory_percent, reading.fan_percent)
    });

    assert_eq!(details, [(Some(1.0), None), (Some(2.0), Some(100.0))]);
}

#[test]
fn only_an_apu_counts_its_gtt_memory() {
    let host = Host::new();
    let gpu = host.amd(0, FIRST);
    gpu.set("mem_info_gtt_total", (8000 * MIB).to_string()).set("mem_info_gtt_used", (3000 * MIB).to_string());
    let sizes = || (describe(&host, FIRST).memory_total_bytes, read(&host).memory_used_bytes);
    assert_eq!(sizes(), (Some(24560 * MIB), Some(1000 * MIB)));

    gpu.sensor("in1_label", "vddnb");

    assert_eq!(sizes(), (Some(32560 * MIB), Some(4000 * MIB)));
}

#[test]
fn an_accelerator_without_a_driver_is_listed_and_a_processor_s_npu_is_not() {
    let host = Host::new();
    host.pci_device(FIRST, "1002:74A1", "").set("class", "0x120000");
    host.pci_device("0000:00:0b.0", "8086:7D1D", "intel_vpu").set("class", "0x120000");
    assert_eq!(probe(&host).list().unwrap(), [FIRST]);
    assert!(describe(&host, FIRST).unreadable.unwrap().contains("no driver"));
}

fn hold(host: &Host, pid: u32, gpu_id: u32, mib: u64) {
    write(host.sys.join(format!("class/kfd/kfd/proc/{pid}/vram_{gpu_id}")), (mib * MIB).to_string());
}

#[test]
fn a_rocm_process_is_listed_on_the_gpus_where_it_holds_memory() {
    let host = Host::new();
    host.amd(0, FIRST);
    host.amd(1, SECOND);
    host.kfd(&[4, 3]);
    let mut probe = probe(&host);

    hold(&host, 900, 1000, 0);
    hold(&host, 900, 2000, 410);

    let job = GpuProcess::new(900, Some(410 * MIB)).of_kind(ProcessKind::Compute);
    assert_eq!(probe.read(FIRST).unwrap().processes, Some(vec![job]));
    assert_eq!(probe.read(SECOND).unwrap().processes, Some(vec![]));
}

#[test]
fn a_process_on_a_partition_is_on_its_gpu() {
    let host = Host::new();
    host.amd(0, FIRST);
    host.kfd(&[3, 3]);
    write(host.sys.join("class/kfd/kfd/topology/nodes/2/properties"), format!("location_id {}", (3 << 8) + 1));
    hold(&host, 900, 1000, 10);
    hold(&host, 900, 2000, 400);

    assert_eq!(read(&host).processes.unwrap()[0].memory_bytes, Some(410 * MIB));
}

#[test]
fn a_hidden_topology_is_explained_and_a_missing_one_is_not() {
    let host = Host::new();
    host.amd(0, FIRST);
    let reading = read(&host);
    assert!(reading.processes.is_none() && reading.unknown.is_empty());

    host.kfd(&[3]);
    fs::remove_file(host.sys.join("class/kfd/kfd/topology/nodes/1/gpu_id")).unwrap();
    assert_explained(&read(&host), Field::Processes, "hidden");
}

#[test]
fn every_block_s_errors_count_and_one_that_stops_answering_keeps_its_own() {
    let host = Host::new();
    let gpu = host.amd(0, FIRST);
    gpu.set("ras/umc_err_count", "ue: 1\nce: 10").set("ras/xgmi_wafl_err_count", "ue: 2\nce: 0");
    gpu.set("ras/aca_gfx", "ue: 4\nce: 1\nde: 0").set("ras/features", "feature mask: 0x3fff");
    let mut probe = probe(&host);
    assert_eq!(probe.read(FIRST).unwrap().ecc_uncorrected, Some(7));

    gpu.set("ras/xgmi_wafl_err_count", "Query currently inaccessible");
    pass(5);

    let reading = probe.read(FIRST).unwrap();
    assert_eq!((reading.ecc_uncorrected, reading.ecc_corrected), (Some(7), Some(11)));
}

#[test]
fn the_memory_and_the_hot_spot_come_with_the_driver_s_limits() {
    let host = Host::new();
    let gpu = host.amd(0, FIRST);
    gpu.sensor("temp2_crit", "110000").sensor("temp3_label", "mem");
    gpu.sensor("temp3_input", "70000").sensor("temp3_crit", "108000");
    let reading = read(&host);
    assert_eq!((reading.hot_spot_temperature_celsius, reading.hot_spot_critical_celsius), (Some(61.0), Some(110.0)));
    assert_eq!((reading.memory_temperature_celsius, reading.memory_critical_celsius), (Some(70.0), Some(108.0)));
}
