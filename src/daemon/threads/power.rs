//! Reads the power supplies every 5 s.

use std::path::PathBuf;
use std::time::Duration;

use crate::daemon::inbox::Inbox;
use crate::os::power::is_on_battery;
use meris_core::agent::event::Event;

const INTERVAL: Duration = Duration::from_secs(5);

pub fn start(sysfs_root: PathBuf, mut was_on_battery: bool, inbox: Inbox) -> anyhow::Result<()> {
    super::spawn("power", move || {
        while !inbox.is_closed() {
            std::thread::sleep(INTERVAL);
            let on_battery = is_on_battery(&sysfs_root);
            if on_battery != was_on_battery {
                was_on_battery = on_battery;
                inbox.send_from_thread(Event::PowerRead { on_battery });
            }
        }
    })
}
