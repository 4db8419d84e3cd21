//! What a log line looks like, as text or as JSON.

use std::time::SystemTime;

use serde_json::Value;

use meris_core::config::{LogFormat, LogLevel};

/// Fields that are numbers in JSON. All others are strings, even a session that is named "7".
const NUMBER_FIELDS: [&str; 1] = ["exit_code"];
/// Fields that have no quotes in text. The agent makes their values, which hold no space.
const UNQUOTED_FIELDS: [&str; 2] = ["exit_code", "metrics"];

#[derive(Clone, Copy)]
pub struct Style {
    pub format: LogFormat,
    /// Start each line with its syslog priority, as in `<4>`. The journal records it and strips it off.
    pub has_priority: bool,
}

impl Style {
    /// One line, with its line break.
    pub fn line(self, time: SystemTime, level: LogLevel, message: &str, fields: &[(&'static str, String)]) -> String {
        let timestamp = humantime::format_rfc3339_micros(time).to_string();
        let line = match self.format {
            LogFormat::Text => text(&timestamp, level, message, fields),
            LogFormat::Json => json(&timestamp, level, message, fields),
        };
        if self.has_priority { format!("<{}>{line}\n", syslog_priority(level)) } else { format!("{line}\n") }
    }
}

/// The time of day, kept within the years 1970 to 9999 that a timestamp can show.
pub fn wall_clock() -> SystemTime {
    #[allow(clippy::disallowed_methods, reason = "a timestamp is only shown, and decides nothing")]
    let now = SystemTime::now();
    let end_of_9999 = SystemTime::UNIX_EPOCH + std::time::Duration::from_secs(253_402_300_799);
    now.clamp(SystemTime::UNIX_EPOCH, end_of_9999)
}

fn text(timestamp: &str, level: LogLevel, message: &str, fields: &[(&'static str, String)]) -> String {
    let mut line = format!("{timestamp} {:>5} ", level_name(level));
    for character in message.chars() {
        // A line break would start a line with no priority, or one that looks like ours.
        if character.is_control() {
            line.extend(character.escape_default());
        } else {
            line.push(character);
        }
    }
    for (name, value) in fields {
        if UNQUOTED_FIELDS.contains(name) {
            line += &format!(" {name}={}", value.escape_debug());
        } else {
            line += &format!(" {name}={value:?}");
        }
    }
    line
}

/// Written by hand, as a `serde_json` map would sort the keys.
fn json(timestamp: &str, level: LogLevel, message: &str, fields: &[(&'static str, String)]) -> String {
    let level = level_name(level);
    let message = Value::from(message);
    let mut line = format!(r#"{{"timestamp":"{timestamp}","level":"{level}","message":{message}"#);
    for (name, value) in fields {
        line += &format!(r#","{name}":{}"#, json_value(name, value));
    }
    line.push('}');
    line
}

fn json_value(name: &str, value: &str) -> Value {
    match value.parse::<i64>() {
        Ok(number) if NUMBER_FIELDS.contains(&name) => Value::from(number),
        _ => Value::from(value),
    }
}

fn level_name(level: LogLevel) -> &'static str {
    match level {
        LogLevel::Off | LogLevel::Error => "ERROR",
        LogLevel::Warn => "WARN",
        LogLevel::Info => "INFO",
        LogLevel::Debug => "DEBUG",
        LogLevel::Trace => "TRACE",
    }
}

fn syslog_priority(level: LogLevel) -> u8 {
    match level {
        LogLevel::Off | LogLevel::Error => 3,
        LogLevel::Warn => 4,
        LogLevel::Info => 6,
        LogLevel::Debug | LogLevel::Trace => 7,
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    fn line(format: LogFormat, has_priority: bool, level: LogLevel, message: &str) -> String {
        let time = SystemTime::UNIX_EPOCH + Duration::from_micros(86_400_000_042);
        let fields = [("session", "7".to_owned()), ("exit_code", "41".to_owned())];
        Style { format, has_priority }.line(time, level, message, &fields)
    }

    #[test]
    fn a_text_line_has_the_time_the_level_the_message_and_the_fields() {
        assert_eq!(
            line(LogFormat::Text, false, LogLevel::Info, "stopped"),
            "1970-01-02T00:00:00.000042Z  INFO stopped session=\"7\" exit_code=41\n"
        );
    }

    #[test]
    fn a_json_line_keeps_the_type_of_each_field() {
        assert_eq!(
            line(LogFormat::Json, false, LogLevel::Warn, "a \"b\"").trim_end(),
            r#"{"timestamp":"1970-01-02T00:00:00.000042Z","level":"WARN","message":"a \"b\"","session":"7","exit_code":41}"#
        );
    }

    #[test]
    fn for_the_journal_a_message_is_one_line_that_starts_with_its_priority() {
        let priorities =
            [(LogLevel::Error, "<3>"), (LogLevel::Warn, "<4>"), (LogLevel::Info, "<6>"), (LogLevel::Debug, "<7>")];
        for format in [LogFormat::Text, LogFormat::Json] {
            for (level, priority) in priorities {
                let line = line(format, true, level, "one\n<0>two\x1b[2J");
                assert!(line.starts_with(priority), "{line}");
                assert_eq!(line.matches(char::is_control).collect::<String>(), "\n");
            }
        }
    }
}
