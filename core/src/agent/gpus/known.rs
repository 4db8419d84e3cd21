//! The GPUs that are stored, so that their ids never change and their absence shows.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use telemetry_types::PciAddress;

use super::{Gpu, PassedOver};
use crate::state::{KnownGpu, State};

/// Bounds what a plugin that invents GPUs can make us keep.
const MAX_KNOWN_GPUS: usize = 4096;

/// What to change in the stored state.
#[derive(Default)]
pub struct KnownChanges {
    pub remembered: Vec<KnownGpu>,
    pub forgotten: Vec<String>,
}

#[derive(PartialEq)]
pub struct KnownGpus {
    /// As in the state: the latest to be stored comes last.
    pub gpus: Vec<KnownGpu>,
    /// The ids of the GPUs that have a token, or are being paired.
    paired: BTreeSet<String>,
}

impl KnownGpus {
    pub fn of(state: &State) -> Self {
        let with_token = state.devices.iter().map(|device| &device.owner);
        let being_paired = state.pending.iter().map(|pairing| &pairing.owner);
        let paired = with_token.chain(being_paired).filter_map(|owner| owner.gpu()).map(str::to_owned).collect();
        Self { gpus: state.gpus.clone(), paired }
    }

    /// The id of the latest known GPU at each address.
    pub fn last_at_address(&self) -> HashMap<PciAddress, &str> {
        self.gpus.iter().filter_map(|gpu| Some((gpu.pci?, gpu.id.as_str()))).collect()
    }

    /// Stores each GPU that is worth it and is new or has changed.
    pub fn update(&mut self, gpus: &mut BTreeMap<String, Gpu>, changes: &mut KnownChanges) {
        for stored in self.gpus_to_store(gpus) {
            if gpus[&stored.id].known {
                self.gpus.retain(|known| known.id != stored.id);
            } else if self.gpus.len() >= MAX_KNOWN_GPUS {
                let Some(id) = self.forget_one(gpus) else { continue };
                gpus.remove(&id);
                changes.forgotten.push(id);
            }
            if let Some(gpu) = gpus.get_mut(&stored.id) {
                gpu.known = true;
            }
            self.gpus.push(stored.clone());
            changes.remembered.push(stored);
        }
    }

    fn gpus_to_store(&self, gpus: &BTreeMap<String, Gpu>) -> Vec<KnownGpu> {
        let stored: HashMap<&str, &KnownGpu> = self.gpus.iter().map(|gpu| (gpu.id.as_str(), gpu)).collect();
        let last_at_address = self.last_at_address();
        let mut to_store = Vec::new();
        for (id, gpu) in gpus.iter().filter(|(_, gpu)| is_worth_storing(gpu)) {
            let known = as_known(id, gpu);
            // A GPU that is back in its slot is stored again, to be the latest there.
            let last_here = known.pci.and_then(|pci| gpus.get(*last_at_address.get(&pci)?));
            let is_back = last_here.is_some_and(|other| other.backend.is_none() && !other.present);
            if is_back || stored.get(id.as_str()) != Some(&&known) {
                to_store.push(known);
            }
        }
        to_store
    }

    /// The newest absent GPU goes first: one that has been known for long is more likely real.
    fn forget_one(&mut self, gpus: &BTreeMap<String, Gpu>) -> Option<String> {
        let is_gone = |gpu: &Gpu| gpu.backend.is_none() && !gpu.present && !gpu.released;
        let can_go = |gpu: &KnownGpu| !self.paired.contains(&gpu.id) && gpus.get(&gpu.id).is_some_and(is_gone);
        let place = self.gpus.iter().rposition(can_go)?;
        Some(self.gpus.remove(place).id)
    }
}

/// An excluded GPU is stored so that it stays excluded at a start where its UUID can't be read.
fn is_worth_storing(gpu: &Gpu) -> bool {
    match gpu.unwanted {
        None => gpu.present,
        Some(PassedOver::Excluded | PassedOver::NotIncluded) => gpu.is_described,
        Some(_) => false,
    }
}

fn as_known(id: &str, gpu: &Gpu) -> KnownGpu {
    let description = &gpu.description;
    KnownGpu {
        id: id.to_owned(),
        uuid: description.uuid.clone(),
        pci: description.pci,
        name: description.name.clone(),
        vendor: description.vendor.clone(),
        form: description.form,
    }
}
