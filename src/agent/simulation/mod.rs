//! Drives the real session machines, plan and sampler through seeded chaos, while a model server checks the rules.

mod referee;
mod world;

use self::referee::Broken;
use self::world::{Plant, World};
use crate::settings::Mode;

const SEEDS: u64 = 60;
const FAULTS_PER_SEED: u32 = 2000;

fn simulate(seed: u64, plant: Option<Plant>) -> Result<World, Broken> {
    let mut world = World::new(seed, if seed.is_multiple_of(3) { Mode::PerHost } else { Mode::PerCard }, plant);
    for _ in 0..FAULTS_PER_SEED {
        world.disturb()?;
    }
    world.recover()?;
    Ok(world)
}

#[test]
fn every_rule_holds_through_120_000_random_events() {
    let (mut welcomes, mut fatal_closes, mut backoffs) = (0, 0, 0);
    for seed in 0..SEEDS {
        let referee = simulate(seed, None).unwrap_or_else(|broken| panic!("seed {seed}: {broken:?}")).referee;
        (welcomes, fatal_closes, backoffs) =
            (welcomes + referee.welcomes, fatal_closes + referee.dead.len(), backoffs + referee.backoffs);
    }
    assert!(
        welcomes > 3000 && fatal_closes > 500 && backoffs > 5000,
        "too tame: {welcomes}, {fatal_closes}, {backoffs}"
    );
}

#[test]
fn each_planted_fault_is_caught_by_the_rule_that_it_breaks() {
    let plants = [
        (Plant::StatusOnOpening, Broken::HelloNotFirst),
        (Plant::StatusOnHello, Broken::StatusBeforeWelcome),
        (Plant::PlanForgetsOpenConnections, Broken::TokenInTwoConnections),
        (Plant::FatalCloseTakenAsOrdinary, Broken::FatalCloseRetried),
        (Plant::TicksComeEarly, Broken::BackoffOutOfBounds),
        (Plant::FailedConnectNeverRetried, Broken::NoRecovery),
    ];
    for (plant, expected) in plants {
        assert_eq!((0..SEEDS).find_map(|seed| simulate(seed, Some(plant)).err()), Some(expected), "{plant:?}");
    }
}
