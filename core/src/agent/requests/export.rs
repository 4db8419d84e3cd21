//! `export`: this host's tokens, each with the place at which the host would look it up after a re-image.

use super::{Answer, Effect, Halt, LeftOut, Refusal, Stage, StoredToken, TokenScope, Turn};
use crate::agent::gpus::Inventory;
use crate::agent::watcher::pool_name_in;
use crate::state::Device;

impl Turn<'_, '_> {
    pub(super) fn export(&self, scope: &TokenScope) -> Result<Stage, Halt> {
        let devices: Vec<_> = self.state().devices_for(&scope.server, scope.mode).collect();
        if devices.is_empty() {
            return Err(self.no_token(scope).into());
        }
        if let Some(name) = devices.iter().find_map(|device| pool_name_in(self.agent.config, &device.name)) {
            let why = "a second line for them would let two nodes use them";
            let refusal =
                format!("this node's tokens are those of {name} in the pool's sheet; keep that sheet, as {why}");
            return Err(Refusal::Failed(refusal).into());
        }
        self.await_every_gpu()?;
        let stored = |device: &Device| StoredToken {
            token: device.token.clone(),
            paired_as: device.name.clone(),
            gpu: device.owner.gpu().map(str::to_owned),
            number: number_in_sheet(self.agent.inventory, device),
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
fn number_in_sheet(inventory: &Inventory, device: &Device) -> Result<Option<usize>, LeftOut> {
    let number = device.owner.gpu().map(|id| gpu_number(inventory, id)).transpose()?;
    if device.rejected.is_some() {
        return Err(LeftOut::Rejected);
    }
    if device.is_foreign(&inventory.hardware_uuids()) {
        return Err(LeftOut::Foreign);
    }
    Ok(number)
}

fn gpu_number(inventory: &Inventory, id: &str) -> Result<usize, LeftOut> {
    let may_return = inventory.gpus.get(id).is_some_and(|gpu| gpu.is_wanted() && !gpu.replaced);
    inventory.device_numbers().get(id).copied().ok_or(LeftOut::NoGpu { may_return })
}
