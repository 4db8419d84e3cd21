//! What an operator may not expect of a busy GPU, and the key that changes it. None of it is a fault.

use super::{GpuReport, GpuState, Status};

impl Status {
    pub fn hints(&self) -> Vec<String> {
        let hints = [self.busy_is_ignored(), self.idle_gpus_are_held_back(), self.a_program_can_be_ignored()];
        hints.into_iter().flatten().collect()
    }

    /// Those that are in use themselves, and still in their sessions.
    fn gpus_in_use(&self) -> impl Iterator<Item = &GpuReport> {
        self.gpus.iter().filter(|gpu| gpu.state == GpuState::Busy && gpu.busy == Some(true))
    }

    fn busy_is_ignored(&self) -> Option<String> {
        let is_used_anyway = |gpu: &&GpuReport| self.session_of(gpu).is_some_and(|it| it.auto_yield == Some(false));
        let gpu = self.gpus_in_use().find(is_used_anyway).filter(|_| !self.dry_run)?;
        Some(format!(
            "GPU {} is busy, and the server uses it all the same, as autoYield is off; busy.withhold = true takes a \
             busy GPU away from the server",
            gpu.index
        ))
    }

    fn idle_gpus_are_held_back(&self) -> Option<String> {
        let busy = self.gpus_in_use().next()?;
        let session = self.session_of(busy).filter(|session| self.dry_run || session.auto_yield != Some(false))?;
        let is_held_back = |gpu: &&GpuReport| gpu.lent && gpu.busy == Some(false) && session.gpus.contains(&gpu.id);
        let idle = match self.gpus.iter().filter(is_held_back).count() {
            0 => return None,
            1 => "1 idle GPU".to_owned(),
            count => format!("{count} idle GPUs"),
        };
        Some(format!(
            "GPU {} is busy and holds back {idle} in its session; busy.withhold = true keeps idle GPUs on offer",
            busy.index
        ))
    }

    fn a_program_can_be_ignored(&self) -> Option<String> {
        self.gpus.iter().filter(|gpu| gpu.monitored).find_map(|gpu| {
            let cause = gpu.busy_cause.as_deref().filter(|cause| ["job", "game"].contains(cause))?;
            let index = gpu.index;
            Some(format!("if the {cause} on GPU {index} shouldn't count, add its name to busy.ignore_programs"))
        })
    }
}
