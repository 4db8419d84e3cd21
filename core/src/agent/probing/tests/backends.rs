//! Which backends run, and which of them reads a GPU.

use super::*;

#[test]
fn a_driver_that_loads_late_or_is_upgraded_under_us_is_picked_up() {
    let mut host = nvml(1);
    for _ in 0..2 {
        host.break_backend("nvml", Some(Fault::Lost));
        host.run(300.0);
        assert!(host.inventory.started && lent(&host).is_empty() && host.children() == 0);
        assert!(host.inventory.why_nothing_is_lent().contains("fell off"));
        host.break_backend("nvml", None);
        host.run(30.0);
        assert_eq!(lent(&host), ["GPU-1"]);
    }
}

#[test]
fn a_backend_that_hangs_while_loading_holds_up_the_start_for_10_seconds_only() {
    let mut host = Harness::new(&["nvml", "sysfs"]);
    host.break_backend("nvml", Some(Fault::Hang));
    host.plug("sysfs", gpu(1));
    host.run(9.5);
    assert!(!host.inventory.started);
    host.run(1.0);
    assert!(host.inventory.started && lent(&host) == ["GPU-1"]);
}

#[test]
fn a_gpu_moves_to_the_next_backend_and_back_under_one_id() {
    let mut host = Harness::new(&["nvml", "nvidia-smi"]);
    host.plug("nvml", gpu(1));
    host.plug("nvidia-smi", gpu(1));
    host.run(40.5);
    assert_eq!((reader(&host, "GPU-1"), host.spawns), ("nvml", 1), "nvidia-smi isn't started while NVML works");

    host.script("nvml", 1).fault = Some(Fault::Crash);
    host.run(2.0);
    run_keeping(&mut host, 60, 1..=1);
    assert_eq!((reader(&host, "GPU-1"), host.inventory.gpus.len()), ("nvidia-smi", 1));

    host.script("nvml", 1).fault = None;
    run_keeping(&mut host, 30, 1..=1);
    assert_eq!((reader(&host, "GPU-1"), host.children()), ("nvml", 1));
}

#[test]
fn a_sleeping_gpu_is_described_once_and_never_again() {
    let mut host = Harness::new(&["rocm-smi", "sysfs"]);
    let mut amd = gpu(1);
    amd.vendor = "amd".into();
    for backend in ["rocm-smi", "sysfs"] {
        host.plug(backend, amd.clone());
        host.script(backend, 1).reading = Reading::asleep();
    }
    host.run(120.0);
    assert_eq!((host.script("rocm-smi", 1).described, host.script("sysfs", 1).described), (1, 1));
    assert_eq!(load(&host, "GPU-1"), Some(0.0));
}

#[test]
fn rocm_smi_is_not_started_without_an_amd_gpu() {
    let mut host = Harness::new(&["rocm-smi", "sysfs"]);
    host.plug("sysfs", gpu(1));
    host.run(120.0);
    assert_eq!((host.spawns, host.inventory.sources[0].dormant), (1, Some("sysfs shows no AMD GPU")));
}

#[test]
fn a_gpu_whose_backend_fails_is_not_said_to_be_gone() {
    let mut host = nvml(1);
    host.run(1.0);
    host.break_backend("nvml", Some(Fault::Crash));
    host.run(60.0);
    assert_eq!(host.inventory.gpus["GPU-1"].why_not_lendable(), Some("nvml crashed"));

    host.break_backend("nvml", None);
    host.unplug("nvml", 1);
    host.run(30.0);
    assert!(host.inventory.gpus["GPU-1"].why_not_lendable().unwrap().contains("gone for good"));
}

#[test]
fn counters_go_on_without_a_jump_when_a_gpu_moves_to_another_backend() {
    let mut host = Harness::new(&["nvml", "plugin"]);
    for (backend, joules) in [("nvml", 1000.0), ("plugin", 900_000.0)] {
        host.plug(backend, gpu(1));
        host.script(backend, 1).reading.energy_joules = Some(joules);
    }
    host.run(2.5);
    host.script("nvml", 1).fault = Some(Fault::Lost);
    host.run(3.0);
    host.script("plugin", 1).reading.energy_joules = Some(900_050.0);
    host.run(1.0);
    assert_eq!(host.inventory.gpus["GPU-1"].history.reading(host.now).unwrap().energy_joules, Some(1050.0));
}
