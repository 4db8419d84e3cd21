//! One host in the live view: as a heading above its GPUs, or as one line.

use std::time::Duration;

use ratatui::text::{Line, Span};

use super::charts::chart;
use super::gpu_rows::MARGIN;
use super::history::Sample;
use super::model::Host;
use crate::ui::lines::{align_left, align_right, cut, indent, join, wrap_within};
use crate::ui::totals::Totals;
use crate::ui::{explain, style, units};

const VERDICT_WIDTH: usize = 9;
const COUNT_WIDTH: usize = 7;

/// `rig-07  ready ──────── 0.2.0, up 3 h`, above charts. Its problem gets lines of its own.
pub fn heading(host: &Host, width: usize) -> Line<'static> {
    let mut agent = String::new();
    if let Some(status) = host.status() {
        agent = format!(" {}, up {}", status.version, units::duration(Duration::from_secs(status.uptime_seconds)));
    }
    ruled(host, verdict(host).into(), agent, width)
}

/// `rig-07  ready: GPU 2 is down ──────── 3/4 offered`. A problem that doesn't fit goes below, if there are lines for that.
pub fn heading_with_problem(host: &Host, width: usize, most_lines: usize) -> Vec<Line<'static>> {
    let count = if host.status().is_some() { format!(" {} offered", offered(host)) } else { String::new() };
    let summary = match (&host.failure, host.problem()) {
        (Some(failure), _) => Span::styled(failure.clone(), style::BAD).into(),
        (None, Some(problem)) => vec![short_verdict(host), format!(": {problem}").into()].into(),
        (None, None) => short_verdict(host).into(),
    };
    let line = ruled(host, summary, count.clone(), width);
    if line.width() <= width || most_lines == 1 {
        return vec![line];
    }
    let mut lines = vec![ruled(host, short_verdict(host).into(), count, width)];
    lines.extend(problem_lines(host, width, most_lines - 1));
    lines
}

/// A long summary takes the place of the rule and of `end`.
fn ruled(host: &Host, summary: Line<'static>, end: String, width: usize) -> Line<'static> {
    let name = cut(Span::styled(host.name.clone(), style::STRONG).into(), width / 2);
    let mut line = join([name, indent(2, summary)]);
    let rule_width = width.saturating_sub(line.width() + 1 + Span::raw(&end).width());
    if rule_width > 0 {
        line.push_span(Span::styled(format!(" {}{end}", "─".repeat(rule_width)), style::FAINT));
    }
    line
}

/// The problem with room for its remedy.
pub fn problem_lines(host: &Host, width: usize, most_lines: usize) -> Vec<Line<'static>> {
    let Some(problem) = host.problem() else { return Vec::new() };
    let lines = wrap_within(Span::styled(problem, style::NOTICE).into(), width.saturating_sub(MARGIN), most_lines);
    lines.into_iter().map(|line| indent(MARGIN, line)).collect()
}

/// What its owner may not expect, and the key that changes it.
pub fn hint_lines(hint: &str, width: usize, most_lines: usize) -> Vec<Line<'static>> {
    let text = Span::styled(format!("note: {hint}"), style::FAINT);
    wrap_within(text.into(), width, most_lines)
}

/// The widths that the hosts' lines share.
#[derive(Clone, Copy)]
pub struct Columns {
    name: usize,
    gpus: usize,
}

impl Columns {
    pub fn of(hosts: &[Host], width: usize) -> Self {
        let longest_name = hosts.iter().map(|host| Span::raw(&host.name).width()).max().unwrap_or(0);
        let most_gpus = hosts.iter().map(|host| host.gpus().count()).max().unwrap_or(0);
        Self { name: longest_name.min(width / 3).max(4), gpus: most_gpus.clamp(4, 16) }
    }

    pub fn titles(self) -> Line<'static> {
        let titles = self.align(["HOST", "STATE", "LOAD", "OFFERED", "PROBLEM"].map(Line::from));
        Span::styled(titles.to_string(), style::FAINT).into()
    }

    /// One line. A problem that doesn't fit in it goes below, if there are lines for that.
    pub fn lines(self, host: &Host, width: usize, most_lines: usize) -> Vec<Line<'static>> {
        let line = self.line(host, host.problem().unwrap_or_default());
        if line.width() <= width || most_lines == 1 {
            return vec![line];
        }
        let mut lines = vec![self.line(host, String::new())];
        lines.extend(problem_lines(host, width, most_lines - 1));
        lines
    }

    /// Each GPU is one block, as high as its load and in its state's color.
    fn line(self, host: &Host, problem: String) -> Line<'static> {
        let mut loads = Line::default();
        if host.status().is_some() {
            let samples: Vec<Sample> = host.gpus().map(Sample::of).collect();
            loads = join(chart(&samples, |sample| sample.load_percent, 1));
        }
        self.align([host.name.clone().into(), short_verdict(host).into(), loads, offered(host).into(), problem.into()])
    }

    fn align(self, [name, verdict, loads, offered, problem]: [Line<'static>; 5]) -> Line<'static> {
        join([
            align_left(name, self.name),
            indent(2, align_left(verdict, VERDICT_WIDTH)),
            indent(2, align_left(loads, self.gpus)),
            indent(2, align_right(offered, COUNT_WIDTH)),
            indent(2, problem),
        ])
    }
}

fn verdict(host: &Host) -> Span<'static> {
    if host.failure.is_some() {
        return Span::styled("no answer", style::BAD.bold());
    }
    match host.status() {
        Some(status) => explain::verdict(status),
        None => Span::styled("asking", style::FAINT),
    }
}

fn short_verdict(host: &Host) -> Span<'static> {
    host.status().map_or_else(|| verdict(host), explain::short_verdict)
}

/// `3/4`
fn offered(host: &Host) -> String {
    let Some(status) = host.status() else { return String::new() };
    Totals::of([status]).fraction()
}
