//! Reads the configuration again on request.

use std::sync::mpsc::{SyncSender, sync_channel};

use crate::config_loader::{self, Inputs};
use crate::daemon::inbox::Inbox;
use crate::observe::logs;
use meris_core::agent::event::Event;
use meris_core::config::LogLevel;

pub struct ConfigReader(SyncSender<()>);

impl ConfigReader {
    pub fn start(inputs: Inputs, inbox: Inbox) -> anyhow::Result<Self> {
        let (requests, requested) = sync_channel(1);
        super::spawn("config", move || {
            for () in requested {
                inbox.send_from_thread(read(&inputs));
            }
        })?;
        Ok(Self(requests))
    }

    /// Does nothing if a reload is queued already, as that one will read the same files.
    pub fn request(&self) {
        let _ = self.0.try_send(());
    }
}

fn read(inputs: &Inputs) -> Event {
    let loaded = match config_loader::load(inputs) {
        Ok(loaded) => loaded,
        Err(error) => return Event::ConfigRead(Err(error.to_string())),
    };
    for warning in &loaded.warnings {
        logs::write(LogLevel::Warn, "setting", warning, &[]);
    }
    Event::ConfigRead(Ok(Box::new(loaded.config)))
}
