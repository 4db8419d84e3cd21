//! The hours of the week in which GPUs are lent. They follow the wall clock: an hour that daylight saving repeats is
//! open twice, and one that it skips is never open.

mod parse;
#[cfg(test)]
mod tests;
mod window;

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use jiff::Timestamp;
use jiff::tz::TimeZone;

pub use self::parse::minute_of_day;
use self::window::{DAY, DAY_NAMES, WEEK, Window};

#[derive(Clone, Debug, PartialEq)]
pub struct Schedule {
    windows: Vec<Window>,
    /// Minutes since Monday 00:00. Sorted, and none touches another.
    open: Vec<Range<u32>>,
}

impl Schedule {
    pub fn is_open(&self, time: Timestamp, zone: &TimeZone) -> bool {
        let minute = second_of_week(time, zone) / 60;
        self.open.iter().any(|range| range.contains(&minute))
    }

    /// The first moment after `time` at which it opens or closes. `None` if it is always open.
    pub fn next_change(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        if self.open.first() == Some(&(0..WEEK)) {
            return None;
        }
        let was_open = self.is_open(time, zone);
        let mut candidate = time;
        while self.is_open(candidate, zone) == was_open {
            candidate = self.next_possible_change(candidate, zone)?;
        }
        Some(candidate)
    }

    /// The next start or end of a range, or the next change of the zone's clocks if that comes first.
    fn next_possible_change(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let now = second_of_week(time, zone);
        let mut edges = self.open.iter().flat_map(|range| [range.start * 60, range.end * 60]);
        let edge = edges.find(|edge| *edge > now).unwrap_or(WEEK * 60);
        // Before 1970, `as_second` rounds up.
        let whole_second = time.as_second() - i64::from(time.subsec_nanosecond() < 0);
        let at_edge = Timestamp::from_second(whole_second + i64::from(edge - now)).ok()?;
        match zone.following(time).next() {
            Some(transition) => Some(at_edge.min(transition.timestamp())),
            None => Some(at_edge),
        }
    }

    /// Each day's name and its open hours, such as `00:00-07:00`, from Monday to Sunday.
    pub fn week(&self) -> Vec<(&'static str, Vec<String>)> {
        let mut week = Vec::new();
        for (day, name) in (0..).zip(DAY_NAMES) {
            let midnight = day * DAY;
            let mut hours = Vec::new();
            for range in &self.open {
                let start = range.start.max(midnight);
                let end = range.end.min(midnight + DAY);
                if start < end {
                    hours.push(window::hours_text(start - midnight, end - midnight));
                }
            }
            week.push((name, hours));
        }
        week
    }
}

fn second_of_week(time: Timestamp, zone: &TimeZone) -> u32 {
    let local = zone.to_datetime(time);
    let day = local.weekday().to_monday_zero_offset() as u32;
    let minute = day * DAY + local.hour() as u32 * 60 + local.minute() as u32;
    minute * 60 + local.second() as u32
}

fn merged(mut ranges: Vec<Range<u32>>) -> Vec<Range<u32>> {
    ranges.sort_by_key(|range| range.start);
    let mut merged: Vec<Range<u32>> = Vec::new();
    for range in ranges {
        match merged.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => merged.push(range),
        }
    }
    merged
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let windows = parse::windows(text)?;
        let open = merged(windows.iter().flat_map(Window::minutes).collect());
        let schedule = Self { windows, open };
        // The agent keeps it as it is written out, so that form has to fit too.
        parse::check_length(&schedule.to_string())?;
        Ok(schedule)
    }
}

/// The text as it was understood. It parses to the same schedule.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let windows: Vec<_> = self.windows.iter().map(Window::to_string).collect();
        f.write_str(&windows.join("; "))
    }
}
