//! A made-up host: a sysfs tree, stand-ins for vendors' software, and a clock.

use std::cell::Cell;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use super::MIB;
use crate::Settings;

thread_local!(static NOW: Cell<Duration> = const { Cell::new(Duration::ZERO) });

pub fn made_up_time() -> Duration {
    NOW.get()
}

pub fn pass(seconds: u64) {
    NOW.set(NOW.get() + Duration::from_secs(seconds));
}

pub fn stand_in(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stand_ins").join(name)
}

/// In place, as sysfs changes.
pub fn write(path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    fs::write(path, [content.as_ref(), b"\n"].concat()).unwrap();
}

pub fn link(from: PathBuf, to: impl AsRef<Path>) {
    fs::create_dir_all(from.parent().unwrap()).unwrap();
    symlink(to, from).unwrap();
}

pub struct Host {
    folder: TempDir,
    pub sys: PathBuf,
}

impl Host {
    pub fn new() -> Self {
        let folder = TempDir::new().unwrap();
        let sys = folder.path().join("sys");
        fs::create_dir(&sys).unwrap();
        Self { folder, sys }
    }

    /// Where the stand-in goes, whichever it is.
    pub fn vendor_file(&self) -> PathBuf {
        self.folder.path().join("vendor")
    }

    pub fn settings(&self) -> Settings {
        let file = || Some(self.vendor_file());
        Settings { sysfs_root: self.sys.clone(), nvml_library: file(), rocm_library: file(), nvidia_smi: file() }
    }

    pub fn compile(&self, source: &str, flags: &[&str]) {
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o"]).arg(self.vendor_file()).arg(stand_in(source)).args(flags);
        assert!(cc.status().unwrap().success());
    }

    pub fn script(&self, text: &str) {
        let draft = self.folder.path().join("draft");
        write(&draft, text);
        fs::rename(draft, self.vendor_file().with_extension("script")).unwrap();
    }

    pub fn log_file(&self) -> PathBuf {
        self.vendor_file().with_extension("log")
    }

    /// The stand-in's log since the last call.
    pub fn take_log(&self) -> Vec<String> {
        let log = fs::read_to_string(self.log_file()).unwrap_or_default();
        fs::write(self.log_file(), "").unwrap();
        log.lines().map(str::to_owned).collect()
    }

    /// A device without a DRM node. `driver` may be empty.
    pub fn pci_device(&self, address: &str, id: &str, driver: &str) -> Device {
        let device = Device { sys: self.sys.clone(), place: format!("devices/pci0000:00/{address}") };
        let bound = if driver.is_empty() { String::new() } else { format!("DRIVER={driver}\n") };
        device.set("uevent", format!("{bound}PCI_ID={id}\nPCI_SLOT_NAME={address}"));
        device.set("vendor", format!("0x{}", id[..4].to_lowercase()));
        device.set("class", "0x030000").set("power/runtime_status", "active");
        link(self.sys.join("bus/pci/devices").join(address), format!("../../../{}", device.place));
        if !driver.is_empty() {
            link(self.sys.join("bus/pci/drivers").join(driver).join(address), format!("../../../../{}", device.place));
        }
        device
    }

    pub fn platform_device(&self, name: &str, uevent: &str) -> Device {
        let device = Device { sys: self.sys.clone(), place: format!("devices/platform/{name}") };
        device.set("uevent", uevent);
        device
    }

    /// A healthy GPU, with a device id that no pci.ids names.
    pub fn amd(&self, number: u32, address: &str) -> Device {
        let gpu = self.pci_device(address, "1002:FFFE", "amdgpu");
        gpu.node(&format!("card{number}")).node(&format!("renderD{}", 128 + number));
        gpu.set("product_name", "Simulated Radeon").set("unique_id", format!("a1b2c3d4e5f6{number:02x}"));
        gpu.set("mem_info_vram_total", (24560 * MIB).to_string()).set("mem_info_vram_used", (1000 * MIB).to_string());
        gpu.set("gpu_busy_percent", "5").sensor("name", "amdgpu").sensor("in0_label", "vddgfx");
        gpu.sensor("temp1_label", "edge").sensor("temp1_input", "50000").sensor("power1_average", "68000000");
        gpu.sensor("temp2_label", "junction").sensor("temp2_input", "61000");
        gpu
    }

    /// As much of the compute driver's topology as ROCm-SMI needs: a processor, then a GPU on each bus.
    pub fn kfd(&self, buses: &[u32]) {
        for (number, bus) in (0..).zip([0].iter().chain(buses)) {
            let node = self.sys.join(format!("class/kfd/kfd/topology/nodes/{number}"));
            fs::create_dir_all(node.join("io_links")).unwrap();
            write(node.join("gpu_id"), (number * 1000).to_string());
            write(node.join("name"), "simulated");
            let shape = "array_count 4\nsimd_arrays_per_engine 1\ncu_per_simd_array 16\ndomain 0\nhive_id 0";
            let location = bus << 8;
            let minor = if number == 0 { 0 } else { 127 + number };
            write(node.join("properties"), format!("{shape}\nlocation_id {location}\ndrm_render_minor {minor}"));
        }
    }
}

pub struct Device {
    sys: PathBuf,
    place: String,
}

const HWMON: &str = "hwmon/hwmon7";

impl Device {
    pub fn file(&self, name: &str) -> PathBuf {
        self.sys.join(&self.place).join(name)
    }

    pub fn set(&self, name: &str, content: impl AsRef<[u8]>) -> &Self {
        write(self.file(name), content);
        self
    }

    pub fn sensor(&self, name: &str, content: &str) -> &Self {
        self.set(&format!("{HWMON}/{name}"), content)
    }

    pub fn without(&self, name: &str) -> &Self {
        fs::remove_file(self.file(name)).unwrap();
        self
    }

    pub fn without_sensor(&self, name: &str) -> &Self {
        self.without(&format!("{HWMON}/{name}"))
    }

    pub fn node(&self, name: &str) -> &Self {
        link(self.file(&format!("drm/{name}/device")), format!("../../../{}", self.name()));
        link(self.sys.join("class/drm").join(name), format!("../../{}/drm/{name}", self.place));
        self
    }

    fn name(&self) -> &str {
        self.place.rsplit('/').next().unwrap()
    }

    pub fn unplug(self) {
        fs::remove_dir_all(self.file("")).unwrap();
        for folder in ["class/drm", "bus/pci/devices", "bus/pci/drivers/amdgpu"] {
            for link in crate::sysfs::attribute::entries(self.sys.join(folder)) {
                if !link.exists() {
                    fs::remove_file(link).unwrap();
                }
            }
        }
    }
}
