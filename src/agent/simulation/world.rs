//! The agent's pure parts, wired as the link and the reconciler wire them, in a world that misbehaves.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use super::referee::{Broken, Connection, Referee, Verdict, require};
use crate::agent::probing::fake_backends::Fault;
use crate::agent::probing::harness::Harness;
use crate::agent::sessions::plan::{Planner, Slot, TokenUse, Want};
use crate::protocol::Token;
use crate::protocol::close::{ABNORMAL, Fatal, TOO_BIG};
use crate::protocol::messages::ServerMessage;
use crate::protocol::session::{Action, Ending, Event, Offer, Phase, Session};
use crate::settings::Mode;
use crate::state::{Change, Owner};
use crate::testing::{SERVER, at, card, device};

const CARDS: u8 = 3;
const WELCOME: &str = r#"{"type":"welcome"}"#;
const MESSAGES: &[&str] = &[
    WELCOME,
    r#"{"type":"job","id":1}"#,
    r#"{"type":"cancel","id":1}"#,
    r#"{"type":"config","config":{"paused":true}}"#,
    r#"{"type":"error","code":"later"}"#,
    r#"{"type":"future"}"#,
    "\u{0}rubbish",
];

/// A mistake made on purpose, to show that the rules would catch it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Plant {
    StatusOnOpening,
    StatusOnHello,
    PlanForgetsOpenConnections,
    FatalCloseTakenAsOrdinary,
    TicksComeEarly,
    FailedConnectNeverRetried,
}

#[derive(Clone, Copy, PartialEq)]
enum Wire {
    Down,
    Opening,
    Open,
    /// The driver waits for the server's close frame, and hears nothing else meanwhile.
    Closing {
        until: Duration,
    },
}

struct Link {
    session: Session,
    wire: Wire,
    assigned: Option<Offer>,
    inbox: Vec<Event>,
    held: Option<Token>,
    stuck: bool,
}

pub struct World {
    pub referee: Referee,
    bench: Harness,
    planner: Planner,
    slots: Vec<Slot>,
    links: BTreeMap<Owner, Link>,
    stopped: HashMap<Token, Fatal>,
    random: fastrand::Rng,
    plant: Option<Plant>,
}

fn needs_a_token(slot: &Slot) -> bool {
    matches!(slot.want, Want::Wait(state, _) if state.needs_an_operator())
}

impl World {
    pub fn new(seed: u64, mode: Mode, plant: Option<Plant>) -> Self {
        let mut bench = Harness::with(&["nvml"], |policy| policy.mode = mode);
        (1..=CARDS).for_each(|bus| bench.plug("nvml", card(bus)));
        let planner = Planner { server: SERVER.into(), mode, name: "rig".into() };
        let (links, stopped, random) = (BTreeMap::new(), HashMap::new(), fastrand::Rng::with_seed(seed));
        Self { referee: Referee::default(), bench, planner, slots: Vec::new(), links, stopped, random, plant }
    }

    /// One random event.
    pub fn disturb(&mut self) -> Verdict {
        let bus = self.random.u8(1..=CARDS);
        let (id, owner, span) = (format!("GPU-{bus}"), self.owner(bus), at(60.0 * self.random.f64()));
        match self.random.u8(..200) {
            0 => self.wait(span)?,
            1 => self.bench.unplug("nvml", bus),
            2..8 => self.bench.plug("nvml", card(bus)),
            8 => {
                self.bench.plug("nvml", card(bus));
                self.bench.script("nvml", bus).fault = self.random.choice([Fault::Lost, Fault::Hang, Fault::Crash]);
            }
            9 if self.random.bool() => self.bench.store(Change::Released(self.random.bool().then_some(id))),
            9 => self.links.values_mut().for_each(|link| link.inbox.push(Event::Resumed)),
            10..14 => self.bench.store(Change::Resumed(None)),
            14 => self.bench.store(Change::Unpaired { server: SERVER.into(), owner }),
            15 => self.pair(owner),
            // A token is copied or moved to another card, as by hand.
            16..19 => {
                if let Some(mut device) = self.random.choice(&self.bench.state.devices).cloned() {
                    let from = std::mem::replace(&mut device.owner, owner);
                    if self.random.bool() {
                        self.bench.store(Change::Unpaired { server: SERVER.into(), owner: from });
                    }
                    self.bench.store(Change::Paired(device, None));
                }
            }
            19..50 => self.wait(span / 30)?,
            _ => self.network(&owner)?,
        }
        self.reconcile()
    }

    /// The faults stop, and an operator pairs what needs it. Every session must then send statuses.
    pub fn recover(&mut self) -> Verdict {
        (1..=CARDS).for_each(|bus| self.bench.plug("nvml", card(bus)));
        self.bench.store(Change::Resumed(None));
        for _ in 0..150 {
            for slot in self.slots.clone() {
                match self.links[&slot.owner].wire {
                    _ if needs_a_token(&slot) => self.pair(slot.owner),
                    Wire::Opening => self.open(&slot.owner)?,
                    Wire::Open => self.deliver(&slot.owner, WELCOME)?,
                    _ => {}
                }
            }
            self.wait(at(1.0))?;
        }
        let is_lending =
            |owner| self.referee.connections.get(&owner)?.last_status.filter(|time| self.bench.now - *time <= at(5.0));
        let offered: usize =
            self.links.values().filter_map(|link| link.session.offer()).map(|offer| offer.gpu.count).sum();
        require(
            offered == usize::from(CARDS) && (1..=CARDS).all(|bus| is_lending(self.owner(bus)).is_some()),
            Broken::NoRecovery,
        )
    }

    fn owner(&self, bus: u8) -> Owner {
        if self.planner.mode == Mode::PerHost { Owner::Host } else { Owner::Gpu(format!("GPU-{bus}")) }
    }

    fn pair(&mut self, owner: Owner) {
        self.bench.store(Change::Paired(device(owner, &self.random.u64(..).to_string()), None));
    }

    fn network(&mut self, owner: &Owner) -> Verdict {
        let code = self.random.choice((1000..=1015).chain(3999..=4004).collect::<Vec<u16>>()).unwrap();
        match (self.links.get(owner).map(|link| link.wire), self.random.u8(..100)) {
            (Some(Wire::Opening), ..70) => self.open(owner),
            (Some(Wire::Opening), _) => {
                let link = self.links.get_mut(owner).unwrap();
                (link.wire, link.held) = (Wire::Down, None);
                link.stuck = self.plant == Some(Plant::FailedConnectNeverRetried);
                self.feed(owner, Event::ConnectFailed)
            }
            (Some(Wire::Open), ..35) => self.deliver(owner, WELCOME),
            (Some(Wire::Open), 35..75) => {
                let text = self.random.choice(MESSAGES).unwrap();
                self.deliver(owner, text)
            }
            (Some(Wire::Open), 75..85) => self.feed(owner, Event::Heard),
            (Some(Wire::Open), 85..87) => self.feed(owner, Event::Violated(TOO_BIG)),
            (Some(Wire::Open), 87) => {
                self.referee.condemn(owner);
                self.deliver(owner, r#"{"type":"error","code":"outdated"}"#)
            }
            (Some(Wire::Open), _) | (Some(Wire::Closing { .. }), ..30) => self.closed(owner, code),
            (_, ..10) if self.slots.iter().any(|slot| slot.owner == *owner && needs_a_token(slot)) => {
                self.pair(owner.clone());
                Ok(())
            }
            _ => self.wait(at(0.3)),
        }
    }

    fn open(&mut self, owner: &Owner) -> Verdict {
        self.links.get_mut(owner).unwrap().wire = Wire::Open;
        self.referee.connections.insert(owner.clone(), Connection::default());
        if self.plant == Some(Plant::StatusOnOpening) {
            self.perform(owner, Action::SendStatus)?;
        }
        self.feed(owner, Event::Opened)
    }

    fn deliver(&mut self, owner: &Owner, text: &str) -> Verdict {
        if text == WELCOME {
            self.referee.welcome(owner);
        }
        self.feed(owner, Event::Received(ServerMessage::parse(text)))
    }

    fn closed(&mut self, owner: &Owner, code: u16) -> Verdict {
        if (4001..=4003).contains(&code) {
            self.referee.condemn(owner);
        }
        self.referee.connections.remove(owner);
        let link = self.links.get_mut(owner).unwrap();
        (link.wire, link.held) = (Wire::Down, None);
        self.feed(
            owner,
            Event::Closed(if self.plant == Some(Plant::FatalCloseTakenAsOrdinary) { ABNORMAL } else { code }),
        )
    }

    fn feed(&mut self, owner: &Owner, event: Event) -> Verdict {
        let session = &mut self.links.get_mut(owner).unwrap().session;
        let is_early = self.plant == Some(Plant::TicksComeEarly) && matches!(session.phase(), Phase::Backoff { .. });
        let actions = session.handle(self.bench.now + at(if is_early { 0.5 } else { 0.0 }), event);
        actions.into_iter().try_for_each(|action| self.perform(owner, action))
    }

    fn perform(&mut self, owner: &Owner, action: Action) -> Verdict {
        let (now, link) = (self.bench.now, self.links.get_mut(owner).unwrap());
        let token = link.session.offer().map(|offer| offer.token.clone());
        match action {
            Action::Connect => {
                assert!(link.wire == Wire::Down, "a session has one socket");
                (link.wire, link.held) = (Wire::Opening, token);
                self.referee.dialled(now, owner)?;
            }
            Action::SendHello => {
                self.referee.hello(owner, &token.unwrap())?;
                if self.plant == Some(Plant::StatusOnHello) {
                    self.referee.status(now, owner)?;
                }
            }
            Action::SendStatus => self.referee.status(now, owner)?,
            Action::Decline(_) => self.referee.message(owner)?,
            Action::Close(_) if link.wire == Wire::Open => link.wire = Wire::Closing { until: now + at(1.0) },
            Action::Close(_) => (link.wire, link.held) = (Wire::Down, None),
            Action::End(Ending::Retry(_)) => self.referee.try_ended(now, owner),
            Action::End(Ending::Stop(fatal)) => {
                self.stopped.extend(link.session.stopped().map(|token| (token.clone(), fatal)))
            }
        }
        Ok(())
    }

    fn due(&self, link: &Link) -> Option<Duration> {
        match (link.wire, link.session.phase()) {
            (Wire::Closing { until }, _) => Some(until),
            _ if link.stuck => None,
            (_, Phase::Backoff { until }) if self.plant == Some(Plant::TicksComeEarly) => {
                Some(until.saturating_sub(at(0.5)))
            }
            _ => link.session.deadline(),
        }
    }

    fn wait(&mut self, span: Duration) -> Verdict {
        let end = self.bench.now + span;
        loop {
            let next = self.links.iter().filter_map(|(owner, link)| Some((self.due(link)?, owner.clone()))).min();
            let Some((time, owner)) = next.filter(|(time, _)| *time <= end) else { break };
            self.bench.run_until(time.max(self.bench.now));
            match self.links[&owner].wire {
                Wire::Closing { .. } => self.closed(&owner, ABNORMAL)?,
                _ => self.feed(&owner, Event::Tick)?,
            }
            self.reconcile()?;
        }
        self.bench.run_until(end);
        self.reconcile()
    }

    fn reconcile(&mut self) -> Verdict {
        let remembers = self.plant != Some(Plant::PlanForgetsOpenConnections);
        let held = self
            .links
            .iter()
            .filter_map(|(owner, link)| Some((link.held.clone()?, owner.clone())))
            .filter(|_| remembers);
        let usage = TokenUse { stopped: std::mem::take(&mut self.stopped), held: held.collect() };
        self.slots = self.planner.plan(&self.bench.inventory, &self.bench.state, &usage);
        self.stopped = usage.stopped;
        for slot in &self.slots {
            let session = Session::new(self.random.u64(..));
            let link = Link { session, wire: Wire::Down, assigned: None, inbox: Vec::new(), held: None, stuck: false };
            self.links.entry(slot.owner.clone()).or_insert(link);
        }
        for owner in Vec::from_iter(self.links.keys().cloned()) {
            let offer = self.slots.iter().find(|slot| slot.owner == owner).and_then(|slot| match &slot.want {
                Want::Lend(offer) => Some(offer.clone()),
                Want::Wait(..) => None,
            });
            let link = self.links.get_mut(&owner).unwrap();
            if std::mem::replace(&mut link.assigned, offer.clone()) != offer {
                link.inbox.push(Event::Offered(offer));
            }
            while let Some(link) =
                self.links.get_mut(&owner).filter(|l| !l.inbox.is_empty() && !matches!(l.wire, Wire::Closing { .. }))
            {
                let event = link.inbox.remove(0);
                if matches!(&event, Event::Offered(new) if new.as_ref().map(|o| &o.token) != link.session.offer().map(|o| &o.token))
                {
                    self.referee.token_changed(&owner);
                }
                self.feed(&owner, event)?;
            }
        }
        Ok(())
    }
}
