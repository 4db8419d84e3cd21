//! The nvidia-smi backend: one run of the tool lists the GPUs, and one long run follows those that are being read.

mod columns;
mod errors;
mod row;
mod run;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use self::columns::Columns;
use self::row::{Report, Row};
use self::run::{Output, Reports, Run};
use crate::clock::Clock;
use crate::nvidia::DriverState;
use crate::sysfs::power::PowerState;
use crate::{Description, GpuProbe, PciAddress, ProbeError, Reading, Settings};

/// The tool prints once a second.
const FRESH_FOR: Duration = Duration::from_secs(2);
/// Just inside the agent's default timeout for a GPU.
const ROW_TIMEOUT: Duration = Duration::from_millis(2500);
/// Without persistence mode, each start initialises the GPUs, which takes seconds.
const START_TIMEOUT: Duration = Duration::from_secs(30);
/// A GPU that isn't read for this long is left out of the long run.
const FOLLOW_FOR: Duration = Duration::from_secs(10);

pub struct NvidiaSmiProbe {
    program: PathBuf,
    sysfs_root: PathBuf,
    clock: Clock,
    columns: Columns,
    /// As of the last `list`.
    driver: Option<DriverState>,
    must_list_again: bool,
    reports: Reports,
    /// The GPUs that are being read, and when each last was.
    last_read: BTreeMap<PciAddress, Duration>,
    stream: Option<Stream>,
}

/// The long run, which prints a row for each of its GPUs once a second.
struct Stream {
    run: Run,
    gpus: BTreeSet<PciAddress>,
    started: Duration,
    has_reported: bool,
}

impl NvidiaSmiProbe {
    pub fn new(settings: &Settings, clock: Clock) -> Self {
        Self {
            program: settings.nvidia_smi.clone().unwrap_or_else(|| "nvidia-smi".into()),
            sysfs_root: settings.sysfs_root.clone(),
            clock,
            columns: Columns::default(),
            driver: None,
            must_list_again: true,
            reports: Reports::new(),
            last_read: BTreeMap::new(),
            stream: None,
        }
    }

    fn start(&self, options: &[String]) -> Result<Run, ProbeError> {
        let run = Run::start(&self.program, &self.columns, options, self.clock);
        run.map_err(|error| errors::of_start(&self.program, &error))
    }

    /// Runs the tool once for every GPU, and again without each field that it rejects.
    fn query_all(&mut self) -> Result<Reports, ProbeError> {
        loop {
            let output = self.start(&[])?.take(START_TIMEOUT, |_| false);
            if output.has_reported || output.remarks.contains("No devices were found") {
                return Ok(output.reports);
            }
            if !output.has_ended {
                return Err(errors::of_silence("any GPU"));
            }
            let Some(rejected) = self.columns.rejected_in(&output.remarks) else {
                return Err(errors::of_exit(&output.remarks));
            };
            self.columns.give_up(rejected);
        }
    }

    /// Starts the long run, for the GPUs that are being read.
    fn start_stream(&self) -> Result<Stream, ProbeError> {
        let gpus: BTreeSet<_> = self.last_read.keys().copied().collect();
        let mut options = vec!["-lms".to_owned(), "1000".to_owned()];
        if !gpus.iter().eq(self.reports.keys()) {
            let addresses: Vec<_> = gpus.iter().map(PciAddress::to_string).collect();
            options.push("-i".to_owned());
            options.push(addresses.join(","));
        }
        Ok(Stream { run: self.start(&options)?, gpus, started: (self.clock)(), has_reported: false })
    }

    /// Stores what the stream has printed. If it has ended, returns what it said apart from its rows.
    fn collect(&mut self, timeout: Duration, enough: impl Fn(&Output) -> bool) -> Option<String> {
        let stream = self.stream.as_mut()?;
        let output = stream.run.take(timeout, enough);
        stream.has_reported = output.has_reported;
        for (address, dated) in output.reports {
            // Without `-i`, the tool also reports GPUs that have appeared since it started.
            if dated.report.is_ok() {
                stream.gpus.insert(address);
            }
            run::store(&mut self.reports, address, dated);
        }
        if !output.has_ended {
            return None;
        }
        self.stream = None;
        self.must_list_again = true;
        // Some versions give up on every GPU when one is lost, so the next run leaves that one out.
        self.last_read.retain(|address, _| self.reports.get(address).is_some_and(|dated| dated.report.is_ok()));
        Some(output.remarks)
    }

    /// Stores what the stream has printed, and ends it if it touches a GPU that sleeps or is no longer read.
    fn update_stream(&mut self) {
        self.collect(Duration::ZERO, |_| true);
        let now = (self.clock)();
        self.last_read.retain(|_, read| now.saturating_sub(*read) < FOLLOW_FOR);
        let Some(stream) = &self.stream else { return };
        if stream.gpus.iter().any(|address| !self.last_read.contains_key(address)) {
            self.stream = None;
        }
    }

    /// The running stream if it has this GPU, or else a new one.
    fn stream_with(&mut self, address: PciAddress) -> Result<&Stream, ProbeError> {
        let running = self.stream.take().filter(|stream| stream.gpus.contains(&address));
        let stream = match running {
            Some(stream) => stream,
            None => self.start_stream()?,
        };
        Ok(self.stream.insert(stream))
    }

    fn fresh_reading(&self, address: PciAddress) -> Option<Result<Reading, ProbeError>> {
        let dated = self.reports.get(&address)?;
        if (self.clock)().saturating_sub(dated.received) >= FRESH_FOR {
            return None;
        }
        Some(dated.report.as_ref().map(Row::reading).map_err(ProbeError::clone))
    }

    fn await_row(&mut self, address: PciAddress) -> Result<Reading, ProbeError> {
        let clock = self.clock;
        let asked = clock();
        loop {
            if let Some(reading) = self.fresh_reading(address) {
                return reading;
            }
            let stream = self.stream_with(address)?;
            let now = clock();
            let is_starting = !stream.has_reported && now.saturating_sub(stream.started) < START_TIMEOUT;
            // The GPUs of a run that is starting share one wait.
            let waiting_since = if is_starting { stream.started.min(asked) } else { asked };
            let timeout = (waiting_since + ROW_TIMEOUT).saturating_sub(now);

            let followed_before = self.last_read.len();
            let last_remarks = self.collect(timeout, |output| output.reports.contains_key(&address));
            if let Some(reading) = self.fresh_reading(address) {
                return reading;
            }
            let another_gpu_was_dropped =
                self.last_read.len() < followed_before && self.last_read.contains_key(&address);
            if another_gpu_was_dropped {
                continue;
            }
            if let Some(remarks) = last_remarks {
                return Err(errors::of_exit(&remarks));
            }
            if is_starting {
                return Ok(Reading::unknown("nvidia-smi is still starting"));
            }
            return Err(errors::of_silence(&address.to_string()));
        }
    }

    fn find(&self, key: &str) -> Result<(PciAddress, &Report), ProbeError> {
        let unlisted = || ProbeError::lost(format!("nvidia-smi lists no GPU {key:?}"));
        let address = key.parse().map_err(|_| unlisted())?;
        let dated = self.reports.get(&address).ok_or_else(unlisted)?;
        Ok((address, &dated.report))
    }
}

impl GpuProbe for NvidiaSmiProbe {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        self.update_stream();
        let driver = Some(DriverState::look(&self.sysfs_root));
        if self.driver != driver {
            self.driver = driver;
            // A new driver comes with a new tool, which may know more fields.
            self.columns = Columns::default();
            self.must_list_again = true;
        }
        if self.must_list_again {
            self.stream = None;
        }
        let is_healthy = !self.reports.is_empty() && self.reports.values().all(|dated| dated.report.is_ok());
        if self.must_list_again || !is_healthy {
            self.reports = self.query_all()?;
            self.must_list_again = false;
            self.last_read.retain(|address, _| self.reports.contains_key(address));
        }
        Ok(self.reports.keys().map(PciAddress::to_string).collect())
    }

    fn describe(&mut self, key: &str) -> Result<Description, ProbeError> {
        let (_, report) = self.find(key)?;
        report.as_ref().map_err(ProbeError::clone)?.gpu()
    }

    fn read(&mut self, key: &str) -> Result<Reading, ProbeError> {
        let (address, _) = self.find(key)?;
        if PowerState::at(&self.sysfs_root, address).is_asleep() {
            self.last_read.remove(&address);
            self.update_stream();
            return Ok(Reading::asleep());
        }
        self.update_stream();
        self.last_read.insert(address, (self.clock)());
        let reading = self.await_row(address);
        if reading.is_err() {
            self.must_list_again = true;
        }
        reading
    }
}
