//! `status`: what is offered, what isn't and why, on one screen. `verbose` adds the rest.

mod summary;
mod verbose;

use std::time::Duration;

use ratatui::text::{Line, Span};

use super::page::{Layout, Page};
use super::table::Column::{Left, Right};
use super::table::Table;
use crate::ui::explain::{self, Explanation};
use crate::ui::{style, units};
use meris_core::status::{GpuReport, SessionState, Status};

/// A terminal of 24 rows, less the prompt's.
const SCREEN_LINES: usize = 23;

/// How much the page gives up to fit on one screen. Each gives up what those before it do.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Squeeze {
    None,
    /// Their columns go to the reasons.
    NoFigures,
    /// Two lines for each sentence.
    TwoLines,
    /// One line for each GPU.
    OneLine,
}

pub fn render(status: &Status, layout: Layout) -> String {
    let whole = brief(status, layout, Squeeze::None);
    // A pipe gets each sentence whole. And with more GPUs than rows, cutting would gain nothing.
    if layout.width.is_none() || status.gpus.len() > SCREEN_LINES / 2 || whole.height() <= SCREEN_LINES {
        return whole.finish();
    }
    let squeezed = [Squeeze::NoFigures, Squeeze::TwoLines].map(|squeeze| brief(status, layout, squeeze));
    let fitting = squeezed.into_iter().find(|page| page.height() <= SCREEN_LINES);
    fitting.unwrap_or_else(|| brief(status, layout, Squeeze::OneLine)).finish()
}

pub fn render_verbose(status: &Status, layout: Layout) -> String {
    let mut page = Page::new(layout);
    summary::add(&mut page, status, Squeeze::None);
    add_hints(&mut page, status);
    verbose::add(&mut page, status);
    page.finish()
}

/// For when there is no agent to ask.
pub fn render_failure(reason: &str, layout: Layout) -> String {
    let mut page = Page::new(layout);
    page.paragraph(vec![Span::styled("not ready", style::BAD.bold()), format!(": {reason}").into()]);
    page.finish()
}

fn brief(status: &Status, layout: Layout, squeeze: Squeeze) -> Page {
    let mut page = Page::new(layout);
    if squeeze >= Squeeze::TwoLines {
        page.most_lines = 2;
    }
    summary::add(&mut page, status, squeeze);
    if squeeze == Squeeze::OneLine {
        page.most_lines = 1;
    }
    add_gpus(&mut page, status, squeeze);
    page.gap();
    if squeeze < Squeeze::OneLine {
        add_left_out(&mut page, status);
        add_hints(&mut page, status);
    }
    // A token that is set aside is the likeliest cause of a session that has none.
    if !status.ready && squeeze < Squeeze::TwoLines {
        verbose::add_unused_tokens(&mut page, status);
    }
    page.paragraph(Span::styled(format!("{}; --verbose has the rest", connections(status)), style::FAINT));
    page
}

fn add_gpus(page: &mut Page, status: &Status, squeeze: Squeeze) {
    let mut columns = vec![Right("#"), Left("GPU")];
    if squeeze == Squeeze::None {
        columns.extend([Right("LOAD"), Right("MEMORY")]);
    }
    let mut table = Table::new(columns, "STATE");
    for gpu in status.gpus.iter().filter(|gpu| !gpu.is_left_out()) {
        let name = Span::raw(units::without_brand(&gpu.name).to_owned());
        let mut cells = vec![gpu.index.to_string().into(), name];
        if squeeze == Squeeze::None {
            cells.extend(figures(gpu).map(Span::raw));
        }
        let mut notes = state_notes(status, gpu);
        if squeeze >= Squeeze::TwoLines {
            notes.truncate(1);
        }
        table.row(cells, notes);
    }
    table.add_to(page);
}

fn add_hints(page: &mut Page, status: &Status) {
    for hint in status.hints() {
        page.labelled(Span::styled("note: ", style::ACCENT).into(), hint);
    }
}

/// They have no row, as a display chip's long name would take the room of the reasons.
fn add_left_out(page: &mut Page, status: &Status) {
    for gpu in status.gpus.iter().filter(|gpu| gpu.is_left_out()) {
        let why = gpu.not_lent_reason.as_ref().map_or(String::new(), |why| format!(": {why}"));
        page.paragraph(Span::styled(format!("GPU {}, {}, is not lent{why}", gpu.index, gpu.name), style::FAINT));
    }
}

/// Its load and its memory in use.
fn figures(gpu: &GpuReport) -> [String; 2] {
    match &gpu.reading {
        Some(reading) if reading.asleep => ["asleep".into(), String::new()],
        Some(reading) => [units::figure(reading.compute_percent, "%"), units::gibibytes(reading.memory_used_bytes)],
        None if gpu.resting => ["resting".into(), String::new()],
        None => Default::default(),
    }
}

/// Its state and why, and then who holds it, where the reason doesn't say.
fn state_notes(status: &Status, gpu: &GpuReport) -> Vec<Line<'static>> {
    let mut notes = vec![Explanation::of(status, gpu, Duration::ZERO).line()];
    if explain::is_busy_for_nobody_known(gpu)
        && let Some(holders) = explain::holders(gpu)
    {
        notes.push(Span::styled(format!("held by {holders}"), style::FAINT).into());
    }
    notes
}

/// `3 of 4 sessions connected to https://meris.example`
fn connections(status: &Status) -> String {
    let connected = status.sessions.iter().filter(|session| session.state == SessionState::Connected).count();
    match (connected, status.sessions.len()) {
        (0, _) => format!("not connected to {}", status.server),
        (1, 1) => format!("connected to {}", status.server),
        (_, all) => format!("{connected} of {all} sessions connected to {}", status.server),
    }
}
