//! The configuration, and the sheets that it names.

use super::checks::{Checks, Finding};
use crate::cli::check;
use crate::config_loader::{ConfigError, Loaded};
use crate::net::Connector;

pub fn check(checks: &mut Checks, loaded: &Loaded) -> Result<Connector, ConfigError> {
    let config = &loaded.config;
    let connector = Connector::new(config)?;
    let sheets = [("codes", check::sheet(config)?), ("tokens", check::tokens_sheet(config)?)];
    checks.add("config", Finding::Ok, format_args!("{}, {}, {}", config.name, config.mode.name(), config.server));
    for warning in &loaded.warnings {
        checks.add("config", Finding::Warning, warning);
    }
    for (name, sheet) in sheets {
        let Some((summary, note)) = sheet else { continue };
        checks.add(name, Finding::Ok, summary);
        if let Some(note) = note {
            checks.add(name, Finding::Warning, note);
        }
    }
    Ok(connector)
}
