//! Times as people type them, in the host's zone unless they have an offset.

use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ZonedDateTime};

use meris_core::config::minute_of_day;

/// The next such time after now, written as in a schedule or with seconds.
pub fn next_time_of_day(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let today = time_of_day_on(now.date(), text, now.time_zone())?;
    if today > now.timestamp() {
        Some(today)
    } else {
        time_of_day_on(now.date().tomorrow().ok()?, text, now.time_zone())
    }
}

/// The last such time up to now.
pub fn last_time_of_day(text: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let today = time_of_day_on(now.date(), text, now.time_zone())?;
    if today <= now.timestamp() {
        Some(today)
    } else {
        time_of_day_on(now.date().yesterday().ok()?, text, now.time_zone())
    }
}

fn time_of_day_on(date: Date, text: &str, zone: &TimeZone) -> Option<Timestamp> {
    let time = match minute_of_day(text) {
        // 24:00 is midnight too.
        Some(minute) => Time::new((minute / 60 % 24) as i8, (minute % 60) as i8, 0, 0).ok()?,
        None => Time::strptime("%H:%M:%S", text).ok()?,
    };
    in_zone(date.to_datetime(time), zone)
}

pub fn date_and_time(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    if !text.contains(':') {
        return None;
    }
    if let Ok(with_offset) = text.parse::<Timestamp>() {
        return Some(with_offset);
    }
    let local = text.parse::<DateTime>().or_else(|_| DateTime::strptime("%F %H:%M", text)).ok()?;
    in_zone(local, zone)
}

/// A date alone, as its first moment.
pub fn start_of_date(text: &str, zone: &TimeZone) -> Option<Timestamp> {
    in_zone(Date::strptime("%F", text).ok()?.to_datetime(Time::midnight()), zone)
}

fn in_zone(local: DateTime, zone: &TimeZone) -> Option<Timestamp> {
    Some(local.to_zoned_datetime(zone.clone()).ok()?.timestamp())
}
