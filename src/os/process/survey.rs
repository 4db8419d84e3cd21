//! Lists and reads every GPU once, for a command that needs no running agent.

use std::io;
use std::time::Duration;

use super::{Alarm, Backends};
use crate::os::clock::Clock;
use meris_core::agent::gpus::Inventory;
use meris_core::agent::probing::Prober;
use meris_core::config::Config;
use meris_core::state::{KnownGpu, State};

pub struct Survey {
    pub inventory: Inventory,
    /// When it ended, on the clock of its readings.
    pub time: Duration,
    /// The GPUs to store, as they are new or have changed.
    pub newly_known: Vec<KnownGpu>,
}

pub async fn survey(config: &Config, state: &State) -> io::Result<Survey> {
    let clock = Clock::start();
    let mut alarm = Alarm::new()?;
    let mut backends = Backends::new(&config.telemetry)?;
    let mut prober = Prober::new(config);
    let mut inventory = Inventory::new(config, state, crate::os::host::memory_bytes());
    inventory.read_unwanted_gpus_too();
    let mut newly_known = Vec::new();
    while !prober.has_tried_every_gpu(&inventory) {
        let events = tokio::select! {
            biased;
            events = backends.next_events() => events,
            () = alarm.sleep(prober.deadline(config).saturating_sub(clock.now())) => Vec::new(),
        };
        let update = prober.handle(clock.now(), config, &mut inventory, events);
        for command in update.commands {
            backends.execute(command);
        }
        newly_known.extend(update.newly_known);
    }
    Ok(Survey { inventory, time: clock.now(), newly_known })
}
