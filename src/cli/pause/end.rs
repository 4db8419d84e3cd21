//! When a pause ends: `--for` and `--until`.

use std::time::Duration;

use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::cli::Usage;
use crate::cli::times::{date_and_time, next_time_of_day};

const EXAMPLES: &str = "write a time such as 18:00, a date and time such as \"2027-01-31 18:00\", or reboot";

#[derive(Debug, PartialEq)]
pub enum End {
    At(Timestamp),
    Reboot,
}

pub fn after(span: Duration, now: Timestamp) -> Result<End, Usage> {
    match now.checked_add(span) {
        Ok(end) if end > now => Ok(End::At(end)),
        _ => Err(Usage("--for is out of range; write a time such as 90m or 2h".into())),
    }
}

pub fn until(text: &str, now: Timestamp, zone: &TimeZone) -> Result<End, Usage> {
    let text = text.trim();
    if text.eq_ignore_ascii_case("reboot") {
        return Ok(End::Reboot);
    }
    let now = now.to_zoned_datetime(zone.clone());
    // A date alone is refused, as it could mean the day's start or its end.
    let Some(end) = next_time_of_day(text, &now).or_else(|| date_and_time(text, zone)) else {
        return Err(Usage(format!("--until {text:?} is not a time; {EXAMPLES}")));
    };
    if end <= now.timestamp() {
        return Err(Usage(format!("--until {text:?} has passed; it is {} now", now.strftime("%F %H:%M %Z"))));
    }
    Ok(End::At(end))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It is 20:00 in Paris, on the evening before the clocks go forward.
    fn end(text: &str) -> Result<End, Usage> {
        until(text, "2027-03-27T19:00Z".parse().unwrap(), &crate::os::host::find_zone("Europe/Paris").unwrap())
    }

    #[test]
    fn a_time_is_the_next_such_in_the_local_zone() {
        let cases = [
            ("21:30", "2027-03-27T20:30Z"),
            ("24:00", "2027-03-27T23:00Z"),
            ("7:00", "2027-03-28T05:00Z"),
            ("7am", "2027-03-28T05:00Z"),
            ("9:30 PM", "2027-03-27T20:30Z"),
            ("20:00", "2027-03-28T18:00Z"),
            ("2027-04-01 9:00", "2027-04-01T07:00Z"),
            ("2027-04-01T09:00:00-04:00", "2027-04-01T13:00Z"),
        ];
        for (text, expected) in cases {
            assert_eq!(end(text).unwrap(), End::At(expected.parse().unwrap()), "{text}");
        }
        assert_eq!(end(" Reboot ").unwrap(), End::Reboot);
    }

    #[test]
    fn what_is_unclear_or_past_is_refused() {
        for text in ["7", "25:00", "tomorrow", "2027-04-01", "01/04/2027 09:00"] {
            assert!(end(text).unwrap_err().0.contains("such as 18:00"), "{text}");
        }
        assert!(end("2027-03-27 19:59").unwrap_err().0.contains("has passed"));
        assert!(after(Duration::MAX, Timestamp::UNIX_EPOCH).is_err());
    }
}
