//! Who computes on each AMD GPU, from the files of KFD, amdgpu's compute driver. It doesn't show who draws.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::attribute::{entries, file_name, text};
use super::device::Device;
use crate::{GpuProcess, PciAddress, ProcessKind};

#[derive(Default)]
pub struct Kfd {
    /// Has a folder for each pid, and in it a file `vram_ID` for each of KFD's GPU ids.
    processes: PathBuf,
    /// By the backend's key. A partitioned GPU has an id for each partition.
    ids: BTreeMap<String, Vec<u32>>,
    /// The kernel hides the node of a GPU that the agent's cgroup may not open.
    has_hidden_node: bool,
}

impl Kfd {
    pub fn find(root: &Path, devices: &BTreeMap<String, Device>) -> Self {
        let folder = root.join("class/kfd/kfd");
        let mut kfd = Self { processes: folder.join("proc"), ..Self::default() };
        for node in entries(folder.join("topology/nodes")) {
            let Some(id) = text(node.join("gpu_id")).and_then(|id| id.parse().ok()) else {
                kfd.has_hidden_node = true;
                continue;
            };
            let is_processor = id == 0;
            if is_processor {
                continue;
            }
            let Some(mut address) = address_of(&node) else { continue };
            if !devices.contains_key(&address.to_string()) {
                // A partition's number stands in for the function.
                address.function = 0;
            }
            kfd.ids.entry(address.to_string()).or_default().push(id);
        }
        kfd
    }

    /// `None` if the driver has no list for this GPU. The error is the reason to show an operator.
    pub fn processes(&self, key: &str) -> Result<Option<Vec<GpuProcess>>, String> {
        let Some(ids) = self.ids.get(key) else {
            if self.has_hidden_node {
                return Err("KFD's topology is hidden; let the agent's container open the GPU's /dev/dri nodes".into());
            }
            return Ok(None);
        };
        let folders = match fs::read_dir(&self.processes) {
            Ok(folders) => folders,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            Err(error) => return Err(format!("cannot list {}: {error}", self.processes.display())),
        };
        let mut processes: Vec<_> = folders.flatten().filter_map(|folder| process(&folder.path(), ids)).collect();
        processes.sort_by_key(|process| process.pid);
        Ok(Some(processes))
    }
}

/// `None` for a process that holds nothing on this GPU, or has just ended.
fn process(folder: &Path, ids: &[u32]) -> Option<GpuProcess> {
    let pid = file_name(folder).parse().ok()?;
    let amounts = ids.iter().filter_map(|id| text(folder.join(format!("vram_{id}")))?.parse().ok());
    let bytes = amounts.fold(0, u64::saturating_add);
    if bytes == 0 {
        return None;
    }
    Some(GpuProcess::new(pid, Some(bytes)).of_kind(ProcessKind::Compute))
}

fn address_of(node: &Path) -> Option<PciAddress> {
    let properties = text(node.join("properties"))?;
    let property = |name: &str| properties.lines().find_map(|line| line.strip_prefix(name)?.parse::<u32>().ok());
    // Older kernels give no domain.
    Some(PciAddress::from_location(property("domain ").unwrap_or(0), property("location_id ")?))
}
