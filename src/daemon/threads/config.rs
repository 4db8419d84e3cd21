//! Reads the configuration again on request, and when its file or the host's time zone changes.

use std::path::Path;
use std::sync::mpsc::{Receiver, RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;

use crate::config_loader::{self, Inputs};
use crate::daemon::inbox::Inbox;
use crate::observe::logs;
use crate::os::files::Stamp;
use crate::os::host;
use meris_core::agent::event::{ConfigRead, Event};
use meris_core::config::LogLevel;

/// A change counts once two looks in a row agree, so that a file which is being written isn't taken by halves.
/// Together they stay within the 5 s that `reload_on_change` promises.
const INTERVAL: Duration = Duration::from_secs(2);
const INTERVAL_WHILE_CHANGING: Duration = Duration::from_secs(1);

pub struct ConfigReader(SyncSender<()>);

impl ConfigReader {
    /// `file` is as it was just before the settings in force were read.
    pub fn start(inputs: Inputs, file: Stamp, inbox: Inbox) -> anyhow::Result<Self> {
        let (requests, requested) = sync_channel(1);
        super::spawn("config", move || watch(&inputs, file, &requested, &inbox))?;
        Ok(Self(requests))
    }

    /// Does nothing if a reload is queued already, as that one will read the same files.
    pub fn request(&self) {
        let _ = self.0.try_send(());
    }
}

fn watch(inputs: &Inputs, file: Stamp, requested: &Receiver<()>, inbox: &Inbox) {
    let zone_stamp = || Stamp::of(Path::new(host::ZONE_FILE));
    let mut file = FileStamps::at(file);
    let mut zone = FileStamps::at(zone_stamp());
    loop {
        let is_changing = file.is_changing() || zone.is_changing();
        match requested.recv_timeout(if is_changing { INTERVAL_WHILE_CHANGING } else { INTERVAL }) {
            Ok(()) => {
                file = FileStamps::at(inputs.file_stamp());
                inbox.send_from_thread(Event::ConfigRead(read(inputs)));
                continue;
            }
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return,
        }
        if file.has_settled_at(inputs.file_stamp()) {
            inbox.send_from_thread(Event::ConfigFileChanged(read(inputs)));
        }
        if zone.has_settled_at(zone_stamp())
            && let Some(zone) = host::zone(inputs.variable("TZ"))
        {
            inbox.send_from_thread(Event::HostZoneChanged(zone));
        }
    }
}

struct FileStamps {
    when_read: Stamp,
    at_last_look: Stamp,
}

impl FileStamps {
    fn at(stamp: Stamp) -> Self {
        Self { when_read: stamp, at_last_look: stamp }
    }

    fn is_changing(&self) -> bool {
        self.at_last_look != self.when_read
    }

    /// Whether the file has changed and is now at rest. The caller then reads it.
    fn has_settled_at(&mut self, stamp: Stamp) -> bool {
        let has_settled = self.is_changing() && stamp == self.at_last_look;
        self.at_last_look = stamp;
        if has_settled {
            self.when_read = stamp;
        }
        has_settled
    }
}

fn read(inputs: &Inputs) -> ConfigRead {
    let loaded = config_loader::load(inputs).map_err(|error| error.to_string())?;
    for warning in &loaded.warnings {
        logs::write(LogLevel::Warn, "setting", warning, &[]);
    }
    Ok(Box::new(loaded.config))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_is_read_once_and_only_when_it_is_at_rest() {
        let of_size = |size| Stamp::Present { device: 1, inode: 1, size, changed_seconds: 0, changed_nanoseconds: 0 };
        let mut file = FileStamps::at(of_size(9));
        let reads = [9, 0, 4, 12, 12, 12].map(|size| file.has_settled_at(of_size(size)));
        assert_eq!(reads, [false, false, false, false, true, false]);
    }
}
