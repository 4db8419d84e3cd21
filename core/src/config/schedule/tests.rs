use jiff::tz::{TimeZone, TimeZoneDatabase};
use jiff::{SignedDuration, Timestamp};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::Schedule;
use crate::testing::{damaged, seeded};

const MINUTE: SignedDuration = SignedDuration::from_mins(1);

fn schedule(text: &str) -> Schedule {
    text.parse().unwrap()
}

fn zone(name: &str) -> TimeZone {
    TimeZoneDatabase::bundled().get(name).unwrap()
}

fn time(text: &str) -> Timestamp {
    text.parse().unwrap()
}

#[test]
fn a_schedule_is_taken_as_people_type_it() {
    let cases = [
        ("Mon-Fri 19:00-07:00; Sat-Sun", "Mon-Fri 19:00-07:00; Sat-Sun"),
        ("mo,wednesday 7:00\u{2013}24:00; FRI-SUN;", "Mon,Wed 07:00-24:00; Fri-Sun"),
        ("Fri \u{2013} Mon", "Mon,Fri-Sun"),
        ("22:00 - 6:00", "Mon-Sun 22:00-06:00"),
        ("Tues, Thurs.:\u{a0}19:00 to 00:00\r\nweekends", "Tue,Thu 19:00-24:00; Sat-Sun"),
        ("7pm-7:30 AM Mon..Fri", "Mon-Fri 19:00-07:30"),
        ("Sun 12am-12pm", "Sun 00:00-12:00"),
        ("Mon 00:00-08:00, 12:00-13:00", "Mon 00:00-08:00; Mon 12:00-13:00"),
        ("always", "Mon-Sun"),
        ("09:00-05:00; 9:00-17:00", "Mon-Sun 09:00-05:00; Mon-Sun 09:00-17:00"),
        ("Sat-Sun;\n22:00-06:00", "Sat-Sun; Mon-Sun 22:00-06:00"),
    ];
    for (typed, understood) in cases {
        assert_eq!(schedule(typed).to_string(), understood, "{typed}");
    }
}

#[test]
fn what_is_unclear_is_refused_with_the_cause() {
    let cases = [
        ("Mon-Fri 7-9", "could mean morning or evening"),
        ("7:00-9:00pm", "could mean morning or evening"),
        ("08:00-08:00", "could mean all day or no time"),
        ("Mon 24:00-07:00", "either of two days"),
        ("Mon-Mon", "one day or the whole week"),
        ("S", "could mean saturday or sunday"),
        ("Mon-Fri 19:00-07:00, Sat-Sun", "put `;` between windows"),
        ("19:00-07:00, Sat-Sun", "put `;` between windows"),
        ("Fri 19:00 - Mon 07:00", "put `;` between windows"),
        ("Mon-Fri\n19:00-07:00", "could be one window or two"),
        ("19:00-07:00\r\n\r\n  Mon-Fri", "could be one window or two"),
        ("Mon-Fri 00:00-07:00\n19:00-24:00", "could be one window or two"),
        ("Mon,Tue,\nWed 19:00-07:00", "could be one window or two"),
        ("9:00-5:00", "in the afternoon or the next morning"),
        ("Mon-Fri 10:30 to 6:00", "in the afternoon or the next morning"),
        ("12:00-1:00", "in the afternoon or the next morning"),
        ("Mon Fri", "is not a day"),
        ("Funday", "is not a day"),
        ("Mon-", "a day is missing"),
        ("25:00-07:00", "is not a time"),
        ("07:60-09:00", "is not a time"),
        ("07:5-09:00", "is not a time"),
        ("13pm-2am", "is not a time"),
        ("Mon 19:00", "is not a range"),
        (" ; ", "it is empty"),
    ];
    for (typed, cause) in cases {
        let refusal = typed.parse::<Schedule>().unwrap_err();
        assert!(refusal.contains(cause), "{typed}: {refusal}");
    }
}

#[test]
fn a_night_belongs_to_the_day_on_which_it_starts() {
    let week = schedule("Fri,Sun 19:00-07:00").week();
    let hours: Vec<_> = week.iter().map(|(_, hours)| hours.join(" ")).collect();
    assert_eq!(hours, ["00:00-07:00", "", "", "", "19:00-24:00", "00:00-07:00", "19:00-24:00"]);
}

#[test]
fn a_skipped_hour_never_opens_and_a_repeated_one_opens_twice() {
    let paris = zone("Europe/Paris");
    let schedule = schedule("Sun 02:15-02:45");
    let next = |after: &str| schedule.next_change(time(after), &paris).unwrap();

    assert_eq!(next("2026-03-29T00:00+01:00"), time("2026-04-05T02:15+02:00"));
    assert_eq!(next("2026-10-25T00:00+02:00"), time("2026-10-25T02:15+02:00"));
    assert_eq!(next("2026-10-25T02:45+02:00"), time("2026-10-25T02:15+01:00"));
}

#[test]
fn a_schedule_that_covers_the_week_never_changes() {
    assert_eq!(schedule("08:00-20:00; 20:00-08:00").next_change(Timestamp::UNIX_EPOCH, &TimeZone::UTC), None);
}

#[test]
fn a_clock_at_either_end_of_time_does_no_harm() {
    let schedule = schedule("Mon 08:00-09:00");
    assert_eq!(schedule.next_change(Timestamp::MAX, &zone("Europe/Paris")), None);
    assert!(schedule.next_change(Timestamp::MIN, &zone("Europe/Paris")) > Some(Timestamp::MIN));
    assert_eq!(schedule.next_change(time("1969-12-29T07:59:59.5Z"), &TimeZone::UTC), Some(time("1969-12-29T08:00Z")));
}

/// A window as the model knows it. It shares no code with the schedule.
#[derive(Clone, Debug)]
struct ModelWindow {
    first_day: usize,
    more_days: usize,
    start: usize,
    length: usize,
}

impl ModelWindow {
    fn text(&self) -> String {
        let names = ["Mo", "tuesday", "WED", "Thurs", "fri", "Sa", "Sunday"];
        let mut days = names[self.first_day].to_owned();
        if self.more_days > 0 {
            days = format!("{days}-{}", names[(self.first_day + self.more_days) % 7]);
        }
        let end = (self.start + self.length) % 1440;
        format!("{days} {:02}:{:02}-{:02}:{:02}", self.start / 60, self.start % 60, end / 60, end % 60)
    }
}

/// One flag for each minute of the week.
fn model(windows: &[ModelWindow]) -> Vec<bool> {
    let mut open = vec![false; 7 * 1440];
    for window in windows {
        for day in window.first_day..=window.first_day + window.more_days {
            for minute in window.start..window.start + window.length {
                open[(day * 1440 + minute) % (7 * 1440)] = true;
            }
        }
    }
    open
}

fn model_window() -> impl Strategy<Value = ModelWindow> {
    // Clocks change in the small hours, so half of the windows start or end there.
    let start = prop_oneof![0..1440usize, 0..240usize];
    let length = prop_oneof![1..1440usize, 1..120usize];
    (0..7usize, 0..7usize, start, length).prop_map(|(first_day, more_days, start, length)| ModelWindow {
        first_day,
        more_days,
        start,
        length,
    })
}

/// Both changes of 2026. Lord Howe moves by half an hour, and Santiago at midnight.
const CLOCK_CHANGES: &[(&str, &str)] = &[
    ("Europe/Paris", "2026-03-29T01:00Z"),
    ("Europe/Paris", "2026-10-25T01:00Z"),
    ("America/New_York", "2026-03-08T07:00Z"),
    ("America/New_York", "2026-11-01T06:00Z"),
    ("Australia/Lord_Howe", "2026-04-04T15:00Z"),
    ("Australia/Lord_Howe", "2026-10-03T15:30Z"),
    ("America/Santiago", "2026-04-05T03:00Z"),
    ("America/Santiago", "2026-09-06T04:00Z"),
];

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, ..seeded() })]

    #[test]
    fn every_minute_around_a_clock_change_agrees_with_the_model(
        windows in vec(model_window(), 1..4),
        (zone_name, clock_change) in select(CLOCK_CHANGES),
        into_the_minute in 0..60_000i64,
    ) {
        let zone = zone(zone_name);
        let clock_change = time(clock_change);
        prop_assert_ne!(zone.to_offset(clock_change - MINUTE), zone.to_offset(clock_change));
        let texts: Vec<_> = windows.iter().map(ModelWindow::text).collect();
        let schedule = schedule(&texts.join("; "));
        let model = model(&windows);
        let model_is_open = |time: Timestamp| {
            let local = zone.to_datetime(time);
            let day = local.weekday().to_monday_zero_offset() as usize;
            model[day * 1440 + local.hour() as usize * 60 + local.minute() as usize]
        };

        // Walk backwards from 15 days on, so that the next change is always known.
        let mut next_change = None;
        let mut is_open_next_minute = model_is_open(clock_change + MINUTE * 15 * 1440);
        for minutes in (-1440..15 * 1440).rev() {
            let minute = clock_change + MINUTE * minutes;
            let is_open = model_is_open(minute);
            if is_open != is_open_next_minute {
                next_change = Some(minute + MINUTE);
            }
            is_open_next_minute = is_open;
            if minutes < 1440 {
                let now = minute + SignedDuration::from_millis(into_the_minute);
                prop_assert_eq!(schedule.is_open(now, &zone), is_open, "at {}", now);
                prop_assert_eq!(schedule.next_change(now, &zone), next_change, "at {}", now);
            }
        }
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn whatever_is_accepted_is_shown_as_the_same_schedule(bytes in damaged("Mo,Wed-Fri 19:00-7:00; 7am-9pm Sat; Sun")) {
        if let Ok(parsed) = String::from_utf8_lossy(&bytes).parse::<Schedule>() {
            prop_assert_eq!(schedule(&parsed.to_string()), parsed);
        }
    }
}
