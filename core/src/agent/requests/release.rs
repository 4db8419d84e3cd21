//! `release` and `resume`.

use super::{Answer, Effect, Halt, Refusal, Stage, Turn};
use crate::agent::Role;
use crate::state::{Change, Owner};

pub struct Resumed {
    changed: bool,
    gpu: Option<String>,
}

impl Turn<'_, '_> {
    pub(super) fn release(&mut self, gpu: Option<&str>) -> Result<Stage, Halt> {
        let gpu = self.optional_gpu_id(gpu)?;
        let listed = gpu.as_ref().and_then(|id| self.agent.inventory.gpus.get(id));
        let device_files = listed.map(|gpu| gpu.description.device_files.clone()).unwrap_or_default();
        let changed = self.change(Change::Released(gpu.clone()));
        let answer = Answer::Released { changed, gpu: gpu.clone(), device_files, backends: Vec::new() };
        // A command's own backends end with it.
        let effect = if self.agent.role == Role::Run { Effect::Released(gpu) } else { Effect::Saved };
        Ok(self.finish(Ok(answer), effect))
    }

    /// What still has the GPU with this id, or any GPU.
    pub(super) fn release_obstacle(&self, id: Option<&str>) -> Option<String> {
        let is_meant = |other: &String| id.is_none_or(|id| id == other);
        if let Some(session) = self.agent.sessions.reports().find(|session| session.offered_gpus.iter().any(is_meant)) {
            return Some(format!("the release is stored, but the session {} is still open", session.name));
        }
        let processes = self.agent.prober.processes();
        let process = processes.iter().find(|process| process.dying || id.is_none())?;
        let backend = &self.agent.inventory.sources[process.backend].name;
        let why = if process.dying { "is stuck in the driver and can't be killed" } else { "still runs" };
        Some(format!("the release is stored, but process {} ({backend}) {why}", process.pid))
    }

    pub(super) fn running_backends(&self) -> Vec<(u32, String)> {
        if self.agent.role != Role::Run {
            return Vec::new();
        }
        let sources = &self.agent.inventory.sources;
        let processes = self.agent.prober.processes();
        processes.iter().map(|process| (process.pid, sources[process.backend].name.clone())).collect()
    }

    pub(super) fn resume(&mut self, gpu: Option<&str>, adopt: bool) -> Result<Stage, Halt> {
        let gpu = self.optional_gpu_id(gpu)?;
        let changed = self.change(Change::Resumed(gpu.clone()));
        // Never without being asked, or a drain of a cloned rig would evict the original in passing.
        if adopt {
            return Ok(Stage::Adopting(Resumed { changed, gpu }));
        }
        Ok(self.finish(Ok(Answer::Resumed { changed, gpu, adopted: None }), Effect::Saved))
    }

    pub(super) fn adopt(&mut self, resumed: &Resumed) -> Result<Stage, Halt> {
        if self.agent.is_stopping {
            return Err(Refusal::Failed("the GPUs are resumed, but nothing was adopted; run this again".into()).into());
        }
        let server = self.agent.config.server.to_string();
        let mut adopted = None;
        if let Some(device) = self.state().device(&server, &Owner::Host) {
            self.await_every_gpu()?;
            if device.is_foreign(&self.agent.inventory.hardware_uuids()) {
                adopted = Some(device.name.clone());
                self.change(Change::Adopted { server });
            }
        }
        let changed = resumed.changed || adopted.is_some();
        Ok(self.finish(Ok(Answer::Resumed { changed, gpu: resumed.gpu.clone(), adopted }), Effect::Saved))
    }
}
