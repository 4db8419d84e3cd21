//! Which sessions there should be, and what each should do. Pure.

use std::collections::{BTreeSet, HashMap, HashSet};

use crate::agent::cards::hello_gpu;
use crate::agent::cards::{CardState, Inventory};
use crate::agent::pairing::pool::Accepts;
use crate::observe::sessions::SessionState;
use crate::protocol::Token;
use crate::protocol::close::Fatal;
use crate::protocol::session::Offer;
use crate::settings::{Config, Mode};
use crate::state::{Device, Owner, State};

const UNPAIRED: &str = "it has no token; run `meris-agent pair CODE`, or put a fresh code in pairing.codes_file";
const FOREIGN: &str = "its token was made for other cards, as on a cloned disk; run `meris-agent pair CODE` for a token of \
                       its own, or `meris-agent resume` if this is the same rig with new cards";
const RELEASED: &str = "run `meris-agent resume` to lend again";
const TOKEN_IN_USE: &str = "another session has the same token; run `meris-agent pair --force CODE` for this one";

pub struct Planner {
    pub server: String,
    pub mode: Mode,
    pub name: String,
}

/// What the sessions that exist now mean for the tokens.
#[derive(Default)]
pub struct TokenUse {
    pub stopped: HashMap<Token, Fatal>,
    /// Tokens on a connection that is open or opening.
    pub held: HashMap<Token, Owner>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    pub owner: Owner,
    pub name: String,
    pub cards: Vec<String>,
    pub want: Want,
    /// Which codes may pair it, if any.
    pub accepts: Option<Accepts>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Want {
    Lend(Offer),
    Wait(SessionState, String),
}

impl Planner {
    pub fn new(config: &Config) -> Self {
        Self { server: config.server.to_string(), mode: config.mode, name: config.name.clone() }
    }

    pub fn plan(&self, inventory: &Inventory, state: &State, usage: &TokenUse) -> Vec<Slot> {
        if !inventory.started {
            return Vec::new();
        }
        let ours =
            state.devices.iter().filter(|device| device.server == self.server && device.owner.mode() == self.mode);
        let devices: HashMap<_, _> = ours.map(|device| (&device.owner, device)).collect();
        let mut names = self.names(&devices, state);
        let mut tokens = HashSet::new();
        let uuids = inventory.hardware_uuids();

        let mut slots = Vec::new();
        for (owner, cards) in self.groups(inventory, &devices) {
            let device = devices.get(&owner).copied();
            let lent: Vec<_> = cards.iter().filter(|(_, tracked)| tracked.is_lendable()).collect();
            let ids: Vec<_> = lent.iter().map(|(id, _)| (*id).clone()).collect();
            let gpu = hello_gpu(&Vec::from_iter(lent.iter().map(|(_, tracked)| &tracked.card)));
            let mut accepts =
                device.and_then(|device| device.rejected).filter(|_| gpu.is_some()).map(Accepts::OwnCodeAfter);
            let wait = |state, detail: &str| Want::Wait(state, detail.to_owned());

            let want = match (device, gpu, device.and_then(|device| usage.stopped.get(&device.token))) {
                (.., Some(fatal)) => wait((*fatal).into(), fatal.advice()),
                (_, None, _) if inventory.released.all || cards.iter().any(|(_, tracked)| tracked.released) => {
                    wait(SessionState::Released, RELEASED)
                }
                (_, None, _) if owner == Owner::Host => {
                    Want::Wait(SessionState::NoGpu, inventory.why_nothing_is_lent())
                }
                (_, None, _) => wait(
                    SessionState::NoGpu,
                    cards.first().and_then(|(_, t)| t.why_not_lendable()).unwrap_or("its card isn't here"),
                ),
                (None, ..) => {
                    accepts = Some(Accepts::AnyCode);
                    wait(SessionState::Unpaired, UNPAIRED)
                }
                (Some(device), ..) if device.is_foreign(&uuids) => {
                    accepts = Some(Accepts::OwnCodeAfter(0));
                    wait(SessionState::Foreign, FOREIGN)
                }
                (Some(Device { token, .. }), ..)
                    if usage.held.get(token).is_some_and(|by| *by != owner) || !tokens.insert(token) =>
                {
                    wait(SessionState::Unpaired, TOKEN_IN_USE)
                }
                (Some(device), Some(gpu), _) => {
                    Want::Lend(Offer { token: device.token.clone(), gpu, cards: ids.clone() })
                }
            };
            // A foreign token's name is the original rig's.
            let own_device = device.filter(|device| !device.is_foreign(&uuids));
            let name = names.of(
                &owner,
                own_device.map(|device| &device.name).or(state.pending(&self.server, &owner).map(|p| &p.name)),
            );
            let cards = owner.gpu().map_or(ids, |id| vec![id.to_owned()]);
            slots.push(Slot { owner, name, cards, want, accepts });
        }
        slots
    }

    /// Each session's owner and cards. A token keeps its session while its card is away, so that the absence shows.
    fn groups<'a>(
        &self,
        inventory: &'a Inventory,
        devices: &HashMap<&Owner, &Device>,
    ) -> Vec<(Owner, Vec<(&'a String, &'a CardState)>)> {
        let wanted = inventory.in_order().into_iter().filter(|(_, tracked)| tracked.unwanted.is_none());
        if self.mode == Mode::PerHost {
            return vec![(Owner::Host, wanted.collect())];
        }
        let own_session = wanted.map(|card| (Owner::Gpu(card.0.clone()), vec![card]));
        let here = own_session.filter(|(owner, cards)| cards[0].1.present || devices.contains_key(owner));
        let mut away = BTreeSet::new();
        away.extend(devices.keys().filter_map(|owner| owner.gpu()).filter(|id| !inventory.cards.contains_key(*id)));
        here.chain(away.into_iter().map(|id| (Owner::Gpu(id.to_owned()), Vec::new()))).collect()
    }

    fn names<'a>(&'a self, devices: &HashMap<&Owner, &'a Device>, state: &'a State) -> Names<'a> {
        let pending =
            state.pending.iter().filter(|pending| pending.server == self.server).map(|pending| pending.name.as_str());
        let taken = devices.values().map(|device| device.name.as_str()).chain(pending).collect();
        Names { host: &self.name, taken, given: HashSet::new(), next: 0 }
    }
}

struct Names<'a> {
    host: &'a str,
    taken: HashSet<&'a str>,
    given: HashSet<&'a str>,
    next: usize,
}

impl<'a> Names<'a> {
    /// The name fixed at pairing, or else the lowest free one. No two are alike, as they label the metrics.
    fn of(&mut self, owner: &Owner, fixed: Option<&'a String>) -> String {
        match (fixed, owner.gpu()) {
            (Some(name), _) if self.given.insert(name) => name.clone(),
            (Some(name), id) => format!("{name}-{}", id.unwrap_or_default()),
            (None, None) => self.host.to_owned(),
            (None, Some(_)) => loop {
                let name = format!("{}-gpu{}", self.host, self.next);
                self.next += 1;
                if !self.taken.contains(name.as_str()) {
                    break name;
                }
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::agent::probing::harness::Harness;
    use crate::state::Change;
    use crate::testing::{SERVER, card, device};

    fn host(buses: &[u8]) -> Harness {
        let mut bench = Harness::new(&["nvml"]);
        buses.iter().for_each(|bus| bench.plug("nvml", card(*bus)));
        bench.run(1.0);
        bench
    }

    fn gpu(bus: u8) -> Owner {
        Owner::Gpu(format!("GPU-{bus}"))
    }

    /// Each session's name, and its state or "lends".
    fn plan(bench: &Harness, mode: Mode) -> Vec<String> {
        let planner = Planner { server: SERVER.into(), mode, name: "rig".into() };
        let summary = |slot: Slot| match slot.want {
            Want::Lend(offer) => format!("{} lends {}", slot.name, offer.gpu.count),
            Want::Wait(state, _) => format!("{} {} {:?}", slot.name, state.name(), slot.accepts),
        };
        planner.plan(&bench.inventory, &bench.state, &TokenUse::default()).into_iter().map(summary).collect()
    }

    #[test]
    fn nothing_is_planned_before_the_cards_are_read() {
        assert!(plan(&Harness::new(&["nvml"]), Mode::PerHost).is_empty());
    }

    #[test]
    fn no_code_is_wanted_without_a_card() {
        assert_eq!(plan(&host(&[]), Mode::PerHost), ["rig no_gpu None"]);
        assert_eq!(plan(&host(&[1]), Mode::PerHost), ["rig unpaired Some(AnyCode)"]);
    }

    #[test]
    fn a_card_keeps_its_name_and_a_new_one_takes_the_lowest_free_number() {
        let mut bench = host(&[1, 2, 3]);
        for (bus, name) in [(3, "rig-gpu0"), (9, "rig-gpu2")] {
            bench.store(Change::Paired(Device { name: name.into(), ..device(gpu(bus), name) }, None));
        }
        let expected = [
            "rig-gpu1 unpaired Some(AnyCode)",
            "rig-gpu3 unpaired Some(AnyCode)",
            "rig-gpu0 lends 1",
            "rig-gpu2 no_gpu None",
        ];
        assert_eq!(plan(&bench, Mode::PerCard), expected);
    }

    #[test]
    fn tokens_of_another_mode_or_server_are_not_used() {
        let mut bench = host(&[1, 2]);
        bench.store(Change::Paired(device(Owner::Host, "a"), None));
        bench.store(Change::Paired(Device { server: "https://other.test".into(), ..device(gpu(1), "b") }, None));
        assert!(plan(&bench, Mode::PerCard).iter().all(|session| session.contains("unpaired")));
        assert_eq!(plan(&bench, Mode::PerHost), ["paired-host lends 2"]);
    }

    #[test]
    fn a_cloned_disks_token_is_foreign_until_adopted_and_takes_only_a_code_meant_for_this_host() {
        let cloned = Change::Paired(
            Device { gpu_uuids: vec!["GPU-1".into(), "GPU-2".into()], ..device(Owner::Host, "a") },
            None,
        );
        let cases = [
            (&[2, 3][..], "paired-host lends 2"),
            (&[], "paired-host no_gpu None"),
            (&[3], "rig foreign Some(OwnCodeAfter(0))"),
        ];
        for (buses, expected) in cases {
            let mut bench = host(buses);
            bench.store(cloned.clone());
            assert_eq!(plan(&bench, Mode::PerHost), [expected]);
            bench.store(Change::Adopted { server: SERVER.into() });
            assert!(!plan(&bench, Mode::PerHost)[0].contains("foreign"));
        }
    }

    #[test]
    fn a_released_card_leaves_the_hosts_hello_and_closes_its_own_session() {
        let mut bench = host(&[1, 2]);
        bench.store(Change::Paired(device(Owner::Host, "a"), None));
        bench.store(Change::Paired(device(gpu(1), "b"), None));
        bench.store(Change::Released(Some("GPU-1".into())));
        bench.run(1.0);
        assert_eq!(plan(&bench, Mode::PerHost), ["paired-host lends 1"]);
        assert_eq!(plan(&bench, Mode::PerCard)[0], "paired-GPU-1 released None");
    }
}
