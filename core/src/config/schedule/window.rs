//! One part of a schedule: the same hours on some days of the week. All times are in minutes.

use std::fmt;
use std::ops::Range;

pub const DAY: u32 = 24 * 60;
pub const WEEK: u32 = 7 * DAY;
pub const DAY_NAMES: [&str; 7] = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

/// From Monday to Sunday.
pub type Days = [bool; 7];
pub const EVERY_DAY: Days = [true; 7];

#[derive(Clone, Debug, PartialEq)]
pub struct Window {
    /// The days on which it starts.
    pub days: Days,
    pub start: u32,
    /// Less than `start` if it ends on the next day.
    pub end: u32,
}

impl Window {
    /// What it covers, counted from Monday 00:00. Sunday night goes on at the start of the week.
    pub fn minutes(&self) -> Vec<Range<u32>> {
        let mut ranges = Vec::new();
        for day in 0..7 {
            if !self.days[day as usize] {
                continue;
            }
            let midnight = day * DAY;
            if self.start < self.end {
                ranges.push(midnight + self.start..midnight + self.end);
            } else {
                let next_midnight = (midnight + DAY) % WEEK;
                ranges.push(midnight + self.start..midnight + DAY);
                ranges.push(next_midnight..next_midnight + self.end);
            }
        }
        ranges
    }
}

impl fmt::Display for Window {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&days_text(&self.days))?;
        if self.start == 0 && self.end == DAY {
            return Ok(());
        }
        write!(f, " {}", hours_text(self.start, self.end))
    }
}

fn days_text(days: &Days) -> String {
    let chosen: Vec<usize> = (0..7).filter(|day| days[*day]).collect();
    let mut parts = Vec::new();
    for run in chosen.chunk_by(|day, next| day + 1 == *next) {
        let first = DAY_NAMES[run[0]];
        let last = DAY_NAMES[run[run.len() - 1]];
        if first == last {
            parts.push(first.to_owned());
        } else {
            parts.push(format!("{first}-{last}"));
        }
    }
    parts.join(",")
}

pub fn hours_text(start: u32, end: u32) -> String {
    format!("{:02}:{:02}-{:02}:{:02}", start / 60, start % 60, end / 60, end % 60)
}
