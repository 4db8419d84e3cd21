//! One running nvidia-smi. A thread notes when each line arrives: one left in the pipe would pass for new.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};
use std::mem;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Condvar, Mutex, PoisonError, Weak};
use std::thread;
use std::time::Duration;

use super::columns::Columns;
use super::row::{self, Report};
use crate::clock::Clock;
use crate::lines::MAX_GPUS;
use crate::{PciAddress, die_with_parent};

const MAX_LINE_BYTES: u64 = 4096;
const MAX_REMARK_BYTES: usize = 512;

/// Each GPU's latest report.
pub type Reports = BTreeMap<PciAddress, DatedReport>;

pub struct DatedReport {
    pub received: Duration,
    pub report: Report,
}

#[derive(Default)]
pub struct Output {
    pub reports: Reports,
    /// The first lines that were about no GPU.
    pub remarks: String,
    pub has_reported: bool,
    pub has_ended: bool,
}

#[derive(Default)]
struct SharedOutput {
    output: Mutex<Output>,
    changed: Condvar,
}

pub struct Run {
    child: Child,
    shared: Arc<SharedOutput>,
}

impl Run {
    pub fn start(program: &Path, columns: &Columns, options: &[String], clock: Clock) -> io::Result<Self> {
        let (reader, writer) = io::pipe()?;
        let mut command = Command::new(program);
        command.arg(columns.query()).arg("--format=csv,noheader,nounits").args(options);
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        die_with_parent(&mut command);
        let run = Self { child: command.spawn()?, shared: Arc::default() };
        let shared = Arc::downgrade(&run.shared);
        let columns = columns.clone();
        thread::Builder::new().spawn(move || listen(BufReader::new(reader), &columns, clock, &shared))?;
        Ok(run)
    }

    /// Waits until the output is `enough`, the tool ends or `timeout` runs out, and takes the reports that have come.
    pub fn take(&self, timeout: Duration, enough: impl Fn(&Output) -> bool) -> Output {
        let output = self.shared.output.lock().unwrap_or_else(PoisonError::into_inner);
        let waiting = |output: &mut Output| !output.has_ended && !enough(output);
        let waited = self.shared.changed.wait_timeout_while(output, timeout, waiting);
        let (mut output, _) = waited.unwrap_or_else(PoisonError::into_inner);
        Output { reports: mem::take(&mut output.reports), remarks: output.remarks.clone(), ..*output }
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        if self.child.kill().is_ok() {
            let _ = self.child.wait();
        }
    }
}

fn listen(mut pipe: impl BufRead, columns: &Columns, clock: Clock, shared: &Weak<SharedOutput>) {
    loop {
        let line = next_line(&mut pipe);
        let Some(shared) = shared.upgrade() else { return };
        let mut output = shared.output.lock().unwrap_or_else(PoisonError::into_inner);
        shared.changed.notify_all();
        let Some(line) = line else {
            output.has_ended = true;
            return;
        };
        if let Some((address, report)) = row::parse(&line, columns) {
            output.has_reported = true;
            store(&mut output.reports, address, DatedReport { received: clock(), report });
        } else if !line.is_empty() && output.remarks.len() + line.len() < MAX_REMARK_BYTES {
            output.remarks = format!("{} {line}", output.remarks).trim().to_owned();
        }
    }
}

/// Replaces a GPU's report, or adds it if there are fewer GPUs than the limit.
pub fn store(reports: &mut Reports, address: PciAddress, report: DatedReport) {
    if reports.len() < MAX_GPUS || reports.contains_key(&address) {
        reports.insert(address, report);
    }
}

/// A line that is too long, or was cut short by the tool's death, comes back empty.
fn next_line(pipe: &mut impl BufRead) -> Option<String> {
    let mut line = Vec::new();
    let length = pipe.take(MAX_LINE_BYTES).read_until(b'\n', &mut line).ok()?;
    if length == 0 {
        return None;
    }
    if line.ends_with(b"\n") {
        return Some(String::from_utf8_lossy(&line).trim().to_owned());
    }
    pipe.skip_until(b'\n').ok()?;
    Some(String::new())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_an_overlong_or_unfinished_line_is_used() {
        let text = format!("one\r\n{}tail\ntwo\nunfinis", "x".repeat(10_000));
        let mut pipe = text.as_bytes();
        assert_eq!(std::iter::from_fn(|| next_line(&mut pipe)).collect::<Vec<_>>(), ["one", "", "two", ""]);
    }
}
