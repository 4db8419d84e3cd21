//! Carries out what commands ask, and replies once the effect holds.

mod export;
mod finish;
mod messages;
mod pair;
mod release;
mod select;
mod unpair;

use std::time::Duration;

use self::finish::{Effect, Finish};
pub use self::messages::{Answer, Credential, LeftOut, Pair, Refusal, Reply, Request, StoredToken, TokenScope};
pub use self::select::stored_id;
use super::Role;
use super::command::{Command, RequestId};
use super::gpus::Inventory;
use super::lending::Lending;
use super::outbox::Outbox;
use super::pairing::Pairer;
use super::probing::Prober;
use super::sessions::Sessions;
use super::sessions::plan::Slot;
use super::storage::Storage;
use crate::config::Config;
use crate::state::{Change, State};
use crate::status::Reason;

/// How long a running agent lets a request wait for a backend that is still loading.
const LOADING_PATIENCE: Duration = Duration::from_secs(10);

/// What requests need from the rest of the agent.
pub struct Context<'a> {
    pub now: Duration,
    pub role: Role,
    pub is_stopping: bool,
    pub config: &'a Config,
    pub inventory: &'a Inventory,
    pub prober: &'a Prober,
    pub lending: &'a Lending,
    pub slots: &'a [Slot],
    pub sessions: &'a Sessions,
    pub pairer: &'a mut Pairer,
    pub storage: &'a mut Storage,
    pub out: &'a mut Outbox,
}

#[derive(Default)]
pub struct Requests {
    /// Oldest first.
    open: Vec<Open>,
    /// Some request could not do without the drivers.
    pub have_needed_gpus: bool,
}

struct Open {
    id: RequestId,
    arrived: Duration,
    stage: Stage,
}

enum Stage {
    New(Request),
    /// The GPUs have been resumed. Once they are read, they tell whether the token is foreign.
    Adopting(release::Resumed),
    /// The pairer is sending its code.
    Pairing,
    Finishing(Finish),
}

/// Why a request doesn't get to its next stage.
enum Halt {
    AwaitsGpus,
    Waits,
    Refused(Refusal),
}

impl From<Refusal> for Halt {
    fn from(refusal: Refusal) -> Self {
        Self::Refused(refusal)
    }
}

/// One request's turn.
struct Turn<'a, 'b> {
    id: RequestId,
    arrived: Duration,
    agent: &'a mut Context<'b>,
}

impl Requests {
    pub fn add(&mut self, now: Duration, id: RequestId, request: Request) {
        self.open.push(Open { id, arrived: now, stage: Stage::New(request) });
    }

    pub fn is_empty(&self) -> bool {
        self.open.is_empty()
    }

    /// Stops at the first request that takes a step, and says whether one did. A step may change the state, so the
    /// caller then works everything out again before the next.
    pub fn advance(&mut self, context: &mut Context) -> bool {
        for (place, open) in self.open.iter_mut().enumerate() {
            let mut turn = Turn { id: open.id, arrived: open.arrived, agent: context };
            let next = match &mut open.stage {
                Stage::New(request) => turn.begin(request),
                Stage::Adopting(resumed) => turn.adopt(resumed),
                Stage::Pairing => turn.take_pairing_outcome(),
                Stage::Finishing(finish) => {
                    let Some(reply) = turn.reply_if_finished(finish) else { continue };
                    context.out.push(Command::Reply(open.id, reply));
                    self.open.remove(place);
                    return true;
                }
            };
            match next {
                Ok(stage) => open.stage = stage,
                Err(Halt::Refused(refusal)) => open.stage = turn.finish(Err(refusal), Effect::None),
                Err(Halt::AwaitsGpus) => {
                    self.have_needed_gpus = true;
                    continue;
                }
                Err(Halt::Waits) => continue,
            }
            return true;
        }
        false
    }
}

impl Turn<'_, '_> {
    fn begin(&mut self, request: &Request) -> Result<Stage, Halt> {
        if self.agent.is_stopping && request.changes_the_state() {
            return Err(Refusal::Stopping.into());
        }
        match request {
            Request::Identify(names) => self.identify(names),
            Request::ConfirmPauses => self.confirm_pauses(),
            Request::Pair(pair) => self.pair(pair),
            Request::Unpair { server, gpu } => self.unpair(server, gpu.as_deref()),
            Request::Release { gpu } => self.release(gpu.as_deref()),
            Request::Resume { gpu, adopt } => self.resume(gpu.as_deref(), *adopt),
            Request::Export(scope) => self.export(scope),
        }
    }

    fn confirm_pauses(&self) -> Result<Stage, Halt> {
        let is_paused = |id| self.agent.lending.standing(id).is_some_and(|gpu| gpu.holds.contains_key(&Reason::Paused));
        let mut offered = self.agent.sessions.reports().flat_map(|session| &session.offered_gpus);
        if offered.any(|id| is_paused(id)) {
            return Err(Halt::Waits);
        }
        Ok(self.finish(Ok(Answer::PausesConfirmed), Effect::None))
    }

    fn state(&self) -> &State {
        self.agent.storage.state()
    }

    /// Says whether that made a difference.
    fn change(&mut self, change: Change) -> bool {
        let before = self.state().clone();
        self.agent.storage.change(change);
        *self.state() != before
    }

    fn warn(&mut self, warning: String) {
        self.agent.out.push(Command::Warn(self.id, warning));
    }

    /// Passes once every backend has tried its GPUs, so that a GPU that isn't there is really missing.
    fn await_every_gpu(&self) -> Result<(), Halt> {
        let agent = &self.agent;
        let has_waited_enough = agent.role == Role::Run && agent.now >= self.arrived + LOADING_PATIENCE;
        if agent.inventory.started && (agent.prober.has_tried_every_gpu(agent.inventory) || has_waited_enough) {
            return Ok(());
        }
        Err(Halt::AwaitsGpus)
    }

    /// Passes while no code is under way, whose answer could replace what this request stores.
    fn await_the_pairer(&self) -> Result<(), Halt> {
        if self.agent.pairer.is_idle() { Ok(()) } else { Err(Halt::Waits) }
    }
}
