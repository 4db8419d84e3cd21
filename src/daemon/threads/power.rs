//! Reads the power supplies every 5 s.

use std::path::PathBuf;
use std::time::Duration;

use crate::daemon::inbox::Inbox;
use crate::os::power::read_power;
use meris_core::agent::event::Event;
use meris_core::power::Power;

const INTERVAL: Duration = Duration::from_secs(5);

pub fn start(sysfs_root: PathBuf, mut last: Power, inbox: Inbox) -> anyhow::Result<()> {
    super::spawn("power", move || {
        while !inbox.is_closed() {
            std::thread::sleep(INTERVAL);
            let power = read_power(&sysfs_root);
            if power != last {
                last = power;
                inbox.send_from_thread(Event::PowerRead(power));
            }
        }
    })
}
