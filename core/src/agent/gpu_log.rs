//! One log line for each change in how a GPU is read, or in a backend.

use std::collections::BTreeMap;

use telemetry_types::ErrorKind;

use super::command::LogLine;
use super::gpus::{Gpu, Inventory};
use super::outbox::Outbox;
use crate::config::LogLevel;

/// What was last logged about each.
#[derive(Default)]
pub struct GpuLog {
    gpus: BTreeMap<String, String>,
    backends: BTreeMap<String, String>,
}

impl GpuLog {
    pub fn log_changes(&mut self, inventory: &Inventory, out: &mut Outbox) {
        let gpus_before = std::mem::take(&mut self.gpus);
        for (id, gpu) in &inventory.gpus {
            // A GPU that only awaits its first reading must not be logged as unreadable.
            if inventory.is_warming_up && gpu.is_unread() {
                continue;
            }
            let Some((level, message)) = describe(gpu, inventory) else { continue };
            if gpus_before.get(id) != Some(&message) {
                out.log(LogLine::new(level, "card", &message).with("gpu", id).with("name", &gpu.description.name));
            }
            self.gpus.insert(id.clone(), message);
        }

        let backends_before = std::mem::take(&mut self.backends);
        for source in &inventory.sources {
            let Some(Err(failure)) = &source.listed else { continue };
            // Most machines lack most vendors' libraries.
            if failure.kind == ErrorKind::Absent {
                continue;
            }
            if backends_before.get(&source.name) != Some(&failure.message) {
                out.log(LogLine::new(LogLevel::Warn, "backend", &failure.message).with("backend", &source.name));
            }
            self.backends.insert(source.name.clone(), failure.message.clone());
        }
    }
}

fn describe(gpu: &Gpu, inventory: &Inventory) -> Option<(LogLevel, String)> {
    let should_be_readable = gpu.known && gpu.is_wanted() && !gpu.released && !gpu.replaced;
    if should_be_readable && let Some(problem) = &gpu.problem {
        return Some((LogLevel::Warn, format!("cannot be read: {problem}")));
    }
    if gpu.backend.is_none() && !gpu.released {
        return None;
    }
    let message = match gpu.why_not_lendable() {
        Some(reason) => format!("not lent: {reason}"),
        None => format!("read through {}", inventory.sources[gpu.backend?].name),
    };
    Some((LogLevel::Info, message))
}
