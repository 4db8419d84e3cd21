//! `history`: the hours offered, where the rest went, a timeline, and who took a GPU back.

mod marks;
mod summary;
#[cfg(test)]
mod tests;
mod timeline;

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::tz::TimeZone;
use ratatui::text::{Line, Span};

use super::page::{Layout, Page};
use super::table::Column::{Left, Right};
use super::table::Table;
use crate::ui::{style, units};
use meris_core::history::{self, History, Millis, State, timestamp};

const MAX_TAKERS: usize = 5;

/// `history` has at least one GPU.
pub fn render(history: &History, zone: &TimeZone, layout: Layout) -> String {
    // A GPU that has left the machine is `stopped` for as long as the record has it, which is no news.
    let mut gpus: Vec<_> = history.gpus.iter().filter(|gpu| was_recorded(gpu)).collect();
    if gpus.is_empty() {
        gpus = history.gpus.iter().collect();
    }
    let from = gpus.iter().filter_map(|gpu| gpu.spans.first()).map(|span| span.from).min().unwrap_or(history.from);
    let shown = Shown { gpus, from, to: history.to, zone };

    let mut page = Page::new(layout);
    summary::add(&mut page, &shown, from > history.from);
    timeline::add(&mut page, &shown);
    add_takers(&mut page, &shown);
    page.finish()
}

/// For `--at`, where each GPU has one span.
pub fn render_moment(history: &History, zone: &TimeZone, now: Millis, layout: Layout) -> String {
    let spans = || history.gpus.iter().filter_map(|gpu| Some((gpu, gpu.spans.first()?)));
    let offered = spans().filter(|(_, span)| span.state == marks::OFFERED).count();
    let would_be = spans().filter(|(_, span)| span.state == marks::DRY_RUN).count();
    let answer = format!("{offered} of {} offered", units::count(history.gpus.len(), "GPU"));
    let mut rest = format!(" on {}", local(history.to, zone, "%a %-d %b %Y at %H:%M:%S %Z"));
    if would_be > 0 {
        rest += &format!(", and {would_be} would have been but for the dry run");
    }

    let mut page = Page::new(layout);
    page.paragraph(vec![Span::styled(answer, style::STRONG), rest.into()]);
    let mut table = Table::new([Right("#"), Left("GPU")], "STATE");
    for (gpu, span) in spans() {
        let notes = vec![state_and_reason(span), times_and_peaks(span, history.to, now, zone)];
        table.row([gpu.index.to_string(), units::without_brand(&gpu.name).to_owned()].map(Span::raw), notes);
    }
    table.add_to(&mut page);
    page.finish()
}

/// The GPUs that the page is about, from the first record of any in the range.
struct Shown<'a> {
    gpus: Vec<&'a history::GpuHistory>,
    from: Millis,
    to: Millis,
    zone: &'a TimeZone,
}

fn was_recorded(gpu: &history::GpuHistory) -> bool {
    gpu.seconds_by_state.keys().any(|state| *state != State::Stopped)
}

fn local(moment: Millis, zone: &TimeZone, format: &str) -> String {
    timestamp(moment).to_zoned_datetime(zone.clone()).strftime(format).to_string()
}

fn length_in_words(length: Millis) -> String {
    units::duration(Duration::from_millis(length.max(0) as u64))
}

fn add_takers(page: &mut Page, shown: &Shown) {
    let mut takers: BTreeMap<&str, (u64, Vec<usize>)> = BTreeMap::new();
    for gpu in &shown.gpus {
        for (who, count) in &gpu.arrivals_by {
            let (total, indexes) = takers.entry(who).or_default();
            *total += count;
            indexes.push(gpu.index);
        }
    }
    let mut takers: Vec<_> = takers.into_iter().collect();
    takers.sort_by_key(|(_, (total, _))| std::cmp::Reverse(*total));

    let mut table = Table::new([Left("TOOK A GPU BACK"), Right("TIMES"), Left("GPUS")], "");
    for (who, (total, indexes)) in takers.iter().take(MAX_TAKERS) {
        let cells = [marks::reason_in_words(who).to_owned(), total.to_string(), units::ranges(indexes)];
        table.row(cells.map(Span::raw), Vec::new());
    }
    if let Some(others) = takers.get(MAX_TAKERS..).filter(|others| !others.is_empty()) {
        let total: u64 = others.iter().map(|(_, (total, _))| total).sum();
        let cells = [units::count(others.len(), "other"), total.to_string(), String::new()];
        table.row(cells.map(|cell| Span::styled(cell, style::FAINT)), Vec::new());
    }
    table.add_to(page);
}

fn state_and_reason(span: &history::Span) -> Line<'static> {
    let mut line = Line::from(Span::styled(marks::word(span.state), marks::style(span.state)));
    if let Some(reason) = &span.reason {
        line.push_span(format!(" ({})", marks::reason_in_words(reason)));
    }
    if let Some(detail) = span.detail.as_deref().or(marks::meaning(span.state)) {
        line.push_span(format!(": {detail}"));
    }
    line
}

fn times_and_peaks(span: &history::Span, moment: Millis, now: Millis, zone: &TimeZone) -> Line<'static> {
    let time = |time| {
        let is_same_day = local(time, zone, "%F") == local(moment, zone, "%F");
        local(time, zone, if is_same_day { "%H:%M:%S" } else { "%a %-d %b %H:%M" })
    };
    let end = if span.to >= now { "now".into() } else { time(span.to) };
    let mut text = format!("{} to {end} ({})", time(span.from), length_in_words(span.length()));

    let load = span.peak_utilization_percent.map(|percent| format!("{percent}% load"));
    let memory = span.peak_memory_bytes.map(units::bytes);
    let peaks: Vec<_> = [load, memory].into_iter().flatten().collect();
    if !peaks.is_empty() {
        text += &format!(", peak {}", peaks.join(" and "));
    }
    Span::styled(text, style::FAINT).into()
}
