//! Which GPU an index, an exclusion, an id or a device's number means.

use super::*;

const UUID: &str = "9a1b2c3d4e5f0004";

fn amd(bus: u8, name: &str, uuid: Option<&str>) -> Description {
    Description { name: name.into(), vendor: "amd".into(), uuid: uuid.map(str::to_owned), ..gpu(bus) }
}

/// As sysfs shows a GPU that it can't read.
fn on_the_bus(bus: u8) -> Description {
    Description { uuid: None, unreadable: Some("sysfs can't read it".into()), ..gpu(bus) }
}

fn buses_in_order(host: &Harness) -> Vec<u8> {
    host.inventory.in_order().iter().map(|(_, gpu)| gpu.description.pci.unwrap().bus).collect()
}

fn restart(host: &mut Harness) {
    host.restart_agent();
    host.run(11.0);
}

fn excluding(backends: &[&str], text: &str) -> Harness {
    Harness::with(backends, |config| config.gpus.exclude = vec![Selector::new(text)])
}

#[test]
fn the_gpus_that_could_compute_are_numbered_first_whoever_asks() {
    let mut host = excluding(&["nvml", "sysfs"], "GPU-5");
    host.plug("sysfs", Description { form: Form::Display, lacks_compute_driver: true, ..on_the_bus(1) });
    host.plug("sysfs", Description { form: Form::Integrated, lacks_compute_driver: true, ..on_the_bus(2) });
    host.plug("sysfs", Description { lacks_compute_driver: true, ..on_the_bus(3) });
    host.plug("sysfs", Description { form: Form::Integrated, ..amd(4, "APU", None) });
    for bus in [5, 6] {
        host.plug("nvml", gpu(bus));
        host.plug("sysfs", on_the_bus(bus));
    }
    host.run(1.0);
    assert_eq!(buses_in_order(&host), [5, 6, 4, 2, 3, 1]);

    // A user who may open neither the state nor the driver.
    host.state = Default::default();
    host.break_backend("nvml", Some(Fault::Lost));
    restart(&mut host);
    assert_eq!(buses_in_order(&host), [5, 6, 4, 2, 3, 1]);
}

#[test]
fn a_removed_gpu_gives_up_its_index_and_a_lost_released_or_excluded_one_keeps_it() {
    let mut host = excluding(&["nvml"], "GPU-2");
    (1..=3).for_each(|bus| host.plug("nvml", gpu(bus)));
    host.run(1.0);

    host.script("nvml", 1).fault = Some(Fault::Lost);
    restart(&mut host);
    assert_eq!(buses_in_order(&host), [1, 2, 3]);

    host.store(Change::Released(None));
    restart(&mut host);
    assert_eq!(buses_in_order(&host), [1, 2, 3]);

    host.store(Change::Resumed(None));
    host.unplug("nvml", 1);
    host.run(2.0);
    assert_eq!(buses_in_order(&host), [2, 3, 1]);
    host.store(Change::Released(None));
    host.run(2.0);
    assert_eq!(buses_in_order(&host), [2, 3, 1]);
}

#[test]
fn an_excluded_gpu_is_not_lent_while_its_uuid_is_unreadable_with_or_without_state() {
    for has_state in [true, false] {
        let mut host = excluding(&["sysfs"], UUID);
        host.plug("sysfs", amd(1, "Radeon", Some("1111222233334444")));
        host.plug("sysfs", amd(2, "Radeon", if has_state { Some(UUID) } else { None }));
        host.run(1.0);
        host.plug("sysfs", amd(2, "Radeon", None));
        restart(&mut host);

        assert_eq!(lent(&host), ["1111222233334444"]);
        let reason = host.inventory.in_order()[1].1.passed_over().unwrap().name();
        assert_eq!(reason, if has_state { "excluded" } else { "maybe_excluded" });
    }
}

#[test]
fn excluding_a_gpus_sound_excludes_that_gpu_alone() {
    let mut host = excluding(&["nvml"], "01:00.1");
    (1..=2).for_each(|bus| host.plug("nvml", gpu(bus)));
    host.run(2.0);
    assert_eq!(lent(&host), ["GPU-2"]);
}

#[test]
fn a_gpu_that_may_be_excluded_is_lent_once_it_shows_another_uuid() {
    let mut host = excluding(&["sysfs"], UUID);
    host.plug("sysfs", amd(1, "Radeon", None));
    host.run(1.0);
    host.plug("sysfs", amd(1, "Radeon", Some("1111222233334444")));
    host.run(30.0);
    assert_eq!(lent(&host), ["1111222233334444"]);
}

#[test]
fn a_device_file_excludes_its_gpu_whichever_backend_shows_it_and_every_gpu_that_shows_none() {
    let lent_without = |text, nvml_shows_files: bool| {
        let mut host = excluding(&["nvml", "sysfs"], text);
        for bus in [1, 2] {
            let files = if nvml_shows_files { vec![format!("/dev/nvidia{bus}").into()] } else { Vec::new() };
            host.plug("nvml", Description { device_files: files, ..gpu(bus) });
            let files = vec![format!("/dev/dri/card{bus}").into()];
            host.plug("sysfs", Description { device_files: files, ..on_the_bus(bus) });
        }
        host.run(2.0);
        lent(&host).join(" ")
    };
    assert_eq!(lent_without("/dev/nvidia1", true), "GPU-2");
    assert_eq!(lent_without("/dev/dri/card2", true), "GPU-1");
    assert_eq!(lent_without("/dev/nvidia7", true), "GPU-1 GPU-2");
    assert_eq!(lent_without("/dev/nvidia1", false), "");
}

#[test]
fn a_new_model_in_a_slot_gets_a_new_id_and_a_new_name_for_the_old_gpu_does_not() {
    let navi = "AMD Navi 31 [Radeon RX 7900 XT]";
    let cases = [
        (amd(1, "Radeon VII", None), gpu(1), false),
        (amd(1, "Radeon VII", None), Description { uuid: None, ..gpu(1) }, false),
        (amd(1, "Radeon VII", None), amd(1, "Radeon RX 7600", None), false),
        (amd(1, "Radeon VII", None), amd(1, "Radeon RX 7600", Some(UUID)), false),
        (amd(1, "Radeon VII", Some(UUID)), amd(1, "Radeon RX 7600", None), false),
        (amd(1, navi, None), amd(1, "AMD Navi 33 [Radeon RX 7600]", None), false),
        (amd(1, "AMD GPU 1002:744c", None), amd(1, "AMD GPU 1002:7480", None), false),
        (amd(1, navi, None), amd(1, "AMD Navi 31 [Radeon RX 7900 XT/7900 GRE]", None), true),
        (amd(1, navi, None), amd(1, "AMD GPU 1002:744c", None), true),
        (amd(1, "Radeon VII", None), amd(1, "Radeon VII", Some(UUID)), true),
    ];
    for (old, new, is_same) in cases {
        let mut host = Harness::new(&["sysfs"]);
        let mut ids = Vec::new();
        for description in [&old, &new, &new] {
            host.plug("sysfs", description.clone());
            restart(&mut host);
            ids.push(lent(&host).join(" "));
        }
        assert_eq!((ids[0] == ids[1], &ids[1]), (is_same, &ids[2]), "{} and {}: {ids:?}", old.name, new.name);
    }
}

#[test]
fn a_gpu_that_fails_at_a_start_with_no_state_keeps_its_number_from_the_next() {
    for fault in [Fault::Lost, Fault::Hang, Fault::Crash] {
        for fails_only_reads in [false, true] {
            let mut host = Harness::new(&["nvml", "sysfs"]);
            for bus in 1..=12 {
                host.plug("nvml", gpu(bus));
                host.plug("sysfs", on_the_bus(bus));
            }
            host.script("nvml", 4).fault = Some(fault);
            host.script("nvml", 4).fails_only_reads = fails_only_reads;
            host.run(11.0);

            let numbers = host.inventory.device_numbers();
            assert_eq!(["GPU-3", "GPU-5", "GPU-12"].map(|id| numbers[id]), [2, 4, 11], "{fault:?}");
        }
    }
}

#[test]
fn a_lost_gpu_is_uncounted_only_where_neither_the_bus_nor_the_state_shows_it() {
    for (is_on_the_bus, was_seen_before) in [(false, false), (true, false), (false, true)] {
        let mut host = Harness::new(&["nvml", "sysfs"]);
        (1..=3).for_each(|bus| host.plug("nvml", gpu(bus)));
        if is_on_the_bus {
            host.plug("sysfs", on_the_bus(1));
        }
        if was_seen_before {
            host.run(2.0);
        }
        host.script("nvml", 1).fault = Some(Fault::Lost);
        restart(&mut host);

        let is_counted = host.inventory.backend_with_an_uncounted_gpu().is_none();
        assert_eq!(is_counted, is_on_the_bus || was_seen_before);
        assert_eq!(is_counted, buses_in_order(&host) == [1, 2, 3]);
    }
}

#[test]
fn gpus_that_are_excluded_or_not_given_to_a_container_take_no_number() {
    for fault in [None, Some(Fault::Lost)] {
        let mut host = excluding(&["nvml", "sysfs"], "GPU-2");
        (1..=3).for_each(|bus| host.plug("sysfs", on_the_bus(bus)));
        (2..=3).for_each(|bus| host.plug("nvml", gpu(bus)));
        host.script("nvml", 2).fault = fault;
        host.run(2.0);
        assert_eq!(Vec::from_iter(host.inventory.device_numbers()), [("GPU-3", 0)]);
    }
}
