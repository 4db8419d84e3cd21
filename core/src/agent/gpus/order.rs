//! The two ways in which GPUs are counted: the index that people type, and the number in a device's name.

use std::collections::HashMap;

use telemetry_types::Form;

use super::{Gpu, Inventory, Source};

/// GPUs are listed by this, and then by address. It depends on neither the settings nor what the user may open.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    /// These come first, so that they get the numbers that `nvidia-smi` gives them.
    Discrete,
    Integrated,
    WithoutComputeDriver,
    Display,
    Gone,
}

fn rank(gpu: &Gpu) -> Rank {
    match gpu.description.form {
        _ if gpu.is_gone => Rank::Gone,
        Form::Display => Rank::Display,
        _ if gpu.description.lacks_compute_driver => Rank::WithoutComputeDriver,
        Form::Integrated => Rank::Integrated,
        Form::Discrete => Rank::Discrete,
    }
}

impl Inventory {
    /// A GPU's position here is its index, in every command.
    pub fn in_order(&self) -> Vec<(&String, &Gpu)> {
        let mut gpus: Vec<_> = self.gpus.iter().collect();
        gpus.sort_unstable_by_key(|(id, gpu)| (rank(gpu), gpu.description.pci.is_none(), gpu.description.pci, *id));
        gpus
    }

    /// A backend that lists a GPU which has no index, as nothing tells where it is. The GPUs after it then have lower
    /// indexes than `nvidia-smi` gives them.
    pub fn backend_with_an_uncounted_gpu(&self) -> Option<&Source> {
        let has_more_than_are_counted = |source: &&Source| {
            let is_of_its_make = |gpu: &&Gpu| source.vendor().is_none_or(|vendor| vendor == gpu.description.vendor);
            source.listings.len() > self.gpus.values().filter(|gpu| !gpu.is_gone).filter(is_of_its_make).count()
        };
        self.sources.iter().filter(|source| source.undescribed_keys().next().is_some()).find(has_more_than_are_counted)
    }

    /// By id, the N of `HOST-gpuN` that each GPU has on a host with no state, which finds its tokens by those names.
    ///
    /// It counts the GPUs that the settings would lend, by address. One that fails or hangs is counted too, so that
    /// its neighbour doesn't take its token.
    pub fn device_numbers(&self) -> HashMap<&str, usize> {
        let mut counted: Vec<_> = self.gpus.iter().filter(|(_, gpu)| is_counted(gpu)).collect();
        counted.sort_unstable_by_key(|(id, gpu)| (gpu.description.pci.is_none(), gpu.description.pci, *id));

        let mut numbers = HashMap::new();
        for (position, (id, gpu)) in counted.iter().enumerate() {
            let mut number = position;
            if let Some(of_its_backend) = self.count_ahead_with_undescribed(id, gpu) {
                let is_other_make = |(_, other): &&(&String, &Gpu)| other.description.vendor != gpu.description.vendor;
                number = number.max(of_its_backend + counted[..position].iter().filter(is_other_make).count());
            }
            numbers.insert(id.as_str(), number);
        }
        numbers
    }

    /// How many counted GPUs its backend lists ahead of it. `None` unless the backend has some that it can't describe.
    /// Those have no address, but the built-in backends' keys are in the order of the addresses.
    fn count_ahead_with_undescribed(&self, id: &str, gpu: &Gpu) -> Option<usize> {
        let source = &self.sources[gpu.backend?];
        source.undescribed_keys().next().filter(|_| self.wants_unidentified_gpus)?;
        let (own_key, _) = source.listings.iter().find(|(_, listing)| listing.id.as_deref() == Some(id))?;
        // By length first, as NVML's keys are numbers.
        let ahead = source.listings.iter().filter(|(key, _)| (key.len(), *key) < (own_key.len(), own_key));
        Some(ahead.filter(|(_, listing)| self.gpu_of(listing).is_none_or(is_counted)).count())
    }
}

fn is_counted(gpu: &Gpu) -> bool {
    if !gpu.is_wanted() || rank(gpu) > Rank::Integrated {
        return false;
    }
    // In a container, sysfs also shows the NVIDIA GPUs that weren't given to it.
    let is_only_on_the_bus = gpu.description.vendor == "nvidia" && !gpu.is_described;
    gpu.released || gpu.backend.is_some() && !is_only_on_the_bus
}
