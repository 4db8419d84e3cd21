//! The real agent in a calm world, with its owner's jobs, rules for some GPUs, and a dry run.

use serde_json::json;

use super::scenarios::{EVERY_GPU, online, unpaired};
use super::world::{BACKEND, World};
use crate::agent::event::Event;
use crate::config::Mode;
use crate::status::{Audience, Reason, SessionState};
use crate::testing::{at, gpu_rule};

impl World {
    /// The GPUs that the server then takes for free, by their buses.
    fn free_after(&mut self, seconds: f64) -> Vec<u8> {
        self.offered_after(seconds);
        let free = self.referee.connections.values().filter(|connection| connection.was_reported_free);
        let mut buses: Vec<_> = free.flat_map(|connection| connection.gpus.clone()).collect();
        buses.sort_unstable();
        buses
    }

    /// Each GPU's state, and the reason that the history would give.
    fn conditions(&self) -> Vec<String> {
        let condition = |bus| {
            let condition = &self.agent.sessions.gpu_times.get(&format!("GPU-{bus}")).unwrap().condition;
            format!("{} {}", condition.state.name(), condition.reason.unwrap_or("-"))
        };
        EVERY_GPU.map(condition).into()
    }

    /// The GPUs that wait for the check, by their buses.
    fn awaiting_the_check(&self) -> Vec<u8> {
        let holds = |bus: &u8| &self.agent.lending.standing(&format!("GPU-{bus}")).unwrap().holds;
        EVERY_GPU.into_iter().filter(|bus| holds(bus).contains_key(&Reason::Check)).collect()
    }

    fn arrivals(&self) -> Vec<u64> {
        self.view().gpus.iter().map(|gpu| gpu.arrivals).collect()
    }
}

#[test]
fn the_server_hears_of_a_job_with_its_first_reading_and_of_its_end_after_leave_after() {
    let mut world = online(Mode::PerCard);
    world.start_job(2, 70);
    assert_eq!(world.free_after(1.1), [1, 3]);
    assert_eq!(world.conditions(), ["offered -", "busy job", "offered -"]);
    assert_eq!(world.log, ["busy: program-70 (ada) holds 600 MiB"]);
    assert!(world.view().hints()[0].contains("busy.ignore_programs"));

    world.end_jobs(2);
    assert_eq!(world.free_after(29.0), [1, 3]);
    while world.free_after(0.1) != EVERY_GPU {
        assert_eq!(world.conditions()[1], "busy recent_use", "also while the next status is still to go out");
    }
    assert_eq!(world.arrivals(), [0, 1, 0]);
}

#[test]
fn one_job_holds_a_whole_host_back_unless_busy_withholds() {
    let mut world = online(Mode::PerHost);
    world.start_job(2, 70);
    assert_eq!(world.free_after(1.1), [0; 0]);
    assert_eq!(world.conditions(), ["busy other_gpu", "busy job", "busy other_gpu"]);
    assert!(world.view().hints()[0].contains("holds back 2 idle GPUs in its session; busy.withhold"));

    world.reload(|config| config.busy.withhold = true);
    assert_eq!(world.free_after(1.5), [1, 3]);
    assert_eq!(world.conditions(), ["offered -", "withheld busy", "offered -"]);
    let json = |audience| serde_json::to_string(&world.view().for_audience(audience)).unwrap();
    assert!(json(Audience::Local).contains("program-70 (ada)"));
    assert!(!json(Audience::Trusted).contains("program-70") && !json(Audience::Trusted).contains("ada"));

    world.reload(|config| config.lend.return_after = at(600.0));
    world.end_jobs(2);
    assert_eq!(world.free_after(29.0), [1, 3]);
    assert_eq!(world.free_after(3.0), EVERY_GPU);
    world.start_job(3, 71);
    world.offered_after(2.0);
    assert_eq!(world.arrivals(), [0, 1, 1]);
}

#[test]
fn status_says_when_the_server_uses_a_busy_gpu() {
    let mut world = online(Mode::PerHost);
    let id = *world.sockets.keys().next().unwrap();
    world.deliver(id, r#"{"type":"config","config":{"autoYield":false}}"#).unwrap();
    assert!(world.view().hints().is_empty());
    world.backends.script(BACKEND, 1).reading.compute_percent = Some(100.0);
    world.offered_after(2.1);
    assert!(matches!(&world.view().hints()[..], [hint] if hint.contains("autoYield is off; busy.withhold")));
}

#[test]
fn an_ignored_job_is_not_busy_even_for_a_moment() {
    let mut world = online(Mode::PerCard);
    world.reload(|config| config.busy.ignore_programs = vec!["program-70".into()]);
    world.log.clear();
    world.start_job(1, 70);
    assert_eq!(world.free_after(3.0), EVERY_GPU);
    assert_eq!((world.arrivals(), world.log.len()), (vec![0; 3], 0));
}

#[test]
fn a_rule_holds_for_its_own_gpus_only() {
    let mut world = online(Mode::PerCard);
    let rules = [
        json!({"match": ["0000:01:00.0"], "busy.jobs": false}),
        json!({"match": ["0000:02:00.0"], "lend.max_temperature": 50}),
        json!({"match": ["0000:03:00.0"], "lend.schedule": "Sat"}),
    ];
    world.reload(|config| config.gpus.rules = rules.map(gpu_rule).into());
    world.offered_after(2.0);
    assert_eq!(world.conditions(), ["offered -", "withheld heat", "withheld schedule"]);
    assert_eq!(Vec::from_iter(world.view().gpus.into_iter().map(|gpu| gpu.rules)), [[1], [2], [3]]);

    world.backends.script(BACKEND, 2).reading.temperature_celsius = Some(47.0);
    assert_eq!(world.offered_after(10.0), [1], "it must cool by its own limit");
    assert_eq!(world.arrivals(), [0; 3]);
}

#[test]
fn a_dry_run_spends_no_code_opens_no_session_and_reloads_both_ways() {
    let mut world = unpaired(Mode::PerHost);
    world.reload(|config| config.lend.dry_run = true);
    world.bring_new_codes().unwrap();
    assert_eq!((world.offered_after(10.0), world.codes_sent()), (vec![], 0));
    assert_eq!(world.conditions(), ["dry_run -"; 3]);

    world.start_job(2, 70);
    world.offered_after(2.0);
    assert_eq!(world.conditions(), ["busy other_gpu", "busy job", "busy other_gpu"]);
    let status = world.view();
    assert!(status.ready && status.dry_run && status.sessions[0].state == SessionState::DryRun);
    assert_eq!(world.arrivals(), [0, 1, 0]);

    world.reload(|config| config.lend.dry_run = false);
    assert_eq!(world.offered_after(5.0), EVERY_GPU);
    world.reload(|config| config.lend.dry_run = true);
    assert_eq!(world.offered_after(0.1), [0; 0]);
}

#[test]
fn the_first_lookup_at_a_start_does_not_show_as_a_withheld_session() {
    let mut world = online(Mode::PerCard);
    world.start_job(2, 70);
    // These two rules take longer to answer, and do withhold meanwhile.
    world.config.lend.check.clear();
    world.config.kubernetes.socket = None;
    world.restart();
    let mut states_meanwhile = Vec::new();
    for _ in 0..2000 {
        world.wait(at(0.0005)).unwrap();
        if world.agent.lending.awaits_only_a_lookup("GPU-2") {
            states_meanwhile.extend(world.view().sessions.get(1).map(|session| session.state.name().to_owned()));
        }
    }
    states_meanwhile.dedup();
    assert_eq!(states_meanwhile, ["connecting"]);
    assert_eq!(world.free_after(3.0), [1, 3]);
}

#[test]
fn no_gpu_goes_on_offer_before_a_new_check_has_answered_and_none_is_withdrawn() {
    for old_check in [vec![], vec!["old".to_owned()]] {
        let mut world = online(Mode::PerCard);
        world.reload(|config| {
            config.lend.check = old_check;
            config.lend.return_after = at(0.0);
            config.gpus.rules = vec![gpu_rule(json!({"match": ["0000:02:00.0"], "lend.schedule": "Sat"}))];
        });
        assert_eq!(world.offered_after(2.0), [1, 3]);

        world.reload(|config| {
            config.lend.check = vec!["new".into()];
            config.gpus.rules.clear();
        });

        assert_eq!((world.offered_after(0.4), world.awaiting_the_check()), (vec![1, 3], vec![2]));
        assert_eq!(world.offered_after(3.0), EVERY_GPU);
    }
}

#[test]
fn after_a_suspend_every_gpu_waits_for_the_check() {
    let mut world = online(Mode::PerCard);
    world.tell(Event::Woke).unwrap();
    assert_eq!(world.awaiting_the_check(), EVERY_GPU);
    assert_eq!(world.offered_after(5.0), EVERY_GPU);
}
