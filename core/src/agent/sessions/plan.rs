//! Which sessions there should be, and what each should do.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::machine::Offer;
use super::names::Names;
use super::summary::hello_gpu;
use crate::agent::gpus::{Gpu, Inventory};
use crate::agent::lending::Lending;
use crate::agent::pairing::Accepts;
use crate::config::{Config, Mode};
use crate::protocol::Token;
use crate::protocol::close::Fatal;
use crate::state::{Device, Owner, State};
use crate::status::{GpuState, SessionState};

const UNPAIRED: &str = "it has no token; run `meris-agent pair CODE`, or put a fresh code in pairing.codes_file";
const UNPAIRED_BY_A_SHEET: &str = "it has no token; see the warning about its sheet, or run `meris-agent pair CODE`";
const FOREIGN: &str = "its token was made for other GPUs, as on a cloned disk; run `meris-agent pair CODE` for a token \
                       of its own, or `meris-agent resume --adopt` if this is the same rig with new GPUs";
const DRY_RUN: &str = "nothing is lent in a dry run; set lend.dry_run = false to lend";
const RELEASED: &str = "run `meris-agent resume` to lend again";
const TOKEN_IN_USE: &str = "another session has the same token; run `meris-agent pair --force CODE` for this one";

/// What the sessions that exist now mean for the tokens.
#[derive(Default)]
pub struct TokenUse {
    pub stopped: HashMap<Token, Fatal>,
    /// Tokens on a connection that is opening, open or closing.
    pub connected: HashMap<Token, Owner>,
}

/// One session in the plan.
#[derive(Clone, Debug, PartialEq)]
pub struct Slot {
    pub owner: Owner,
    pub name: String,
    /// Withheld ones included.
    pub gpus: Vec<String>,
    pub want: Want,
    /// Which codes may pair it, if it wants a token.
    pub accepts: Option<Accepts>,
}

impl Slot {
    /// A fresh code is no cure where a sheet has this host's line under another name, or can't be read.
    pub fn blame_the_sheet(&mut self) {
        if let Want::Wait(_, advice) = &mut self.want
            && advice == UNPAIRED
        {
            *advice = UNPAIRED_BY_A_SHEET.into();
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Want {
    Lend(Offer),
    Wait(SessionState, String),
}

/// A session's owner, token and GPUs.
struct Group<'a> {
    owner: Owner,
    device: Option<&'a Device>,
    gpus: Vec<(&'a String, &'a Gpu)>,
}

impl Group<'_> {
    fn lendable_ids(&self) -> Vec<String> {
        self.gpus.iter().filter(|(_, gpu)| gpu.is_lendable()).map(|(id, _)| (*id).clone()).collect()
    }

    fn has_lendable_gpu(&self) -> bool {
        self.gpus.iter().any(|(_, gpu)| gpu.is_lendable())
    }
}

struct Planner<'a> {
    inventory: &'a Inventory,
    lending: &'a Lending,
    token_use: &'a TokenUse,
    hardware_uuids: Vec<String>,
    /// The tokens that earlier sessions of this plan have.
    tokens_given: HashSet<&'a Token>,
}

pub fn plan(
    host_name: &str,
    config: &Config,
    inventory: &Inventory,
    lending: &Lending,
    state: &State,
    token_use: &TokenUse,
) -> Vec<Slot> {
    if !inventory.started {
        return Vec::new();
    }
    let server = config.server.to_string();
    let mut names = Names::new(host_name, config, &server, state, inventory);
    let hardware_uuids = inventory.hardware_uuids();
    let mut planner = Planner { inventory, lending, token_use, hardware_uuids, tokens_given: HashSet::new() };

    let mut slots = Vec::new();
    for group in groups(config.mode, &server, inventory, state) {
        // A foreign token's name is the original rig's.
        let own_device = group.device.filter(|device| !planner.is_foreign(device));
        let pending_name = state.pending(&server, &group.owner).map(|pairing| &pairing.name);
        let name = match own_device.map(|device| &device.name).or(pending_name) {
            Some(name) => names.keep(&group.owner, name),
            None => names.make(&group.owner),
        };
        let gpus = match &group.owner {
            Owner::Host => group.lendable_ids(),
            Owner::Gpu(id) => vec![id.clone()],
        };
        let (want, accepts) = if config.lend.dry_run {
            (planner.dry_run(&group), None)
        } else {
            (planner.want(&group), planner.accepts(&group))
        };
        slots.push(Slot { owner: group.owner, name, gpus, want, accepts });
    }
    slots
}

fn groups<'a>(mode: Mode, server: &str, inventory: &'a Inventory, state: &'a State) -> Vec<Group<'a>> {
    let wanted = inventory.in_order().into_iter().filter(|(_, gpu)| gpu.is_wanted());
    if mode == Mode::PerHost {
        return vec![Group { owner: Owner::Host, device: state.device(server, &Owner::Host), gpus: wanted.collect() }];
    }

    let on_server = state.devices.iter().filter(|device| device.server == server);
    let devices: HashMap<_, _> = on_server.filter_map(|device| Some((device.owner.gpu()?, device))).collect();
    let mut groups = Vec::new();
    for (id, gpu) in wanted.filter(|(_, gpu)| !gpu.replaced) {
        let device = devices.get(id.as_str()).copied();
        // A GPU with a token keeps its session while it is away, so that its absence shows.
        if gpu.present || device.is_some() {
            groups.push(Group { owner: Owner::Gpu(id.clone()), device, gpus: vec![(id, gpu)] });
        }
    }
    let unknown_gpus: BTreeSet<_> = devices.keys().filter(|id| !inventory.gpus.contains_key(**id)).collect();
    for id in unknown_gpus {
        groups.push(Group { owner: Owner::Gpu((*id).to_owned()), device: Some(devices[id]), gpus: Vec::new() });
    }
    groups
}

impl<'a> Planner<'a> {
    fn is_foreign(&self, device: &Device) -> bool {
        device.is_foreign(&self.hardware_uuids)
    }

    fn want(&mut self, group: &Group<'a>) -> Want {
        if let Some(&fatal) = group.device.and_then(|device| self.token_use.stopped.get(&device.token)) {
            return Want::Wait(fatal.into(), fatal.advice().into());
        }
        if !group.has_lendable_gpu() {
            return self.wait_for_a_gpu(group);
        }
        let Some(device) = group.device else { return Want::Wait(SessionState::Unpaired, UNPAIRED.into()) };
        if self.is_foreign(device) {
            return Want::Wait(SessionState::Foreign, FOREIGN.into());
        }
        let is_on_another_connection = self.token_use.connected.get(&device.token).is_some_and(|by| *by != group.owner);
        if is_on_another_connection || self.tokens_given.contains(&device.token) {
            return Want::Wait(SessionState::Unpaired, TOKEN_IN_USE.into());
        }
        self.tokens_given.insert(&device.token);
        self.offer(group, &device.token)
    }

    /// A dry run needs no token, so what is wrong with one plays no part.
    fn dry_run(&self, group: &Group) -> Want {
        if !group.has_lendable_gpu() {
            return self.wait_for_a_gpu(group);
        }
        Want::Wait(SessionState::DryRun, DRY_RUN.into())
    }

    fn wait_for_a_gpu(&self, group: &Group) -> Want {
        let is_released = |(id, gpu): &(&String, &Gpu)| self.lending.verdict(id, gpu) == GpuState::Released;
        if self.inventory.released.all || group.gpus.iter().any(is_released) {
            return Want::Wait(SessionState::Released, RELEASED.into());
        }
        if group.owner == Owner::Host {
            return Want::Wait(SessionState::NoGpu, self.inventory.why_nothing_is_lent());
        }
        let why = group.gpus.first().and_then(|(_, gpu)| gpu.why_not_lendable());
        Want::Wait(SessionState::NoGpu, why.unwrap_or("its GPU isn't here").into())
    }

    fn offer(&self, group: &Group, token: &Token) -> Want {
        let mut ids = Vec::new();
        let mut gpus = Vec::new();
        for (id, gpu) in &group.gpus {
            if self.lending.verdict(id, gpu).is_in_session() {
                ids.push((*id).clone());
                gpus.push(&gpu.description);
            }
        }
        let is_about_to_lend = || group.gpus.iter().any(|(id, _)| self.lending.awaits_only_a_lookup(id));
        match hello_gpu(&gpus) {
            Some(hello) => Want::Lend(Offer { token: token.clone(), gpu: hello, gpus: ids }),
            None if is_about_to_lend() => Want::Wait(SessionState::Connecting, String::new()),
            // The view adds the reasons, whose figures would otherwise fill the log.
            None => Want::Wait(SessionState::Withheld, String::new()),
        }
    }

    /// A withheld GPU pairs too: codes live 15 minutes, and a fleet that lends at night is installed by day.
    fn accepts(&self, group: &Group) -> Option<Accepts> {
        if !group.has_lendable_gpu() {
            return None;
        }
        let Some(device) = group.device else { return Some(Accepts::AnyCode) };
        let is_stopped = self.token_use.stopped.contains_key(&device.token);
        if self.is_foreign(device) && !is_stopped {
            return Some(Accepts::OwnCodeAfter(0));
        }
        device.rejected.map(Accepts::OwnCodeAfter)
    }
}
