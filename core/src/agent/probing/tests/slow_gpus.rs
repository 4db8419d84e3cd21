//! How many children healthy GPUs take, and how fresh their readings stay.

use super::*;

#[test]
fn quick_gpus_share_one_child_and_one_request_a_second() {
    let mut host = nvml(8);
    host.run(0.5);
    assert!(host.inventory.started && lent(&host).len() == 8);
    let before = host.read_requests;
    host.run(60.0);
    assert_eq!((host.spawns, host.read_requests - before), (1, 60));
}

#[test]
fn many_quick_gpus_get_no_threads_though_together_they_take_long() {
    let mut host = host_with("nvml", 80, |script| script.delay = at(0.01));
    host.run(2.0);
    run_keeping(&mut host, 10, 1..=80);
    assert_eq!((host.spawns, host.requests_at_once), (1, 0));
}

fn set_delays(host: &mut Harness, backend: &str, seconds: f64) {
    for bus in 1..=16 {
        host.script(backend, bus).delay = at(seconds);
    }
}

#[test]
fn sixteen_slow_nvml_gpus_share_a_child_or_two() {
    for delay in [0.2, 1.0, 2.0, 2.9] {
        let mut host = host_with("nvml", 16, |script| script.delay = at(delay));
        host.run(15.0);
        run_keeping(&mut host, 120, 1..=16);
        assert_eq!(host.inventory.sources[0].errors, 0);
        assert!(host.children() <= 2 && host.spawns <= 3, "{} children for {delay} s", host.spawns);

        set_delays(&mut host, "nvml", 0.0);
        run_keeping(&mut host, 20, 1..=16);
        assert_eq!(host.children(), 1);
    }
}

#[test]
fn gpus_that_all_become_slow_keep_their_readings() {
    for delay in [0.2, 1.0, 2.9] {
        let mut host = nvml(16);
        host.run(5.5);
        set_delays(&mut host, "nvml", delay);
        run_keeping(&mut host, 120, 1..=16);
        assert_eq!(host.inventory.sources[0].errors, 0);
        assert!(host.children() <= 2 && host.most_children <= 3, "{} children for {delay} s", host.most_children);
    }
}

#[test]
fn answers_that_come_late_but_together_keep_their_threads() {
    let mut host = host_with("nvml", 16, |script| script.delay = at(2.0));
    host.run(60.0);
    let spawns = host.spawns;
    for _ in 0..8 {
        // The whole machine stands still for a moment.
        host.now += at(2.5);
        run_keeping(&mut host, 7, 1..=16);
    }
    assert_eq!(host.spawns, spawns);
}

#[test]
fn slow_gpus_that_must_take_turns_get_a_child_for_every_few() {
    for (backend, delay, children) in [("plugin", 0.2, 1), ("plugin", 1.0, 3), ("plugin", 2.9, 10), ("nvml", 1.0, 5)] {
        let mut host = host_with(backend, 16, |script| script.delay = at(delay));
        host.has_no_threads = true;
        host.run(45.0);
        let spawns = host.spawns;
        run_keeping(&mut host, 120, 1..=16);
        assert_eq!((host.inventory.sources[0].errors, host.spawns), (0, spawns), "{backend} at {delay} s");
        assert!(host.children() <= children, "{} children for {backend} at {delay} s", host.children());

        set_delays(&mut host, backend, 0.0);
        run_keeping(&mut host, 60, 1..=16);
        assert_eq!(host.children(), 1);
    }
}

#[test]
fn quick_gpus_beside_a_slow_one_are_still_read_every_second() {
    let mut host = nvml(4);
    host.script("nvml", 1).delay = at(2.5);
    host.run(20.5);
    for percent in 0..40 {
        host.script("nvml", 4).reading = reading(f64::from(percent));
        host.run(1.0);
        assert_eq!(load(&host, "GPU-4"), Some(f64::from(percent)));
    }
    assert_eq!(host.children(), 2);
}

#[test]
fn gpus_that_are_slow_to_open_are_all_there_when_sessions_start() {
    for seconds in [5.0, 12.0, 20.0] {
        let mut host = host_with("nvml", 8, |script| script.open_delay = at(seconds));
        while !host.inventory.started {
            host.run(0.25);
        }
        assert!(lent(&host).len() == 8 && host.now < at(seconds + 4.0), "{:?} at {:?}", lent(&host), host.now);
        run_keeping(&mut host, 60, 1..=8);
        assert_eq!((host.inventory.sources[0].errors, host.spawns), (0, 3));
    }
}

#[test]
fn a_read_that_hangs_is_blamed_in_time_though_its_gpu_was_slow_to_open() {
    let mut host = host_with("nvml", 1, |script| script.open_delay = at(10.0));
    host.run(20.5);
    host.script("nvml", 1).fault = Some(Fault::Hang);
    host.run(3.6);
    assert_eq!(host.inventory.gpus["GPU-1"].problem.as_deref(), Some("nvml hung: it gave no answer within 3s"));
}

#[test]
fn a_gpu_that_becomes_slow_to_open_comes_back() {
    let mut host = nvml(1);
    host.run(2.5);
    host.script("nvml", 1).open_delay = at(8.0);
    host.spoil_children();
    host.run(25.0);
    assert_eq!(load(&host, "GPU-1"), Some(5.0));
}

#[test]
fn a_gpu_that_hangs_on_opening_holds_up_the_others_for_10_seconds_only() {
    let mut host = nvml(4);
    host.script("nvml", 1).fault = Some(Fault::Hang);
    host.run(10.5);
    assert!(host.inventory.started && lent(&host).len() == 3);
    host.run(15.0);
    assert!(host.inventory.sources[0].summary().contains("no answer within 25s"));
}
