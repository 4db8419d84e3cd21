//! Which GPUs exist, which can be lent, and which are stored.

use super::*;
use crate::state::{KnownGpu, Owner};
use crate::testing::device;

#[test]
fn gpus_that_appear_or_vanish_are_noticed_within_30_seconds() {
    let mut host = nvml(0);
    host.run(1.0);
    assert_eq!(host.children(), 0, "a backend with no GPUs keeps no child");
    host.plug("nvml", gpu(1));
    host.plug("nvml", gpu(2));
    host.run(29.0);
    assert_eq!(lent(&host), ["GPU-1", "GPU-2"]);

    host.unplug("nvml", 1);
    host.run(45.0);
    assert_eq!(lent(&host), ["GPU-2"]);
    assert!(host.inventory.gpus["GPU-1"].known, "its absence still shows");
}

#[test]
fn a_released_gpu_is_held_by_no_child_and_with_all_released_none_is_started() {
    let mut host = nvml(2);
    host.run(2.5);
    host.store(Change::Released(Some("GPU-1".into())));
    host.run(1.0);
    for _ in 0..60 {
        assert!(!host.is_held(1) && lent(&host) == ["GPU-2"]);
        host.run(1.0);
    }

    host.store(Change::Released(Some("GPU-2".into())));
    host.run(1.0);
    let spawns = host.spawns;
    host.run(3600.0);
    assert_eq!((host.children(), host.spawns), (0, spawns));

    host.store(Change::Resumed(Some("GPU-1".into())));
    host.run(2.0);
    assert!(lent(&host) == ["GPU-1"] && !host.is_held(2));
}

#[test]
fn an_integrated_gpu_is_lent_alone_or_when_named_and_a_display_chip_never() {
    let of_form = |bus, form| {
        let mut gpu = gpu(bus);
        gpu.form = form;
        if form == Form::Discrete {
            gpu.memory_total_bytes = None;
        }
        gpu
    };
    let lent_of = |forms: &[Form], include: &[&str]| {
        let mut host = Harness::with(&["sysfs"], |config| {
            config.gpus.include = include.iter().map(|id| Selector::new(id)).collect()
        });
        (1..).zip(forms).for_each(|(bus, form)| host.plug("sysfs", of_form(bus, *form)));
        host.run(1.0);
        lent(&host).join(" ")
    };
    assert_eq!(lent_of(&[Form::Integrated, Form::Display], &[]), "GPU-1");
    assert_eq!(lent_of(&[Form::Integrated, Form::Discrete], &[]), "", "also beside one that can't be read");
    assert_eq!(lent_of(&[Form::Integrated, Form::Discrete], &["01:00.0"]), "GPU-1");
}

#[test]
fn an_excluded_gpu_is_not_read() {
    let mut host = Harness::with(&["nvml"], |config| config.gpus.exclude = vec![Selector::new("gpu-1")]);
    host.plug("nvml", gpu(1));
    host.run(60.0);
    assert_eq!((host.read_requests, host.children(), lent(&host).len()), (0, 0, 0));
}

#[test]
fn a_gpu_with_unified_memory_lends_the_hosts_ram() {
    let mut host = nvml(0);
    let mut unified = gpu(1);
    unified.memory_total_bytes = None;
    unified.shares_system_memory = true;
    host.plug("nvml", unified);
    host.run(1.0);
    assert_eq!(host.inventory.gpus["GPU-1"].description.memory_total_bytes, Some(Harness::HOST_MEMORY));
}

#[test]
fn a_gpu_whose_load_is_unsupported_is_left_out_only_where_it_would_idle_another() {
    for (mode, gpus, expected) in [(Mode::PerHost, 2, 1), (Mode::PerHost, 1, 1), (Mode::PerCard, 2, 2)] {
        let mut host = Harness::with(&["nvml"], |config| config.mode = mode);
        (1..=gpus).for_each(|bus| host.plug("nvml", gpu(bus)));
        host.script("nvml", 1).reading = Reading::default();
        host.script("nvml", 1).reading.load_unsupported = true;
        host.run(1.0);
        assert_eq!(lent(&host).len(), expected);
    }
}

#[test]
fn xids_add_up_and_impossible_values_are_unknown() {
    let mut host = nvml(1);
    host.script("nvml", 1).reading = reading(65535.0);
    host.script("nvml", 1).reading.xids = vec![79];
    host.run(2.5);
    let found = &host.inventory.gpus["GPU-1"];
    assert_eq!((found.xids[&79], load(&host, "GPU-1")), (3, None));
}

#[test]
fn new_settings_change_which_gpus_are_read_and_not_which_the_machine_has() {
    let mut host = nvml(2);
    host.config.gpus.include = vec![Selector::new("GPU-1")];
    host.run(60.5);
    assert_eq!((lent(&host), host.inventory.hardware_uuids()), (vec!["GPU-1"], vec!["GPU-1".into(), "GPU-2".into()]));

    host.config.gpus.include = vec![Selector::new("GPU-2")];
    host.inventory.settings_changed();
    host.run(1.0);
    assert_eq!((lent(&host), host.inventory.hardware_uuids()), (vec!["GPU-2"], vec!["GPU-1".into(), "GPU-2".into()]));
    assert_eq!(host.inventory.gpus["GPU-1"].passed_over().map(|reason| reason.name()), Some("not_included"));
}

#[test]
fn a_released_gpu_counts_as_hardware_only_if_this_run_has_seen_it() {
    let mut host = nvml(1);
    host.run(1.5);
    host.store(Change::Released(None));
    host.run(60.0);
    assert_eq!(host.inventory.hardware_uuids(), ["GPU-1"]);

    // As far as the agent can tell, this may be a clone of the disk.
    host.restart_agent();
    host.run(60.0);
    assert!(host.inventory.hardware_uuids().is_empty());
}

#[test]
fn a_gpu_is_replaced_only_while_another_is_the_latest_at_its_address() {
    let swap = |host: &mut Harness, uuid: Option<&str>| {
        host.unplug("nvml", 1);
        if let Some(uuid) = uuid {
            let mut new: Description = gpu(1);
            new.uuid = Some(uuid.into());
            host.plug("nvml", new);
        }
        host.restart_agent();
        host.run(1.0);
        let replaced = host.inventory.gpus.iter().filter(|(_, gpu)| gpu.replaced);
        replaced.map(|(id, _)| id.clone()).collect::<Vec<_>>()
    };
    let mut host = nvml(1);
    host.run(1.0);
    assert!(swap(&mut host, None).is_empty());
    assert_eq!(swap(&mut host, Some("GPU-new")), ["GPU-1"]);
    assert_eq!(swap(&mut host, None), ["GPU-1"], "the new GPU's absence shows, not the old one's");
    assert_eq!(swap(&mut host, Some("GPU-1")), ["GPU-new"]);
    assert_eq!(swap(&mut host, None), ["GPU-new"]);
    assert_eq!(host.state.gpus.len(), 2);
}

#[test]
fn invented_gpus_make_room_for_a_real_one_unless_they_are_paired_or_released() {
    let mut host = nvml(1);
    let invent = |number| KnownGpu {
        id: format!("invented-{number}"),
        uuid: None,
        pci: None,
        name: "Invented".into(),
        vendor: "none".into(),
        form: Form::Discrete,
    };
    host.state.gpus = (0..4096).map(invent).collect();
    host.store(Change::Paired(device(Owner::Gpu("invented-4095".into()), "a"), None));
    host.store(Change::Released(Some("invented-4094".into())));
    host.run(1.0);

    assert!(host.inventory.gpus["GPU-1"].known);
    let latest: Vec<_> = host.state.gpus[4092..].iter().map(|gpu| gpu.id.as_str()).collect();
    assert_eq!(latest, ["invented-4092", "invented-4094", "invented-4095", "GPU-1"]);
}

#[test]
fn a_reason_that_all_gpus_share_is_given_once() {
    let mut host = nvml(3);
    host.config.gpus.include = vec![Selector::new("GPU-elsewhere")];
    host.run(2.0);
    let why = host.inventory.why_nothing_is_lent();
    assert!(why.contains("GPU-1 and 2 more: ") && !why.contains("GPU-2"), "{why}");
}
