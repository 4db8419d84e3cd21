//! What a well-formed configuration must still satisfy.

use std::collections::HashSet;
use std::time::Duration;

use telemetry_backends::Backend;

use crate::settings::{Config, Telemetry};

const MAX_NAME_CHARS: usize = 253;

/// The first key that is wrong, and how.
pub fn check(config: &Config) -> Result<(), (&'static str, String)> {
    if !(config.server.is_secure() || config.server.is_loopback() || config.allow_insecure) {
        return Err(("server", "http:// sends tokens in the clear, so off loopback it needs allow_insecure".into()));
    }
    check_name(&config.name).map_err(|problem| ("name", problem))?;
    let seconds = Duration::from_secs;
    let in_range = [
        ("busy.util_percent", (1.0..=100.0).contains(&config.busy.util_percent)),
        ("busy.window", (seconds(1)..=seconds(600)).contains(&config.busy.window)),
        ("busy.leave_after", config.busy.leave_after <= seconds(24 * 3600)),
        ("telemetry.timeout", (Duration::from_millis(100)..=seconds(60)).contains(&config.telemetry.timeout)),
    ];
    if let Some((path, _)) = in_range.into_iter().find(|(_, in_range)| !in_range) {
        return Err((path, "out of range".into()));
    }
    if config.state_dir.as_os_str().is_empty() {
        return Err(("state_dir", "it is empty".into()));
    }
    check_plugins(&config.telemetry).map_err(|problem| ("telemetry.plugins", problem))?;
    check_backends(&config.telemetry).map_err(|problem| ("telemetry.backends", problem))
}

pub fn check_name(name: &str) -> Result<String, String> {
    let name = name.trim();
    match name.chars().count() {
        0 => Err("the name is empty".into()),
        length if length > MAX_NAME_CHARS => Err(format!("the name is over {MAX_NAME_CHARS} characters long")),
        _ if name.contains(char::is_control) => Err("the name holds a control character".into()),
        _ => Ok(name.to_owned()),
    }
}

fn check_plugins(telemetry: &Telemetry) -> Result<(), String> {
    let mut names = HashSet::new();
    for plugin in &telemetry.plugins {
        check_name(&plugin.name)?;
        if Backend::named(&plugin.name).is_some() || !names.insert(&plugin.name) {
            return Err(format!("the name {:?} is taken", plugin.name));
        }
        if plugin.command.is_empty() {
            return Err(format!("{:?} has an empty command", plugin.name));
        }
    }
    Ok(())
}

fn check_backends(telemetry: &Telemetry) -> Result<(), String> {
    let mut names = HashSet::new();
    for name in &telemetry.backends {
        if Backend::named(name).is_none() && !telemetry.plugins.iter().any(|plugin| plugin.name == *name) {
            return Err(format!("{name:?} is neither a back end nor a plugin"));
        }
        if !names.insert(name) {
            return Err(format!("{name:?} is listed twice"));
        }
    }
    if names.is_empty() { Err("it is empty".into()) } else { Ok(()) }
}

pub fn warnings(config: &Config) -> impl Iterator<Item = String> {
    let unlisted = config.telemetry.plugins.iter().filter(|plugin| !config.telemetry.backends.contains(&plugin.name));
    unlisted.map(|plugin| format!("the plugin {:?} is not used; list it in telemetry.backends", plugin.name))
}
