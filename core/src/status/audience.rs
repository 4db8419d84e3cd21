//! Who may see which part of the status. Every route and report is drawn from what [`Status::for_audience`] leaves.
//!
//! Each struct is rebuilt field by field, with no `..`, so a new field doesn't compile until it has its line here.
//! Figures, states and the hardware's own names go to everyone. A sentence or a name needs an `only_for`.

use telemetry_types::Reading;

use super::{BackendReport, GpuReport, Reason, SessionReport, Status, Withholding};
use crate::text::CUT_MARK;

/// Each gets all that the ones before it get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Audience {
    /// A client of the port that is neither on loopback nor has the token. It gets states, reasons and figures.
    Stranger,
    /// Whoever reads a bug report. Also the agent's own errors and warnings, with their paths.
    BugReport,
    /// A client of the port that is on loopback or has the token. Also pids, pods, pauses' reasons and checks' output.
    Trusted,
    /// A client of the local socket. Also programs' and users' names.
    Local,
}

use Audience::{BugReport, Local, Stranger, Trusted};

const HIDDEN_WARNING: &str = "it has a warning; run `meris-agent status` on the host to read it";

impl Audience {
    /// For `/readyz`, which draws no whole status.
    pub fn reasons_not_ready(self, reasons: Vec<String>) -> Vec<String> {
        reasons.into_iter().map(|reason| self.without_path(reason)).collect()
    }

    /// `value` for `least` and those after it, and an empty one for the rest.
    fn only_for<T: Default>(self, least: Self, value: T) -> T {
        if self >= least { value } else { T::default() }
    }

    /// For a sentence that can give away nothing but a path. A stranger gets it up to the first word with a slash, as
    /// a path with spaces has no end that we could find.
    fn without_path(self, sentence: String) -> String {
        let Some(slash) = sentence.find('/').filter(|_| self == Stranger) else { return sentence };
        let start = sentence[..slash].rsplit_once(' ').map_or("", |(start, _)| start);
        format!("{start} {CUT_MARK}").trim_start().to_owned()
    }
}

impl Status {
    pub fn for_audience(self, to: Audience) -> Self {
        let mut shown = Self {
            ready: self.ready,
            reasons: to.reasons_not_ready(self.reasons),
            version: self.version,
            pid: to.only_for(Trusted, self.pid),
            server: self.server,
            mode: self.mode,
            state_dir: to.only_for(BugReport, self.state_dir),
            time: self.time,
            uptime_seconds: self.uptime_seconds,
            seconds_offered: self.seconds_offered,
            seconds_dry_run: self.seconds_dry_run,
            sessions: self.sessions.into_iter().map(|session| session.for_audience(to)).collect(),
            gpus: self.gpus.into_iter().map(|gpu| gpu.for_audience(to)).collect(),
            backends: self.backends.into_iter().map(|backend| backend.for_audience(to)).collect(),
            all_released: self.all_released,
            unused_tokens: to.only_for(BugReport, self.unused_tokens),
            pairing_attempts: self.pairing_attempts,
            config_reloads: self.config_reloads,
            last_reload_refused: self.last_reload_refused,
            config_hash: self.config_hash,
            config_pending: self.config_pending,
            kubelet_up: self.kubelet_up,
            token_pool_exhausted: self.token_pool_exhausted,
            check_startable: self.check_startable,
            processes_hidden: to.only_for(BugReport, self.processes_hidden),
            dry_run: self.dry_run,
            warnings: warnings_for(to, self.warnings),
        };
        // Their details repeat the GPUs', so they are made again from what is left of those.
        shown.explain_withheld_sessions();
        shown
    }
}

/// A warning may be about anything, so a stranger learns only that there is one.
fn warnings_for(to: Audience, warnings: Vec<String>) -> Vec<String> {
    if to == Stranger && !warnings.is_empty() { vec![HIDDEN_WARNING.into()] } else { warnings }
}

impl SessionReport {
    fn for_audience(self, to: Audience) -> Self {
        Self {
            name: self.name,
            state: self.state,
            detail: to.without_path(self.detail),
            gpus: self.gpus,
            offered_gpus: self.offered_gpus,
            paused: self.paused,
            auto_yield: self.auto_yield,
            allocation_percent: self.allocation_percent,
            lent_vram_mib: self.lent_vram_mib,
            last_status: self.last_status,
            statuses_sent: self.statuses_sent,
            jobs_declined: self.jobs_declined,
            connected_seconds: self.connected_seconds,
            reconnects: self.reconnects,
            closes: self.closes,
            messages_received: self.messages_received,
        }
    }
}

impl GpuReport {
    fn for_audience(self, to: Audience) -> Self {
        let repeats_the_withholdings = self.not_lent_reason == self.not_lent_as_withheld();
        let mut shown = Self {
            index: self.index,
            id: self.id,
            uuid: self.uuid,
            pci: self.pci,
            name: self.name,
            vendor: self.vendor,
            driver: self.driver,
            backend: self.backend,
            memory_total_bytes: self.memory_total_bytes,
            up: self.up,
            lent: self.lent,
            not_lent_reason: self.not_lent_reason.map(|reason| to.without_path(reason)),
            passed_over: self.passed_over,
            released: self.released,
            resting: self.resting,
            monitored: self.monitored,
            session: self.session,
            state: self.state,
            state_since: self.state_since,
            seconds_by_state: self.seconds_by_state,
            arrivals: self.arrivals,
            withheld: self.withheld.into_iter().map(|withholding| withholding.for_audience(to)).collect(),
            rules: self.rules,
            busy: self.busy,
            busy_cause: self.busy_cause,
            busy_reason: self.busy_reason.map(|reason| to.without_path(reason)),
            busy_who: to.only_for(Local, self.busy_who),
            busy_detail: to.only_for(Local, self.busy_detail),
            busy_since: self.busy_since,
            busy_until: self.busy_until,
            pods: to.only_for(Trusted, self.pods),
            reading: self.reading.map(|reading| reading_for(to, reading)),
            process_count: self.process_count,
            process_names: to.only_for(Local, self.process_names),
            xids: self.xids,
            problems: to.only_for(BugReport, self.problems),
            device_files: self.device_files,
        };
        if repeats_the_withholdings {
            shown.not_lent_reason = shown.not_lent_as_withheld();
        }
        shown
    }
}

/// A reading is a backend's figures, but for these.
fn reading_for(to: Audience, reading: Reading) -> Reading {
    Reading {
        processes: to.only_for(Trusted, reading.processes),
        needs_reset: reading.needs_reset.map(|why| to.without_path(why)),
        cannot_compute: reading.cannot_compute.map(|why| to.without_path(why)),
        unknown: to.only_for(BugReport, reading.unknown),
        ..reading
    }
}

impl Withholding {
    fn for_audience(self, to: Audience) -> Self {
        let detail = match self.reason.known() {
            Some(Reason::Schedule | Reason::Heat | Reason::Battery | Reason::Fault | Reason::Busy) => {
                to.without_path(self.detail)
            }
            Some(Reason::Paused | Reason::Check | Reason::Kubernetes) => to.only_for(Trusted, self.detail),
            None => to.only_for(Local, self.detail),
        };
        Self { reason: self.reason, detail, who: to.only_for(Local, self.who), since: self.since, until: self.until }
    }
}

impl BackendReport {
    fn for_audience(self, to: Audience) -> Self {
        Self {
            name: self.name,
            up: self.up,
            detail: to.only_for(BugReport, self.detail),
            unidentified: to.only_for(BugReport, self.unidentified),
            errors: self.errors,
            restarts: self.restarts,
            read_seconds: self.read_seconds,
            pids: to.only_for(Trusted, self.pids),
            dying_pids: to.only_for(Trusted, self.dying_pids),
        }
    }
}
