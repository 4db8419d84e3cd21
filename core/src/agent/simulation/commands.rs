//! The operator's commands, and the rule for their replies: none comes before its effect holds.

use std::collections::BTreeMap;

use super::referee::{Broken, GPUS, Ruling, require};
use super::world::World;
use crate::agent::command::RequestId;
use crate::agent::event::Event;
use crate::agent::requests::{Answer, Credential, Pair, Reply, Request, TokenScope};
use crate::config::Mode;
use crate::state::{Change, Owner};

#[derive(Default)]
pub struct Commands {
    last_id: u64,
    pub open: BTreeMap<RequestId, Request>,
    pub warnings: Vec<(RequestId, String)>,
    pub last_reply: Option<Reply>,
}

impl Commands {
    /// The world keeps track of the tokens by the replies, so it makes only one such request at a time.
    pub fn touch_a_token(&self) -> bool {
        self.open.values().any(|request| matches!(request, Request::Pair(_) | Request::Unpair { .. }))
    }
}

fn bus_of(id: &str) -> u8 {
    id.trim_start_matches("GPU-").parse().unwrap()
}

impl World {
    pub fn ask(&mut self, request: Request) -> Ruling {
        self.commands.last_id += 1;
        self.commands.last_reply = None;
        let id = RequestId(self.commands.last_id);
        self.commands.open.insert(id, request.clone());
        self.tell(Event::Request(id, request))
    }

    pub fn release(&mut self, bus: Option<u8>) -> Ruling {
        self.ask(Request::Release { gpu: bus.map(|bus| format!("GPU-{bus}")) })
    }

    pub fn resume(&mut self, bus: Option<u8>) -> Ruling {
        self.wishes.had_xid.retain(|other| Some(*other) != bus);
        self.ask(Request::Resume { gpu: bus.map(|bus| format!("GPU-{bus}")), adopt: false })
    }

    pub fn unpair(&mut self, owner: &Owner) -> Ruling {
        if self.commands.touch_a_token() {
            return Ok(());
        }
        self.ask(Request::Unpair { server: self.config.server.to_string(), gpu: owner.gpu().map(str::to_owned) })
    }

    pub fn pair_by_command(&mut self, owner: &Owner, credential: Credential) -> Ruling {
        if self.commands.touch_a_token() {
            return Ok(());
        }
        let gpu = owner.gpu().map(str::to_owned);
        self.ask(Request::Pair(Pair { scope: TokenScope::of(&self.config), credential, gpu, name: None, force: true }))
    }

    pub fn import_a_token(&mut self, owner: &Owner) -> Ruling {
        let token = self.new_token();
        self.pair_by_command(owner, Credential::Token(token))
    }

    pub fn new_code(&mut self) -> Credential {
        Credential::Code(self.random.u64(..).to_string().parse().unwrap())
    }

    pub fn owner(&self, bus: u8) -> Owner {
        if self.config.mode == Mode::PerHost { Owner::Host } else { Owner::Gpu(format!("GPU-{bus}")) }
    }

    /// Stops the agent, edits its file by hand, and starts it again.
    pub fn write(&mut self, change: Change) {
        let mut state = self.disk.load();
        state.apply(&change);
        self.disk.state = Some(state);
        if let Change::Paired(device, _) = change {
            self.disk.owed.insert(device.owner, device.token);
        }
        self.restart();
    }

    pub fn take_reply(&mut self, id: RequestId, reply: Reply) -> Ruling {
        let request = self.commands.open.remove(&id).expect("a request has one reply");
        let holds = reply.as_ref().map_or(true, |answer| self.effect_holds(id, &request, answer));
        self.keep_track_of_tokens(&request, &reply);
        if let Request::Resume { gpu: Some(gpu), .. } = &request {
            self.wishes.had_xid.remove(&bus_of(gpu));
        }
        self.referee.count(if reply.is_ok() { "answer" } else { "refusal" });
        self.commands.last_reply = Some(reply);
        require(holds, Broken::ReplyBeforeEffect)
    }

    fn effect_holds(&self, id: RequestId, request: &Request, answer: &Answer) -> bool {
        let is_offered = |bus: u8| self.referee.connections.values().any(|connection| connection.gpus.contains(&bus));
        let on_disk = self.disk.load();
        match answer {
            Answer::PausesConfirmed => {
                !self.wishes.withheld(self.wall()).iter().any(|(bus, why)| *why == "paused" && is_offered(*bus))
            }
            Answer::Released { gpu, .. } => {
                let is_meant = |bus: &u8| gpu.as_deref().is_none_or(|id| bus_of(id) == *bus);
                let is_saved = gpu.as_ref().map_or(on_disk.released.all, |id| on_disk.released.covers(id));
                let was_warned = self.commands.warnings.iter().any(|(other, _)| *other == id);
                let may_be_undone = id.0 != self.commands.last_id || !self.commands.open.is_empty();
                let is_excused = was_warned || may_be_undone || self.disk.state.is_none();
                !(1..=GPUS).filter(is_meant).any(is_offered) && (is_saved || is_excused)
            }
            Answer::Paired { name, .. } => {
                let device = on_disk.devices.iter().find(|device| device.name == *name);
                match request {
                    Request::Pair(Pair { credential: Credential::Token(token), .. }) => {
                        device.is_some_and(|device| device.token == *token)
                    }
                    _ => device.is_some_and(|device| self.disk.owed.get(&device.owner) == Some(&device.token)),
                }
            }
            _ => true,
        }
    }

    fn keep_track_of_tokens(&mut self, request: &Request, reply: &Reply) {
        let owner_of = |gpu: &Option<String>| gpu.clone().map_or(Owner::Host, Owner::Gpu);
        match request {
            Request::Pair(Pair { credential: Credential::Token(token), gpu, .. }) if reply.is_ok() => {
                self.disk.owed.insert(owner_of(gpu), token.clone());
            }
            // A change that couldn't be saved in time may still be saved later.
            Request::Pair(Pair { credential: Credential::Token(_), gpu, .. }) | Request::Unpair { gpu, .. } => {
                self.disk.owed.remove(&owner_of(gpu));
            }
            _ => {}
        }
    }
}
