//! Drives the real `Agent` through seeded chaos on a made-up clock, while a referee checks the rules.

mod command_scenarios;
mod commands;
mod disk;
mod disturb;
mod hardware;
mod job_scenarios;
mod jobs;
mod owner;
mod referee;
mod scenarios;
mod watcher_scenarios;
mod world;

use self::referee::Broken;
use self::world::{Plant, World};
use crate::config::Mode;

const SEEDS: u64 = 60;
const DISTURBANCES_PER_SEED: u32 = 2000;

fn simulate(seed: u64, plant: Option<Plant>) -> Result<World, Broken> {
    let mode = if seed.is_multiple_of(3) { Mode::PerHost } else { Mode::PerCard };
    let mut world = World::new(seed, mode, plant);
    // What the drivers read at the start must not arrive after later news.
    world.wait(std::time::Duration::ZERO)?;
    for _ in 0..DISTURBANCES_PER_SEED {
        world.disturb()?;
    }
    world.recover()?;
    Ok(world)
}

#[test]
fn every_rule_holds_through_120_000_random_events() {
    let mut seen = std::collections::BTreeMap::<&str, usize>::new();
    for seed in 0..SEEDS {
        let world = simulate(seed, None).unwrap_or_else(|broken| panic!("seed {seed}: {broken:?}"));
        for (what, count) in world.referee.seen {
            *seen.entry(what).or_default() += count;
        }
    }
    // The rules would also hold in a run in which nothing happened.
    let at_least = [
        ("welcome", 3000),
        ("fatal close", 500),
        ("backoff", 5000),
        ("code", 300),
        ("restored token", 100),
        ("answer", 1000),
        ("refusal", 20),
        ("status with a job", 100),
    ];
    let withdrawals = ["paused", "schedule", "heat", "battery", "check", "fault", "kubernetes"].map(|why| (why, 20));
    for (what, count) in at_least.into_iter().chain(withdrawals) {
        assert!(seen.get(what).is_some_and(|seen| *seen > count), "too few of {what:?}: {seen:?}");
    }
}

#[test]
fn each_planted_fault_is_caught_by_the_rule_that_it_breaks() {
    let plants = [
        (Plant::HelloIsDropped, Broken::HelloNotFirst),
        (Plant::OpeningIsTakenForAWelcome, Broken::StatusBeforeWelcome),
        (Plant::CloseIsConfirmedEarly, Broken::TokenInTwoConnections),
        (Plant::FatalCloseIsTakenAsOrdinary, Broken::FatalCloseRetried),
        (Plant::ClockRunsFast, Broken::BackoffOutOfBounds),
        (Plant::FailedPairingIsNeverReported, Broken::NoRecovery),
        (Plant::PausesAreNotReadAtStart, Broken::HelloNamesWithheldGpu),
        (Plant::CloseIsSlow, Broken::WithheldGpuStaysOffered),
        (Plant::BusyIsSentAsFree, Broken::GpuWithAJobStaysFree),
        (Plant::PairingIsNotRecorded, Broken::CodeSentBeforeStored),
        (Plant::DeletionGoesUnnoticed, Broken::TokenLost),
        (Plant::SaveIsReportedEarly, Broken::ReplyBeforeEffect),
    ];
    for (plant, expected) in plants {
        assert_eq!((0..SEEDS).find_map(|seed| simulate(seed, Some(plant)).err()), Some(expected), "{plant:?}");
    }
}
