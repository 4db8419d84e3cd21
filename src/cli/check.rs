//! `check`: shows the settings as they were understood.

use std::io::{self, ErrorKind};
use std::path::Path;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_json::{Map, Value, json};

use super::args::Format;
use super::{Outcome, output, success_if};
use crate::config_loader::{ConfigError, Loaded};
use crate::daemon::port::PortFiles;
use crate::net::Connector;
use crate::sheets::codes::Sheet;
use crate::sheets::tokens::HostTokens;
use meris_core::config::{Config, Key, Mode, Schedule};
use meris_core::text::{on_one_line, printable};

/// What a sheet holds for this host, and what is wrong with it.
pub type SheetSummary = (String, Option<String>);

pub fn run(loaded: &Loaded, format: Format) -> Outcome {
    let config = &loaded.config;
    Connector::new(config)?;
    PortFiles::load(&config.metrics)?;
    let sheets: Vec<SheetSummary> = [sheet(config)?, tokens_sheet(config)?].into_iter().flatten().collect();
    let mut warnings = loaded.warnings.clone();
    warnings.extend(sheets.iter().filter_map(|(_, note)| note.clone()));

    if format.json {
        output::json(&json!({"config_hash": config.hash(), "settings": settings(loaded), "warnings": warnings}))?;
        return success_if(true);
    }
    let now = crate::os::clock::wall_time();
    let mut paragraphs = vec![output::table(["KEY", "VALUE", "SOURCE"], loaded.effective())];
    if let Some(schedule) = &config.lend.schedule {
        paragraphs.push(describe_schedule(schedule, config.lend.zone(), now));
    }
    paragraphs.extend((1..=config.gpus.rules.len()).map(|number| describe_rule(config, number, now)));
    paragraphs.extend(sheets.into_iter().map(|(summary, _)| summary));
    paragraphs.push(format!("config_hash: {}", config.hash()));
    output::say(paragraphs.join("\n\n"))?;
    for warning in warnings {
        output::warn(warning);
    }
    success_if(true)
}

/// Each key's value and source, by its path.
fn settings(loaded: &Loaded) -> Map<String, Value> {
    let values = loaded.config.without_secrets().to_json();
    let entry = |key: &Key| json!({"value": key.get(&values), "source": loaded.source(key)});
    Key::all().iter().map(|key| (key.path.clone(), entry(key))).collect()
}

/// Whom the rule is for, what it sets, and the week that it gives a GPU to which no other rule applies.
fn describe_rule(config: &Config, number: usize, now: Timestamp) -> String {
    let rule = &config.gpus.rules[number - 1];
    let mut conditions = Vec::new();
    if !rule.selectors.is_empty() {
        conditions.push(format!("match = {}", json!(rule.selectors)));
    }
    if let Some(model) = &rule.model {
        conditions.push(format!("model = {}", json!(model)));
    }
    let mut lines = vec![on_one_line(&format!("rule {number}: {}", conditions.join(" and ")))];
    for (path, value) in rule.settings() {
        lines.push(on_one_line(&format!("{path} = {value}")));
    }
    if let Some(schedule) = &config.under_rules(vec![number]).lend.schedule {
        lines.extend(describe_schedule(schedule, config.lend.zone(), now).lines().map(str::to_owned));
    }
    lines.join("\n  ")
}

fn describe_schedule(schedule: &Schedule, zone: &TimeZone, now: Timestamp) -> String {
    let mut lines = vec![format!("schedule: {schedule} ({})", zone_name(zone))];
    for (day, hours) in schedule.week() {
        let hours = if hours.is_empty() { "not lent".to_owned() } else { hours.join(", ") };
        lines.push(format!("  {day}  {hours}"));
    }
    let Some(change) = schedule.next_change(now, zone) else {
        lines.push("It is always open.".to_owned());
        return lines.join("\n");
    };
    let time = change.to_zoned_datetime(zone.clone()).strftime("%a %Y-%m-%d %H:%M %Z").to_string();
    if schedule.is_open(now, zone) {
        lines.push(format!("It is open now. Next change: it closes on {time}."));
    } else {
        lines.push(format!("It is closed now. Next change: it opens on {time}."));
    }
    lines.join("\n")
}

fn zone_name(zone: &TimeZone) -> &str {
    zone.iana_name().unwrap_or("this host's zone")
}

/// The sheet of codes, if one is set.
pub fn sheet(config: &Config) -> Result<Option<SheetSummary>, ConfigError> {
    let Some(path) = &config.pairing.codes_file else { return Ok(None) };
    let sheet = match Sheet::read(path, &config.name) {
        Ok(sheet) => sheet,
        Err(error) => return unreadable("pairing.codes_file", path, error),
    };
    let summary = format!(
        "codes in the sheet: {} for {}, {} unnamed, {} for other hosts",
        sheet.own.len(),
        config.name,
        sheet.unnamed.len(),
        sheet.for_other_hosts
    );
    Ok(Some((summary, sheet.note.map(|note| format!("{}: {note}", path.display())))))
}

/// The sheet of tokens, if one is set.
pub fn tokens_sheet(config: &Config) -> Result<Option<SheetSummary>, ConfigError> {
    let Some(path) = &config.pairing.tokens_file else { return Ok(None) };
    let tokens = match HostTokens::read(path, &config.server, &config.name) {
        Ok(tokens) => tokens,
        Err(error) => return unreadable("pairing.tokens_file", path, error),
    };
    let mut usable = Vec::new();
    let mut notes = Vec::from_iter(tokens.note.clone());
    for (name, token) in &tokens.by_name {
        let mode = if *name == config.name.to_lowercase() { Mode::PerHost } else { Mode::PerCard };
        match token {
            _ if mode != config.mode => {
                notes.push(format!("{} is a name for mode = \"{}\"", printable(name), mode.name()));
            }
            Ok(_) => usable.push(printable(name)),
            Err(problem) => notes.push(format!("{}: {problem}", printable(name))),
        }
    }
    let mut summary = format!("tokens in the sheet: {} for {}", usable.len(), config.name);
    if !usable.is_empty() && config.mode == Mode::PerCard {
        summary.push_str(&format!(" ({})", usable.join(", ")));
    }
    let note = if notes.is_empty() { None } else { Some(format!("{}: {}", path.display(), notes.join("; "))) };
    Ok(Some((summary, note)))
}

fn unreadable(key: &str, path: &Path, error: io::Error) -> Result<Option<SheetSummary>, ConfigError> {
    if error.kind() == ErrorKind::NotFound {
        return Ok(Some((format!("the sheet {} isn't there; `run` reads it when it appears", path.display()), None)));
    }
    Err(ConfigError(format!("cannot read `{key}` {}: {error}", path.display())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::os::host;
    use meris_core::testing::{gpu_rule, test_config};

    #[test]
    fn the_week_is_shown_day_by_day_with_the_next_change() {
        let schedule = "mo-we 19:00-7:00; sunday".parse().unwrap();
        let zone = host::find_zone("europe/paris").unwrap();
        let expected = "\
schedule: Mon-Wed 19:00-07:00; Sun (Europe/Paris)
  Mon  19:00-24:00
  Tue  00:00-07:00, 19:00-24:00
  Wed  00:00-07:00, 19:00-24:00
  Thu  00:00-07:00
  Fri  not lent
  Sat  not lent
  Sun  00:00-24:00
It is closed now. Next change: it opens on Mon 2026-03-30 19:00 CEST.";
        assert_eq!(describe_schedule(&schedule, &zone, "2026-03-30T10:00Z".parse().unwrap()), expected);
    }

    #[test]
    fn a_rule_is_shown_with_its_keys_and_its_week() {
        let mut config = test_config();
        config.gpus.rules = vec![gpu_rule(
            json!({"match": ["0000:01:00.0"], "model": "H100", "lend.schedule": "sa", "busy.jobs": false}),
        )];
        let shown = describe_rule(&config, 1, "2026-03-30T10:00Z".parse().unwrap());
        let start = "\
rule 1: match = [\"0000:01:00.0\"] and model = \"h100\"
  busy.jobs = false
  lend.schedule = \"Sat\"
  schedule: Sat (UTC)
    Mon  not lent";
        assert!(shown.starts_with(start) && shown.contains("    Sat  00:00-24:00"), "{shown}");
    }
}
