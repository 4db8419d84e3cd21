//! Who is on one GPU: its driver's list of processes, together with what was looked up about them.

use std::time::Duration;

use telemetry_types::{GpuProcess, ProcessKind};

use super::lookups::LIST_LIFE;
use crate::agent::gpus::Gpu;
use crate::config::Busy;
use crate::processes::{Found, Process, Program, Question};

/// An idle MPS server holds up to 60 MiB.
const SMALLEST_JOB_BYTES: u64 = 64 << 20;

pub struct Users<'a> {
    /// The processes that have a context on this GPU, without the ignored ones. The largest comes first.
    holders: Vec<Holder<'a>>,
    pub ignored_bytes: u64,
    found: &'a Found,
    settings: &'a Busy,
}

#[derive(Clone, Copy)]
pub struct Holder<'a> {
    pub on_gpu: &'a GpuProcess,
    /// `None` where its pid can't be seen, as from a container.
    pub process: Option<&'a Process>,
}

/// The GPU's latest list, unless that is too old.
fn processes_on(gpu: &Gpu, now: Duration) -> Option<&[GpuProcess]> {
    let is_current = gpu.processes.came_at.is_some_and(|time| now <= time + LIST_LIFE);
    if is_current && !gpu.released { Some(&gpu.processes.latest) } else { None }
}

/// For a GPU whose list has failed for too long, or has never come.
pub fn unlisted_warning(id: &str, gpu: &Gpu, now: Duration, settings: &Busy) -> Option<String> {
    if !settings.jobs || !gpu.is_lendable() || processes_on(gpu, now).is_some() {
        return None;
    }
    let why = gpu.processes.failure.as_ref()?;
    Some(format!("the jobs on {id} can't be seen, so its memory and load decide whether it is busy: {why}"))
}

/// What has to be looked up to judge this GPU.
pub fn question_for(gpu: &Gpu, now: Duration, settings: &Busy) -> Question {
    let holders = processes_on(gpu, now).unwrap_or_default().iter().map(|process| process.pid).collect();
    if !gpu.is_lendable() {
        // A game that has a context here need not make the other GPUs busy.
        return Question { holders, ..Question::default() };
    }
    Question { games: settings.games, programs: settings.programs.iter().cloned().collect(), holders }
}

impl<'a> Users<'a> {
    pub fn of(gpu: &'a Gpu, now: Duration, found: &'a Found, settings: &'a Busy) -> Self {
        let mut users = Self { holders: Vec::new(), ignored_bytes: 0, found, settings };
        for on_gpu in processes_on(gpu, now).unwrap_or_default() {
            let process = found.processes.get(&on_gpu.pid);
            if process.is_some_and(|process| users.ignores(process)) {
                users.ignored_bytes = users.ignored_bytes.saturating_add(on_gpu.memory_bytes.unwrap_or(0));
            } else {
                users.holders.push(Holder { on_gpu, process });
            }
        }
        users.holders.sort_by_key(|holder| std::cmp::Reverse(holder.on_gpu.memory_bytes));
        users
    }

    pub fn largest(&self) -> Option<Holder<'a>> {
        self.holders.first().copied()
    }

    /// What those hold that aren't ignored.
    pub fn bytes_held(&self) -> Option<u64> {
        self.holders.iter().filter_map(|holder| holder.on_gpu.memory_bytes).reduce(u64::saturating_add)
    }

    /// A desktop's own programs compute too, but they also draw.
    pub fn job(&self) -> Option<Holder<'a>> {
        let is_a_job = |holder: &Holder| {
            let GpuProcess { kind, memory_bytes, .. } = *holder.on_gpu;
            kind == Some(ProcessKind::Compute) && memory_bytes.is_none_or(|bytes| bytes >= SMALLEST_JOB_BYTES)
        };
        self.holders.iter().copied().find(is_a_job).filter(|_| self.settings.jobs)
    }

    /// The game itself where it has a context here, and else its wrapper.
    pub fn game(&self) -> Option<&'a Process> {
        if !self.settings.games {
            return None;
        }
        let runs_a_game = |program: &Program| program.runs_a_game;
        let is_a_game =
            |process: &&Process| process.program.is_for_windows || self.first_in_line(process, runs_a_game).is_some();
        self.known_holders().find(is_a_game).or_else(|| self.on_no_known_gpu(runs_a_game))
    }

    pub fn named_program(&self) -> Option<&'a Process> {
        let is_named = |program: &Program| program.is_among(&self.settings.programs);
        let on_this_gpu = self.known_holders().find_map(|process| self.first_in_line(process, is_named));
        on_this_gpu.or_else(|| self.on_no_known_gpu(is_named))
    }

    fn ignores(&self, process: &Process) -> bool {
        process.program.is_among(&self.settings.ignore_programs)
    }

    fn known_holders(&self) -> impl Iterator<Item = &'a Process> {
        self.holders.iter().filter_map(|holder| holder.process)
    }

    /// The process itself if it fits, and else the nearest of its ancestors that does.
    fn first_in_line(&self, process: &'a Process, fits: impl Fn(&Program) -> bool) -> Option<&'a Process> {
        let mut line = std::iter::once(process).chain(self.known_ancestors(process));
        line.find(|process| fits(&process.program) && !self.ignores(process))
    }

    fn known_ancestors(&self, process: &'a Process) -> impl Iterator<Item = &'a Process> {
        process.ancestors.iter().filter_map(|pid| self.found.processes.get(pid))
    }

    /// A process that fits and may be using any GPU, as neither it nor one under it is known to have a context.
    fn on_no_known_gpu(&self, fits: impl Fn(&Program) -> bool) -> Option<&'a Process> {
        let counts = |process: &Process| fits(&process.program) && !self.ignores(process);
        for (pid, process) in self.found.processes.iter().filter(|(_, process)| counts(process)) {
            // A program's helper processes are on whichever GPU the program is.
            let is_a_helper = self.known_ancestors(process).any(counts);
            if !is_a_helper && !self.has_a_context(*pid) {
                return Some(process);
            }
        }
        None
    }

    /// On any GPU, itself or through a process under it.
    fn has_a_context(&self, pid: u32) -> bool {
        let holders = &self.found.question.holders;
        let mut known_holders = holders.iter().filter_map(|holder| self.found.processes.get(holder));
        holders.contains(&pid) || known_holders.any(|holder| holder.ancestors.contains(&pid))
    }
}
