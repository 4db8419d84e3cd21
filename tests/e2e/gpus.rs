//! GPUs that are released, fail, vanish or crawl.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::support::agent::column;
use crate::support::rig::{NO_SERVER, Rig, gpu_id};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_says, for_each_at_once, wait_until};

#[test]
fn release_lets_go_of_the_driver_across_a_restart_until_resume() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let agent = rig.start_until(&["connected"]);
    assert_eq!(rig.nvml_users(), 1);
    rig.run(&["release"]).exits(0);
    assert_eq!((rig.nvml_users(), column(&sandbox.devices(), "connected")), (0, vec![json!(false)]));
    agent.stop();

    let calls = rig.path("nvml.log");
    rig.gpus(&[&format!("log {}", calls.display()), "driver 570.1", "card"]);
    let agent = rig.start_until(&["released"]);
    rig.run(&["gpus"]).exits(0).says(&["released"]);
    assert_eq!((calls.exists(), agent.metric("meris_gpu_released", &[])), (false, Some(1.0)));

    rig.run(&["resume"]).exits(0);
    sandbox.wait_for_device("rig", |device| device["hello"]["gpu"]["driver"] == "570.1");
}

#[test]
fn releasing_one_gpu_closes_its_session_alone() {
    let sandbox = Sandbox::start();
    let rig = Rig::per_card(&sandbox.url, &["", ""]);
    rig.offer_codes(&sandbox, 2);
    let agent = rig.start_until(&["connected"; 2]);
    rig.run(&["release", "--gpu", "1"]).exits(0);
    assert_eq!(column(&sandbox.devices(), "connected"), [true, false]);
    rig.run(&["status"]).exits(0).says(&["released"]);

    rig.run(&["resume", "--gpu", "0000:02:00.0"]).exits(0);
    agent.wait_for_states(&["connected"; 2]);
    assert_eq!(column(&sandbox.devices(), "connections"), [1, 2]);
}

#[test]
fn releasing_one_of_a_hosts_gpus_brings_a_hello_without_it() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    rig.gpus(&["card total=8000", "card total=16000"]);
    let _agent = rig.start();
    sandbox.wait_for_device("rig", |device| device["hello"]["gpu"]["vramMb"] == 24_000);
    rig.run(&["release", "--gpu", &gpu_id(2)]).exits(0);
    let device = sandbox.wait_for_device("rig", |device| device["connections"] == 2);
    assert_eq!((&device["hello"]["gpu"]["count"], &device["hello"]["gpu"]["vramMb"]), (&json!(1), &json!(8000)));
}

#[test]
fn a_gpu_that_is_gone_after_a_restart_is_down_until_it_is_forgotten() {
    let sandbox = Sandbox::start();
    let (rig, gone) = (Rig::per_card(&sandbox.url, &["", ""]), gpu_id(1));
    rig.offer_codes(&sandbox, 2);
    let agent = rig.start_until(&["connected"; 2]);
    wait_until("both tokens to be saved", || rig.devices().len() == 2);
    agent.stop();

    rig.gpus(&["card bus=2"]);
    let agent = rig.start_until(&["no_gpu", "connected"]);
    assert_eq!(agent.metric("meris_gpu_up", &[&gone]), Some(0.0));
    assert_eq!(agent.metric("meris_gpu_temperature_celsius", &[&gone]), None);

    rig.run(&["unpair", "--gpu", &gone]).exits(0).says(&["which is gone"]);
    agent.wait_for_states(&["connected"]);
    wait_until("its series to go", || agent.metric("meris_gpu_up", &[&gone]).is_none());
}

#[test]
fn a_gpu_that_is_lost_hangs_or_crashes_is_blamed_alone_and_comes_back() {
    for_each_at_once([("lost", "doesn't answer"), ("hang", "hung"), ("crash", "crashed")], |(fault, blame)| {
        let sandbox = Sandbox::start();
        let mut rig = Rig::per_card(&sandbox.url, &[""; 3]);
        rig.set("telemetry.timeout", "2s").offer_codes(&sandbox, 3);
        let agent = rig.start_until(&["connected"; 3]);

        rig.gpus(&["card", &format!("card fault={fault}"), "card"]);
        // The verdict follows a reading by a few milliseconds.
        let is_blamed = |gpu: &serde_json::Value| gpu["problems"] != json!({}) && gpu["busy"] == true;
        let status = agent.wait_for_status("the blame", |status| is_blamed(&status["gpus"][1]));
        assert_says(&status["gpus"][1]["problems"]["nvml"], &[blame]);
        assert_eq!(column(&status["gpus"], "up"), [true, false, true]);
        assert_eq!(column(&status["gpus"], "busy"), [false, true, false]);

        rig.gpus(&["card"; 3]);
        agent.wait_for_status("its return", |status| column(&status["gpus"], "up") == [true; 3]);
        assert_eq!(column(&sandbox.devices(), "connections"), [1; 3]);
    });
}

#[test]
fn a_gpu_that_nvml_loses_moves_to_the_next_back_end_under_the_same_id() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::per_card(&sandbox.url, &[""]);
    rig.plugin("spare", json!({"pci": "0000:01:00.0"}), "");
    rig.pair(&sandbox);
    let agent = rig.start_until(&["connected"]);
    for (gpu, backend) in [("card", "nvml"), ("card fault=lost", "spare"), ("card", "nvml")] {
        rig.gpus(&[gpu]);
        let status =
            agent.wait_for_status(backend, |s| s["gpus"][0]["backend"] == backend && s["gpus"][0]["up"] == true);
        assert_eq!(column(&status["gpus"], "id"), [gpu_id(1)]);
    }
    agent.stop();

    rig.gpus(&["init 18"]);
    assert_eq!(column(&rig.start_until(&["connected"]).status()["gpus"], "id"), [gpu_id(1)]);
}

#[test]
fn sixteen_slow_gpus_are_all_read_and_lent() {
    let sandbox = Sandbox::start();
    let rig = Rig::per_card(&sandbox.url, &["delay=40"; 16]);
    rig.offer_codes(&sandbox, 16);
    let agent = rig.start_until(&["connected"; 16]);
    rig.gpus(&["card delay=40 util=9"; 16]);
    agent.wait_for_status("fresh readings", |status| {
        column(&status["gpus"], "reading").iter().all(|reading| reading["compute_percent"] == 9.0)
    });
    assert_eq!(agent.metric("meris_probe_restarts_total", &[]), Some(0.0));
}

#[test]
fn a_driver_that_loads_late_is_picked_up() {
    let sandbox = Sandbox::start();
    let rig = Rig::new(&sandbox.url);
    rig.gpus(&["init 9"]);
    rig.offer_codes(&sandbox, 1);
    let agent = rig.start_until(&["no_gpu"]);
    assert_eq!(sandbox.pairings(), [0, 0]);
    rig.gpus(&["card"]);
    agent.wait_for_states(&["connected"]);
}

#[test]
fn a_child_that_hangs_in_the_driver_ends_with_the_agent() {
    for_each_at_once([Signal::TERM, Signal::KILL], |signal| {
        let mut rig = Rig::new(NO_SERVER);
        rig.set("telemetry.timeout", "60s").gpus(&["card fault=hang"]);
        let mut agent = rig.start();
        wait_until("the library to load", || rig.nvml_users() > 0);
        agent.process.signal(signal).wait();
        wait_until("the child to end", || rig.nvml_users() == 0);
    });
}

#[test]
fn a_gpu_that_hangs_its_library_can_be_released() {
    let mut rig = Rig::new(NO_SERVER);
    let agent = rig.set("telemetry.timeout", "60s").start_until(&["unpaired"]);
    let calls = rig.path("nvml.log");
    rig.gpus(&[&format!("log {}", calls.display()), "card fault=hang"]);
    wait_until("the hang", || fs::read_to_string(&calls).is_ok_and(|calls| calls.contains("hang")));
    rig.run(&["release", "--gpu", "0"]).exits(0);
    assert_eq!(rig.nvml_users(), 0);
    agent.wait_for_states(&["released"]);
}

#[test]
fn back_ends_still_start_after_an_upgrade_has_removed_the_binary() {
    let mut rig = Rig::new(NO_SERVER);
    rig.run(&["release"]).exits(0);
    let installed = rig.copy_program();
    let built = std::mem::replace(&mut rig.program, installed.clone());
    let agent = rig.start_until(&["released"]);
    fs::remove_file(installed).unwrap();
    rig.program = built;
    rig.run(&["resume"]).exits(0);
    agent.wait_for_metric("meris_gpu_up", &[], 1.0);
}

#[test]
fn an_amd_gpu_in_sysfs_is_lent_beside_an_nvidia_one() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::per_card(&sandbox.url, &[""]);
    let device = rig.path("sys/class/drm/card1/device");
    fs::create_dir_all(&device).unwrap();
    let attributes = [
        ("uevent", "DRIVER=amdgpu\nPCI_ID=1002:FFFE\nPCI_SLOT_NAME=0000:03:00.0"),
        ("product_name", "Simulated Radeon"),
        ("mem_info_vram_total", "17179869184"),
        ("mem_info_vram_used", "1073741824"),
        ("gpu_busy_percent", "97"),
    ];
    attributes.into_iter().for_each(|(name, value)| fs::write(device.join(name), format!("{value}\n")).unwrap());
    rig.set("telemetry.backends", ["nvml", "sysfs"]).offer_codes(&sandbox, 2);
    let _agent = rig.start();
    for (name, vendor, busy) in [("rig-gpu0", "nvidia", false), ("rig-gpu1", "amd", true)] {
        let device = sandbox.wait_for_device(name, |device| device["statuses"] != 0);
        assert_eq!((&device["hello"]["gpu"]["vendor"], &device["last_status"]["busy"]), (&json!(vendor), &json!(busy)));
    }
}
