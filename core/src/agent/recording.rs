//! Gives the recorder each GPU's condition, and has the history's thread save the result.

use super::command::{Command, HistoryCommand};
use super::event::{HistoryEvent, Now};
use super::gpus::{Gpu, Inventory};
use super::outbox::{Outbox, Topic};
use super::sessions::GpuTimes;
use crate::config::Config;
use crate::history::{RecentSeconds, RecordedGpu, Recorder, Sample};
use crate::status::GpuState;

const DISK_HANGS: &str = "the history isn't being saved, as the state folder's disk doesn't answer; check its mount";

#[derive(Default)]
pub struct Recording {
    /// `None` until the GPUs have been read, and while `history.keep` is off.
    recorder: Option<Recorder>,
    /// No hours are shown until those of the earlier runs are among them.
    has_earlier_hours: bool,
}

impl Recording {
    pub fn observe(&mut self, now: Now, config: &Config, inventory: &Inventory, times: &GpuTimes, out: &mut Outbox) {
        let Some(keep) = config.history.keep.filter(|_| inventory.started) else {
            *self = Self::default();
            return out.warn(Topic::History, None);
        };
        let recorder = self.recorder.get_or_insert_with(|| {
            out.push(Command::History(HistoryCommand::Open(now.wall.as_millisecond())));
            Recorder::default()
        });
        recorder.observe(now, samples(now, inventory, times));
        if let Some(save) = recorder.save_if_due(now, keep) {
            out.push(Command::History(HistoryCommand::Save(Box::new(save))));
        }
        if recorder.is_stuck(now) {
            out.warn(Topic::History, Some(DISK_HANGS.into()));
        }
    }

    pub fn handle(&mut self, event: HistoryEvent, out: &mut Outbox) {
        let Some(recorder) = &mut self.recorder else { return };
        match event {
            HistoryEvent::Opened { offered_earlier } => {
                recorder.offered.merge(offered_earlier);
                self.has_earlier_hours = true;
            }
            HistoryEvent::Saved(result) => {
                recorder.saved(result.is_ok());
                out.warn(Topic::History, result.err());
            }
        }
    }

    /// The record ends now, with one last save.
    pub fn stop(&mut self, now: Now) {
        if let Some(recorder) = &mut self.recorder {
            recorder.stop(now);
        }
    }

    pub fn has_work_left(&self) -> bool {
        self.recorder.as_ref().is_some_and(Recorder::has_a_save_to_finish)
    }

    pub fn unsaved_lines(&mut self, now: Now) -> String {
        self.recorder.as_mut().map(|recorder| recorder.unsaved_lines(now)).unwrap_or_default()
    }

    /// Over all GPUs, and across restarts.
    pub fn recent_seconds(&self, state: GpuState, now: Now, config: &Config) -> Option<RecentSeconds> {
        let recorder = self.recorder.as_ref().filter(|_| self.has_earlier_hours)?;
        let midnight = now.wall.to_zoned_datetime(config.lend.zone().clone()).start_of_day().ok()?;
        Some(recorder.offered.recent(state, now.wall.as_millisecond(), midnight.timestamp().as_millisecond()))
    }
}

/// Of the GPUs that have metrics. So a server's display chip has no history, nor has a GPU that is excluded.
fn samples(now: Now, inventory: &Inventory, times: &GpuTimes) -> Vec<Sample> {
    let mut samples = Vec::new();
    for (index, (id, gpu)) in inventory.in_order().into_iter().enumerate() {
        let Some(time) = times.get(id).filter(|_| gpu.known && gpu.is_wanted() && !gpu.replaced) else { continue };
        let condition = &time.condition;
        let reading = gpu.history.reading(now.uptime);
        samples.push(Sample {
            gpu: recorded_gpu(index, id, gpu),
            state: condition.state,
            reason: condition.reason,
            detail: Some(condition.detail.clone()).filter(|detail| !detail.is_empty()),
            who: condition.who.clone(),
            arrivals: time.arrivals,
            utilization_percent: gpu.history.compute_percent(now.uptime),
            memory_bytes: reading.and_then(|reading| reading.memory_used_bytes),
            watts: reading.and_then(|reading| reading.power_watts),
        });
    }
    samples
}

fn recorded_gpu(index: usize, id: &str, gpu: &Gpu) -> RecordedGpu {
    let description = &gpu.description;
    RecordedGpu {
        id: id.to_owned(),
        index,
        name: description.name.clone(),
        uuid: description.uuid.clone(),
        pci: description.pci,
        device_files: gpu.all_device_files.clone(),
    }
}
