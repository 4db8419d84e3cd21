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
fn many_quick_gpus_share_one_child_with_or_without_threads() {
    for backend in ["nvml", "plugin"] {
        let mut host = host_with(backend, 128, |script| script.delay = at(0.01));
        host.run(4.0);
        run_keeping(&mut host, 20, 1..=128);
        assert_eq!(host.spawns, 1, "{backend}");
    }
}

fn set_delays(host: &mut Harness, backend: &str, seconds: f64) {
    for bus in 1..=16 {
        host.script(backend, bus).delay = at(seconds);
    }
}

#[test]
fn sixteen_nvml_gpus_that_are_or_become_slow_share_one_child() {
    for (first_delay, delay) in [(0.2, 0.2), (1.0, 1.0), (2.9, 2.9), (0.0, 1.0), (0.0, 2.9)] {
        let mut host = host_with("nvml", 16, |script| script.delay = at(first_delay));
        host.run(7.5);
        set_delays(&mut host, "nvml", delay);
        run_keeping(&mut host, 150, 1..=16);
        assert_eq!((host.inventory.sources[0].errors, host.spawns), (0, 1), "{delay} s");
    }
}

#[test]
fn a_driver_that_serves_one_thread_at_a_time_is_not_taken_for_hung() {
    let mut host = host_with("nvml", 8, |script| script.delay = at(0.5));
    host.has_no_threads = true;
    host.run(10.0);
    run_keeping(&mut host, 60, 1..=8);
    assert_eq!((host.inventory.sources[0].errors, host.spawns), (0, 1));
}

#[test]
fn gpus_that_wait_too_long_for_their_turn_get_their_own_children_for_a_while() {
    for (delay, most_children) in [(0.2, 1), (1.0, 17), (2.9, 17)] {
        let mut host = host_with("plugin", 16, |script| script.delay = at(delay));
        host.run(25.0);
        run_keeping(&mut host, 120, 1..=16);
        assert_eq!(host.inventory.sources[0].errors, 0);
        assert!(host.most_children <= most_children, "{} children for {delay} s", host.most_children);

        set_delays(&mut host, "plugin", 0.0);
        run_keeping(&mut host, 250, 1..=16);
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
    assert_eq!(host.spawns, 1);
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
        assert_eq!((host.inventory.sources[0].errors, host.spawns), (0, 1));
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
    for backend in ["nvml", "plugin"] {
        let mut host = host_with(backend, 4, |_| ());
        host.script(backend, 1).fault = Some(Fault::Hang);
        host.run(10.5);
        assert!(host.inventory.started && lent(&host).len() == 3, "{backend}");
        run_keeping(&mut host, 20, 2..=4);
        assert!(host.inventory.sources[0].summary().contains("no answer within 25s"));
    }
}
