//! Finds the graphics devices in a sysfs tree, and tells what kind each is.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::path::{Path, PathBuf};

use super::attribute::{entries, file_name, text};
use super::names::{self, PciId};
use crate::{Form, PciAddress, ProbeError};

const DISPLAY_CLASS: &str = "0x03";
/// GPUs without a display engine, such as AMD's Instinct MI300.
const ACCELERATOR_CLASS: &str = "0x12";
/// Display drivers of devices that have no PCI id to go by.
const CONSOLE_DRIVERS: &[&str] = &[
    "simple-framebuffer",
    "simpledrm",
    "efi-framebuffer",
    "vesa-framebuffer",
    "virtio_gpu",
    "virtio-mmio",
    "hyperv_drm",
    "vkms",
    "faux_driver",
    "evdi",
    "udl",
];
/// The one management chip from a maker of real GPUs.
const ATI_ES1000: PciId = PciId { vendor: 0x1002, device: 0x515e };
/// Where Intel puts a processor's graphics, in every generation.
const INTEL_INTEGRATED: PciAddress = PciAddress { domain: 0, bus: 0, device: 2, function: 0 };

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Device {
    pub path: PathBuf,
    pub pci: Option<PciAddress>,
    pub id: Option<PciId>,
    pub driver: Option<String>,
}

/// Every graphics device, by its PCI address or else the name of its DRM node.
pub fn scan(root: &Path) -> Result<BTreeMap<String, Device>, ProbeError> {
    if let Err(error) = root.read_dir() {
        let root = root.display();
        return Err(ProbeError::absent(format!(
            "cannot list {root}: {error}; mount sysfs, or set telemetry.sysfs_root"
        )));
    }
    let mut devices = BTreeMap::new();
    for node in entries(root.join("class/drm")) {
        let Some(device) = behind_drm_node(&node) else { continue };
        let key = device.pci.map_or_else(|| file_name(&node).to_owned(), String::from);
        devices.entry(key).or_insert(device);
    }
    // A GPU has no DRM node without a driver, under vfio-pci, or on a server that doesn't load nvidia-drm.
    for path in entries(root.join("bus/pci/devices")) {
        if let Entry::Vacant(unseen) = devices.entry(file_name(&path).to_owned()) {
            let Some(device) = gpu_on_pci_bus(path) else { continue };
            unseen.insert(device);
        }
    }
    Ok(devices)
}

fn behind_drm_node(node: &Path) -> Option<Device> {
    if !is_numbered(file_name(node), "card") {
        return None;
    }
    let device = Device::at(node.join("device"))?;
    // An amdgpu_xcp partition has a node of its own, no address, and no driver but amdgpu's.
    let is_partition = device.pci.is_none() && device.driver.as_ref().is_none_or(|name| name.starts_with("amdgpu"));
    if is_partition { None } else { Some(device) }
}

fn gpu_on_pci_bus(path: PathBuf) -> Option<Device> {
    let class = text(path.join("class"))?;
    if class.starts_with(DISPLAY_CLASS) {
        return Device::at(path);
    }
    if class.starts_with(ACCELERATOR_CLASS) {
        return Device::at(path).filter(|device| !device.is_neural_processor());
    }
    None
}

/// `card1` is, and its connector `card1-DP-1` is not.
fn is_numbered(name: &str, prefix: &str) -> bool {
    name.strip_prefix(prefix).is_some_and(|number| number.parse::<u32>().is_ok())
}

impl Device {
    fn at(path: PathBuf) -> Option<Self> {
        let uevent = text(path.join("uevent"))?;
        let value = |name: &str| uevent.lines().find_map(|line| line.strip_prefix(name));
        Some(Self {
            pci: value("PCI_SLOT_NAME=").and_then(|address| address.parse().ok()),
            id: value("PCI_ID=").and_then(PciId::parse),
            driver: value("DRIVER=").map(str::to_owned),
            path,
        })
    }

    pub fn is_amdgpu(&self) -> bool {
        self.driver.as_deref() == Some("amdgpu")
    }

    pub fn vendor(&self) -> String {
        self.id.map_or_else(|| "unknown".to_owned(), |id| names::maker(id).to_lowercase())
    }

    pub fn hwmon(&self) -> Option<PathBuf> {
        entries(self.path.join("hwmon")).into_iter().next()
    }

    /// Only an APU has a northbridge voltage. A missing memory vendor proves nothing: many discrete GPUs lack it.
    pub fn is_amd_apu(&self) -> bool {
        let Some(hwmon) = self.hwmon() else { return false };
        text(hwmon.join("in1_label")).as_deref() == Some("vddnb")
    }

    /// The NPU in an Intel processor has the accelerators' class, and is no GPU.
    fn is_neural_processor(&self) -> bool {
        self.vendor() == "intel" && self.pci.is_some_and(|address| address.bus == 0)
    }

    pub fn form(&self) -> Form {
        let is_console = self.driver.as_deref().is_some_and(|driver| CONSOLE_DRIVERS.contains(&driver));
        if is_console || self.id.is_some_and(|id| id == ATI_ES1000 || names::makes_only_displays(id)) {
            return Form::Display;
        }
        let is_intel_processor = self.vendor() == "intel" && self.pci == Some(INTEL_INTEGRATED);
        if self.is_amd_apu() || is_intel_processor || self.pci.is_none() { Form::Integrated } else { Form::Discrete }
    }

    pub fn device_files(&self) -> Vec<PathBuf> {
        let nodes = entries(self.path.join("drm"));
        let names = nodes.iter().map(|node| file_name(node));
        names
            .filter(|name| is_numbered(name, "card") || is_numbered(name, "renderD"))
            .map(|name| Path::new("/dev/dri").join(name))
            .collect()
    }

    /// Why sysfs has no readings for a GPU of any driver but amdgpu.
    pub fn why_unreadable(&self) -> String {
        if self.form() == Form::Display {
            return "it drives a console and computes nothing".to_owned();
        }
        match self.driver.as_deref() {
            None => "no driver is bound to it; install and load its vendor's driver".to_owned(),
            Some("nvidia") => {
                "NVIDIA's driver puts no readings in sysfs, so the nvml or nvidia-smi backend must work".to_owned()
            }
            Some(driver @ ("vfio-pci" | "pci-stub")) => {
                format!("{driver} holds it for a virtual machine; run the agent there, or rebind its vendor's driver")
            }
            Some(driver) => {
                let remedy = match driver {
                    "nouveau" => "install NVIDIA's driver",
                    "radeon" => "switch to amdgpu if it supports the GPU",
                    _ => "a plugin can supply them",
                };
                format!("the {driver} driver puts neither load nor memory size in sysfs; {remedy}")
            }
        }
    }
}
