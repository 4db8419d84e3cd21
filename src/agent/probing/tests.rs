//! The supervisor, the schedules and the inventory together, against scripted children and a made-up clock.

use telemetry_backends::{Form, Reading};

use super::fake_backends::Fault;
use super::harness::Harness;
use crate::settings::{Mode, Selector};
use crate::state::Change;
use crate::testing::{at, card, reading};

fn nvml(cards: u8) -> Harness {
    let mut bench = Harness::new(&["nvml"]);
    (1..=cards).for_each(|bus| bench.plug("nvml", card(bus)));
    bench
}

fn lent(bench: &Harness) -> Vec<&str> {
    bench.inventory.cards.iter().filter(|(_, tracked)| tracked.is_lendable()).map(|(id, _)| id.as_str()).collect()
}

fn reader<'a>(bench: &'a Harness, id: &str) -> &'a str {
    &bench.inventory.sources[bench.inventory.cards[id].backend.unwrap()].name
}

/// Runs for `seconds`, and checks all along that these cards have a reading.
fn run_keeping(bench: &mut Harness, seconds: u32, buses: impl Iterator<Item = u8> + Clone) {
    for _ in 0..seconds * 4 {
        bench.run(0.25);
        for bus in buses.clone() {
            let history = &bench.inventory.cards[&format!("GPU-{bus}")].history;
            assert!(history.reading(bench.now).is_some(), "card {bus} has no reading at {:?}", bench.now);
        }
    }
}

#[test]
fn quick_cards_share_one_child_and_one_request_a_second() {
    let mut bench = nvml(8);
    bench.run(0.5);
    assert!(bench.inventory.started && lent(&bench).len() == 8);
    let before = bench.read_requests;
    bench.run(60.0);
    assert_eq!((bench.spawns, bench.read_requests - before), (1, 60));
}

#[test]
fn a_card_that_is_lost_hangs_or_crashes_is_blamed_alone_and_returns_by_itself() {
    for (fault, words) in [(Fault::Lost, "fell off"), (Fault::Hang, "nvml hung"), (Fault::Crash, "nvml crashed")] {
        let mut bench = nvml(4);
        bench.run(5.5);
        bench.script("nvml", 1).fault = Some(fault);
        run_keeping(&mut bench, 5, 2..=4);
        let bad = &bench.inventory.cards["GPU-1"];
        assert!(bad.is_lendable() && bad.history.compute_percent(bench.now).is_none());
        assert!(bad.problem.as_ref().unwrap().contains(words), "{:?}", bad.problem);

        run_keeping(&mut bench, 120, 2..=4);
        assert_eq!(lent(&bench), ["GPU-2", "GPU-3", "GPU-4"]);
        assert!(bench.spawns < 14, "retries back off, and {} children is too many", bench.spawns);

        bench.script("nvml", 1).fault = None;
        run_keeping(&mut bench, 30, 2..=4);
        assert_eq!((lent(&bench).len(), bench.children()), (4, 1));
    }
}

#[test]
fn half_the_cards_hanging_at_once_cost_the_rest_no_reading() {
    let mut bench = nvml(8);
    bench.run(5.5);
    (1..=4).for_each(|bus| bench.script("nvml", bus).fault = Some(Fault::Hang));
    run_keeping(&mut bench, 90, 5..=8);
}

#[test]
fn children_that_cannot_be_killed_stop_piling_up() {
    let mut bench = nvml(2);
    bench.hung_children_linger = true;
    bench.run(2.5);
    bench.script("nvml", 1).fault = Some(Fault::Hang);
    run_keeping(&mut bench, 600, 2..=2);
    assert_eq!(bench.unkillable, 4);
}

#[test]
fn sixteen_slow_cards_all_keep_their_readings_and_the_extra_children_go_when_they_speed_up() {
    for delay in [0.2, 1.0, 2.9] {
        let mut bench = nvml(16);
        (1..=16).for_each(|bus| bench.script("nvml", bus).delay = at(delay));
        bench.run(15.0);
        run_keeping(&mut bench, 120, 1..=16);
        assert_eq!(bench.inventory.sources[0].errors, 0);

        (1..=16).for_each(|bus| bench.script("nvml", bus).delay = at(0.0));
        run_keeping(&mut bench, 20, 1..=16);
        assert_eq!(bench.children(), 1);
    }
}

#[test]
fn cards_that_appear_or_vanish_are_noticed_within_30_seconds() {
    let mut bench = nvml(0);
    bench.run(1.0);
    assert_eq!(bench.children(), 0, "a back end with no cards keeps no child");
    bench.plug("nvml", card(1));
    bench.plug("nvml", card(2));
    bench.run(29.0);
    assert_eq!(lent(&bench), ["GPU-1", "GPU-2"]);

    bench.unplug("nvml", 1);
    bench.run(45.0);
    assert_eq!(lent(&bench), ["GPU-2"]);
    assert!(bench.inventory.cards["GPU-1"].known, "its absence still shows");
}

#[test]
fn a_driver_that_loads_late_or_is_upgraded_under_us_is_picked_up() {
    let mut bench = nvml(1);
    for _ in 0..2 {
        bench.break_backend("nvml", Some(Fault::Lost));
        bench.run(300.0);
        assert!(bench.inventory.started && lent(&bench).is_empty() && bench.children() == 0);
        assert!(bench.inventory.why_nothing_is_lent().contains("fell off"));
        bench.break_backend("nvml", None);
        bench.run(30.0);
        assert_eq!(lent(&bench), ["GPU-1"]);
    }
}

#[test]
fn a_back_end_that_hangs_while_loading_holds_up_the_start_for_10_seconds_only() {
    let mut bench = Harness::new(&["nvml", "sysfs"]);
    bench.break_backend("nvml", Some(Fault::Hang));
    bench.plug("sysfs", card(1));
    bench.run(9.5);
    assert!(!bench.inventory.started);
    bench.run(1.0);
    assert!(bench.inventory.started && lent(&bench) == ["GPU-1"]);
}

#[test]
fn a_card_moves_to_the_next_back_end_and_back_under_one_id() {
    let mut bench = Harness::new(&["nvml", "nvidia-smi"]);
    bench.plug("nvml", card(1));
    bench.plug("nvidia-smi", card(1));
    bench.run(40.5);
    assert_eq!((reader(&bench, "GPU-1"), bench.spawns), ("nvml", 1), "nvidia-smi isn't started while NVML works");

    bench.script("nvml", 1).fault = Some(Fault::Crash);
    bench.run(2.0);
    run_keeping(&mut bench, 60, 1..=1);
    assert_eq!((reader(&bench, "GPU-1"), bench.inventory.cards.len()), ("nvidia-smi", 1));

    bench.script("nvml", 1).fault = None;
    run_keeping(&mut bench, 30, 1..=1);
    assert_eq!((reader(&bench, "GPU-1"), bench.children()), ("nvml", 1));
}

#[test]
fn a_sleeping_card_is_described_once_and_never_again() {
    let mut bench = Harness::new(&["rocm-smi", "sysfs"]);
    let mut amd = card(1);
    amd.vendor = "amd".into();
    for backend in ["rocm-smi", "sysfs"] {
        bench.plug(backend, amd.clone());
        bench.script(backend, 1).reading = Reading::asleep();
    }
    bench.run(120.0);
    assert_eq!((bench.script("rocm-smi", 1).described, bench.script("sysfs", 1).described), (1, 1));
    assert_eq!(bench.inventory.cards["GPU-1"].history.compute_percent(bench.now), Some(0.0));
}

#[test]
fn a_released_card_is_held_by_no_child_and_with_all_released_none_is_started() {
    let mut bench = nvml(2);
    bench.run(2.5);
    bench.store(Change::Released(Some("GPU-1".into())));
    bench.run(1.0);
    for _ in 0..60 {
        assert!(!bench.is_held(1) && lent(&bench) == ["GPU-2"]);
        bench.run(1.0);
    }

    bench.store(Change::Released(Some("GPU-2".into())));
    bench.run(1.0);
    let spawns = bench.spawns;
    bench.run(3600.0);
    assert_eq!((bench.children(), bench.spawns), (0, spawns));

    bench.store(Change::Resumed(Some("GPU-1".into())));
    bench.run(2.0);
    assert!(lent(&bench) == ["GPU-1"] && !bench.is_held(2));
}

#[test]
fn an_integrated_gpu_is_lent_alone_or_when_named_and_a_display_chip_never() {
    let of_form = |bus, form| {
        let mut card = card(bus);
        card.form = form;
        card.memory_total_bytes.take_if(|_| form == Form::Discrete);
        card
    };
    let lent_of = |forms: &[Form], include: &[&str]| {
        let mut bench = Harness::with(&["sysfs"], |policy| {
            policy.gpus.include = include.iter().map(|id| Selector::new(id)).collect()
        });
        (1..).zip(forms).for_each(|(bus, form)| bench.plug("sysfs", of_form(bus, *form)));
        bench.run(1.0);
        lent(&bench).join(" ")
    };
    assert_eq!(lent_of(&[Form::Integrated, Form::Display], &[]), "GPU-1");
    assert_eq!(lent_of(&[Form::Integrated, Form::Discrete], &[]), "", "also beside one that can't be read");
    assert_eq!(lent_of(&[Form::Integrated, Form::Discrete], &["01:00.0"]), "GPU-1");
}

#[test]
fn an_excluded_card_is_not_read() {
    let mut bench = Harness::with(&["nvml"], |policy| policy.gpus.exclude = vec![Selector::new("gpu-1")]);
    bench.plug("nvml", card(1));
    bench.run(60.0);
    assert_eq!((bench.read_requests, bench.children(), lent(&bench).len()), (0, 0, 0));
}

#[test]
fn a_card_with_unified_memory_lends_the_hosts_ram() {
    let (mut bench, mut unified) = (nvml(0), card(1));
    (unified.memory_total_bytes, unified.shares_system_memory) = (None, true);
    bench.plug("nvml", unified);
    bench.run(1.0);
    assert_eq!(bench.inventory.cards["GPU-1"].card.memory_total_bytes, Some(Harness::HOST_MEMORY));
}

#[test]
fn a_card_whose_load_is_unsupported_is_left_out_only_where_it_would_idle_another() {
    for (mode, cards, expected) in [(Mode::PerHost, 2, 1), (Mode::PerHost, 1, 1), (Mode::PerCard, 2, 2)] {
        let mut bench = Harness::with(&["nvml"], |policy| policy.mode = mode);
        (1..=cards).for_each(|bus| bench.plug("nvml", card(bus)));
        bench.script("nvml", 1).reading = Reading::default();
        bench.script("nvml", 1).reading.load_unsupported = true;
        bench.run(1.0);
        assert_eq!(lent(&bench).len(), expected);
    }
}

#[test]
fn xids_add_up_and_impossible_values_are_unknown() {
    let mut bench = nvml(1);
    bench.script("nvml", 1).reading = reading(65535.0);
    bench.script("nvml", 1).reading.xids = vec![79];
    bench.run(2.5);
    let tracked = &bench.inventory.cards["GPU-1"];
    assert_eq!((tracked.xids[&79], tracked.history.compute_percent(bench.now)), (3, None));
}

#[test]
fn a_plugin_that_prints_rubbish_is_named_and_harms_only_its_own_cards() {
    let mut bench = Harness::new(&["mine", "nvml"]);
    bench.plug("nvml", card(1));
    bench.break_backend("mine", Some(Fault::Rubbish));
    bench.run(0.5);
    run_keeping(&mut bench, 100, 1..=1);
    assert!(bench.inventory.sources[0].summary().contains("mine gave a bad answer: it is not one JSON object"));
    assert!(bench.spawns < 12);
}

#[test]
fn rocm_smi_is_not_started_without_an_amd_card() {
    let mut bench = Harness::new(&["rocm-smi", "sysfs"]);
    bench.plug("sysfs", card(1));
    bench.run(120.0);
    assert_eq!((bench.spawns, bench.inventory.sources[0].dormant), (1, Some("sysfs shows no AMD card")));
}

#[test]
fn a_card_whose_back_end_fails_is_not_said_to_be_gone() {
    let mut bench = nvml(1);
    bench.run(1.0);
    bench.break_backend("nvml", Some(Fault::Crash));
    bench.run(60.0);
    assert_eq!(bench.inventory.cards["GPU-1"].why_not_lendable(), Some("nvml crashed"));

    bench.break_backend("nvml", None);
    bench.unplug("nvml", 1);
    bench.run(30.0);
    assert!(bench.inventory.cards["GPU-1"].why_not_lendable().unwrap().contains("gone for good"));
}
