//! Joins the prober to its driver.

use std::cell::RefCell;
use std::io;
use std::rc::Rc;

use crate::agent::cards::Inventory;
use crate::agent::probing::Prober;
use crate::clock::Clock;
use crate::observe::snapshot::Sampled;
use crate::process::{Alarm, Backends};
use crate::settings::Config;
use crate::state::State;

pub struct Sampler {
    pub inventory: Rc<RefCell<Sampled>>,
    config: Config,
    clock: Clock,
    alarm: Alarm,
    prober: Prober,
    backends: Backends,
}

impl Sampler {
    pub fn new(config: &Config, state: &State, clock: Clock) -> io::Result<Self> {
        let inventory = Inventory::new(config, state, crate::host::memory_bytes());
        let sampled = Sampled { inventory, revision: 0, newly_known: Vec::new(), processes: Vec::new() };
        Ok(Self {
            inventory: Rc::new(RefCell::new(sampled)),
            config: config.clone(),
            clock,
            alarm: Alarm::new()?,
            prober: Prober::new(config),
            backends: Backends::new(&config.telemetry)?,
        })
    }

    pub async fn step(&mut self) {
        let events = tokio::select! {
            biased;
            events = self.backends.next_events() => events,
            () = self.alarm.sleep(self.prober.deadline(&self.config).saturating_sub(self.clock.now())) => Vec::new(),
        };
        let sampled = &mut *self.inventory.borrow_mut();
        let update = self.prober.handle(self.clock.now(), &self.config, &mut sampled.inventory, events);
        for command in update.commands {
            self.backends.execute(command);
        }
        sampled.revision += u64::from(update.cards_changed);
        sampled.newly_known.extend(update.newly_known);
        sampled.processes = self.prober.processes();
    }
}
