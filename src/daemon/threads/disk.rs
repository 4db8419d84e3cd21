//! Saves the state.

use std::sync::mpsc::{Sender, channel};

use crate::daemon::inbox::Inbox;
use crate::state_folder::{CommandLock, StateWriter};
use meris_core::agent::event::Event;
use meris_core::state::State;

/// The queue stays short, as the agent waits for each save before it asks for the next.
pub struct Disk(Sender<(Box<State>, bool)>);

impl Disk {
    /// A command's lock is kept here, so that it outlasts the last write.
    pub fn start(mut writer: StateWriter, lock: Option<CommandLock>, inbox: Inbox) -> anyhow::Result<Self> {
        let (saves, queue) = channel::<(Box<State>, bool)>();
        super::spawn("disk", move || {
            let _lock = lock;
            for (state, reserves_room) in queue {
                let saved = writer.save(&state, reserves_room);
                inbox.send_from_thread(Event::StateSaved(saved.map_err(|error| error.to_string())));
            }
        })?;
        Ok(Self(saves))
    }

    pub fn save(&self, state: Box<State>, reserves_room: bool) {
        let _ = self.0.send((state, reserves_room));
    }
}
