//! Reads and writes the record. It is apart from the thread that saves tokens, so that it can hold none up.

use std::sync::mpsc::{Sender, channel};

use crate::daemon::inbox::Inbox;
use crate::state_folder::Folder;
use crate::state_folder::history::{Writer, count_offered};
use meris_core::agent::command::HistoryCommand;
use meris_core::agent::event::{Event, HistoryEvent};

/// The queue stays short, as the agent waits for each save before it asks for the next.
pub struct HistoryThread(Sender<HistoryCommand>);

impl HistoryThread {
    pub fn start(folder: Folder, inbox: Inbox) -> anyhow::Result<Self> {
        let (commands, queue) = channel();
        super::spawn("history", move || {
            let mut writer = Writer::new(folder.clone());
            for command in queue {
                let event = match command {
                    HistoryCommand::Open(now) => {
                        writer = Writer::new(folder.clone());
                        HistoryEvent::Opened { offered_earlier: count_offered(&folder, now) }
                    }
                    HistoryCommand::Save(save) => {
                        HistoryEvent::Saved(writer.save(&save).map_err(|error| error.to_string()))
                    }
                };
                inbox.send_from_thread(Event::History(event));
            }
        })?;
        Ok(Self(commands))
    }

    pub fn request(&self, command: HistoryCommand) {
        let _ = self.0.send(command);
    }
}
