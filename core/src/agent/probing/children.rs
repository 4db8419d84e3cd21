//! The child processes that exist, from their start until nothing is left of them.

use std::collections::BTreeMap;

use super::ChildId;

/// A backend's child process.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Process {
    pub pid: u32,
    pub backend: usize,
    /// It was killed and hasn't ended, so it may still hold a GPU.
    pub dying: bool,
}

#[derive(Default)]
struct Child {
    pid: Option<u32>,
    last_stderr_line: Option<String>,
    is_killed: bool,
}

#[derive(Default)]
pub struct Children(BTreeMap<ChildId, Child>);

impl Children {
    pub fn spawned(&mut self, id: ChildId) {
        self.0.insert(id, Child::default());
    }

    pub fn started(&mut self, id: ChildId, pid: u32) {
        if let Some(child) = self.0.get_mut(&id) {
            child.pid = Some(pid);
        }
    }

    pub fn wrote_to_stderr(&mut self, id: ChildId, line: String) {
        if let Some(child) = self.0.get_mut(&id) {
            child.last_stderr_line = Some(line);
        }
    }

    pub fn killed(&mut self, id: ChildId) {
        if let Some(child) = self.0.get_mut(&id) {
            child.is_killed = true;
        }
    }

    pub fn reaped(&mut self, id: ChildId) {
        self.0.remove(&id);
    }

    pub fn last_stderr_line(&self, id: ChildId) -> Option<&str> {
        self.0.get(&id)?.last_stderr_line.as_deref()
    }

    /// How many of a backend's children were killed and haven't ended. One that is stuck in the kernel never does.
    pub fn dying(&self, backend: usize) -> usize {
        self.0.iter().filter(|(id, child)| id.backend == backend && child.is_killed).count()
    }

    pub fn processes(&self) -> Vec<Process> {
        let mut processes = Vec::new();
        for (id, child) in &self.0 {
            if let Some(pid) = child.pid {
                processes.push(Process { pid, backend: id.backend, dying: child.is_killed });
            }
        }
        processes
    }
}
