//! Reads a schedule as people type it, and refuses what could mean two things.

use super::window::{DAY, Days, EVERY_DAY, Window};

const MAX_BYTES: usize = 4096;
const FULL_DAY_NAMES: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

pub fn check_length(text: &str) -> Result<(), String> {
    if text.len() > MAX_BYTES {
        return Err(format!("written out, it is over {MAX_BYTES} characters long"));
    }
    Ok(())
}

pub fn windows(text: &str) -> Result<Vec<Window>, String> {
    check_length(text)?;
    let mut windows = Vec::new();
    for part in text.split(';') {
        check_line_breaks(part)?;
    }
    for part in text.split([';', '\n', '\r']) {
        let part = plain(part);
        if part.is_empty() {
            continue;
        }
        let (days_text, hours_text) = split_days_from_hours(&part)?;
        let days = days(days_text)?;
        if hours_text.is_empty() {
            windows.push(Window { days, start: 0, end: DAY });
            continue;
        }
        for range in hours_text.split(',') {
            let (start, end) = hours(range.trim())?;
            windows.push(Window { days, start, end });
        }
    }
    if windows.is_empty() {
        return Err("it is empty; leave the key out to lend at all times".into());
    }
    Ok(windows)
}

/// A line break parts two windows, unless it might only have wrapped one.
fn check_line_breaks(text: &str) -> Result<(), String> {
    let lines: Vec<&str> = text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).collect();
    let has_days = |line: &str| split_days_from_hours(&plain(line)).map(|(days, _)| !days.is_empty());
    for (line, next) in lines.iter().zip(lines.iter().skip(1)) {
        let goes_on = line.ends_with(',') || next.starts_with(',');
        if goes_on || has_days(line)? != has_days(next)? {
            return Err(format!(
                "{line:?} and {next:?} could be one window or two; join them, or put `;` between them"
            ));
        }
    }
    Ok(())
}

/// In lower case, with single spaces, and with `-` for every way to write a range.
fn plain(text: &str) -> String {
    let is_dash = |c| matches!(c, '\u{2010}'..='\u{2015}' | '\u{2212}');
    let text = text.to_lowercase().replace(is_dash, "-").replace("..", "-");
    let words: Vec<_> = text.split_whitespace().collect();
    let text = words.join(" ").replace(" to ", "-");
    text.trim_matches([' ', ',']).to_owned()
}

/// Either may come first, and either may be missing.
fn split_days_from_hours(window: &str) -> Result<(&str, &str), String> {
    let Some(first_digit) = window.find(|c: char| c.is_ascii_digit()) else {
        return Ok((window, ""));
    };
    let last_digit = window.rfind(|c: char| c.is_ascii_digit()).unwrap_or(first_digit);
    let mut after = window[last_digit + 1..].trim_start();
    if after.starts_with("am") || after.starts_with("pm") {
        after = &after[2..];
    }
    let hours = window[first_digit..window.len() - after.len()].trim();
    let before = window[..first_digit].trim_end_matches([' ', ',', ':']);
    let after = after.trim_start();

    let has_day_among_hours = hours.split([' ', ',', '-']).any(|word| word.len() > 1 && day(word).is_ok());
    let days_follow_a_comma = after.starts_with(',');
    let days_on_both_sides = !before.is_empty() && !after.is_empty();
    if has_day_among_hours || days_follow_a_comma || days_on_both_sides {
        return Err(format!("it isn't clear which days the hours in {window:?} are for; put `;` between windows"));
    }
    if before.is_empty() { Ok((after, hours)) } else { Ok((before, hours)) }
}

fn days(text: &str) -> Result<Days, String> {
    if matches!(text, "" | "daily" | "every day" | "always") {
        return Ok(EVERY_DAY);
    }
    let mut days = [false; 7];
    for item in text.split(',') {
        let (first, last) = day_range(item.trim())?;
        let length = (last + 7 - first) % 7;
        for step in 0..=length {
            days[(first + step) % 7] = true;
        }
    }
    Ok(days)
}

fn day_range(text: &str) -> Result<(usize, usize), String> {
    match text {
        "weekdays" => return Ok((0, 4)),
        "weekend" | "weekends" => return Ok((5, 6)),
        _ => {}
    }
    let Some((first, last)) = text.split_once('-') else {
        let only = day(text)?;
        return Ok((only, only));
    };
    let first = day(first.trim())?;
    let last = day(last.trim())?;
    if first == last {
        return Err(format!("{text:?} could mean one day or the whole week; name the day once, or write Mon-Sun"));
    }
    Ok((first, last))
}

/// Takes any start of a day's name that fits only that day.
fn day(text: &str) -> Result<usize, String> {
    let start = text.trim_end_matches('.');
    if start.is_empty() {
        return Err("a day is missing beside a comma or a dash".into());
    }
    let fitting: Vec<usize> = (0..7).filter(|day| FULL_DAY_NAMES[*day].starts_with(start)).collect();
    match fitting[..] {
        [day] => Ok(day),
        [one, other] => Err(format!("{text:?} could mean {} or {}", FULL_DAY_NAMES[one], FULL_DAY_NAMES[other])),
        _ => Err(format!("{text:?} is not a day; write Mon to Sun, joined by commas or as a range")),
    }
}

fn hours(text: &str) -> Result<(u32, u32), String> {
    let Some((start_text, end_text)) = text.split_once('-') else {
        return Err(format!("{text:?} is not a range of hours, such as 19:00-07:00"));
    };
    let start = Time::parse(start_text.trim())?;
    let end = Time::parse(end_text.trim())?;
    let is_bare_hour = |time: &Time| !time.has_minutes && !time.has_am_or_pm;
    if is_bare_hour(&start) || is_bare_hour(&end) || start.has_am_or_pm != end.has_am_or_pm {
        return Err(format!("{text:?} could mean morning or evening; write both times as HH:MM, on the 24-hour clock"));
    }
    // `9:00-5:00` is office hours to some, and 20 hours on the 24-hour clock.
    let fits_12_hour_clock = |time: &Time| !time.has_am_or_pm && (60..13 * 60).contains(&time.minute);
    let has_short_hour = [start_text, end_text].iter().any(|text| text.trim().find(':') == Some(1));
    if end.minute < start.minute && fits_12_hour_clock(&start) && fits_12_hour_clock(&end) && has_short_hour {
        return Err(format!(
            "{text:?} could end in the afternoon or the next morning; write HH:MM, on the 24-hour clock"
        ));
    }
    if start.minute == DAY {
        return Err(format!("{text:?} could start on either of two days; start it at 00:00 on the day that you mean"));
    }
    if start.minute == end.minute {
        return Err(format!("{text:?} could mean all day or no time at all; for all day, write 00:00-24:00"));
    }
    if end.minute == 0 {
        return Ok((start.minute, DAY));
    }
    Ok((start.minute, end.minute))
}

/// The minutes since midnight of a time such as `19:30` or `7pm`. A bare `7` could be either of two.
pub fn minute_of_day(text: &str) -> Option<u32> {
    let time = Time::read(&text.to_lowercase())?;
    if time.has_minutes || time.has_am_or_pm { Some(time.minute) } else { None }
}

struct Time {
    /// Since midnight.
    minute: u32,
    has_minutes: bool,
    has_am_or_pm: bool,
}

impl Time {
    fn parse(text: &str) -> Result<Self, String> {
        Self::read(text).ok_or_else(|| format!("{text:?} is not a time from 00:00 to 24:00"))
    }

    fn read(text: &str) -> Option<Self> {
        let clock = text.strip_suffix("am").or(text.strip_suffix("pm")).unwrap_or(text);
        let has_am_or_pm = clock.len() < text.len();
        let clock = clock.trim_end();
        let (hours, minutes) = clock.split_once(':').unwrap_or((clock, "00"));
        if minutes.len() != 2 {
            return None;
        }
        let mut hours = small_number(hours)?;
        let minutes = small_number(minutes)?;
        if has_am_or_pm {
            if !(1..=12).contains(&hours) {
                return None;
            }
            hours %= 12;
        }
        if text.ends_with("pm") {
            hours += 12;
        }
        let minute = hours * 60 + minutes;
        if minutes > 59 || minute > DAY {
            return None;
        }
        Some(Self { minute, has_minutes: clock.contains(':'), has_am_or_pm })
    }
}

fn small_number(text: &str) -> Option<u32> {
    if text.len() > 2 || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    text.parse().ok()
}
