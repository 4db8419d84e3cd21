//! Writes to the state folder, one job after the other.

use std::fs::File;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use crate::daemon::inbox::Inbox;
use crate::state_folder::Folder;
use meris_core::agent::event::{Event, PairingEvent};
use meris_core::state::{Change, Pairing, State};

pub enum Job {
    Sync { in_memory: Box<State>, unsaved: Vec<Change> },
    LockForPairing,
    RecordPairing(Pairing),
    Unlock,
}

/// The queue stays short, as the agent waits for each sync and each step of a pairing before it asks for the next.
pub struct Disk(Sender<Job>);

impl Disk {
    pub fn start(folder: Folder, inbox: Inbox) -> anyhow::Result<Self> {
        let (jobs, queue) = channel();
        super::spawn("disk", move || {
            let mut pairing_lock = None;
            for job in queue {
                if let Some(event) = carry_out(job, &folder, &mut pairing_lock) {
                    inbox.send_from_thread(event);
                }
            }
        })?;
        Ok(Self(jobs))
    }

    pub fn request(&self, job: Job) {
        let _ = self.0.send(job);
    }
}

fn carry_out(job: Job, folder: &Folder, pairing_lock: &mut Option<File>) -> Option<Event> {
    let event = match job {
        Job::Sync { in_memory, unsaved } => {
            let merged = folder.sync(&in_memory, &unsaved);
            Event::StateSynced(merged.map(Box::new).map_err(|error| error.to_string()))
        }
        Job::LockForPairing => Event::Pairing(match folder.lock_for_pairing(Duration::ZERO) {
            Ok(lock) => {
                *pairing_lock = Some(lock);
                PairingEvent::Locked
            }
            Err(error) if error.is_busy() => PairingEvent::LockBusy,
            Err(error) => PairingEvent::LockFailed(error.to_string()),
        }),
        Job::RecordPairing(pairing) => {
            let recorded = folder.record_pairing(&pairing);
            Event::Pairing(PairingEvent::Recorded(recorded.map_err(|error| error.to_string())))
        }
        Job::Unlock => {
            *pairing_lock = None;
            return None;
        }
    };
    Some(event)
}
