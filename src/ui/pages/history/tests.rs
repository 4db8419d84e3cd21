use jiff::Timestamp;

use super::*;
use crate::ui::fixtures::assert_snapshot;
use meris_core::history::{DAY, Entry, HOUR, Line, MINUTE, Record, RecordedGpu, Usage};
use meris_core::status::GpuState::{self, Busy, DryRun, Offered, Offline, Paused, Released, Withheld};

/// Monday's first moment in Paris, in the week at whose end the clocks go forward.
const MONDAY: &str = "2027-03-21T23:00Z";

fn monday() -> Millis {
    MONDAY.parse::<Timestamp>().unwrap().as_millisecond()
}

fn now() -> Millis {
    monday() + 7 * DAY + 8 * HOUR + 12 * MINUTE
}

fn paris() -> TimeZone {
    crate::os::host::find_zone("Europe/Paris").unwrap()
}

fn terminal(width: usize) -> Layout {
    Layout { width: Some(width), color: false }
}

/// A made-up lab's GPU, so many minutes after Monday's start: its state, its reason, and who has it.
fn story(gpu: i64, minute: i64) -> Option<(GpuState, Option<&'static str>, Option<&'static str>)> {
    let (day, hour) = (minute / 1440, minute % 1440 / 60);
    let is_working_time = day % 7 < 5 && (9..18).contains(&hour);
    Some(match gpu {
        _ if day == 3 && (2..5).contains(&hour) => return None,
        _ if day == 6 && hour == 20 => (Offline, None, None),
        _ if day == 5 && (13..15).contains(&hour) => (Paused, None, None),
        0 | 1 if is_working_time => (Withheld, Some("schedule"), None),
        2 | 3 if (minute + 170 * gpu) % 1130 < 400 => (Busy, Some("job"), Some("python3 (alice)")),
        2 | 3 if (minute + 170 * gpu) % 1130 < 402 => (Busy, Some("recent_use"), None),
        4 if minute % 310 < 8 => (Busy, Some("job"), Some("pytest (ci)")),
        5 if (19..23).contains(&hour) && day % 2 == 0 => (Withheld, Some("paused"), Some("pause by bob")),
        6 if (14..16).contains(&hour) && day < 3 => (Withheld, Some("heat"), None),
        6 if minute % 2000 > 1900 => (Busy, Some("load"), None),
        7 if day == 4 => (Released, None, None),
        _ => (Offered, None, None),
    })
}

fn record(from: Millis, to: Millis, gpus: i64, free: GpuState) -> Record {
    let mut record = Record::between(from, to);
    for gpu in 0..gpus {
        let id = format!("GPU-{gpu}");
        let name = if gpu < 4 { "NVIDIA H100 80GB HBM3" } else { "NVIDIA GeForce RTX 4090" };
        record.add(Line::Gpu(RecordedGpu {
            id: id.clone(),
            index: gpu as usize,
            name: name.into(),
            ..Default::default()
        }));
        for minute in (0..(now() - monday()) / MINUTE).step_by(2) {
            let Some((state, reason, who)) = story(gpu, minute) else { continue };
            let was_offered = story(gpu, minute - 2).is_some_and(|(state, ..)| state == Offered);
            let is_busy = state == Busy;
            let entry = Entry {
                from: monday() + minute * MINUTE,
                to: monday() + (minute + 2) * MINUTE,
                state: if state == Offered { free } else { state },
                reason: reason.map(str::to_owned),
                detail: who.filter(|_| is_busy).map(|who| format!("{who} holds 20.1 GiB")),
                who: who.map(str::to_owned),
                arrivals: u32::from(was_offered && (is_busy || who.is_some())),
                usage: Usage {
                    peak_utilization_percent: Some(if is_busy { 98 } else { 2 }),
                    peak_memory_bytes: Some(if is_busy { 20_582 << 20 } else { 420 << 20 }),
                    joules: Some(if is_busy { 36_000.0 } else { 7200.0 }),
                },
            };
            record.add(Line::Entry(&id, entry));
        }
    }
    record
}

fn last(length: Millis) -> History {
    record(now() - length, now(), 8, Offered).history()
}

#[test]
fn the_pages_match_their_snapshots() {
    let (day, week) = (last(DAY), last(7 * DAY));
    let moment = record(0, now(), 8, Offered).at(monday() + 2 * DAY + 14 * HOUR + 14 * MINUTE);
    for width in [80, 160] {
        assert_snapshot("history-day", width, &render(&day, &paris(), terminal(width)));
        assert_snapshot("history-week", width, &render(&week, &paris(), terminal(width)));
        assert_snapshot("history-at", width, &render_moment(&moment, &paris(), now(), terminal(width)));
    }
}

#[test]
fn a_dry_run_that_has_just_begun_fills_the_timeline_and_says_what_it_would_lend() {
    let history = record(monday() - DAY, monday() + 40 * MINUTE, 3, DryRun).history();
    assert_snapshot("history-dry-run", 80, &render(&history, &paris(), terminal(80)));
}

#[test]
fn any_range_fits_any_terminal() {
    for length in [1, 999, 50_000, 36 * HOUR, 36 * HOUR + 1] {
        let history = record(now() - length, now(), 2, Offered).history();
        for width in [1, 2, 13, 30, 66, 79] {
            let text = render(&history, &paris(), terminal(width));
            assert!(text.lines().all(|line| line.chars().count() <= width), "wider than {width}:\n{text}");
            assert!(width < 66 || !text.lines().any(|line| line.ends_with('…')), "{text}");
        }
    }
}
