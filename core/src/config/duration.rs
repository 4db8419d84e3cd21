//! Lengths of time, as people type them.

use std::time::Duration;

const MAX_BYTES: usize = 256;
const DAY: Duration = Duration::from_secs(24 * 3600);
/// Callers add a duration to a date, so it has to stay far from overflowing.
const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

/// Reads `90s`, `1.5h` or `2h 30min`, in any letter case.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    if text.len() > MAX_BYTES {
        return Err(format!("it is over {MAX_BYTES} characters long"));
    }
    let text = text.trim().to_lowercase();
    let too_long = || format!("{text:?} is over 100 years");
    let mut total = Duration::ZERO;
    // humantime can panic when it adds huge terms up, so it gets one at a time.
    for term in terms(&text) {
        let duration = match humantime::parse_duration(term) {
            Ok(duration) => duration,
            Err(humantime::DurationError::NumberOverflow) => return Err(too_long()),
            Err(_) => return Err(format!("{text:?} is not a number with a unit, such as 30s, 10m or 2h")),
        };
        total = total.saturating_add(duration);
    }
    if total > LONGEST {
        return Err(too_long());
    }
    Ok(total)
}

/// `90d` or `2h 30m`, which [`parse_duration`] reads back. It has no months or years, whose lengths are odd.
pub fn format_duration(duration: Duration) -> String {
    let days = duration.as_secs() / DAY.as_secs();
    let rest = duration - Duration::from_secs(days * DAY.as_secs());
    match (days, rest.is_zero()) {
        (0, _) => humantime::format_duration(rest).to_string(),
        (_, true) => format!("{days}d"),
        (_, false) => format!("{days}d {}", humantime::format_duration(rest)),
    }
}

/// Splits `2h 30min` before each number that follows a unit.
fn terms(text: &str) -> Vec<&str> {
    let mut terms = Vec::new();
    let mut start = 0;
    let mut has_unit = false;
    for (place, character) in text.char_indices() {
        if character.is_alphabetic() {
            has_unit = true;
        } else if character.is_ascii_digit() && has_unit {
            terms.push(&text[start..place]);
            start = place;
            has_unit = false;
        }
    }
    terms.push(&text[start..]);
    terms
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn a_sum_that_overflows_is_an_error() {
        for text in ["18446744073709551615s 1000ms", "18446744073709551615.5s 0.5s", "99999999999999999999s", "101y"] {
            assert!(parse_duration(text).unwrap_err().ends_with("is over 100 years"), "{text}");
        }
    }

    #[test]
    fn a_capital_m_is_minutes_and_a_unit_is_needed() {
        assert_eq!(parse_duration(" 2H30M "), Ok(Duration::from_secs(9000)));
        for text in ["", "5", "1h30", "-5s", "1,5h", "soon"] {
            assert!(parse_duration(text).unwrap_err().contains("such as 30s"), "{text}");
        }
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn what_humantime_takes_means_the_same(text in "0|([0-9]{1,2}(\\.5| 0)? ?(ns|µs|ms|s|secs|m|min|h|hours|d|w) ?){1,4}") {
            if let Ok(expected) = humantime::parse_duration(&text) {
                prop_assert_eq!(parse_duration(&text), Ok(expected));
                prop_assert_eq!(parse_duration(&format_duration(expected)), Ok(expected));
            }
        }
    }
}
