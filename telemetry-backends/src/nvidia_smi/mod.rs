//! The nvidia-smi back end: one run of the tool lists the cards, and one long run follows those that are being read.

mod columns;
mod errors;
mod row;
mod run;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use self::columns::Columns;
use self::row::Report;
use self::run::{Output, Reports, Run};
use crate::clock::Clock;
use crate::nvidia::DriverState;
use crate::sysfs::power::PowerState;
use crate::{Card, GpuProbe, PciAddress, ProbeError, Reading, Settings};

/// The tool prints once a second.
const FRESH_FOR: Duration = Duration::from_secs(2);
/// Just inside the agent's default timeout for a card.
const ROW_PATIENCE: Duration = Duration::from_millis(2500);
/// Without persistence mode, each start initialises the cards, which takes seconds.
const START_PATIENCE: Duration = Duration::from_secs(30);
const FOLLOW_FOR: Duration = Duration::from_secs(10);

pub struct NvidiaSmiProbe {
    program: PathBuf,
    sysfs_root: PathBuf,
    clock: Clock,
    columns: Columns,
    /// The driver as it was when the cards were listed; `None` if they must be listed again.
    listed: Option<DriverState>,
    reports: Reports,
    last_read: BTreeMap<PciAddress, Duration>,
    stream: Option<Stream>,
}

struct Stream {
    run: Run,
    cards: BTreeSet<PciAddress>,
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
            listed: None,
            reports: Reports::new(),
            last_read: BTreeMap::new(),
            stream: None,
        }
    }

    fn start(&self, options: &[String]) -> Result<Run, ProbeError> {
        let run = Run::start(&self.program, &self.columns, options, self.clock);
        run.map_err(|error| errors::of_start(&self.program, &error))
    }

    fn query_all(&mut self) -> Result<Reports, ProbeError> {
        self.columns = Columns::default();
        loop {
            let output = self.start(&[])?.take(START_PATIENCE, |_| false);
            if output.has_reported || output.remarks.contains("No devices were found") {
                return Ok(output.reports);
            } else if !output.has_ended {
                return Err(errors::of_silence("any card"));
            } else if !self.columns.adapt_to(&output.remarks) {
                return Err(errors::of_exit(&output.remarks));
            }
        }
    }

    fn start_stream(&self) -> Result<Stream, ProbeError> {
        let cards: BTreeSet<_> = self.last_read.keys().copied().collect();
        let mut options = vec!["-lms".to_owned(), "1000".to_owned()];
        if !cards.iter().eq(self.reports.keys()) {
            options.extend(["-i".to_owned(), cards.iter().map(PciAddress::to_string).collect::<Vec<_>>().join(",")]);
        }
        Ok(Stream { run: self.start(&options)?, cards, started: (self.clock)(), has_reported: false })
    }

    /// Files what the stream has printed. If it has ended, gives its parting words.
    fn collect(&mut self, patience: Duration, enough: impl Fn(&Output) -> bool) -> Option<String> {
        let stream = self.stream.as_mut()?;
        let output = stream.run.take(patience, enough);
        stream.has_reported = output.has_reported;
        // Left unrestricted, the tool also reports cards that have appeared since.
        stream.cards.extend(output.reports.iter().filter(|(_, (_, report))| report.is_ok()).map(|(card, _)| card));
        run::file(&mut self.reports, output.reports);
        output.has_ended.then(|| {
            (self.stream, self.listed) = (None, None);
            // Some versions give up on every card when one is lost, so the next run leaves that one out.
            self.last_read.retain(|address, _| self.reports.get(address).is_some_and(|(_, report)| report.is_ok()));
            output.remarks
        })
    }

    /// Ends a stream that touches a card which sleeps or is no longer read.
    fn tidy(&mut self) {
        self.collect(Duration::ZERO, |_| true);
        let now = (self.clock)();
        self.last_read.retain(|_, read| now.saturating_sub(*read) < FOLLOW_FOR);
        self.stream.take_if(|stream| stream.cards.iter().any(|address| !self.last_read.contains_key(address)));
    }

    fn fresh(&self, address: PciAddress) -> Option<&Report> {
        let (came, report) = self.reports.get(&address)?;
        ((self.clock)().saturating_sub(*came) < FRESH_FOR).then_some(report)
    }

    fn await_row(&mut self, address: PciAddress) -> Result<Reading, ProbeError> {
        let asked = (self.clock)();
        loop {
            if let Some(report) = self.fresh(address) {
                return report.as_ref().map(row::Row::reading).map_err(Clone::clone);
            }
            let stream = match self.stream.take().filter(|stream| stream.cards.contains(&address)) {
                Some(stream) => stream,
                None => self.start_stream()?,
            };
            let now = (self.clock)();
            let is_starting = !stream.has_reported && now.saturating_sub(stream.started) < START_PATIENCE;
            // The cards of a run that is starting share one wait.
            let since = if is_starting { stream.started.min(asked) } else { asked };
            let patience = (since + ROW_PATIENCE).saturating_sub(now);
            self.stream = Some(stream);
            let followed = self.last_read.len();
            let ending = self.collect(patience, |output| output.reports.contains_key(&address));
            let can_go_on = self.last_read.len() < followed && self.last_read.contains_key(&address);
            match ending {
                _ if self.fresh(address).is_some() || can_go_on => {}
                Some(remarks) => return Err(errors::of_exit(&remarks)),
                None if is_starting => return Ok(Reading::unknown("nvidia-smi is still starting")),
                None => return Err(errors::of_silence(&address.to_string())),
            }
        }
    }

    fn find(&self, key: &str) -> Result<(PciAddress, &Report), ProbeError> {
        let found = key.parse().ok().and_then(|address| Some((address, &self.reports.get(&address)?.1)));
        found.ok_or_else(|| ProbeError::lost(format!("nvidia-smi lists no card {key:?}")))
    }
}

impl GpuProbe for NvidiaSmiProbe {
    fn list(&mut self) -> Result<Vec<String>, ProbeError> {
        self.tidy();
        let driver = Some(DriverState::look(&self.sysfs_root));
        let is_healthy = !self.reports.is_empty() && self.reports.values().all(|(_, report)| report.is_ok());
        if self.listed != driver {
            self.stream = None;
        }
        if self.listed != driver || !is_healthy {
            self.reports = self.query_all()?;
            self.listed = driver;
            self.last_read.retain(|address, _| self.reports.contains_key(address));
        }
        Ok(self.reports.keys().map(PciAddress::to_string).collect())
    }

    fn describe(&mut self, key: &str) -> Result<Card, ProbeError> {
        self.find(key)?.1.as_ref().map(row::Row::card).map_err(Clone::clone)
    }

    fn read(&mut self, key: &str) -> Result<Reading, ProbeError> {
        let (address, _) = self.find(key)?;
        if PowerState::at(&self.sysfs_root, address).is_asleep() {
            self.last_read.remove(&address);
            self.tidy();
            return Ok(Reading::asleep());
        }
        self.tidy();
        self.last_read.insert(address, (self.clock)());
        self.await_row(address).inspect_err(|_| self.listed = None)
    }
}
