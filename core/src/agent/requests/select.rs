//! Which GPU a `--gpu` names.

use telemetry_types::ErrorKind;

use super::{Answer, Effect, Halt, Refusal, Stage, Turn};
use crate::agent::Role;
use crate::agent::gpus::{Gpu, Inventory, Source};
use crate::config::Selector;
use crate::state::State;

impl Turn<'_, '_> {
    pub(super) fn identify(&self, names: &[String]) -> Result<Stage, Halt> {
        let mut ids = Vec::new();
        for name in names {
            let id = self.gpu_id(name);
            let in_doubt = match id {
                // The name may well be right, so this must not pass for a typo.
                Err(Halt::Refused(_)) => backend_in_trouble(self.agent.inventory),
                Ok(_) if Selector::new(name).index().is_some() => self.agent.inventory.backend_with_an_uncounted_gpu(),
                _ => None,
            };
            if let Some(source) = in_doubt {
                return Err(Refusal::Failed(format!("{}: {}", source.name, source.summary())).into());
            }
            let id = id?;
            if !ids.contains(&id) {
                ids.push(id);
            }
        }
        Ok(self.finish(Ok(Answer::Identified(ids)), Effect::None))
    }

    /// It needs no driver where the state can tell.
    pub(super) fn gpu_id(&self, name: &str) -> Result<String, Halt> {
        if let Some(id) = stored_id(self.state(), name) {
            return Ok(id);
        }
        // A running agent has its list, and taking a GPU back must not wait for a backend that restarts.
        let has_its_list = self.agent.role == Role::Run && self.agent.inventory.started;
        if !has_its_list {
            self.await_every_gpu()?;
        }
        let unknown = || Refusal::Usage(format!("no GPU is {}; `meris-agent gpus` lists them", Selector::new(name)));
        Ok(listed_id(self.agent.inventory, name).ok_or_else(unknown)?)
    }

    /// `None` stands for every GPU, or for the host.
    pub(super) fn optional_gpu_id(&self, name: Option<&str>) -> Result<Option<String>, Halt> {
        name.map(|name| self.gpu_id(name)).transpose()
    }
}

/// The id, as it is spelt in the state, if `name` is one.
pub fn stored_id(state: &State, name: &str) -> Option<String> {
    if Selector::new(name).index().is_some() {
        return None;
    }
    let known = state.gpus.iter().map(|gpu| gpu.id.as_str());
    let with_token = state.devices.iter().filter_map(|device| device.owner.gpu());
    let released = state.released.gpus.iter().map(String::as_str);
    known.chain(with_token).chain(released).find(|id| id.eq_ignore_ascii_case(name.trim())).map(str::to_owned)
}

/// A backend that may have GPUs which it can't list or describe, as while its driver hangs.
fn backend_in_trouble(inventory: &Inventory) -> Option<&Source> {
    inventory.sources.iter().filter(|source| source.dormant.is_none()).find(|source| match &source.listed {
        Some(Ok(())) => source.listings.values().any(|listing| listing.description.is_none()),
        Some(Err(error)) => error.kind != ErrorKind::Absent,
        None => true,
    })
}

fn listed_id(inventory: &Inventory, name: &str) -> Option<String> {
    let selector = Selector::new(name);
    let gpus = inventory.in_order();
    if let Some(index) = selector.index() {
        return gpus.get(index).map(|(id, _)| (*id).clone());
    }
    let is_named = |(id, gpu): &(&String, &Gpu)| gpu.is(id, &selector);
    // An address may have had several GPUs, and then means the one that is there.
    let (id, _) = gpus.into_iter().filter(is_named).max_by_key(|(_, gpu)| (gpu.backend.is_some(), !gpu.replaced))?;
    Some(id.clone())
}
