//! `export`: this host's tokens, each with the place at which the host would look it up after a re-image.

use super::{Answer, Effect, Halt, LeftOut, Refusal, Stage, StoredToken, TokenScope, Turn};
use crate::agent::gpus::{Gpu, Inventory};
use crate::state::{Device, State};

impl Turn<'_, '_> {
    pub(super) fn export(&self, scope: &TokenScope) -> Result<Stage, Halt> {
        let devices: Vec<_> = self.state().devices_for(&scope.server, scope.mode).collect();
        if devices.is_empty() {
            return Err(self.no_token(scope).into());
        }
        self.await_every_gpu()?;
        let stored = |device: &Device| StoredToken {
            token: device.token.clone(),
            paired_as: device.name.clone(),
            gpu: device.owner.gpu().map(str::to_owned),
            number: number_in_sheet(self.state(), self.agent.inventory, device),
        };
        Ok(self.finish(Ok(Answer::Tokens(devices.into_iter().map(stored).collect())), Effect::None))
    }

    fn no_token(&self, scope: &TokenScope) -> Refusal {
        let advice = match self.state().devices.first() {
            Some(other) => {
                format!("for the one that it has, add --mode {} --server {}", other.owner.mode().name(), other.server)
            }
            None => "run `meris-agent pair CODE` first".to_owned(),
        };
        let folder = self.agent.config.state_dir.display();
        Refusal::Failed(format!("{folder} has no {} token for {}; {advice}", scope.mode.name(), scope.server))
    }
}

/// It may not be the number that the device was paired under.
fn number_in_sheet(state: &State, inventory: &Inventory, device: &Device) -> Result<Option<usize>, LeftOut> {
    let number = device.owner.gpu().map(|id| gpu_number(state, inventory, id)).transpose()?;
    if device.rejected.is_some() {
        return Err(LeftOut::Rejected);
    }
    if device.is_foreign(&inventory.hardware_uuids()) {
        return Err(LeftOut::Foreign);
    }
    Ok(number)
}

fn gpu_number(state: &State, inventory: &Inventory, id: &str) -> Result<usize, LeftOut> {
    let mut counted = inventory.in_order().into_iter().filter(|(id, gpu)| would_be_lent(state, id, gpu));
    let may_return = inventory.gpus.get(id).is_some_and(|gpu| gpu.is_wanted() && !gpu.replaced);
    counted.position(|(other, _)| other == id).ok_or(LeftOut::NoGpu { may_return })
}

/// A host is often drained before it is re-imaged. A released GPU must not be read, so the stored list stands in.
fn would_be_lent(state: &State, id: &str, gpu: &Gpu) -> bool {
    if !gpu.is_wanted() {
        return false;
    }
    if !gpu.released {
        return gpu.present;
    }
    // Of the GPUs that have had this address, the last to be seen is the one that is there.
    let last_at_address = state.gpus.iter().rfind(|known| known.pci.is_some() && known.pci == gpu.description.pci);
    !gpu.replaced && last_at_address.is_none_or(|known| known.id == id)
}
