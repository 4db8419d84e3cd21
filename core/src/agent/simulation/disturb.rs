//! What goes wrong in the simulated world, and how it ends.

use std::time::Duration;

use super::owner;
use super::owner::power_read;
use super::referee::{Broken, GPUS, Ruling, require};
use super::world::{BACKEND, Socket, WELCOME, World};
use crate::agent::command::SessionId;
use crate::agent::event::{ConnectionEvent, Event};
use crate::agent::lending::CheckFailure;
use crate::agent::probing::fake_backends::Fault;
use crate::agent::requests::Request;
use crate::config::Mode;
use crate::protocol::close;
use crate::state::{Change, Device, Owner};
use crate::testing::at;

const MESSAGES: &[&str] = &[
    WELCOME,
    r#"{"type":"job","id":1}"#,
    r#"{"type":"cancel","id":1}"#,
    r#"{"type":"config","config":{"paused":true}}"#,
    r#"{"type":"error","code":"later"}"#,
    r#"{"type":"future"}"#,
    "\u{0}rubbish",
];

impl World {
    /// One random event.
    pub fn disturb(&mut self) -> Ruling {
        let bus = self.random.u8(1..=GPUS);
        let span = at(60.0 * self.random.f64());
        match self.random.u8(..200) {
            0 => self.wait(span),
            1..7 => self.disturb_a_gpu(bus),
            7..17 => self.change_the_owners_wishes(bus),
            17..26 => self.run_a_command(bus),
            26..29 => self.disturb_the_machine(),
            29..50 => self.wait(span / 30),
            _ => self.disturb_the_network(),
        }?;
        // The loop gives a tick that is due before it takes the next event.
        self.wait(Duration::ZERO)
    }

    fn disturb_a_gpu(&mut self, bus: u8) -> Ruling {
        // A GPU's key is its place in the list, so only the last goes, and no reading is taken for another GPU's.
        self.plug(GPUS);
        let script = self.backends.script(BACKEND, bus);
        match self.random.u8(..20) {
            0 => script.fault = self.random.choice([Fault::Lost, Fault::Hang, Fault::Crash]),
            1 | 2 => script.reading.temperature_celsius = Some(owner::MAX_TEMPERATURE),
            3 => script.reading.needs_reset = Some("a row remapping failed".into()),
            4 => script.reading.xids = vec![79],
            5 => self.backends.unplug(BACKEND, GPUS),
            6..9 => {
                let pid = self.random.u32(2..100);
                self.start_job(bus, pid);
            }
            _ => self.heal(bus),
        }
        Ok(())
    }

    fn change_the_owners_wishes(&mut self, bus: u8) -> Ruling {
        let withholds = self.random.u8(..6) == 0;
        match self.random.u8(..6) {
            0 => {
                self.wishes.paused_until.insert(bus, self.wall() + at(20.0 * self.random.f64()));
                self.tell(Event::PausesRead(self.wishes.pauses()))?;
                self.ask(Request::ConfirmPauses)
            }
            1 | 2 => {
                self.wishes.on_battery = withholds;
                self.tell(power_read(withholds))
            }
            3 => {
                self.wishes.given_to_pod = if withholds { Some(bus) } else { None };
                self.tell(Event::KubernetesLine(self.wishes.kubernetes_line()))
            }
            4 => {
                self.wishes.check_failed = withholds;
                self.tell(Event::CheckFinished(if withholds { Err(CheckFailure::SaidNo("no".into())) } else { Ok(()) }))
            }
            _ => self.set_schedule(withholds),
        }
    }

    /// A schedule comes by a reload, with the clock set to just before it closes. The reload may also make busy bind.
    fn set_schedule(&mut self, has_schedule: bool) -> Ruling {
        if has_schedule {
            let to_the_hour = 3600 - self.wall().as_second() % 3600;
            self.epoch += Duration::from_secs((to_the_hour + 3597).unsigned_abs());
        }
        self.wishes.has_schedule = has_schedule;
        self.config.busy.withhold = self.random.u8(..4) == 0;
        self.config.lend.schedule = if has_schedule { Some(owner::schedule().parse().unwrap()) } else { None };
        self.tell(Event::ConfigRead(Ok(Box::new(self.config.clone()))))
    }

    fn run_a_command(&mut self, bus: u8) -> Ruling {
        let owner = self.owner(bus);
        match self.random.u8(..18) {
            0 => self.release(if bus == 1 { None } else { Some(bus) }),
            1..4 => self.resume(None),
            4..8 => self.resume(Some(bus)),
            8 => self.unpair(&owner),
            9..12 => self.bring_new_codes(),
            12 => self.copy_a_token_to(owner),
            13..15 => {
                let code = self.new_code();
                self.pair_by_command(&owner, code)
            }
            _ => self.import_a_token(&owner),
        }
    }

    /// By hand, as `pair` refuses to.
    fn copy_a_token_to(&mut self, owner: Owner) -> Ruling {
        if self.agent_is_settled()
            && self.disk.has_every_token()
            && let Some(device) = self.random.choice(self.disk.load().devices)
        {
            let name = format!("copy-{}", self.random.u64(..));
            self.write(Change::Paired(Device { owner, name, ..device }, None));
        }
        Ok(())
    }

    fn disturb_the_machine(&mut self) -> Ruling {
        match self.random.u8(..12) {
            0 => return self.tell(Event::Woke),
            1 => self.disk.is_full = true,
            // What exists only in memory can't outlive a crash.
            2 if self.disk.has_every_token() && !self.commands.touch_a_token() => self.restart(),
            3 | 4 => self.delete_state_file(),
            _ => self.disk.is_full = false,
        }
        self.check_tokens()
    }

    fn check_tokens(&self) -> Ruling {
        require(!self.agent_is_settled() || self.disk.has_every_token(), Broken::TokenLost)
    }

    fn disturb_the_network(&mut self) -> Ruling {
        let sockets: Vec<_> = self.sockets.iter().map(|(id, socket)| (*id, *socket)).collect();
        let Some((id, socket)) = self.random.choice(sockets) else { return self.help_an_idle_agent() };
        let code = self.random.choice((1000..=1015).chain(3999..=4004).collect::<Vec<u16>>()).unwrap();
        let chance = self.random.u8(..100);
        match socket {
            Socket::Opening if chance < 55 => self.open(id),
            Socket::Opening => self.refuse(id),
            Socket::Open => self.disturb_an_open_socket(id, code),
            Socket::Closing { .. } if chance < 30 => self.closed(id, code),
            Socket::Closing { .. } => self.wait(at(0.3)),
        }
    }

    /// Without help, most of a run would be spent with no GPU to lend.
    fn help_an_idle_agent(&mut self) -> Ruling {
        let bus = self.random.u8(1..=GPUS);
        match self.random.u8(..20) {
            0 => self.pair_what_needs_an_operator(),
            1..4 => self.repair(bus),
            4 => self.change_the_owners_wishes(bus),
            5 => self.disturb_the_machine(),
            _ => self.wait(at(1.0)),
        }
    }

    fn repair(&mut self, bus: u8) -> Ruling {
        self.plug(GPUS);
        self.heal(bus);
        self.resume(Some(bus))
    }

    fn disturb_an_open_socket(&mut self, id: SessionId, close_code: u16) -> Ruling {
        match self.random.u8(..100) {
            ..30 => self.deliver(id, WELCOME),
            30..55 => {
                let text = self.random.choice(MESSAGES).unwrap();
                self.deliver(id, text)
            }
            55..61 => self.wait(at(1.0)),
            61..70 => {
                let bus = self.random.u8(1..=GPUS);
                if self.random.bool() { self.change_the_owners_wishes(bus) } else { self.disturb_a_gpu(bus) }
            }
            70..76 => self.tell(Event::Connection(id, ConnectionEvent::Heard)),
            76..80 => self.tell(Event::Connection(id, ConnectionEvent::Violated(close::TOO_BIG))),
            80 if close_code > 4000 => {
                self.referee.stop_token_of(id);
                self.deliver(id, r#"{"type":"error","code":"outdated"}"#)
            }
            _ => self.closed(id, close_code),
        }
    }

    /// The faults stop, and an operator does what the agent asks for. Every GPU must then be offered.
    pub fn recover(&mut self) -> Ruling {
        self.calm_down()?;
        for _ in 0..150 {
            self.pair_what_needs_an_operator()?;
            self.answer_every_socket()?;
            self.wait(at(1.0))?;
        }
        self.check_tokens()?;
        let is_live = |time: Duration| self.now - time <= at(5.0);
        let live = self.referee.connections.values().filter(|connection| connection.last_status.is_some_and(is_live));
        let mut offered: Vec<_> = live.flat_map(|connection| connection.gpus.clone()).collect();
        offered.sort_unstable();
        require(offered == Vec::from_iter(1..=GPUS) && self.agent_is_settled(), Broken::NoRecovery)
    }

    /// As a healthy server would.
    pub fn answer_every_socket(&mut self) -> Ruling {
        for (id, socket) in self.sockets.clone() {
            match socket {
                Socket::Opening => self.open(id)?,
                Socket::Open => self.deliver(id, WELCOME)?,
                Socket::Closing { .. } => self.closed(id, close::GOING_AWAY)?,
            }
        }
        Ok(())
    }

    fn calm_down(&mut self) -> Ruling {
        self.is_calm = true;
        self.disk.is_full = false;
        self.wishes.given_to_pod = None;
        self.wishes.on_battery = false;
        self.tell(power_read(false))?;
        self.set_schedule(false)?;
        self.plug(GPUS);
        for bus in 1..=GPUS {
            self.heal(bus);
        }
        self.wait(at(10.0))?;
        self.resume(None)?;
        for bus in 1..=GPUS {
            self.resume(Some(bus))?;
        }
        Ok(())
    }

    fn pair_what_needs_an_operator(&mut self) -> Ruling {
        let sessions = self.view().sessions;
        let Some(session) = sessions.iter().find(|session| session.state.needs_an_operator()) else { return Ok(()) };
        let owner = if self.config.mode == Mode::PerHost { Owner::Host } else { Owner::Gpu(session.gpus[0].clone()) };
        self.import_a_token(&owner)
    }
}
