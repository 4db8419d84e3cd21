//! Whether the owner is using a GPU. That is only advice to the server, unless `busy.withhold` is set.

mod cause;
mod lookups;
#[cfg(test)]
mod tests;
mod users;

use std::time::Duration;

pub use self::cause::Cause;
pub use self::lookups::Lookups;
use self::users::Users;
pub use self::users::{question_for, unlisted_warning};
use super::rule::{Answer, Objection};
use crate::agent::event::Now;
use crate::agent::gpus::Gpu;
use crate::agent::gpus::recent::MovingMean;
use crate::config::Busy;
use crate::processes::{Found, Process};

/// A new process may be an ignored one, so the verdict waits for its name. That takes about a millisecond.
const LOOKUP_PATIENCE: Duration = Duration::from_millis(300);

#[derive(Debug, Default)]
pub struct BusyRule {
    /// `None` for a free GPU.
    pub cause: Option<Cause>,
    /// Of the highest of compute, encode and decode.
    load: MovingMean,
    /// The latest figure that was known. A reading without one frees no memory.
    memory_used: Option<u64>,
    /// The present use, or else the last one.
    latest_use: Option<Use>,
    /// Set while the GPU's processes are being looked up.
    waiting_since: Option<Duration>,
    /// Its use has been judged since it appeared.
    is_known: bool,
    /// What new settings don't count as use needs no `leave_after`.
    has_new_settings: bool,
}

#[derive(Debug)]
struct Use {
    cause: Cause,
    who: Option<Process>,
    /// When the GPU was first seen unused again.
    ended: Option<Duration>,
}

impl Use {
    fn by(who: Option<&Process>, cause: Cause) -> Self {
        Self { cause, who: who.cloned(), ended: None }
    }
}

impl BusyRule {
    /// Takes in the figures of the GPU's latest reading.
    pub fn observe(&mut self, now: Duration, gpu: &Gpu, settings: &Busy) {
        let Some(reading) = gpu.history.reading(now) else { return };
        if let Some(compute) = gpu.history.compute_percent(now) {
            let video = [reading.encoder_percent, reading.decoder_percent];
            self.load.add(now, video.into_iter().flatten().fold(compute, f64::max), settings.window);
        }
        if reading.memory_used_bytes.is_some() || reading.asleep {
            self.memory_used = reading.memory_used_bytes;
        }
    }

    pub fn judge(&mut self, now: Duration, gpu: &Gpu, found: &Found, settings: &Busy) {
        if gpu.released || gpu.resting {
            *self = Self::default();
        }
        if !gpu.present || gpu.resting {
            self.cause = None;
            self.is_known = false;
            self.waiting_since = None;
            return;
        }
        if found.question.covers(&question_for(gpu, now, settings)) {
            self.waiting_since = None;
        } else {
            self.waiting_since.get_or_insert(now);
        }
        if self.waiting_since.is_none_or(|since| now >= since + LOOKUP_PATIENCE) {
            let users = Users::of(gpu, now, found, settings);
            self.follow(now, self.present_use(gpu, &users, settings));
        }
        self.cause = self.first_cause(now, gpu, settings);
    }

    /// The program behind the cause, where one is known.
    pub fn who(&self) -> Option<&Process> {
        self.cause.filter(|cause| *cause != Cause::LoadUnknown)?;
        self.latest_use.as_ref()?.who.as_ref()
    }

    /// When it stops waiting for a look-up, if it waits for one.
    pub fn deadline(&self, now: Duration) -> Option<Duration> {
        self.waiting_since.map(|since| since + LOOKUP_PATIENCE).filter(|deadline| *deadline > now)
    }

    pub fn answer(&self, now: Now, settings: &Busy) -> Answer {
        if !self.is_known && self.waiting_since.is_some() {
            return Answer::NotYetKnown("waiting to see who is using it");
        }
        let Some(cause) = self.cause.filter(|_| settings.withhold) else { return Answer::Lend };
        let until = if let Cause::RecentUse { until } = cause { Some(now.wall_at(until)) } else { None };
        let objection = Objection { detail: cause.describe(), since: None, until };
        Answer::TakenBack { objection, by: self.who().map(Process::describe) }
    }

    pub fn settings_changed(&mut self) {
        self.has_new_settings = true;
    }

    /// After a suspend, the samples are far older than their times say.
    pub fn forget_samples(&mut self) {
        self.load.clear();
    }

    fn present_use(&self, gpu: &Gpu, users: &Users, settings: &Busy) -> Option<Use> {
        if let Some(job) = users.job() {
            return Some(Use::by(job.process, Cause::Job(job.on_gpu.memory_bytes)));
        }
        if let Some(game) = users.game() {
            return Some(Use::by(Some(game), Cause::Game));
        }
        if let Some(program) = users.named_program() {
            return Some(Use::by(Some(program), Cause::Program));
        }
        // Memory comes before load, as it is steady where load comes and goes.
        if let Some(memory) = self.memory_use(gpu, users, settings) {
            return Some(memory);
        }
        let load = self.load.get().filter(|mean| *mean >= settings.util_percent)?;
        Some(Use::by(None, Cause::Load(load)))
    }

    fn memory_use(&self, gpu: &Gpu, users: &Users, settings: &Busy) -> Option<Use> {
        let limit = settings.memory_used.bytes(gpu.description.memory_total_bytes)?;
        let used = match self.memory_used {
            Some(bytes) => bytes.saturating_sub(users.ignored_bytes),
            // A GPU that shares the host's memory gives no figure of its own.
            None => users.bytes_held()?,
        };
        let holds_most = users.largest().filter(|holder| holder.on_gpu.memory_bytes > Some(used / 2));
        let who = holds_most.and_then(|holder| holder.process);
        if used >= limit { Some(Use::by(who, Cause::Memory(used))) } else { None }
    }

    fn follow(&mut self, now: Duration, present: Option<Use>) {
        let was_in_use = self.latest_use.as_ref().is_some_and(|latest| latest.ended.is_none());
        if present.is_some() || (was_in_use && self.has_new_settings) {
            self.latest_use = present;
        } else if let Some(latest) = &mut self.latest_use {
            latest.ended.get_or_insert(now);
        }
        self.is_known = true;
        self.has_new_settings = false;
    }

    fn first_cause(&self, now: Duration, gpu: &Gpu, settings: &Busy) -> Option<Cause> {
        let unseen = if gpu.history.compute_percent(now).is_none() { Some(Cause::LoadUnknown) } else { None };
        let Some(latest) = &self.latest_use else { return unseen };
        // A game or a program may be about to wake a sleeping GPU. Any other use is over once it sleeps.
        let is_asleep = gpu.history.reading(now).is_some_and(|reading| reading.asleep);
        if is_asleep && !matches!(latest.cause, Cause::Game | Cause::Program) {
            return None;
        }
        match latest.ended.map(|ended| ended + settings.leave_after) {
            // The mean is of earlier readings.
            None if matches!(latest.cause, Cause::Load(_)) => unseen.or(Some(latest.cause)),
            None => Some(latest.cause),
            Some(until) if now < until => Some(Cause::RecentUse { until }),
            Some(_) => unseen,
        }
    }
}
