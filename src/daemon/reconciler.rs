//! Carries out the plan, and records in the state what the sessions and the sampler have learnt.

use std::collections::{BTreeMap, HashSet};
use std::rc::Rc;

use super::keeper::Keeper;
use super::link::{Link, Shared};
use super::pairer::Pairer;
use crate::agent::cards::Inventory;
use crate::agent::pairing::pool::Need;
use crate::agent::sessions::plan::{Planner, Slot, TokenUse, Want};
use crate::observe::snapshot::{Topic, UnusedToken};
use crate::protocol::close::Fatal;
use crate::settings::{Config, Gpus, Mode};
use crate::state::{Change, Owner, State};

pub struct Reconciler {
    shared: Rc<Shared>,
    planner: Planner,
    selection: Gpus,
    links: BTreeMap<Owner, Link>,
    needs: Vec<Need>,
    tokens: TokenUse,
    last_stop: Option<Fatal>,
    all_stopped: bool,
    /// The revisions of the state and the inventory that the sessions are in line with.
    revisions: Option<(u64, u64)>,
}

impl Reconciler {
    pub fn new(config: &Config, shared: Rc<Shared>) -> Self {
        let (planner, selection) = (Planner::new(config), config.gpus.clone());
        Self {
            shared,
            planner,
            selection,
            links: BTreeMap::new(),
            needs: Vec::new(),
            tokens: TokenUse::default(),
            last_stop: None,
            all_stopped: false,
            revisions: None,
        }
    }

    pub fn needs(&self) -> &[Need] {
        &self.needs
    }

    /// The last one's reason, if the server has stopped every session.
    pub fn all_stopped(&self) -> Option<Fatal> {
        self.last_stop.filter(|_| self.all_stopped)
    }

    pub fn resume(&self) {
        self.shared.snapshot.inventory.borrow_mut().forget_readings();
        self.links.values().for_each(Link::resume);
    }

    pub async fn close_all(&self) {
        self.links.values().for_each(Link::withdraw);
        while self.links.values().any(|link| link.held().is_some()) {
            self.shared.wake.notified().await;
        }
    }

    /// Does nothing, cheaply, unless a card, a token or a session has changed.
    pub fn reconcile(&mut self, keeper: &mut Keeper, pairer: &Pairer) {
        let snapshot = self.shared.snapshot.clone();
        let mut inventory = snapshot.inventory.borrow_mut();
        let news = self.links.values().filter(|link| link.take_news()).count();
        if news == 0 && self.revisions == Some((keeper.revision, inventory.revision)) {
            return;
        }
        for (token, fatal) in self.shared.stops.take() {
            self.tokens.stopped.insert(token, fatal);
            self.last_stop = Some(fatal);
        }
        let newly_known = std::mem::take(&mut inventory.newly_known);
        if !newly_known.is_empty() {
            keeper.change(Change::CardsSeen(newly_known));
        }
        inventory.recall(keeper.state());
        for change in self.verdicts(keeper.state(), &inventory, pairer) {
            keeper.change(change);
        }
        self.revisions = Some((keeper.revision, inventory.revision));

        self.tokens.held = self.links.iter().filter_map(|(owner, link)| Some((link.held()?, owner.clone()))).collect();
        let slots = self.planner.plan(&inventory, keeper.state(), &self.tokens);
        self.publish(&slots, keeper.state(), &inventory);
        self.assign(slots);
    }

    /// What the server has said about each token, where the state doesn't hold that yet.
    fn verdicts(&self, state: &State, inventory: &Inventory, pairer: &Pairer) -> Vec<Change> {
        let mut changes = Vec::new();
        for device in state.devices.iter().filter(|device| device.server == self.planner.server) {
            let (token, Some(link)) = (device.token.clone(), self.links.get(&device.owner)) else { continue };
            if self.tokens.stopped.get(&token) == Some(&Fatal::Removed) {
                changes.extend(
                    device.rejected.is_none().then(|| Change::Rejected { token, codes_at_hand: pairer.own_codes() }),
                );
            } else if link.is_welcomed_with(&token) {
                let gpu_uuids = if device.owner == Owner::Host { inventory.hardware_uuids() } else { Vec::new() };
                // Only a new card is news: one that is away for a while is still this host's.
                let has_new_card =
                    gpu_uuids.iter().any(|uuid| !device.gpu_uuids.contains(uuid)) && !device.is_foreign(&gpu_uuids);
                changes.extend(
                    (has_new_card || device.rejected.is_some()).then_some(Change::Welcomed { token, gpu_uuids }),
                );
            }
        }
        changes
    }

    fn assign(&mut self, slots: Vec<Slot>) {
        let need =
            |slot: &Slot| Some(Need { owner: slot.owner.clone(), name: slot.name.clone(), accepts: slot.accepts? });
        self.needs = slots.iter().filter_map(need).collect();
        let is_stopped = |slot: &Slot| matches!(slot.want, Want::Wait(state, _) if state.is_stopped());
        self.all_stopped = !slots.is_empty() && slots.iter().all(is_stopped);

        let mut unplanned = std::mem::take(&mut self.links);
        for slot in slots {
            let link = unplanned.remove(&slot.owner).unwrap_or_else(|| Link::start(self.shared.clone()));
            self.links.entry(slot.owner.clone()).or_insert(link).assign(slot);
        }
        // One that is still closing stays, so that its token goes to no other meanwhile.
        unplanned.values().for_each(Link::withdraw);
        self.links.extend(unplanned.into_iter().filter(|(_, link)| link.held().is_some()));
        self.shared.snapshot.sessions.replace(self.links.values().map(Link::report).collect());
    }

    fn publish(&self, slots: &[Slot], state: &State, inventory: &Inventory) {
        let snapshot = &self.shared.snapshot;
        let owners: HashSet<_> = slots.iter().map(|slot| &slot.owner).collect();
        if !inventory.started {
            return;
        }
        let unused = state
            .devices
            .iter()
            .filter(|device| device.server != self.planner.server || !owners.contains(&device.owner));
        let unused = unused.map(|device| UnusedToken {
            server: device.server.clone(),
            mode: device.owner.mode(),
            name: device.name.clone(),
            gpu: device.owner.gpu().map(str::to_owned),
        });
        snapshot.unused_tokens.replace(unused.collect());

        let lent = inventory.cards.values().filter(|tracked| tracked.is_lendable());
        let models: HashSet<_> =
            lent.map(|t| (&t.card.name, t.card.memory_total_bytes.map(|bytes| bytes >> 30))).collect();
        let unlike =
            "the cards differ, and one session shows them all as the largest; mode = \"per-card\" lends each as it is";
        snapshot
            .warn(Topic::UnlikeCards, (self.planner.mode == Mode::PerHost && models.len() > 1).then(|| unlike.into()));

        let matches_none = |selector: &&crate::settings::Selector| {
            !inventory.cards.iter().any(|(id, t)| selector.matches(id, t.card.uuid.as_deref(), t.card.pci))
        };
        let stray = self.selection.include.iter().chain(&self.selection.exclude).find(matches_none);
        let warning =
            |selector| format!("{selector} in gpus.include or gpus.exclude is no card here; see `meris-agent gpus`");
        snapshot.warn(Topic::Selectors, stray.filter(|_| !inventory.released.all).map(warning));
    }
}
