//! Lays the live view out: a title, the hosts as far as they fit, the demo's events and the keys.

use std::time::Duration;

use ratatui::text::{Line, Span};

use super::body::Body;
use super::gpu_rows;
use super::history::seconds_per_column;
use super::model::{Detail, Host, Model};
use crate::ui::lines::{cut, indent, join, spread};
use crate::ui::totals::Totals;
use crate::ui::{style, units};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: usize,
    pub height: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Key {
    Up,
    Down,
    PageUp,
    PageDown,
    Home,
    End,
    NextView,
    OnlyProblems,
}

/// Exactly the screen's lines, none too wide.
pub fn render(model: &Model, now: Duration, size: Size) -> Vec<Line<'static>> {
    let mut body = body_of(model, size);
    body.use_spare_lines(now);
    let mut lines = vec![title(model, size.width)];
    lines.extend(model.captions.iter().map(|caption| Line::from(caption.clone())));
    lines.extend(body.titles());
    lines.extend(body.visible_lines(model.scroll, now));
    lines.extend(events(model, size));
    lines.push(footer(model, &body));
    lines.truncate(size.height);
    lines.into_iter().map(|line| cut(line, size.width)).collect()
}

pub fn press(model: &mut Model, key: Key, size: Size) {
    let body = body_of(model, size);
    let last = body.last_scroll();
    let page = body.height.saturating_sub(1).max(1);
    let detail = body.detail;
    let scroll = model.scroll.min(last);
    match key {
        Key::Up => model.scroll = scroll.saturating_sub(1),
        Key::Down => model.scroll = last.min(scroll + 1),
        Key::PageUp => model.scroll = scroll.saturating_sub(page),
        Key::PageDown => model.scroll = last.min(scroll + page),
        Key::Home => model.scroll = 0,
        Key::End => model.scroll = last,
        Key::NextView => {
            // The host at the top stays there.
            let host = body.host_at(scroll);
            model.detail = Some(detail.next());
            model.scroll = body_of(model, size).start_of(host);
        }
        Key::OnlyProblems => {
            model.only_problems = !model.only_problems;
            model.scroll = 0;
        }
    }
}

fn body_of(model: &Model, size: Size) -> Body<'_> {
    let title_and_footer = 2;
    let height = size.height.saturating_sub(title_and_footer + model.captions.len() + event_lines(model, size));
    Body::new(model, Size { height, ..size })
}

fn title(model: &Model, width: usize) -> Line<'static> {
    let statuses = || model.hosts.iter().filter_map(Host::status);
    let totals = Totals::of(statuses());
    let mut left = Line::from(Span::styled(" meris-agent ", style::ACCENT.reversed().bold()));
    if statuses().next().is_some() {
        left = join([left, indent(1, totals.line())]);
    }
    let hours = hours(model, totals);
    if left.width() + 2 + hours.len() > width {
        return left;
    }
    spread(left, hours.into(), width)
}

/// Today's for one host that keeps a history. Otherwise those since the agents started.
fn hours(model: &Model, totals: Totals) -> String {
    if let [host] = model.hosts.as_slice()
        && let Some(recent) = host.status().and_then(|status| status.seconds_offered)
    {
        return format!("{} GPU-hours today", units::hours(Some(recent.today)));
    }
    totals.seconds_offered.map_or(String::new(), |seconds| format!("{} GPU-hours", units::hours(Some(seconds))))
}

fn event_lines(model: &Model, size: Size) -> usize {
    if model.events.is_empty() { 0 } else { size.height / 4 }
}

fn events(model: &Model, size: Size) -> Vec<Line<'static>> {
    let height = event_lines(model, size);
    let rule = Span::styled(format!(" {}", "─".repeat(size.width.saturating_sub(7))), style::FAINT);
    let mut lines = vec![Line::from(vec![Span::styled("events", style::STRONG), rule])];
    let too_old = model.events.len().saturating_sub(height.saturating_sub(1));
    lines.extend(model.events.iter().skip(too_old).map(|event| Line::from(event.clone())));
    lines.resize(height, Line::default());
    lines
}

fn footer(model: &Model, body: &Body) -> Line<'static> {
    let mut keys = vec![("q", "quit"), ("v", "view")];
    if model.hosts.len() > 1 || model.only_problems {
        keys.push(("p", if model.only_problems { "all hosts" } else { "problems" }));
    }
    if body.last_scroll() > 0 {
        keys.push(("↑↓", "scroll"));
    }
    let mut left = Line::default();
    for (key, action) in keys {
        left.push_span(Span::styled(key, style::ACCENT.bold()));
        left.push_span(Span::styled(format!(" {action}  "), style::FAINT));
    }
    spread(left, Span::styled(footnote(model, body), style::FAINT).into(), body.width)
}

fn footnote(model: &Model, body: &Body) -> String {
    if model.hosts.len() > 1 {
        let ready = model.hosts.iter().filter_map(Host::status).filter(|status| status.ready).count();
        let position = match body.last_scroll() {
            0 => String::new(),
            last => format!("  {:>3}%", 100 * model.scroll.min(last) / last),
        };
        return format!("{ready} of {} hosts ready{position}", model.hosts.len());
    }
    if body.detail != Detail::Charts {
        return String::new();
    }
    let columns = gpu_rows::chart_width(body.width);
    format!("charts: the last {} s", columns * seconds_per_column(columns))
}
