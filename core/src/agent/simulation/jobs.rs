//! The owner's jobs, the looking up of their processes, and the rule that the server soon hears of each.

use serde_json::Value;
use telemetry_types::{GpuProcess, ProcessKind};

use super::referee::{Broken, Ruling, require};
use super::world::{BACKEND, Socket, World};
use crate::agent::event::Event;
use crate::processes::{Found, Process, Program, Question};
use crate::testing::at;

/// From the reading that shows a job to the status that says busy, even if the look-up of its name hangs.
const SECONDS_TO_TELL: f64 = 0.35;

impl World {
    /// Its process is called `program-PID`, and is ada's.
    pub fn start_job(&mut self, bus: u8, pid: u32) {
        let job = GpuProcess::new(pid, Some(600 << 20)).of_kind(ProcessKind::Compute);
        self.backends.script(BACKEND, bus).reading.processes = Some(vec![job]);
    }

    pub fn end_jobs(&mut self, bus: u8) {
        self.backends.script(BACKEND, bus).reading.processes = Some(Vec::new());
    }

    pub fn look_up(&mut self, question: Question) {
        let hangs = !self.is_calm && self.random.u8(..10) == 0;
        if hangs {
            return;
        }
        let process = |pid: &u32| {
            let program = Program::of(&format!("program-{pid}"), b"");
            (*pid, Process { program, user: Some("ada".into()), ..Process::default() })
        };
        let processes = question.holders.iter().map(process).collect();
        self.tell_after(0.001, Event::ProcessesFound(Found { question, processes, hidden: None }));
    }

    /// Each scripted GPU gives its bus as its power.
    pub fn overhear_jobs(&mut self, backend_line: &[u8]) {
        let line: Value = serde_json::from_slice(backend_line).unwrap_or_default();
        let Some(bus) = line["reading"]["power_watts"].as_f64() else { return };
        let has_a_job = line["reading"]["processes"][0].is_object() && self.config.busy.ignore_programs.is_empty();
        if has_a_job {
            self.referee.job_shown_at.entry(bus as u8).or_insert(self.now);
        } else {
            self.referee.job_shown_at.remove(&(bus as u8));
        }
    }

    /// The last status on an open connection must not call a GPU free that has a job.
    pub fn check_jobs(&self) -> Ruling {
        let is_overdue =
            |bus| self.referee.job_shown_at.get(bus).is_some_and(|time| self.now > *time + at(SECONDS_TO_TELL));
        for (id, connection) in &self.referee.connections {
            let is_on_offer = connection.was_reported_free && self.sockets.get(id) == Some(&Socket::Open);
            require(!is_on_offer || !connection.gpus.iter().any(is_overdue), Broken::GpuWithAJobStaysFree)?;
        }
        Ok(())
    }
}
