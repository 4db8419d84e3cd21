//! What a well-formed configuration must still satisfy.

use std::collections::HashSet;

use telemetry_backends::Backend;

use meris_core::config::{Config, GpuChoice, Metrics, Telemetry};

const MAX_NAME_CHARS: usize = 253;

/// A key, and what is wrong with its value.
pub type Problem = (&'static str, String);

pub fn check(config: &Config) -> Result<(), Problem> {
    if !(config.server.is_secure() || config.server.is_loopback() || config.allow_insecure) {
        return Err(("server", "http:// sends tokens in the clear, so off loopback it needs allow_insecure".into()));
    }
    check_name(&config.name).map_err(|problem| ("name", problem))?;
    check_tls(&config.metrics)?;
    if config.lend.check.first().is_some_and(|program| program.trim().is_empty()) {
        return Err(("lend.check", "its program is empty".into()));
    }
    if config.telemetry.plugins.is_empty() {
        check_gpu_names(&config.gpus)?;
    }
    check_plugins(&config.telemetry).map_err(|problem| ("telemetry.plugins", problem))?;
    check_backends(&config.telemetry).map_err(|problem| ("telemetry.backends", problem))
}

/// A name that can never fit a GPU would lend the one that the owner meant to keep.
fn check_gpu_names(gpus: &GpuChoice) -> Result<(), Problem> {
    let lists = [("gpus.exclude", &gpus.exclude), ("gpus.include", &gpus.include)];
    let lists_of_rules = gpus.rules.iter().map(|rule| ("gpus.rules", &rule.selectors));
    for (key, names) in lists.into_iter().chain(lists_of_rules) {
        if let Some(name) = names.iter().find(|name| !name.is_a_built_in_name()) {
            return Err((key, format!("{name} is no GPU's id, PCI address or device file")));
        }
    }
    Ok(())
}

fn check_tls(metrics: &Metrics) -> Result<(), Problem> {
    match (&metrics.tls_cert, &metrics.tls_key) {
        (Some(_), None) => Err(("metrics.tls_key", "metrics.tls_cert is set, and needs its key".into())),
        (None, Some(_)) => Err(("metrics.tls_cert", "metrics.tls_key is set, and needs its certificate".into())),
        _ => Ok(()),
    }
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
        let is_repeated = !names.insert(&plugin.name);
        if is_repeated || Backend::named(&plugin.name).is_some() {
            return Err(format!("the name {:?} is taken", plugin.name));
        }
        if plugin.command.is_empty() {
            return Err(format!("{:?} has an empty command", plugin.name));
        }
    }
    Ok(())
}

fn check_backends(telemetry: &Telemetry) -> Result<(), String> {
    if telemetry.backends.is_empty() {
        return Err("it is empty".into());
    }
    let plugins: HashSet<_> = telemetry.plugins.iter().map(|plugin| &plugin.name).collect();
    let mut names = HashSet::new();
    for name in &telemetry.backends {
        if Backend::named(name).is_none() && !plugins.contains(name) {
            return Err(format!("{name:?} is neither a backend nor a plugin"));
        }
        let is_repeated = !names.insert(name);
        if is_repeated {
            return Err(format!("{name:?} is listed twice"));
        }
    }
    Ok(())
}

/// What is allowed, but probably not meant.
pub fn warnings(config: &Config) -> Vec<String> {
    let listed: HashSet<_> = config.telemetry.backends.iter().collect();
    let mut warnings = Vec::new();
    for plugin in &config.telemetry.plugins {
        if !listed.contains(&plugin.name) {
            warnings.push(format!("the plugin {:?} is not used; list it in telemetry.backends", plugin.name));
        }
    }
    for (number, rule) in (1..).zip(&config.gpus.rules) {
        if rule.settings().next().is_none() {
            warnings
                .push(format!("rule {number} of gpus.rules sets no key; put one such as lend.schedule right under it"));
        }
    }
    warnings
}
