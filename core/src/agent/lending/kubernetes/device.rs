//! Which GPU a device id of the kubelet's stands for.

use std::path::Path;

use serde::Deserialize;
use telemetry_types::Description;

use crate::agent::gpus::Inventory;
use crate::agent::lending::rule::Subject;
use crate::config::Selector;

#[derive(Deserialize)]
pub struct Device {
    /// A resource such as `nvidia.com/gpu`, or a DRA driver such as `gpu.nvidia.com`.
    resource: String,
    pub id: String,
    pub pod: String,
}

#[derive(Debug, PartialEq)]
pub enum Match {
    ThisGpu,
    /// The id names no GPU that we know, as a MIG slice's doesn't.
    AnyGpuOfTheVendor,
    No,
}

impl Device {
    /// `None` for what is no GPU. The GPU makers also sell network cards and other accelerators.
    fn vendor(&self) -> Option<&'static str> {
        let resource = self.resource.to_lowercase();
        let (domain, name) = resource.split_once('/').unwrap_or((&resource, ""));
        let name_starts_with = |prefixes: &[&str]| prefixes.iter().any(|prefix| name.starts_with(prefix));
        // An operator may rename NVIDIA's resource, but its ids keep their prefix.
        let has_nvidia_id = self.id.starts_with("GPU-") || self.id.starts_with("MIG-");
        match domain {
            "gpu.nvidia.com" => Some("nvidia"),
            "gpu.amd.com" => Some("amd"),
            "gpu.intel.com" => Some("intel"),
            "nvidia.com" if name_starts_with(&["gpu", "mig-", "pgpu"]) => Some("nvidia"),
            "amd.com" if name_starts_with(&["gpu", "spx", "dpx", "tpx", "qpx", "cpx"]) => Some("amd"),
            _ if has_nvidia_id => Some("nvidia"),
            _ => None,
        }
    }

    pub fn matches(&self, gpu: Subject, inventory: &Inventory) -> Match {
        // An id that is the GPU's own settles it, whatever the resource is called.
        if self.names(gpu.id, &gpu.state.description) {
            return Match::ThisGpu;
        }
        if self.vendor() != Some(&gpu.state.description.vendor) {
            return Match::No;
        }
        let names_another_gpu = inventory.gpus.iter().any(|(id, other)| self.names(id, &other.description));
        if names_another_gpu { Match::No } else { Match::AnyGpuOfTheVendor }
    }

    fn names(&self, id: &str, gpu: &Description) -> bool {
        // A shared GPU's replicas are `GPU-uuid::N`.
        let whole_gpu = self.id.split("::").next().unwrap_or_default();
        if Selector::new(whole_gpu).matches(id, gpu.uuid.as_deref(), gpu.pci) {
            return true;
        }
        let Some(file) = self.device_file() else { return false };
        gpu.device_files.iter().any(|own| own == Path::new(&file))
    }

    /// DRA names a GPU by its device file: NVIDIA's as `gpu-MINOR…`, and AMD's as `gpu-CARD-RENDER`.
    fn device_file(&self) -> Option<String> {
        let mut numbers = self.id.strip_prefix("gpu-")?.split('-').map(str::parse::<u32>);
        match self.resource.as_str() {
            "gpu.nvidia.com" => Some(format!("/dev/nvidia{}", numbers.next()?.ok()?)),
            "gpu.amd.com" => Some(format!("/dev/dri/renderD{}", numbers.nth(1)?.ok()?)),
            _ => None,
        }
    }
}
