//! Tells from a resource's name, and one of its ids, whether it stands for a GPU.

use telemetry_types::PciAddress;

/// Words that make a GPU of a resource, with the vendor that each gives away.
const GPU_WORDS: &[(&str, Option<&str>)] = &[
    ("cuda", Some("nvidia")),
    ("geforce", Some("nvidia")),
    ("tesla", Some("nvidia")),
    ("rocm", Some("amd")),
    ("kfd", Some("amd")),
    ("radeon", Some("amd")),
    ("instinct", Some("amd")),
    ("i915", Some("intel")),
    ("gpu", None),
];
/// The same, where they are a whole word of the name, as they are part of many others.
const WHOLE_GPU_WORDS: &[&str] = &["dri", "drm", "render", "renderd", "mig", "nvidia"];
/// The modes in which AMD's GPUs are partitioned.
const AMD_PARTITIONS: &[&str] = &["spx", "dpx", "tpx", "qpx", "cpx"];
/// NVIDIA's network operator uses the domain `nvidia.com` too.
const NETWORK_WORDS: &[&str] =
    &["hostdev", "sriov", "rdma", "roce", "mlnx", "ib", "infiniband", "nic", "net", "bf", "dpu", "sf", "vf"];

pub struct Resource {
    pub looks_like_a_gpu: bool,
    /// `None` if it may be any vendor's.
    pub vendor: Option<&'static str>,
}

impl Resource {
    /// `resource` is such as `nvidia.com/gpu`, or a DRA driver such as `gpu.nvidia.com`.
    pub fn of(resource: &str, id: &str) -> Self {
        let lower_case = resource.to_lowercase();
        let (domain, name) = lower_case.split_once('/').unwrap_or((&lower_case, ""));
        let has_word =
            |words: &[&str]| name.split(|c: char| !c.is_ascii_alphabetic()).any(|word| words.contains(&word));
        let gpu_word = GPU_WORDS.iter().find(|(word, _)| lower_case.contains(word));
        // An operator may rename NVIDIA's resource, but its ids keep their prefix.
        let has_nvidia_id = id.starts_with("GPU-") || id.starts_with("MIG-");

        let is_vendors_gpu = match domain {
            // KubeVirt names a resource after the model or the vGPU type, in capitals, such as `GRID_T4-1Q`.
            "nvidia.com" if resource != lower_case => true,
            // A network card's resource may have any name, and its id is then a PCI address.
            "nvidia.com" => !has_word(NETWORK_WORDS) && id.parse::<PciAddress>().is_err(),
            "amd.com" => has_word(AMD_PARTITIONS) || has_word(&["mi"]),
            _ => false,
        };
        let looks_like_a_gpu = is_vendors_gpu || has_nvidia_id || gpu_word.is_some() || has_word(WHOLE_GPU_WORDS);

        let in_domain =
            ["nvidia", "amd", "intel"].into_iter().find(|vendor| domain.split('.').any(|part| part == *vendor));
        let by_word = gpu_word.and_then(|(_, vendor)| *vendor);
        let by_id = has_nvidia_id.then_some("nvidia");
        Self { looks_like_a_gpu, vendor: in_domain.or(by_word).or(by_id) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MEDIATED: &str = "4b20d080-1b54-4048-85b3-a6a62d165c01";
    const PCI: &str = "0000:81:00.2";

    #[test]
    fn what_looks_like_a_gpu_is_one() {
        let cases = [
            ("nvidia.com/gpu", "0", Some("nvidia")),
            ("nvidia.com/a100", "3", Some("nvidia")),
            ("nvidia.com/GRID_T4-1Q", MEDIATED, Some("nvidia")),
            ("nvidia.com/NVIDIA_A10-12Q", PCI, Some("nvidia")),
            ("nvidia.com/GA102GL_A10", PCI, Some("nvidia")),
            ("example.com/renamed", "GPU-1", Some("nvidia")),
            ("tencent.com/vcuda-core", "17", Some("nvidia")),
            ("amd.com/cpx_nps4", "amdgpu_xcp_9", Some("amd")),
            ("amd.com/mi300x", PCI, Some("amd")),
            ("devic.es/rocm", "4f1c", Some("amd")),
            ("gpu.intel.com/xe", "card0-0", Some("intel")),
            ("volcano.sh/gpu-memory", "1-17", None),
            ("aliyun.com/gpu-mem", "17", None),
            ("devic.es/dri", "4f1c", None),
        ];
        for (name, id, vendor) in cases {
            let resource = Resource::of(name, id);
            assert_eq!((resource.looks_like_a_gpu, resource.vendor), (true, vendor), "{name}");
        }
    }

    #[test]
    fn other_devices_are_not_even_if_a_gpus_maker_sells_them() {
        let cases = [
            ("nvidia.com/hostdev", PCI),
            ("nvidia.com/rail0", PCI),
            ("nvidia.com/rdma_shared_a", "7"),
            ("compute-domain.nvidia.com", "channel-0"),
            ("amd.com/xilinx_u200", "0"),
            ("intel.com/sriov", PCI),
            ("devic.es/fuse", "4f1c"),
            ("example.com/tape-drive", "0"),
            ("devices.kubevirt.io/kvm", "kvm7"),
        ];
        for (name, id) in cases {
            assert!(!Resource::of(name, id).looks_like_a_gpu, "{name}");
        }
    }
}
