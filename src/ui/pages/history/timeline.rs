//! A row of marks for each GPU, or for each of its days in a longer range.

use std::collections::BTreeMap;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use ratatui::text::{Line, Span};

use super::{Shown, length_in_words, local, marks};
use crate::ui::pages::page::Page;
use crate::ui::{lines, style, units};
use meris_core::history::{self, DAY, GpuHistory, HOUR, MINUTE, Millis, SECOND, timestamp};

/// A pipe has no width of its own.
const USUAL_WIDTH: usize = 80;
const LONGEST_SINGLE_ROW: Millis = 36 * HOUR;
const GAP: usize = 2;
const HOURS_WIDTH: usize = "  HOURS".len();
const DAY_LABEL_WIDTH: usize = "  Wed 30 Dec".len() + GAP;
const WIDEST_NAME: usize = 32;
/// A mark that is on offer for less than this part of its time is drawn lower.
const NEARLY_ALL: f64 = 0.95;

/// The lengths that a mark can stand for, and that the times on the axis can be apart. Each divides a day.
#[rustfmt::skip]
const ROUND_LENGTHS: [Millis; 18] = [
    SECOND, 5 * SECOND, 10 * SECOND, 15 * SECOND, 30 * SECOND,
    MINUTE, 2 * MINUTE, 5 * MINUTE, 10 * MINUTE, 15 * MINUTE, 20 * MINUTE, 30 * MINUTE,
    HOUR, 2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR, DAY,
];

pub fn add(page: &mut Page, shown: &Shown) {
    let width = page.layout.width.unwrap_or(USUAL_WIDTH);
    page.gap();
    let step = if shown.to - shown.from <= LONGEST_SINGLE_ROW {
        add_a_row_for_each_gpu(page, shown, width)
    } else {
        add_a_row_for_each_day(page, shown, width)
    };
    let (length, mostly) = (length_in_words(step), marks::MOSTLY_ON_OFFER);
    let key = format!("A mark shows what held longest in {length}. {mostly} is on offer, but not throughout.");
    page.gap();
    page.paragraph(Span::styled(key, style::FAINT));
}

/// Gives the length of a mark.
fn add_a_row_for_each_gpu(page: &mut Page, shown: &Shown, width: usize) -> Millis {
    let labels: Vec<_> =
        shown.gpus.iter().map(|gpu| Line::from(format!("{} {}", gpu.index, units::without_brand(&gpu.name)))).collect();
    let widest_label = labels.iter().map(Line::width).max().unwrap_or(0);
    let label_width = widest_label.min(WIDEST_NAME).min(width / 4) + GAP;
    // The row starts at a round time, which can take one more mark.
    let step = step_that_fits(shown.to - shown.from, width.saturating_sub(label_width + HOURS_WIDTH + 1));

    let start = shown.from - time_of_day(shown.from, shown.zone) % step;
    let count = (shown.to - start + step - 1) / step;
    let borders: Vec<_> = (0..=count).map(|number| start + number * step).collect();
    let times: Vec<_> = borders.iter().map(|border| time_of_day(*border, shown.zone)).collect();

    page.line(axis(label_width, &times, step));
    for (gpu, label) in shown.gpus.iter().zip(labels) {
        let label = lines::align_left(lines::cut(label, label_width - GAP), label_width);
        page.line(row(label, &gpu.spans, &borders));
    }
    step
}

/// Gives the length of a mark.
fn add_a_row_for_each_day(page: &mut Page, shown: &Shown, width: usize) -> Millis {
    let step = step_that_fits(DAY, width.saturating_sub(DAY_LABEL_WIDTH + HOURS_WIDTH));
    let times: Vec<_> = (0..=DAY / step).map(|number| number * step).collect();
    let date_of = |moment| timestamp(moment).to_zoned_datetime(shown.zone.clone()).date();
    let last_date = date_of(shown.to - 1);
    let dates = std::iter::successors(Some(date_of(shown.from)), |date| date.tomorrow().ok());
    let dates = dates.take_while(|date| *date <= last_date);
    let days: Vec<_> = dates.filter_map(|date| borders_on(date, &times, shown.zone)).collect();

    for gpu in &shown.gpus {
        page.gap();
        page.line(heading(gpu));
        page.line(axis(DAY_LABEL_WIDTH, &times, step));
        let first_record = gpu.spans.first().map_or(shown.from, |span| span.from);
        for borders in days.iter().filter(|borders| borders.last().is_some_and(|end| *end > first_record)) {
            let label = lines::align_left(local(borders[0], shown.zone, "  %a %e %b"), DAY_LABEL_WIDTH);
            page.line(row(label, &gpu.spans, borders));
        }
    }
    step
}

fn heading(gpu: &GpuHistory) -> Line<'static> {
    let on_offer = gpu.seconds_by_state.iter().filter(|(state, _)| state.is_on_offer());
    let hours = units::hours(Some(on_offer.fold(0.0, |sum, (_, seconds)| sum + seconds)));
    let taken_back = match gpu.arrivals {
        0 => "never taken back".into(),
        count => format!("taken back {}", units::count(count as usize, "time")),
    };
    let name = Span::styled(format!("{} {}", gpu.index, gpu.name), style::STRONG);
    vec![name, format!(": {hours} h on offer, {taken_back}").into()].into()
}

fn step_that_fits(length: Millis, room: usize) -> Millis {
    ROUND_LENGTHS.into_iter().find(|step| length <= step * room as Millis).unwrap_or(DAY)
}

/// By the local clock.
fn time_of_day(moment: Millis, zone: &TimeZone) -> Millis {
    let offset = Millis::from(zone.to_offset(timestamp(moment)).seconds()) * SECOND;
    (moment + offset).rem_euclid(DAY)
}

/// When the local clock shows each of `times`. So the days line up, even where one has 23 or 25 hours.
fn borders_on(date: Date, times: &[Millis], zone: &TimeZone) -> Option<Vec<Millis>> {
    let mut borders = Vec::new();
    for time in times {
        let since_midnight = std::time::Duration::from_millis(*time as u64);
        let local = date.to_datetime(Time::midnight()).checked_add(since_midnight).ok()?;
        borders.push(local.to_zoned_datetime(zone.clone()).ok()?.timestamp().as_millisecond());
    }
    // A time that the clock skips comes out an hour later. Its mark gets no length instead.
    for place in (1..borders.len()).rev() {
        borders[place - 1] = borders[place - 1].min(borders[place]);
    }
    Some(borders)
}

/// `times` are the times of day at the borders of the marks. Each label starts over the mark that it names.
fn axis(indent: usize, times: &[Millis], step: Millis) -> Line<'static> {
    let mark_count = times.len() - 1;
    let label_width = if step < 10 * SECOND { "00:00:00".len() } else { "00:00".len() };
    let leaves_room = |apart: &Millis| apart % step == 0 && apart / step > label_width as Millis;
    let apart = ROUND_LENGTHS.into_iter().find(leaves_room).unwrap_or(DAY);

    let mut text = String::new();
    for (place, time) in times.iter().enumerate() {
        let is_clear = place == 0 || place > text.len();
        if time % apart == 0 && is_clear && place + label_width <= mark_count {
            let label = format!("{:02}:{:02}:{:02}", time / HOUR, time % HOUR / MINUTE, time % MINUTE / SECOND);
            text = format!("{text:place$}{}", &label[..label_width]);
        }
    }
    lines::indent(indent, Span::styled(format!("{text:mark_count$}{:>HOURS_WIDTH$}", "HOURS"), style::FAINT))
}

/// A mark between each two `borders`, and then the row's hours on offer.
fn row(mut line: Line<'static>, spans: &[history::Span], borders: &[Millis]) -> Line<'static> {
    let mut on_offer = 0;
    for pair in borders.windows(2) {
        let spent = time_by_state(spans, pair[0], pair[1]);
        on_offer += spent.iter().filter(|(state, _)| state.is_on_offer()).map(|(_, time)| time).sum::<Millis>();
        let Some((state, time)) = spent.iter().max_by_key(|(_, time)| **time) else {
            lines::append(&mut line, " ", style::PLAIN);
            continue;
        };
        let is_partial = state.is_on_offer() && (*time as f64) < NEARLY_ALL * spent.values().sum::<Millis>() as f64;
        let mark = if is_partial { marks::MOSTLY_ON_OFFER } else { marks::mark(*state) };
        lines::append(&mut line, mark, marks::style(*state));
    }
    let decimals = if borders[borders.len() - 1] - borders[0] < 6 * HOUR { 2 } else { 1 };
    line.push_span(format!("{:>HOURS_WIDTH$.decimals$}", on_offer as f64 / HOUR as f64));
    line
}

fn time_by_state(spans: &[history::Span], from: Millis, to: Millis) -> BTreeMap<history::State, Millis> {
    let first = spans.partition_point(|span| span.to <= from);
    let mut spent = BTreeMap::new();
    for span in spans[first..].iter().take_while(|span| span.from < to && from < to) {
        *spent.entry(span.state).or_default() += span.to.min(to) - span.from.max(from);
    }
    spent
}
