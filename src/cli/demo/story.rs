//! What the service, and then the owner, might do to the demo's first GPU. It takes about 17 s.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Map, json};
use tokio::time::sleep;

use super::Events;
use crate::daemon::Inbox;
use crate::os::clock::wall_time;
use crate::sandbox::{Happening, Push, Sandbox};
use crate::state_folder::{Folder, pauses};
use meris_core::state::Pause;
use meris_core::status::GpuState;

const FIRST_SESSION: &str = "demo-gpu0";
const SCENE: Duration = Duration::from_secs(2);
const PAUSE: Duration = Duration::from_secs(6);
const POLL: Duration = Duration::from_millis(100);
const ARRIVALS_POLL: Duration = Duration::from_millis(250);

pub(super) struct Story {
    pub sandbox: Sandbox,
    pub agent: Inbox,
    pub folder: Folder,
    pub events: Events,
}

impl Story {
    pub async fn play(&self) -> anyhow::Result<()> {
        let half = Map::from_iter([("allocation".to_owned(), json!(50))]);
        for push in [Push::Config(half), Push::Job, Push::Close(1012)] {
            sleep(SCENE).await;
            self.until_connected(true).await;
            self.sandbox.borrow_mut().push(FIRST_SESSION, push);
        }
        sleep(SCENE).await;
        self.until_connected(true).await;
        sleep(SCENE).await;

        let gpu = self.first_gpu().await;
        self.pause(gpu)?;
        self.tell(format!("was paused by its owner for {} s, as with `meris-agent pause`", PAUSE.as_secs()));
        self.until_connected(false).await;
        self.until_connected(true).await;
        self.tell("is back, as its pause has ended".into());
        Ok(())
    }

    /// Says who it is whenever a GPU turns busy. The server isn't told that. Never ends.
    pub async fn tell_of_arrivals(&self) {
        let mut busy_before = HashSet::new();
        loop {
            sleep(ARRIVALS_POLL).await;
            let Some(status) = self.agent.view().await else { continue };
            let busy: Vec<_> = status.gpus.iter().filter(|gpu| gpu.state == GpuState::Busy).collect();
            for gpu in busy.iter().filter(|gpu| !busy_before.contains(&gpu.id)) {
                let (Some(device), Some(who), Some(why)) = (&gpu.session, &gpu.busy_who, &gpu.busy_reason) else {
                    continue;
                };
                let what = format!("was taken back by {who}: {why}");
                self.events.tell(Happening { device: device.clone(), what, is_status: false });
            }
            busy_before = busy.iter().map(|gpu| gpu.id.clone()).collect();
        }
    }

    async fn until_connected(&self, wanted: bool) {
        let is_connected = || {
            let sandbox = self.sandbox.borrow();
            sandbox.devices().iter().any(|device| device.name == FIRST_SESSION && device.connected)
        };
        while is_connected() != wanted {
            sleep(POLL).await;
        }
    }

    /// The id of the first session's GPU.
    async fn first_gpu(&self) -> String {
        loop {
            if let Some(report) = self.agent.view().await {
                let is_first = |gpu: &&_| report.session_of(gpu).is_some_and(|session| session.name == FIRST_SESSION);
                if let Some(gpu) = report.gpus.iter().find(is_first) {
                    return gpu.id.clone();
                }
            }
            sleep(POLL).await;
        }
    }

    /// The agent finds it in its state folder. That folder ends with the demo, so nothing is synced.
    fn pause(&self, gpu: String) -> anyhow::Result<()> {
        let mut pause = Pause::starting(wall_time());
        pause.gpus = Some(vec![gpu]);
        pause.reason = Some("gaming".into());
        pause.until = Some(pause.since.checked_add(PAUSE)?);
        pauses::add(&self.folder, &pause)?;
        Ok(())
    }

    fn tell(&self, what: String) {
        self.events.tell(Happening { device: FIRST_SESSION.into(), what, is_status: false });
    }
}
