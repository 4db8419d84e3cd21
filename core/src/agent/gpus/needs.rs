//! Which backends should run, and which GPUs each should ask about.

use std::collections::BTreeSet;

use telemetry_types::Backend;

use super::source::Listing;
use super::{Gpu, Inventory, PassedOver, Source};

/// What a backend should ask about one GPU.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Interest {
    pub describe: bool,
    pub read: bool,
}

impl Interest {
    pub const DESCRIBE_ONLY: Self = Self { describe: true, read: false };
}

impl Inventory {
    /// For each of the backend's GPUs, in the order of their keys.
    pub fn interests(&self, backend: usize) -> impl Iterator<Item = Interest> {
        self.sources[backend].listings.values().map(move |listing| self.interest(backend, listing))
    }

    fn interest(&self, backend: usize, listing: &Listing) -> Interest {
        let Some(gpu) = self.gpu_of(listing) else { return Interest::DESCRIBE_ONLY };
        if gpu.unwanted == Some(PassedOver::MaybeExcluded) && !gpu.released && !self.reads_unwanted_gpus {
            // A later description may tell.
            return Interest::DESCRIBE_ONLY;
        }
        // The backends ahead of the one that reads a GPU keep trying, so that the GPU can return to them.
        let is_candidate = gpu.problem.is_some() || gpu.backend.is_none_or(|reader| backend <= reader);
        let is_wanted = gpu.is_wanted() || self.reads_unwanted_gpus;
        if !is_candidate || !is_wanted || gpu.is_let_go() {
            return Interest::default();
        }
        // Describing a GPU would wake it.
        Interest { describe: !gpu.asleep, read: listing.is_readable() }
    }

    /// The keys of the GPUs that are released or rest.
    pub fn keys_to_close(&self, backend: usize) -> BTreeSet<String> {
        let is_let_go = |listing| self.gpu_of(listing).is_some_and(Gpu::is_let_go);
        let listings = self.sources[backend].listings.iter();
        listings.filter(|(_, listing)| is_let_go(listing)).map(|(key, _)| key.clone()).collect()
    }

    /// Why `backend` shouldn't run, if it shouldn't.
    pub(super) fn why_dormant(&self, backend: usize) -> Option<&'static str> {
        let source = &self.sources[backend];
        if self.released.all || self.are_all_released(source) {
            return Some("its GPUs are released");
        }
        match Backend::named(&source.name)? {
            Backend::NvidiaSmi if self.nvml_suffices(backend) => Some("it starts only where NVML can't read a GPU"),
            Backend::RocmSmi if self.sysfs_rules_out_amd() => Some("sysfs shows no AMD GPU"),
            _ => None,
        }
    }

    /// Loading a vendor's library may wake its GPUs, so the backend doesn't even list while they rest.
    pub(super) fn may_rest(&self, backend: usize) -> bool {
        let source = &self.sources[backend];
        // Listing sysfs wakes nothing, and shows a GPU that is plugged in meanwhile.
        if source.name == Backend::Sysfs.name() {
            return false;
        }
        let listed = source.listings.values().filter_map(|listing| self.gpu_of(listing));
        let of_vendor = self.gpus.values().filter(|gpu| source.vendor() == Some(&gpu.description.vendor));
        let its_gpus: Vec<_> = listed.chain(of_vendor).collect();
        let needs_it = |gpu: &Gpu| gpu.is_wanted() && gpu.backend.is_some() && !gpu.is_let_go();
        its_gpus.iter().any(|gpu| gpu.resting) && !its_gpus.into_iter().any(needs_it)
    }

    /// Whether the backend's vendor has GPUs that would be lent, and every one is released.
    fn are_all_released(&self, source: &Source) -> bool {
        let of_vendor = self.gpus.values().filter(|gpu| source.vendor() == Some(&gpu.description.vendor));
        let mut lendable = of_vendor.filter(|gpu| gpu.is_wanted() && (gpu.known || gpu.present)).peekable();
        lendable.peek().is_some() && lendable.all(|gpu| gpu.released)
    }

    /// Whether NVML comes before the `fallback` backend, and has failed on no GPU that matters.
    fn nvml_suffices(&self, fallback: usize) -> bool {
        let Some(nvml) = find(&self.sources[..fallback], Backend::Nvml) else { return false };
        if matches!(nvml.listed, Some(Err(_))) {
            return false;
        }
        let matters = |listing: &&Listing| self.gpu_of(listing).is_none_or(|gpu| gpu.is_wanted() && !gpu.released);
        nvml.listings.values().filter(matters).all(|listing| listing.problem().is_none())
    }

    fn sysfs_rules_out_amd(&self) -> bool {
        let Some(sysfs) = find(&self.sources, Backend::Sysfs) else { return false };
        sysfs.listings.values().all(|listing| listing.description.as_ref().is_some_and(|gpu| gpu.vendor != "amd"))
    }
}

fn find(sources: &[Source], backend: Backend) -> Option<&Source> {
    sources.iter().find(|source| source.name == backend.name())
}
