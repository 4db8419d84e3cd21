//! What the views say of a GPU and of a host, so that all say it alike.

use std::time::Duration;

use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::report::{Cause, Gpu, Process, Report, State};
use super::{lines, style, units};

const HOLDERS_SHOWN: usize = 3;

/// A GPU's state, why, and for how long: `busy: 20.1 GiB in use, for 4 min`.
pub struct Explanation {
    pub state: String,
    pub style: Style,
    why: String,
    lasted: Option<Duration>,
    left: Option<Duration>,
}

impl Explanation {
    /// `age` is the time since the agent answered.
    pub fn of(report: &Report, gpu: &Gpu, age: Duration) -> Self {
        let mut explanation = Self {
            state: state_name(&gpu.state).into(),
            style: style::of_state(&gpu.state),
            why: String::new(),
            lasted: gpu.time_in_state,
            left: None,
        };
        if gpu.is_down {
            explanation.explain_down(gpu);
        } else {
            explanation.explain_state(report, gpu);
        }
        explanation.lasted = explanation.lasted.map(|lasted| lasted + age);
        explanation.left = explanation.left.map(|left| left.saturating_sub(age));
        explanation
    }

    fn explain_state(&mut self, report: &Report, gpu: &Gpu) {
        match gpu.state {
            State::Busy => self.explain_busy(report, gpu),
            State::Withheld => self.explain_withheld(&gpu.withheld),
            State::Offline => self.why = why_offline(report, gpu),
            State::Released => self.why = "`meris-agent resume` lends it again".into(),
            State::NotLent => {
                self.why = gpu.not_lent_reason.clone().unwrap_or_default();
                self.lasted = None;
            }
            State::Offered | State::Paused | State::Other(_) => {}
        }
    }

    fn explain_down(&mut self, gpu: &Gpu) {
        self.state = "down".into();
        self.style = style::BAD;
        self.why = why_down(gpu).into();
        self.lasted = None;
        if !gpu.withheld.is_empty() {
            self.why = format!("{}; withheld: {}", self.why, causes(&gpu.withheld));
        }
    }

    fn explain_busy(&mut self, report: &Report, gpu: &Gpu) {
        if let Some(cause) = &gpu.busy {
            // A countdown means that the work is over, and says so better than the reason does.
            if cause.left.is_none() {
                self.why = cause.reason.clone();
            }
            self.lasted = cause.lasted.or(self.lasted);
            self.left = cause.left;
            return;
        }
        let is_to_blame = |other: &&Gpu| other.session == gpu.session && other.is_lent && other.busy.is_some();
        self.why = match report.gpus.iter().find(is_to_blame) {
            Some(other) => format!("GPU {} of its session is busy", other.index),
            None => "until the next status goes out".into(),
        };
    }

    fn explain_withheld(&mut self, withheld: &[Cause]) {
        self.why = causes(withheld);
        // It returns when the last cause ends, so one cause with no end leaves that unknown.
        let ends: Option<Vec<Duration>> = withheld.iter().map(|cause| cause.left).collect();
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

fn state_name(state: &State) -> &str {
    match state {
        State::Offered => "offered",
        State::Busy => "busy",
        State::Paused => "paused by the server",
        State::Offline => "offline",
        State::Withheld => "withheld",
        State::Released => "released",
        State::NotLent => "not lent",
        State::Other(name) => name,
    }
}

/// `paused (gaming), heat (83 °C)`
fn causes(causes: &[Cause]) -> String {
    let said = causes.iter().map(|cause| match &cause.detail {
        Some(detail) => format!("{} ({detail})", cause.reason),
        None => cause.reason.clone(),
    });
    said.collect::<Vec<_>>().join(", ")
}

fn why_down(gpu: &Gpu) -> &str {
    let first_problem = gpu.problems.first().map(|(_, problem)| problem);
    first_problem.or(gpu.not_lent_reason.as_ref()).map_or("it has no recent reading", String::as_str)
}

fn why_offline(report: &Report, gpu: &Gpu) -> String {
    if let Some(reason) = &gpu.not_lent_reason {
        return reason.clone();
    }
    let Some(session) = report.session_of(gpu) else {
        return "it has no session".into();
    };
    match session.state.as_str() {
        "connected" => format!("it is joining session {}", session.name),
        "backoff" => format!("session {} is waiting to reconnect", session.name),
        state => format!("session {} is {state}", session.name),
    }
}

/// `python (pid 4711, 20.0 GiB), pid 4712 and 2 more`
pub fn holders(gpu: &Gpu) -> Option<String> {
    list_processes(gpu, holder)
}

/// `python (4711), pid 4712 and 2 more`
pub fn holders_in_short(gpu: &Gpu) -> Option<String> {
    list_processes(gpu, |process| match &process.name {
        Some(name) => format!("{name} ({})", process.pid),
        None => format!("pid {}", process.pid),
    })
}

fn list_processes(gpu: &Gpu, describe: fn(&Process) -> String) -> Option<String> {
    let processes = &gpu.reading.processes;
    if processes.is_empty() {
        return None;
    }
    let shown = processes.iter().take(HOLDERS_SHOWN).map(describe).collect::<Vec<_>>().join(", ");
    match processes.len().saturating_sub(HOLDERS_SHOWN) {
        0 => Some(shown),
        more => Some(format!("{shown} and {more} more")),
    }
}

fn holder(process: &Process) -> String {
    let pid = process.pid;
    match (&process.name, process.memory_bytes.map(units::bytes)) {
        (Some(name), Some(memory)) => format!("{name} (pid {pid}, {memory})"),
        (Some(name), None) => format!("{name} (pid {pid})"),
        (None, Some(memory)) => format!("pid {pid} ({memory})"),
        (None, None) => format!("pid {pid}"),
    }
}

/// Whether the host is ready. One that the server has paused is never just "ready".
pub fn verdict(report: &Report) -> Span<'static> {
    if !report.ready {
        return Span::styled("not ready", style::BAD.bold());
    }
    if report.is_paused_by_server() {
        return Span::styled("ready, but paused by the server", style::NOTICE.bold());
    }
    Span::styled("ready", style::GOOD.bold())
}

/// What an operator should look at first. A GPU that is busy, or withheld by its owner's rules, is no problem.
pub fn first_problem(report: &Report) -> Option<String> {
    if let Some(reason) = report.reasons.first() {
        return Some(reason.clone());
    }
    if let Some(problem) = report.gpus.iter().find_map(gpu_problem) {
        return Some(problem);
    }
    if let Some(session) = report.sessions.iter().find(|session| session.state == "backoff") {
        return Some(format!("session {} is waiting to reconnect: {}", session.name, session.detail));
    }
    if let Some(session) = report.sessions.iter().find(|session| session.is_paused) {
        return Some(format!("session {} is paused by the server", session.name));
    }
    report.warnings.first().cloned()
}

fn gpu_problem(gpu: &Gpu) -> Option<String> {
    if gpu.is_down {
        return Some(format!("GPU {} is down: {}", gpu.index, why_down(gpu)));
    }
    let fault = gpu.withheld.iter().find(|cause| cause.reason == "fault");
    let detail = fault.and_then(|fault| fault.detail.as_ref()).or(gpu.reading.needs_reset.as_ref())?;
    Some(format!("GPU {} has a fault: {detail}", gpu.index))
}
