//! `pair`: chooses the session, and stores a token for it or has the pairer send a code.

use super::{Answer, Credential, Effect, Halt, Pair, Refusal, Stage, TokenScope, Turn};
use crate::agent::pairing::Attempt;
use crate::agent::sessions::plan::Slot;
use crate::config::{Config, Mode};
use crate::protocol::pairing_reply::Outcome;
use crate::state::{Change, Device, Owner, Pairing};

impl Credential {
    pub fn refuse_in_a_dry_run(&self, config: &Config) -> Result<(), Refusal> {
        if config.lend.dry_run && matches!(self, Self::Code(_)) {
            let advice = "a dry run spends no code; set lend.dry_run = false, reload the agent, and pair again";
            return Err(Refusal::Usage(advice.into()));
        }
        Ok(())
    }
}

impl<'b> Turn<'_, 'b> {
    pub(super) fn pair(&mut self, request: &Pair) -> Result<Stage, Halt> {
        self.refuse_other_settings(&request.scope)?;
        request.credential.refuse_in_a_dry_run(self.agent.config)?;
        self.await_every_gpu()?;
        self.await_the_pairer()?;

        let slot = match &request.gpu {
            Some(name) => self.named_slot(name)?,
            None => self.first_unpaired_slot(request.force)?,
        };
        if !request.force
            && let Some(device) = self.working_device(&slot.owner)
        {
            return Ok(self.finish(Ok(paired(device, false)), Effect::None));
        }
        let server = request.scope.server.clone();
        let owner = slot.owner.clone();
        let name = request.name.clone().unwrap_or_else(|| slot.name.clone());
        self.refuse_a_duplicate(request, &owner, &name)?;

        // Said first, as what follows replaces the record of that try.
        if let Some(earlier) = self.state().pending(&server, &owner)
            && !matches!(&request.credential, Credential::Code(code) if *code == earlier.code)
        {
            self.warn(earlier.orphan_warning());
        }

        let uuids = self.agent.inventory.hardware_uuids();
        match &request.credential {
            Credential::Token(token) => {
                let device = Device::new(server, owner, name, token.clone(), &uuids);
                self.agent.pairer.clear_orphan_warning(&device.owner, self.agent.out);
                self.change(Change::Paired(device.clone(), None));
                Ok(self.finish_with(&device))
            }
            Credential::Code(code) => {
                let attempt = Attempt::new(Pairing { server, owner, name, code: code.clone() }, self.state(), uuids);
                self.agent.pairer.send_for_a_command(attempt, self.agent.out);
                Ok(Stage::Pairing)
            }
        }
    }

    pub(super) fn take_pairing_outcome(&mut self) -> Result<Stage, Halt> {
        let (attempt, outcome) = self.agent.pairer.take_outcome().ok_or(Halt::Waits)?;
        if let Some(warning) = attempt.orphan_warning(&outcome) {
            self.warn(warning);
        }
        let failure = match outcome {
            Outcome::Paired { token, worker_id } => return Ok(self.finish_with(&attempt.device(&token, &worker_id))),
            Outcome::Refused(reason) => {
                format!("the server refused the code: {reason}; get a new one from the dashboard")
            }
            Outcome::Failed { cause, may_be_spent, .. } => {
                let doubt = if may_be_spent { ". The code may have been spent, so try the same one again" } else { "" };
                format!("cannot pair with {}: {cause}{doubt}", attempt.pairing.server)
            }
        };
        Ok(self.finish(Err(Refusal::Failed(failure)), Effect::Saved))
    }

    fn finish_with(&self, device: &Device) -> Stage {
        self.finish(Ok(paired(device, true)), Effect::TokenSaved(device.name.clone()))
    }

    fn refuse_other_settings(&self, scope: &TokenScope) -> Result<(), Refusal> {
        let own = TokenScope::of(self.agent.config);
        if *scope == own {
            return Ok(());
        }
        Err(Refusal::Usage(format!(
            "the running agent has another mode or server, and wouldn't use the token; if you have changed the \
             settings, restart it and pair again, and otherwise add --mode {} --server {}",
            own.mode.name(),
            own.server
        )))
    }

    fn working_device(&self, owner: &Owner) -> Option<&Device> {
        let device = self.state().device(&self.agent.config.server.to_string(), owner)?;
        let works = device.rejected.is_none() && !device.is_foreign(&self.agent.inventory.hardware_uuids());
        if works { Some(device) } else { None }
    }

    fn named_slot(&self, name: &str) -> Result<&'b Slot, Halt> {
        if self.agent.config.mode == Mode::PerHost {
            let advice = "--gpu needs mode = \"per-card\"; in per-host mode one token serves every GPU";
            return Err(Refusal::Usage(advice.into()).into());
        }
        let id = self.gpu_id(name)?;
        if let Some(slot) = self.agent.slots.iter().find(|slot| slot.owner.gpu() == Some(&id)) {
            return Ok(slot);
        }
        let why = self.agent.inventory.gpus.get(&id).and_then(|gpu| gpu.why_not_lendable());
        Err(Refusal::Failed(format!("{id} can't be lent: {}", why.unwrap_or("it isn't here"))).into())
    }

    /// Or the first of all, if every one is paired.
    fn first_unpaired_slot(&self, force: bool) -> Result<&'b Slot, Refusal> {
        let inventory = self.agent.inventory;
        let can_be_lent = |id: &str| inventory.gpus.get(id).is_some_and(|gpu| gpu.is_lendable());
        let slots: Vec<_> = self.agent.slots.iter().filter(|slot| slot.owner.gpu().is_none_or(can_be_lent)).collect();
        if let Some(unpaired) = slots.iter().find(|slot| self.working_device(&slot.owner).is_none()) {
            return Ok(unpaired);
        }
        if force && slots.len() > 1 {
            return Err(Refusal::Usage("every GPU is paired; name the one to replace with --gpu".into()));
        }
        slots.first().copied().ok_or_else(|| Refusal::Failed(inventory.why_nothing_is_lent()))
    }

    fn refuse_a_duplicate(&self, request: &Pair, owner: &Owner, name: &str) -> Result<(), Refusal> {
        let in_use = self.state().devices_for(&request.scope.server, request.scope.mode);
        for other in in_use.filter(|device| device.owner != *owner) {
            if other.name == name {
                return Err(Refusal::Usage(format!("another GPU is already called {name:?}; give a different --name")));
            }
            if matches!(&request.credential, Credential::Token(token) if *token == other.token) {
                return Err(Refusal::Usage(format!(
                    "{} already has this token, and two sessions with one token evict each other",
                    other.name
                )));
            }
        }
        Ok(())
    }
}

fn paired(device: &Device, is_new: bool) -> Answer {
    let gpu = device.owner.gpu().map(str::to_owned);
    Answer::Paired { is_new, name: device.name.clone(), worker_id: device.worker_id.clone(), gpu }
}
