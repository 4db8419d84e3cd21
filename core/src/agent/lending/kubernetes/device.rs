//! Which GPU a device id of the kubelet's stands for.

use std::collections::BTreeMap;

use serde::Deserialize;

use super::resource::Resource;
use crate::agent::gpus::Gpu;
use crate::config::Selector;

/// A device as the watcher lists it.
#[derive(Deserialize)]
struct Listed {
    resource: String,
    id: String,
    pod: String,
    #[serde(default)]
    and_more: bool,
}

#[derive(Deserialize)]
#[serde(from = "Listed")]
pub struct Device {
    pub id: String,
    /// As `namespace/name`.
    pub pod: String,
    resource_name: String,
    resource: Resource,
    /// How it would name its GPU. `None` if it has no id, or stands for more than were listed.
    name: Option<Selector>,
}

#[derive(Debug, PartialEq)]
pub enum Match {
    ThisGpu,
    /// It is a GPU, and its id doesn't say which.
    Perhaps,
    No,
}

impl From<Listed> for Device {
    fn from(listed: Listed) -> Self {
        let has_one_id = !listed.and_more && !listed.id.is_empty();
        let name = has_one_id.then(|| selector(&listed.resource, &listed.id));
        let resource = Resource::of(&listed.resource, &listed.id);
        Self { id: listed.id, pod: listed.pod, resource_name: listed.resource, resource, name }
    }
}

/// Volcano's and HAMi's `GPU-uuid-N` must name no GPU: they are mere tickets, and the scheduler picks the GPU.
fn selector(resource: &str, id: &str) -> Selector {
    if let Some(file) = device_file(resource, id) {
        return Selector::new(&file);
    }
    // Drivers before 470 call a slice `MIG-GPU-uuid/1/0`.
    let gpu_of_slice = id.strip_prefix("MIG-").and_then(|slice| slice.split_once('/'));
    Selector::new(gpu_of_slice.map_or(id, |(gpu, _instance)| gpu))
}

fn device_file(resource: &str, id: &str) -> Option<String> {
    // GKE's ids are `nvidia0`, and for a part of that GPU `nvidia0/vgpu2` or `nvidia0/gi1`.
    if let Some(rest) = id.strip_prefix("nvidia") {
        let minor: u32 = rest.split('/').next()?.parse().ok()?;
        return Some(format!("/dev/nvidia{minor}"));
    }
    // DRA's are `gpu-MINOR…` for NVIDIA, and `gpu-CARD-RENDER` for AMD.
    let mut numbers = id.strip_prefix("gpu-")?.split('-').map(str::parse::<u32>);
    match resource {
        "gpu.nvidia.com" => Some(format!("/dev/nvidia{}", numbers.next()?.ok()?)),
        "gpu.amd.com" => Some(format!("/dev/dri/renderD{}", numbers.nth(1)?.ok()?)),
        _ => None,
    }
}

impl Device {
    /// `gpus` are all of the node's, and `gpu_resources` is the setting.
    pub fn matches(&self, id: &str, gpu: &Gpu, gpus: &BTreeMap<String, Gpu>, gpu_resources: &[String]) -> Match {
        // An id that is the GPU's own settles it, whatever the resource is called.
        if self.names(id, gpu) {
            return Match::ThisGpu;
        }
        let is_in_settings = gpu_resources.iter().any(|name| name.eq_ignore_ascii_case(&self.resource_name));
        let is_a_gpu = self.resource.looks_like_a_gpu || is_in_settings;
        if !is_a_gpu || !self.fits_vendor_of(gpu) || gpus.iter().any(|(id, other)| self.names(id, other)) {
            return Match::No;
        }
        // If no GPU seems to have MIG on, the slice shows that we can't tell which has.
        let is_slice_of_another = self.is_mig_slice()
            && !may_have_mig_on(gpu)
            && gpus.values().any(|other| self.fits_vendor_of(other) && may_have_mig_on(other));
        if is_slice_of_another { Match::No } else { Match::Perhaps }
    }

    pub fn names(&self, id: &str, gpu: &Gpu) -> bool {
        self.name.as_ref().is_some_and(|name| gpu.is(id, name))
    }

    fn fits_vendor_of(&self, gpu: &Gpu) -> bool {
        self.resource.vendor.is_none_or(|vendor| vendor == gpu.description.vendor)
    }

    fn is_mig_slice(&self) -> bool {
        let is_the_only_id = self.name.is_some();
        self.resource_name.starts_with("nvidia.com/mig-") || (is_the_only_id && self.id.starts_with("MIG-"))
    }
}

/// The driver gives no load for a GPU with MIG on, and an unprivileged container may not read it at all.
fn may_have_mig_on(gpu: &Gpu) -> bool {
    gpu.load_unsupported || !gpu.present
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use telemetry_types::Description;

    use super::*;

    /// GPU-0 and GPU-1 are NVIDIA's, and GPU-2 is AMD's.
    fn node() -> BTreeMap<String, Gpu> {
        let mut gpus = BTreeMap::new();
        for (number, vendor) in ["nvidia", "nvidia", "amd"].into_iter().enumerate() {
            let description = Description::new("Simulated", vendor);
            let all_device_files = vec![format!("/dev/{vendor}{number}").into()];
            gpus.insert(
                format!("GPU-{number}"),
                Gpu { description, all_device_files, present: true, ..Gpu::default() },
            );
        }
        gpus
    }

    fn device(resource: &str, id: &str) -> Value {
        json!({"resource": resource, "id": id, "pod": "lab/train"})
    }

    fn withheld<'a>(device: Value, gpus: &'a BTreeMap<String, Gpu>, gpu_resources: &[String]) -> Vec<&'a str> {
        let device: Device = serde_json::from_value(device).unwrap();
        let withheld = gpus.iter().filter(|(id, gpu)| device.matches(id, gpu, gpus, gpu_resources) != Match::No);
        withheld.map(|(id, _)| id.as_str()).collect()
    }

    #[test]
    fn an_id_withholds_its_gpu_or_else_every_one_that_it_may_be() {
        let cases: [(&str, &str, &[&str]); 10] = [
            ("nvidia.com/gpu", "nvidia1", &["GPU-1"]),
            ("nvidia.com/gpu", "nvidia0/vgpu2", &["GPU-0"]),
            ("nvidia.com/gpu", "nvidia0/gi1", &["GPU-0"]),
            ("nvidia.com/gpu", "nvidia10", &["GPU-0", "GPU-1"]),
            ("nvidia.com/gpu", "MIG-GPU-1/3/0", &["GPU-1"]),
            ("volcano.sh/vgpu-number", "GPU-1-0", &["GPU-0", "GPU-1"]),
            ("volcano.sh/gpu-memory", "1-0", &["GPU-0", "GPU-1", "GPU-2"]),
            ("devic.es/rocm", "4f1c", &["GPU-2"]),
            ("example.com/accelerator", "7", &[]),
            ("example.com/accelerator", "", &[]),
        ];
        for (resource, id, expected) in cases {
            assert_eq!(withheld(device(resource, id), &node(), &[]), expected, "{resource} {id}");
        }
    }

    #[test]
    fn the_setting_names_more_resources() {
        let setting = ["Example.com/Accelerator".to_owned()];

        assert_eq!(withheld(device("example.com/accelerator", "7"), &node(), &setting).len(), 3);
    }

    #[test]
    fn an_id_that_stands_for_many_is_not_taken_for_its_own_gpu_alone() {
        let mut many = device("nvidia.com/gpu", "nvidia0/vgpu0");
        many["and_more"] = true.into();

        assert_eq!(withheld(many, &node(), &[]), ["GPU-0", "GPU-1"]);
    }

    #[test]
    fn a_mig_slice_spares_the_whole_gpus_once_another_is_seen_to_be_partitioned() {
        let slice = device("nvidia.com/mig-1g.10gb", "MIG-0a1b");
        let mut gpus = node();
        assert_eq!(withheld(slice.clone(), &gpus, &[]), ["GPU-0", "GPU-1"]);

        gpus.get_mut("GPU-1").unwrap().load_unsupported = true;

        assert_eq!(withheld(slice, &gpus, &[]), ["GPU-1"]);
    }
}
