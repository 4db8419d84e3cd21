//! GPUs and children that fail.

use super::*;

#[test]
fn a_gpu_that_is_lost_hangs_or_crashes_is_blamed_alone_and_returns_by_itself() {
    for (fault, words) in [(Fault::Lost, "fell off"), (Fault::Hang, "nvml hung"), (Fault::Crash, "nvml crashed")] {
        let mut host = nvml(4);
        host.run(5.5);
        host.script("nvml", 1).fault = Some(fault);
        run_keeping(&mut host, 5, 2..=4);
        let bad = &host.inventory.gpus["GPU-1"];
        assert!(bad.is_lendable() && load(&host, "GPU-1").is_none());
        assert!(bad.problem.as_ref().unwrap().contains(words), "{:?}", bad.problem);

        run_keeping(&mut host, 120, 2..=4);
        assert_eq!(lent(&host), ["GPU-2", "GPU-3", "GPU-4"]);
        assert!(host.spawns < 14, "retries back off, and {} children is too many", host.spawns);

        host.script("nvml", 1).fault = None;
        run_keeping(&mut host, 30, 2..=4);
        assert_eq!((lent(&host).len(), host.children()), (4, 1));
    }
}

#[test]
fn children_that_cannot_be_killed_stop_piling_up() {
    let mut host = nvml(2);
    host.hung_children_linger = true;
    host.run(2.5);
    host.script("nvml", 1).fault = Some(Fault::Hang);
    run_keeping(&mut host, 600, 2..=2);
    assert_eq!(host.unkillable, 4);
}

#[test]
fn a_plugin_that_prints_rubbish_is_named_and_harms_only_its_own_gpus() {
    let mut host = Harness::new(&["mine", "nvml"]);
    host.plug("nvml", gpu(1));
    host.break_backend("mine", Some(Fault::Rubbish));
    host.run(0.5);
    run_keeping(&mut host, 100, 1..=1);
    assert!(host.inventory.sources[0].summary().contains("mine gave a bad answer: it is not one JSON object"));
    assert!(host.spawns < 12);
}

#[test]
fn half_the_gpus_hanging_at_once_cost_the_rest_no_reading() {
    for backend in ["nvml", "plugin"] {
        for fails_only_reads in [false, true] {
            let mut host = host_with(backend, 8, |script| script.fails_only_reads = fails_only_reads);
            host.run(5.5);
            for bus in 1..=4 {
                host.script(backend, bus).fault = Some(Fault::Hang);
            }
            run_keeping(&mut host, 90, 5..=8);
            assert_eq!(blamed(&host), ["GPU-1", "GPU-2", "GPU-3", "GPU-4"]);
        }
    }
}

#[test]
fn a_hang_or_crash_among_gpus_that_are_read_at_once_is_blamed_on_the_right_one() {
    for fault in [Fault::Hang, Fault::Crash] {
        let mut host = host_with("nvml", 16, |script| script.delay = at(1.0));
        host.run(20.5);
        host.script("nvml", 9).fault = Some(fault);
        host.script("nvml", 9).fails_only_reads = true;
        // It fails while the others are still at work.
        host.script("nvml", 9).delay = at(0.5);
        for _ in 0..120 {
            run_keeping(&mut host, 1, (1..=16).filter(|bus| *bus != 9));
            assert!(blamed(&host).iter().all(|id| *id == "GPU-9"), "{:?}", blamed(&host));
        }
        assert_eq!(blamed(&host), ["GPU-9"]);
        assert!(host.children() <= 2 && host.most_children <= 5, "{} at most", host.most_children);
    }
}

#[test]
fn a_gpu_that_cannot_be_opened_keeps_its_reason_and_starts_the_fallback() {
    let mut host = Harness::new(&["nvml", "nvidia-smi", "sysfs"]);
    let mut on_the_bus = gpu(1);
    on_the_bus.uuid = None;
    on_the_bus.unreadable = Some("sysfs can't read NVIDIA GPUs".into());
    host.plug("sysfs", on_the_bus);
    host.plug("nvml", gpu(1));
    host.script("nvml", 1).fault = Some(Fault::Lost);
    host.run(1.5);
    let found = &host.inventory.gpus["0000:01:00.0"];
    assert!(found.why_not_lendable().unwrap().contains("fell off"), "{:?}", found.problem);
    assert_eq!(found.passed_over().map(|reason| reason.name()), Some("unreadable"));
    assert!(host.inventory.sources[0].summary().contains("can't identify 1: it fell off"));

    host.plug("nvidia-smi", gpu(1));
    host.run(30.0);
    assert_eq!((lent(&host), reader(&host, "GPU-1")), (vec!["GPU-1"], "nvidia-smi"));
}

#[test]
fn a_known_gpu_that_cannot_be_opened_after_a_restart_is_not_said_to_be_gone() {
    let mut host = nvml(2);
    host.run(1.0);
    host.script("nvml", 2).fault = Some(Fault::Lost);
    host.restart_agent();
    host.run(1.0);
    assert!(host.inventory.gpus["GPU-2"].why_not_lendable().unwrap().contains("fell off"));
}

#[test]
fn a_child_whose_library_stops_giving_the_load_is_replaced() {
    let mut host = nvml(2);
    host.run(5.5);
    host.spoil_children();
    host.run(2.0);
    assert_eq!(load(&host, "GPU-1"), None);
    run_keeping(&mut host, 5, 1..=2);
    assert_eq!((load(&host, "GPU-1"), host.spawns, host.children()), (Some(5.0), 2, 1));
}

#[test]
fn a_field_that_no_child_gives_costs_few_new_children() {
    let spawns_in_an_hour = |later: Reading| {
        let mut host = host_with("nvml", 1, |script| script.reading.temperature_celsius = Some(50.0));
        host.run(2.5);
        host.script("nvml", 1).reading = later;
        host.run(3600.0);
        host.spawns
    };
    let unsupported = Reading { load_unsupported: true, ..Reading::default() };
    assert_eq!(spawns_in_an_hour(reading(5.0)), 2, "a lost temperature gets one try");
    assert_eq!(spawns_in_an_hour(unsupported), 2);
    assert!((30..40).contains(&spawns_in_an_hour(Reading::default())));
}

#[test]
fn an_xid_that_several_children_see_counts_once() {
    let mut host = Harness::new(&["nvml", "plugin"]);
    host.plug("nvml", gpu(1));
    host.plug("plugin", gpu(1));
    host.run(2.5);
    host.script("nvml", 1).fault = Some(Fault::Lost);
    host.run(0.75);
    host.raise_xid(1, 79);
    host.run(0.5);
    host.script("nvml", 1).fault = None;
    host.run(5.0);
    assert_eq!((reader(&host, "GPU-1"), host.inventory.gpus["GPU-1"].xids[&79]), ("nvml", 1));
    assert_eq!(host.xids, [79]);
}

fn blamed(host: &Harness) -> Vec<&str> {
    let failing = host.inventory.gpus.iter().filter(|(_, gpu)| gpu.problem.is_some());
    failing.map(|(id, _)| id.as_str()).collect()
}
