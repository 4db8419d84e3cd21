//! Sends the codes, a few at a time.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, stream};
use tokio::sync::watch;

use super::in_flight::InFlight;
use super::pace::{Next, Pace};
use super::plan::Job;
use super::progress::Progress;
use super::report::{LineReport, Verdict};
use super::saver::Saver;
use crate::net::{Connector, send_code};
use crate::os::clock::Clock;
use meris_core::protocol::Code;
use meris_core::protocol::pairing_reply::Outcome;

const MAX_IN_FLIGHT: usize = 16;

/// The jobs share it on one thread, and none holds a borrow while it waits.
pub struct Sender {
    connector: Connector,
    clock: Clock,
    pace: RefCell<Pace>,
    saver: RefCell<Saver>,
    /// `None` where the output's folder can't be written.
    in_flight: RefCell<Option<InFlight>>,
    progress: RefCell<Progress>,
    /// By line. Always up to date, so that the run can be cut off at any point.
    reports: RefCell<BTreeMap<usize, LineReport>>,
    /// Why no more codes are sent, once that is so.
    stopped: watch::Sender<Option<String>>,
}

impl Sender {
    pub fn new(connector: Connector, saver: Saver, in_flight: Option<InFlight>, jobs: &[Job]) -> Self {
        let mut reports = BTreeMap::new();
        for job in jobs {
            for (line, _) in &job.codes {
                reports.insert(*line, LineReport::new(*line, Some(&job.name), Verdict::Failed, ""));
            }
        }
        Self {
            connector,
            clock: Clock::start(),
            pace: RefCell::default(),
            saver: RefCell::new(saver),
            in_flight: RefCell::new(in_flight),
            progress: RefCell::new(Progress::start(jobs.len())),
            reports: RefCell::new(reports),
            stopped: watch::Sender::new(None),
        }
    }

    pub async fn send_all(&self, jobs: &[Job]) {
        stream::iter(jobs).for_each_concurrent(MAX_IN_FLIGHT, |job| self.run_job(job)).await;
    }

    /// Sends no more codes. Those that have been sent still get their replies.
    pub fn stop(&self, reason: String) {
        if !self.is_stopped() {
            self.stopped.send_replace(Some(reason));
        }
    }

    pub fn warn(&self, text: &str) {
        self.progress.borrow_mut().warn(text);
    }

    pub fn finish(self) -> (Vec<LineReport>, Saver, Option<InFlight>) {
        self.progress.borrow().clear();
        let stop_reason = self.stopped.borrow().clone().unwrap_or_default();
        let mut reports: Vec<_> = self.reports.into_inner().into_values().collect();
        for report in &mut reports {
            if report.result == Verdict::Failed && report.detail.is_empty() {
                report.detail = format!("not sent, as {stop_reason}");
            }
        }
        (reports, self.saver.into_inner(), self.in_flight.into_inner())
    }

    fn is_stopped(&self) -> bool {
        self.stopped.borrow().is_some()
    }

    async fn run_job(&self, job: &Job) {
        if self.is_stopped() {
            return;
        }
        let mut codes = job.codes.iter();
        for (line, code) in codes.by_ref() {
            if self.spend(*line, code, &job.name).await != Verdict::Refused {
                break;
            }
        }
        for (line, _) in codes {
            self.record(*line, Verdict::Skipped, "an earlier line has the same name");
        }
        self.progress.borrow_mut().advance();
    }

    /// Tries one code until the server judges it, or until it is time to give up.
    async fn spend(&self, line: usize, code: &Code, name: &str) -> Verdict {
        let mut tries = self.pace.borrow().start(fastrand::u64(..));
        let mut send_at = Duration::ZERO;
        loop {
            let Some(outcome) = self.try_once(send_at, line, code, name).await else {
                return Verdict::Failed;
            };
            match outcome {
                Outcome::Paired { token, .. } => {
                    self.pace.borrow_mut().answered();
                    // A code works once, so no earlier try has spent it.
                    self.set_may_be_spent(line, false);
                    match self.saver.borrow_mut().save(name, token) {
                        Ok(()) => self.note(|in_flight| in_flight.paired(name, code)),
                        Err(error) => self.stop(format!("the output can't be written: {error}")),
                    }
                    return self.record(line, Verdict::Paired, "");
                }
                Outcome::Refused(reason) => {
                    self.pace.borrow_mut().answered();
                    return self.record(line, Verdict::Refused, &reason);
                }
                Outcome::Failed { cause, retry_after, .. } => {
                    self.record(line, Verdict::Failed, &cause);
                    let next = self.pace.borrow_mut().failed(self.clock.now(), &mut tries, retry_after);
                    match next {
                        Next::RetryAt(time) => send_at = time,
                        Next::GiveUpThisCode => return Verdict::Failed,
                        Next::GiveUpAll => {
                            self.stop(format!("{} takes no codes now", self.connector.server()));
                            return Verdict::Failed;
                        }
                    }
                    self.warn_of_retry(&cause, retry_after);
                }
            }
        }
    }

    /// `None` if the run was stopped before the code was sent.
    async fn try_once(&self, send_at: Duration, line: usize, code: &Code, name: &str) -> Option<Outcome> {
        let mut stopped = self.stopped.subscribe();
        let connect = async {
            self.wait_until(send_at).await;
            self.connector.connect_within_deadline().await
        };
        let connected = tokio::select! {
            biased;
            _ = stopped.wait_for(Option::is_some) => return None,
            connected = connect => connected,
        };
        let stream = match connected {
            Ok(stream) => stream,
            Err(error) => return Some(Outcome::failed(error, false)),
        };
        if let Err(error) = self.saver.borrow_mut().make_room() {
            self.stop(format!("the output can't be written: {error}"));
            return None;
        }
        if let Some(in_flight) = &mut *self.in_flight.borrow_mut()
            && let Err(error) = in_flight.sending(name, code)
        {
            in_flight.made_no_device(name, code);
            self.stop(format!("the list of codes in flight can't be written: {error}"));
            return None;
        }

        // Until the reply comes, the report says what a second Ctrl-C would leave behind.
        let was_in_doubt = self.reports.borrow()[&line].may_be_spent;
        self.record(line, Verdict::Failed, "no reply had come");
        self.set_may_be_spent(line, true);
        let outcome = send_code(stream, self.connector.server(), code, name).await;
        let is_in_doubt = matches!(outcome, Outcome::Failed { may_be_spent: true, .. });
        self.set_may_be_spent(line, was_in_doubt || is_in_doubt);
        if !was_in_doubt && !is_in_doubt && !matches!(outcome, Outcome::Paired { .. }) {
            self.note(|in_flight| in_flight.made_no_device(name, code));
        }
        Some(outcome)
    }

    fn note(&self, change: impl FnOnce(&mut InFlight)) {
        if let Some(in_flight) = &mut *self.in_flight.borrow_mut() {
            change(in_flight);
        }
    }

    /// Also waits out any `Retry-After` that another code gets meanwhile.
    async fn wait_until(&self, time: Duration) {
        loop {
            let end = time.max(self.pace.borrow().not_before);
            if self.clock.now() >= end {
                return;
            }
            self.clock.sleep_until(Some(end)).await;
        }
    }

    fn warn_of_retry(&self, cause: &str, retry_after: Option<Duration>) {
        let server = self.connector.server();
        let when = retry_after.map_or(String::new(), |wait| format!(" in {} s", wait.as_secs()));
        self.warn(&format!("cannot pair with {server}: {cause}; trying again{when}"));
    }

    fn record(&self, line: usize, verdict: Verdict, detail: &str) -> Verdict {
        if let Some(report) = self.reports.borrow_mut().get_mut(&line) {
            report.result = verdict;
            report.detail = detail.to_owned();
        }
        verdict
    }

    fn set_may_be_spent(&self, line: usize, may_be_spent: bool) {
        if let Some(report) = self.reports.borrow_mut().get_mut(&line) {
            report.may_be_spent = may_be_spent;
        }
    }
}
