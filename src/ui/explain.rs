//! What the views say of a GPU and of a host, so that all say it alike.

use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::{lines, style, units};
use meris_core::status::{GpuReport, GpuState, Reason, SessionState, Status, Withholding};
use telemetry_backends::GpuProcess;

const HOLDERS_SHOWN: usize = 3;

/// A GPU's state, why, and for how long: `busy: 20.1 GiB in use, for 4 min`.
pub struct Explanation {
    pub state: String,
    pub style: Style,
    pub why: String,
    lasted: Option<Duration>,
    left: Option<Duration>,
}

impl Explanation {
    /// `age` is the time since the agent answered.
    pub fn of(status: &Status, gpu: &GpuReport, age: Duration) -> Self {
        let mut explanation = Self {
            state: state_name(gpu).into(),
            style: style::of_gpu(gpu),
            why: String::new(),
            lasted: status.time_since(gpu.state_since),
            left: None,
        };
        if gpu.is_down() {
            explanation.explain_down(gpu);
        } else if gpu.is_left_out() {
            explanation.why = gpu.not_lent_reason.clone().unwrap_or_default();
            explanation.lasted = None;
        } else {
            explanation.explain_state(status, gpu);
        }
        explanation.lasted = explanation.lasted.map(|lasted| lasted + age);
        explanation.left = explanation.left.map(|left| left.saturating_sub(age));
        explanation
    }

    fn explain_state(&mut self, status: &Status, gpu: &GpuReport) {
        match gpu.state.known() {
            Some(GpuState::Busy) => self.explain_busy(status, gpu),
            Some(GpuState::Withheld) => self.explain_withheld(status, gpu),
            Some(GpuState::Offline) => self.why = why_offline(status, gpu),
            Some(GpuState::Released) => self.why = "`meris-agent resume` lends it again".into(),
            Some(GpuState::Offered | GpuState::DryRun | GpuState::Paused) | None => {}
        }
    }

    fn explain_down(&mut self, gpu: &GpuReport) {
        self.state = "down".into();
        self.style = style::BAD;
        self.why = why_down(gpu).into();
        self.lasted = None;
        if !gpu.withheld.is_empty() {
            self.why = format!("{}; withheld: {}", self.why, causes(gpu));
        }
    }

    fn explain_busy(&mut self, status: &Status, gpu: &GpuReport) {
        if gpu.busy == Some(true) {
            self.left = status.time_until(gpu.busy_until);
            // A countdown means that the work is over, and says so better than the reason does.
            if self.left.is_none() {
                self.why = why_busy(gpu).into();
            }
            self.lasted = status.time_since(gpu.busy_since).or(self.lasted);
            return;
        }
        let is_to_blame = |other: &&GpuReport| other.session == gpu.session && other.lent && other.busy == Some(true);
        self.why = match status.gpus.iter().find(is_to_blame) {
            Some(other) => format!("GPU {} of its session is busy", other.index),
            None => "until the next status goes out".into(),
        };
    }

    fn explain_withheld(&mut self, status: &Status, gpu: &GpuReport) {
        self.why = causes(gpu);
        // It returns when the last cause ends, so one cause with no end leaves that unknown.
        let ends: Option<Vec<Duration>> = gpu.withheld.iter().map(|cause| status.time_until(cause.until)).collect();
        self.left = ends.and_then(|ends| ends.into_iter().max());
    }

    pub fn line(&self) -> Line<'static> {
        lines::join([self.head(), self.reason(), self.time()])
    }

    /// Shortens the reason first, so that a countdown stays in view.
    pub fn line_within(&self, width: usize) -> Line<'static> {
        const SHORTEST_REASON: usize = 16;
        if self.left.is_none() || self.line().width() <= width {
            return lines::cut(self.line(), width);
        }
        let room = width.saturating_sub(self.head().width() + self.time().width());
        if room >= SHORTEST_REASON {
            return lines::join([self.head(), lines::cut(self.reason(), room), self.time()]);
        }
        let left = units::countdown(self.left.unwrap_or_default());
        lines::cut(lines::join([self.head(), format!(", {left} left").into(), self.reason()]), width)
    }

    /// `busy, for 4 min`, for where the reason has lines of its own.
    pub fn line_without_reason(&self) -> Line<'static> {
        lines::join([self.head(), self.time()])
    }

    fn head(&self) -> Line<'static> {
        Span::styled(self.state.clone(), self.style.bold()).into()
    }

    fn reason(&self) -> Line<'static> {
        if self.why.is_empty() { Line::default() } else { format!(": {}", self.why).into() }
    }

    fn time(&self) -> Line<'static> {
        if let Some(left) = self.left {
            let countdown = Span::styled(units::countdown(left), style::STRONG);
            return Line::from(vec![Span::raw("; free again in "), countdown]);
        }
        match self.lasted {
            Some(lasted) => format!(", for {}", units::duration(lasted)).into(),
            None => Line::default(),
        }
    }
}

fn state_name(gpu: &GpuReport) -> &str {
    if gpu.is_left_out() {
        return "not lent";
    }
    match gpu.state.known() {
        Some(GpuState::Paused) => "paused by the server",
        Some(GpuState::DryRun) => "would be offered",
        _ => gpu.state.name(),
    }
}

/// With the program and its user, where the agent has told them.
pub fn why_busy(gpu: &GpuReport) -> &str {
    gpu.busy_detail.as_deref().or(gpu.busy_reason.as_deref()).unwrap_or_default()
}

/// `paused by alice (gaming), heat (83 °C)`
fn causes(gpu: &GpuReport) -> String {
    gpu.withheld.iter().map(|withholding| cause(gpu, withholding)).collect::<Vec<_>>().join(", ")
}

fn cause(gpu: &GpuReport, withholding: &Withholding) -> String {
    let reason = withholding.reason.name();
    let head = match (withholding.reason.known(), &withholding.who) {
        (Some(Reason::Busy), _) if gpu.busy_until.is_some() => return "recent use".into(),
        (Some(Reason::Busy), _) if gpu.busy == Some(true) => return why_busy(gpu).into(),
        (Some(Reason::Paused), Some(who)) => format!("{reason} by {who}"),
        _ => reason.into(),
    };
    if withholding.detail.is_empty() { head } else { format!("{head} ({})", withholding.detail) }
}

fn why_down(gpu: &GpuReport) -> &str {
    let first_problem = gpu.problems.values().next();
    first_problem.or(gpu.not_lent_reason.as_ref()).map_or("it has no recent reading", String::as_str)
}

fn why_offline(status: &Status, gpu: &GpuReport) -> String {
    if let Some(reason) = &gpu.not_lent_reason {
        return reason.clone();
    }
    let Some(session) = status.session_of(gpu) else {
        return "it has no session".into();
    };
    match session.state {
        SessionState::Connected => "it is joining its session".into(),
        state => format!("its session {}", state.predicate()),
    }
}

/// Busy for its load or memory, with no program named as the cause. Its processes are then the best clue.
pub fn is_busy_for_nobody_known(gpu: &GpuReport) -> bool {
    gpu.busy == Some(true) && gpu.busy_who.is_none() && gpu.busy_until.is_none()
}

/// `python (pid 4711, 20.0 GiB), pid 4712 and 2 more`
pub fn holders(gpu: &GpuReport) -> Option<String> {
    list_processes(gpu, holder)
}

/// `python (4711), pid 4712 and 2 more`
pub fn holders_in_short(gpu: &GpuReport) -> Option<String> {
    list_processes(gpu, |process, name| match name {
        Some(name) => format!("{name} ({})", process.pid),
        None => format!("pid {}", process.pid),
    })
}

/// The largest first.
fn list_processes(gpu: &GpuReport, describe: fn(&GpuProcess, Option<&String>) -> String) -> Option<String> {
    let mut processes = gpu.reading.as_ref()?.processes.clone().filter(|processes| !processes.is_empty())?;
    processes.sort_unstable_by_key(|process| (std::cmp::Reverse(process.memory_bytes), process.pid));
    let largest = processes.iter().take(HOLDERS_SHOWN);
    let shown: Vec<String> = largest.map(|process| describe(process, gpu.process_names.get(&process.pid))).collect();
    match processes.len() - shown.len() {
        0 => Some(shown.join(", ")),
        more => Some(format!("{} and {more} more", shown.join(", "))),
    }
}

fn holder(process: &GpuProcess, name: Option<&String>) -> String {
    let pid = process.pid;
    match (name, process.memory_bytes.map(units::bytes)) {
        (Some(name), Some(memory)) => format!("{name} (pid {pid}, {memory})"),
        (Some(name), None) => format!("{name} (pid {pid})"),
        (None, Some(memory)) => format!("pid {pid} ({memory})"),
        (None, None) => format!("pid {pid}"),
    }
}

/// Whether the host is ready. One that lends nothing, in a dry run or by the server's pause, is never just "ready".
pub fn verdict(status: &Status) -> Span<'static> {
    if !status.ready {
        return Span::styled("not ready", style::BAD.bold());
    }
    if status.dry_run {
        return Span::styled("dry run, so nothing is lent", style::ACCENT.bold());
    }
    if status.is_paused_by_server() {
        return Span::styled("ready, but paused by the server", style::NOTICE.bold());
    }
    Span::styled("ready", style::GOOD.bold())
}

/// The same for a narrow column.
pub fn short_verdict(status: &Status) -> Span<'static> {
    let mut verdict = verdict(status);
    if status.ready && status.dry_run {
        verdict.content = "dry run".into();
    } else if status.ready && status.is_paused_by_server() {
        verdict.content = "paused".into();
    }
    verdict
}

/// What an operator should look at first. A GPU that is busy, or withheld by its owner's rules, is no problem.
pub fn first_problem(status: &Status) -> Option<String> {
    if let Some(reason) = status.reasons.first() {
        return Some(reason.clone());
    }
    if let Some(problem) = status.gpus.iter().find_map(gpu_problem) {
        return Some(problem);
    }
    if let Some(session) = status.sessions.iter().find(|session| session.state == SessionState::Backoff) {
        return Some(format!("session {}", session.describe()));
    }
    if let Some(session) = status.sessions.iter().find(|session| session.is_paused_by_server()) {
        return Some(format!("session {} is paused by the server", session.name));
    }
    status.warnings.first().cloned()
}

fn gpu_problem(gpu: &GpuReport) -> Option<String> {
    if gpu.is_down() {
        return Some(format!("GPU {} is down: {}", gpu.index, why_down(gpu)));
    }
    let fault = gpu.withheld.iter().find(|cause| cause.reason == Reason::Fault);
    let detail = fault.map(|fault| &fault.detail).or(why_it_needs_a_reset(gpu))?;
    Some(format!("GPU {} has a fault: {detail}", gpu.index))
}

pub fn why_it_needs_a_reset(gpu: &GpuReport) -> Option<&String> {
    gpu.reading.as_ref()?.needs_reset.as_ref().filter(|why| !why.is_empty())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::ui::fixtures::{busy_gpu, gpu, host, read, with};

    fn said(gpus: Vec<Value>, seconds_later: u64) -> String {
        let status = read(&host(gpus));
        Explanation::of(&status, &status.gpus[0], Duration::from_secs(seconds_later)).line().to_string()
    }

    fn withheld(causes: Value) -> Vec<Value> {
        vec![with(gpu(0), json!({"state": "withheld", "withheld": causes}))]
    }

    #[test]
    fn a_newer_agents_states_and_reasons_are_shown_by_their_names() {
        assert_eq!(said(vec![with(gpu(0), json!({"state": "working"}))], 0), "working, for 3 h");
        let tariff = withheld(json!([{"reason": "tariff", "detail": "41 ct"}]));
        assert_eq!(said(tariff, 0), "withheld: tariff (41 ct), for 3 h");
    }

    #[test]
    fn a_countdown_follows_the_agents_clock_and_stops_at_zero() {
        let cooling = with(gpu(0), json!({"state": "busy", "busy": true, "busy_until": "2031-05-06T14:00:12+02:00"}));
        assert_eq!(said(vec![cooling.clone()], 0), "busy; free again in 12 s");
        assert_eq!(said(vec![cooling.clone()], 5), "busy; free again in 7 s");
        assert_eq!(said(vec![cooling], 50), "busy; free again in 0 s");
    }

    #[test]
    fn a_withheld_gpu_is_free_again_only_when_its_last_cause_ends() {
        let pause = json!({"reason": "paused", "until": "2031-05-06T12:30:00Z"});
        let schedule = json!({"reason": "schedule", "until": "2031-05-06T19:00:00Z"});
        let heat = json!({"reason": "heat", "detail": "83 °C", "until": null});
        assert_eq!(said(withheld(json!([pause, schedule])), 0), "withheld: paused, schedule; free again in 7 h");
        assert_eq!(said(withheld(json!([pause, heat])), 0), "withheld: paused, heat (83 °C), for 3 h");
    }

    #[test]
    fn the_program_or_user_is_named_where_the_agent_has_told_it() {
        let job = json!({"busy_reason": "a job holds 600 MiB", "busy_detail": "python3 (alice) holds 600 MiB"});
        let busy = with(busy_gpu(0), job);
        assert_eq!(said(vec![busy.clone()], 0), "busy: python3 (alice) holds 600 MiB, for 4 min");
        let causes =
            json!([{"reason": "paused", "who": "bob", "detail": "demo"}, {"reason": "busy", "who": "python3"}]);
        let withheld = with(busy, json!({"state": "withheld", "withheld": causes}));
        assert_eq!(said(vec![withheld], 0), "withheld: paused by bob (demo), python3 (alice) holds 600 MiB, for 4 min");
    }

    #[test]
    fn a_gpu_that_is_busy_for_another_names_that_one() {
        let idle = with(gpu(0), json!({"state": "busy", "session": "rig-gpu1"}));
        assert_eq!(said(vec![idle, busy_gpu(1)], 0), "busy: GPU 1 of its session is busy, for 3 h");
    }
}
