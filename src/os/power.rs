//! Reads the machine's power supplies from the kernel's `class/power_supply`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::os::files::read_text_file;
use meris_core::power::{Power, Supply};

const MAX_ATTRIBUTE_BYTES: u64 = 4096;

pub fn read_power(sysfs_root: &Path) -> Power {
    let folders = entries(&sysfs_root.join("class/power_supply"));
    let supplies: Vec<_> = folders.iter().filter_map(|folder| read_supply(sysfs_root, folder)).collect();
    Power::of(&supplies)
}

/// `None` for a mouse's or a game pad's battery, and for an empty bay.
fn read_supply(sysfs_root: &Path, folder: &Path) -> Option<Supply> {
    let attribute = |name| read_attribute(&folder.join(name));
    let kind = attribute("type");
    if attribute("scope") == "Device" || kind == "Battery" && attribute("present") == "0" {
        return None;
    }
    let online = attribute("online").parse().ok().map(|mode: u8| mode != 0);
    Some(Supply {
        status: attribute("status"),
        percent: attribute("capacity").parse().ok(),
        level: attribute("capacity_level"),
        rate: attribute("power_now").parse().or_else(|_| attribute("current_now").parse()).ok(),
        is_source_port: kind.starts_with("USB") && online == Some(true) && only_gives_power(sysfs_root, folder),
        online,
        kind,
    })
}

/// Whether a USB supply's Type-C ports are all in the role of source, as far as anything is plugged into them.
fn only_gives_power(sysfs_root: &Path, supply: &Path) -> bool {
    let mut ports = entries(&supply.join("device/typec"));
    if ports.is_empty() {
        // The charger and the port's controller are different chips.
        ports = entries(&sysfs_root.join("class/typec"));
    }
    // An empty port shows a role too.
    if ports.iter().any(|port| has_partner(port)) {
        ports.retain(|port| has_partner(port));
    }
    let roles: Vec<_> = ports.iter().map(|port| read_attribute(&port.join("power_role"))).collect();
    let is_any = |role: &str| roles.iter().any(|roles| roles.contains(role));
    is_any("[source]") && !is_any("[sink]")
}

fn has_partner(port: &Path) -> bool {
    let name = port.file_name().unwrap_or_default().display();
    port.join(format!("{name}-partner")).exists()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

/// Empty where it can't be read.
fn read_attribute(path: &Path) -> String {
    read_text_file(path, MAX_ATTRIBUTE_BYTES).unwrap_or_default().trim().to_owned()
}

#[cfg(test)]
mod tests {
    use meris_core::power::PowerSource;

    use super::*;

    const UNPLUGGED: &str = "type=Mains, online=0";
    const PLUGGED_IN: &str = "type=Mains, online=1";
    const DISCHARGING: &str = "type=Battery, status=Discharging, capacity=60";

    /// Each supply is its files, as `path=content` joined by commas.
    fn power(supplies: &[&str]) -> Power {
        let root = tempfile::tempdir().unwrap();
        for (number, supply) in supplies.iter().enumerate() {
            for (name, value) in supply.split(", ").filter_map(|attribute| attribute.split_once('=')) {
                let file = root.path().join(format!("class/power_supply/supply{number}/{name}"));
                fs::create_dir_all(file.parent().unwrap()).unwrap();
                fs::write(file, format!("{value}\n")).unwrap();
            }
        }
        read_power(root.path())
    }

    #[track_caller]
    fn assert_each(source: PowerSource, machines: &[&[&str]]) {
        for supplies in machines {
            assert_eq!(power(supplies).source, source, "{supplies:?}");
        }
    }

    #[test]
    fn an_unplugged_laptop_is_on_battery() {
        assert_each(
            PowerSource::Battery,
            &[
                &[UNPLUGGED, "type=USB, online=0", DISCHARGING],
                &[UNPLUGGED, "type=Battery, status=Full"],
                &[UNPLUGGED, "type=Battery, status=Unknown, power_now=9000000"],
                &[UNPLUGGED, "type=Battery, status=Not charging", DISCHARGING],
                &[DISCHARGING],
            ],
        );
    }

    #[test]
    fn a_usb_c_port_that_gives_power_is_no_charger() {
        let source = "type=USB, online=1, device/typec/port0/power_role=[source] sink";
        let empty_port = "device/typec/port0/port0-partner/type=none, device/typec/port1/power_role=source [sink]";
        let beside_an_empty_port = format!("{source}, {empty_port}");
        assert_each(
            PowerSource::Battery,
            &[
                &[UNPLUGGED, "type=USB, online=1, status=Discharging", DISCHARGING],
                &[UNPLUGGED, source, DISCHARGING],
                &[UNPLUGGED, &beside_an_empty_port, DISCHARGING],
            ],
        );
        let beside_a_charger = format!("{beside_an_empty_port}, device/typec/port1/port1-partner/type=none");
        assert_each(PowerSource::Mains, &[&[UNPLUGGED, &beside_a_charger, DISCHARGING]]);
    }

    #[test]
    fn a_plugged_in_laptop_is_on_mains_while_its_battery_discharges_charges_or_rests() {
        assert_each(
            PowerSource::Mains,
            &[
                &[UNPLUGGED, "type=USB, online=1", DISCHARGING],
                &[UNPLUGGED, "type=Battery, status=Charging"],
                &[UNPLUGGED, "type=Battery, status=Not charging, capacity=80"],
                &[UNPLUGGED, "type=Battery, status=Full, current_now=0"],
                &["type=Battery, status=Full"],
            ],
        );
    }

    #[test]
    fn a_nearly_flat_battery_that_still_drains_counts_whatever_the_charger_says() {
        let flat = "type=Battery, status=Discharging, capacity=6";
        let critical = "type=Battery, status=Discharging, capacity_level=Critical";
        assert_each(PowerSource::FlatBattery, &[&[PLUGGED_IN, flat], &[PLUGGED_IN, critical]]);
        assert_each(
            PowerSource::Mains,
            &[
                &[PLUGGED_IN, "type=Battery, status=Charging, capacity=6"],
                &[PLUGGED_IN, flat, "type=Battery, status=Full, capacity=100"],
            ],
        );
    }

    #[test]
    fn a_ups_counts_only_in_a_power_cut_and_makes_no_laptop() {
        assert_each(
            PowerSource::Mains,
            &[&[UNPLUGGED, "type=UPS, status=Full"], &["type=USB, online=0", "type=Battery, status=Full"]],
        );
        let in_a_power_cut = power(&[PLUGGED_IN, "type=UPS, status=Discharging"]);
        assert_eq!(in_a_power_cut, Power { source: PowerSource::Battery, is_laptop: false });
        assert!(power(&[PLUGGED_IN, DISCHARGING]).is_laptop);
    }

    #[test]
    fn a_machine_without_a_battery_of_its_own_is_on_mains() {
        let mouse = "type=Battery, scope=Device, status=Discharging";
        for supplies in [&[][..], &[UNPLUGGED], &["type=USB, online=0", mouse], &[UNPLUGGED, "type=Battery, present=0"]]
        {
            assert_eq!(power(supplies), Power::default(), "{supplies:?}");
        }
    }
}
