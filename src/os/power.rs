//! Whether this machine runs on its own battery, by the kernel's `class/power_supply`.

use std::fs;
use std::path::Path;

use crate::os::files::read_text_file;

const MAX_ATTRIBUTE_BYTES: u64 = 4096;

pub fn is_on_battery(sysfs_root: &Path) -> bool {
    let mut has_battery = false;
    let mut may_be_discharging = false;
    let mut is_discharging = false;
    let mut has_charger = false;
    let mut is_plugged_in = false;

    let supplies = fs::read_dir(sysfs_root.join("class/power_supply")).into_iter().flatten().flatten();
    for supply in supplies.map(|entry| entry.path()) {
        let attribute = |name| read_attribute(&supply.join(name));
        // A mouse's or a game pad's.
        if attribute("scope") == "Device" {
            continue;
        }
        if !matches!(attribute("type").as_str(), "Battery" | "UPS") {
            let online = attribute("online");
            has_charger |= !online.is_empty();
            is_plugged_in |= !online.is_empty() && online != "0";
        } else if attribute("present") != "0" {
            let status = attribute("status");
            has_battery = true;
            is_discharging |= status == "Discharging";
            may_be_discharging |= status != "Charging";
        }
    }

    // A plugged-in battery may discharge, to hold a charge limit. An unplugged one may still say "Full" or "Unknown".
    if has_charger { has_battery && !is_plugged_in && may_be_discharging } else { is_discharging }
}

/// Empty where it can't be read.
fn read_attribute(path: &Path) -> String {
    read_text_file(path, MAX_ATTRIBUTE_BYTES).unwrap_or_default().trim().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each supply is its attributes, as `name=value` joined by spaces.
    fn on_battery(supplies: &[&str]) -> bool {
        let root = tempfile::tempdir().unwrap();
        for (number, supply) in supplies.iter().enumerate() {
            let folder = root.path().join(format!("class/power_supply/supply{number}"));
            fs::create_dir_all(&folder).unwrap();
            for (name, value) in supply.split(' ').filter_map(|attribute| attribute.split_once('=')) {
                fs::write(folder.join(name), format!("{value}\n")).unwrap();
            }
        }
        is_on_battery(root.path())
    }

    #[test]
    fn an_unplugged_laptop_is_on_battery() {
        assert!(on_battery(&["type=Mains online=0", "type=USB online=0", "type=Battery status=Discharging"]));
        assert!(on_battery(&["type=Mains online=0", "type=Battery status=Full"]));
        assert!(on_battery(&["type=Battery status=Discharging"]));
    }

    #[test]
    fn a_plugged_in_laptop_is_not_even_while_it_discharges() {
        assert!(!on_battery(&["type=Mains online=0", "type=USB online=1", "type=Battery status=Discharging"]));
        assert!(!on_battery(&["type=Mains online=0", "type=Battery status=Charging"]));
        assert!(!on_battery(&["type=Battery status=Full"]));
    }

    #[test]
    fn a_machine_without_a_battery_of_its_own_never_is() {
        assert!(!on_battery(&[]));
        assert!(!on_battery(&["type=Mains online=0"]));
        assert!(!on_battery(&["type=USB online=0", "type=Battery scope=Device status=Discharging"]));
        assert!(!on_battery(&["type=Mains online=0", "type=Battery present=0"]));
    }
}
