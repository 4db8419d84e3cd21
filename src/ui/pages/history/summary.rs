//! The answer, and where the rest of the time went. Its table is also the timeline's key.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ratatui::text::{Line, Span};

use super::marks::{self, DRY_RUN, OFFERED};
use super::{Shown, length_in_words, local};
use crate::ui::pages::page::Page;
use crate::ui::pages::table::Column::{Left, Right};
use crate::ui::pages::table::Table;
use crate::ui::{style, units};
use meris_core::history::{HOUR, MINUTE, Millis, SECOND, State, seconds};

const JOULES_PER_KWH: f64 = 3.6e6;

/// The time in one state, over all GPUs.
#[derive(Default)]
struct Spent<'a> {
    time: Millis,
    by_reason: BTreeMap<&'a str, Millis>,
}

pub fn add(page: &mut Page, shown: &Shown, starts_with_the_record: bool) {
    let mut states: BTreeMap<State, Spent> = BTreeMap::new();
    for span in shown.gpus.iter().flat_map(|gpu| &gpu.spans) {
        let spent = states.entry(span.state).or_default();
        spent.time += span.length();
        if let Some(reason) = &span.reason {
            *spent.by_reason.entry(reason).or_default() += span.length();
        }
    }
    let total = states.values().map(|spent| spent.time).sum();
    let time_in = |state| states.get(&state).map_or(0, |spent| spent.time);

    if time_in(OFFERED) > 0 || time_in(DRY_RUN) == 0 {
        page.paragraph(answer(shown, OFFERED, time_in(OFFERED), total));
    }
    if time_in(DRY_RUN) > 0 {
        page.paragraph(answer(shown, DRY_RUN, time_in(DRY_RUN), total));
    }
    page.paragraph(Span::styled(range(shown, starts_with_the_record), style::FAINT));

    let mut states: Vec<_> = states.into_iter().collect();
    // Each start withholds every GPU for a moment, which is worth no row.
    let worth_a_row = (SECOND * shown.gpus.len() as Millis).min(total / 10);
    states.retain(|(_, spent)| spent.time >= worth_a_row);
    states.sort_by_key(|(state, spent)| (!state.is_on_offer(), Reverse(spent.time)));
    let mut table = Table::new([Left("  STATE"), Right("HOURS"), Right("SHARE")], "WHY");
    for (state, spent) in states {
        let name = Span::styled(format!("{} {}", marks::mark(state), marks::word(state)), marks::style(state));
        let cells = [name, units::hours(Some(seconds(spent.time))).into(), share(spent.time, total).into()];
        table.row(cells, why(state, &spent).map(Line::from).into_iter().collect());
    }
    table.add_to(page);
}

fn answer(shown: &Shown, state: State, time: Millis, total: Millis) -> Line<'static> {
    let hours = units::hours(Some(seconds(time)));
    let hours = match state {
        DRY_RUN => format!("dry run: {hours} GPU-hours would be offered"),
        _ => format!("{hours} GPU-hours offered"),
    };
    let mut rest = format!(", {} of the time", share(time, total));
    let joules = shown.gpus.iter().filter_map(|gpu| gpu.joules_by_state.get(&state).copied()).reduce(|a, b| a + b);
    if let Some(kwh) = joules.map(|joules| joules / JOULES_PER_KWH) {
        let decimals = if kwh < 10.0 { 2 } else { 1 };
        rest += &format!(", drawing {kwh:.decimals$} kWh");
    }
    vec![Span::styled(hours, marks::style(state).bold()), rest.into()].into()
}

fn range(shown: &Shown, starts_with_the_record: bool) -> String {
    let gpus = units::count(shown.gpus.len(), "GPU");
    let from = local(shown.from, shown.zone, "%a %-d %b %Y %H:%M");
    let is_one_day = local(shown.from, shown.zone, "%F") == local(shown.to, shown.zone, "%F");
    let to = local(shown.to, shown.zone, if is_one_day { "%H:%M %Z" } else { "%a %-d %b %H:%M %Z" });
    let start = if starts_with_the_record { "the record's start on " } else { "" };
    format!("{gpus}, from {start}{from} to {to}")
}

/// Only all of the time is 100%, and only none of it is 0%.
fn share(time: Millis, total: Millis) -> String {
    let percent = 100.0 * time as f64 / total.max(1) as f64;
    if 0 < time && percent < 1.0 {
        return "<1%".into();
    }
    if time < total && percent > 99.0 {
        return ">99%".into();
    }
    format!("{percent:.0}%")
}

fn why(state: State, spent: &Spent) -> Option<String> {
    if spent.by_reason.is_empty() {
        return marks::meaning(state).map(str::to_owned);
    }
    let mut reasons: Vec<_> = spent.by_reason.iter().collect();
    reasons.sort_by_key(|(_, time)| Reverse(**time));
    reasons.retain(|(_, time)| **time >= SECOND);
    let said = reasons.iter().map(|(reason, time)| format!("{} {}", marks::reason_in_words(reason), amount(**time)));
    Some(said.collect::<Vec<_>>().join(", "))
}

/// GPU-hours add up past a day, so they stay hours.
fn amount(time: Millis) -> String {
    if time < HOUR - MINUTE { length_in_words(time) } else { format!("{:.1} h", time as f64 / HOUR as f64) }
}
