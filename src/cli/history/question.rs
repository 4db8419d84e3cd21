//! What `--since`, `--until` and `--at` ask for.

use jiff::{Timestamp, ZonedDateTime};

use crate::cli::{Usage, times};
use meris_core::config::parse_duration;
use meris_core::history::{DAY, Millis, timestamp};
use meris_core::text::printable;

const EXAMPLES: &str = "write a time ago such as 90m or 7d, a time such as 02:14, a date such as 2027-01-31, or a date \
                        and time such as \"2027-01-31 02:14\"";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Question {
    Between(Millis, Millis),
    At(Millis),
}

impl Question {
    /// The range is a day long unless `since` is given, and never ends after now.
    pub fn between(since: Option<&str>, until: Option<&str>, now: &ZonedDateTime) -> Result<Self, Usage> {
        let present = now.timestamp().as_millisecond();
        let to = until.map_or(Ok(present), |text| moment("--until", text, now))?.min(present);
        let from = since.map_or(Ok(to - DAY), |text| past_moment("--since", text, now))?;
        if to < from {
            let (start, end) = (in_words(from, now), in_words(to, now));
            return Err(Usage(format!(
                "the range ends before it starts: --since is {start}, and --until is {end}; swap them, or give dates"
            )));
        }
        Ok(Self::Between(from, to))
    }

    pub fn at(text: &str, now: &ZonedDateTime) -> Result<Self, Usage> {
        past_moment("--at", text, now).map(Self::At)
    }
}

fn past_moment(flag: &str, text: &str, now: &ZonedDateTime) -> Result<Millis, Usage> {
    let moment = moment(flag, text, now)?;
    let present = now.timestamp().as_millisecond();
    if moment > present {
        return Err(Usage(format!("{flag} {text:?} is in the future; it is {} now", in_words(present, now))));
    }
    Ok(moment)
}

fn moment(flag: &str, text: &str, now: &ZonedDateTime) -> Result<Millis, Usage> {
    let text = text.trim();
    let moment = times::last_time_of_day(text, now)
        .or_else(|| times::start_of_date(text, now.time_zone()))
        .or_else(|| times::date_and_time(text, now.time_zone()))
        .or_else(|| time_ago(text, now.timestamp()));
    match moment {
        Some(moment) => Ok(moment.as_millisecond()),
        None => Err(Usage(format!("{flag} {:?} is not a time; {EXAMPLES}", printable(text)))),
    }
}

fn time_ago(text: &str, now: Timestamp) -> Option<Timestamp> {
    if text.eq_ignore_ascii_case("now") {
        return Some(now);
    }
    let length = parse_duration(text.strip_suffix(" ago").unwrap_or(text)).ok()?;
    now.checked_sub(length).ok()
}

fn in_words(moment: Millis, now: &ZonedDateTime) -> String {
    timestamp(moment).to_zoned_datetime(now.time_zone().clone()).strftime("%F %H:%M %Z").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It is 10:00 in Paris, on the morning after the clocks went forward.
    fn now() -> ZonedDateTime {
        timestamp(utc("2027-03-28T08:00Z")).to_zoned_datetime(crate::os::host::find_zone("Europe/Paris").unwrap())
    }

    fn utc(text: &str) -> Millis {
        text.parse::<Timestamp>().unwrap().as_millisecond()
    }

    #[test]
    fn a_time_is_the_last_such_in_the_local_zone() {
        let cases = [
            ("90m", "2027-03-28T06:30Z"),
            (" 7D ", "2027-03-21T08:00Z"),
            ("2h ago", "2027-03-28T06:00Z"),
            ("now", "2027-03-28T08:00Z"),
            ("10:00", "2027-03-28T08:00Z"),
            ("10:01", "2027-03-27T09:01Z"),
            ("1:14:30", "2027-03-28T00:14:30Z"),
            ("2027-03-01", "2027-02-28T23:00Z"),
            ("2027-03-01 9:00", "2027-03-01T08:00Z"),
            ("2027-03-01T09:00:00.5-04:00", "2027-03-01T13:00:00.5Z"),
        ];
        for (text, expected) in cases {
            assert_eq!(Question::at(text, &now()).unwrap(), Question::At(utc(expected)), "{text}");
        }
    }

    #[test]
    fn a_range_is_a_day_long_by_default_and_ends_by_now() {
        let range = |since, until| Question::between(since, until, &now()).unwrap();
        let expected = |from, to| Question::Between(utc(from), utc(to));
        assert_eq!(range(None, None), expected("2027-03-27T08:00Z", "2027-03-28T08:00Z"));
        assert_eq!(range(None, Some("2027-03-02")), expected("2027-02-28T23:00Z", "2027-03-01T23:00Z"));
        assert_eq!(range(Some("1h"), Some("2030-01-01")), expected("2027-03-28T07:00Z", "2027-03-28T08:00Z"));
    }

    #[test]
    fn what_is_unclear_backwards_or_still_to_come_is_refused() {
        for text in ["", "7", "25:00", "soon", "2027-02-30", "01/03/2027", "-2h", "200y", &"9".repeat(10_000)] {
            assert!(Question::at(text, &now()).unwrap_err().0.contains("is not a time; write"), "{text}");
        }
        assert!(Question::between(Some("1h"), Some("2h"), &now()).unwrap_err().0.contains("ends before it starts"));
        assert!(Question::between(Some("2027-03-29"), None, &now()).unwrap_err().0.contains("is in the future"));
        assert!(Question::at("2027-03-29", &now()).unwrap_err().0.contains("is in the future"));
    }
}
