//! Names for PCI ids.

use std::fs::File;
use std::io::{BufRead, BufReader};

const PCI_IDS: &[&str] = &["/usr/share/hwdata/pci.ids", "/usr/share/misc/pci.ids", "/usr/share/pci.ids"];
const GPU_MAKERS: &[(u16, &str)] = &[(0x1002, "AMD"), (0x10de, "NVIDIA"), (0x8086, "Intel")];
/// Makers of management chips and of hypervisors' displays.
const DISPLAY_MAKERS: &[(u16, &str)] = &[
    (0x1013, "Cirrus"),
    (0x102b, "Matrox"),
    (0x1234, "QEMU"),
    (0x126f, "Silicon Motion"),
    (0x1414, "Microsoft"),
    (0x15ad, "VMware"),
    (0x18ca, "XGI"),
    (0x19e5, "Huawei"),
    (0x1a03, "ASPEED"),
    (0x1af4, "Virtio"),
    (0x1b36, "QEMU"),
    (0x1d0f, "Amazon"),
    (0x80ee, "VirtualBox"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct PciId {
    pub vendor: u16,
    pub device: u16,
}

impl PciId {
    /// Takes `1002:744C`.
    pub fn parse(text: &str) -> Option<Self> {
        let (vendor, device) = text.split_once(':')?;
        Some(Self { vendor: u16::from_str_radix(vendor, 16).ok()?, device: u16::from_str_radix(device, 16).ok()? })
    }
}

pub fn maker(id: PciId) -> &'static str {
    let known = GPU_MAKERS.iter().chain(DISPLAY_MAKERS).find(|(vendor, _)| *vendor == id.vendor);
    known.map_or("Unknown", |(_, name)| name)
}

pub fn makes_only_displays(id: PciId) -> bool {
    DISPLAY_MAKERS.iter().any(|(vendor, _)| *vendor == id.vendor)
}

/// Scans a file of over a megabyte, so keep the result.
pub fn model(id: PciId) -> String {
    let database = PCI_IDS.iter().find_map(|path| File::open(path).ok());
    let listed = database.and_then(|file| look_up(BufReader::new(file), id));
    format!("{} {}", maker(id), listed.unwrap_or_else(|| format!("GPU {:04x}:{:04x}", id.vendor, id.device)))
}

fn look_up(database: impl BufRead, id: PciId) -> Option<String> {
    // A vendor's line starts with its id, and its devices' lines follow, indented by a tab.
    let vendor = format!("{:04x} ", id.vendor);
    let device = format!("\t{:04x} ", id.device);
    let line = database
        .split(b'\n')
        .map_while(Result::ok)
        .skip_while(|line| !line.starts_with(vendor.as_bytes()))
        .skip(1)
        .take_while(|line| !line.first().is_some_and(u8::is_ascii_hexdigit))
        .find(|line| line.starts_with(device.as_bytes()))?;
    let entry = String::from_utf8_lossy(&line[device.len()..]);
    // An entry is a chip's code name, then the name on the box in brackets.
    let sold_as = entry.split_once('[').and_then(|(_, rest)| rest.rsplit_once(']'));
    Some(sold_as.map_or(&*entry, |(name, _)| name).trim().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATABASE: &[u8] = b"# caf\xe9\n1002  Maker\n\t0001  Chip [Board 1]\n# note\n\n\t\t0003 0003  Variant\n\
        \t0002  Bare chip\n10de  Other maker\n\t0003  Other chip\n";

    fn name(vendor: u16, device: u16) -> Option<String> {
        look_up(DATABASE, PciId { vendor, device })
    }

    #[test]
    fn the_name_on_the_box_is_preferred_to_the_chip_s() {
        assert_eq!(name(0x1002, 1).unwrap(), "Board 1");
        assert_eq!(name(0x1002, 2).unwrap(), "Bare chip");
    }

    #[test]
    fn neither_a_subsystem_nor_another_maker_s_device_matches() {
        assert_eq!((name(0x1002, 3), name(0x8086, 1)), (None, None));
        assert_eq!(name(0x10de, 3).unwrap(), "Other chip");
    }
}
