//! Merges the defaults, the file, variables and flags, in that order. Each value remembers where it came from.

use figment::value::{Dict, Map, Value};
use figment::{Figment, Metadata, Profile, Provider};

use super::error::{bad_rule, bad_value, explain, source_of, unknown_key};
use super::{ConfigError, Inputs, file, validate, values};
use crate::os::files::Stamp;
use crate::os::host;
use meris_core::config::{Config, Key, Kind, keys};
use meris_core::text::printable;

pub struct Loaded {
    pub config: Config,
    pub warnings: Vec<String>,
    /// The file, as it was just before it was read.
    pub stamp: Stamp,
    layers: Figment,
}

impl Loaded {
    /// Each key, its value with secrets hidden, and its source.
    pub fn effective(&self) -> impl Iterator<Item = [String; 3]> {
        Key::all().iter().map(|key| [key.path.clone(), self.shown_value(key), self.source(key)])
    }

    /// The file, variable or flag that set it, or `default`.
    pub fn source(&self, key: &Key) -> String {
        source_of(&self.layers, &key.path)
    }

    fn shown_value(&self, key: &Key) -> String {
        let Ok(value) = self.layers.find_value(&key.path) else {
            return "(not set)".to_owned();
        };
        match key.declared.kind {
            Kind::Secrets => format!("({} hidden)", self.config.pairing.codes.len()),
            Kind::Plugins => {
                let names: Vec<_> = self.config.telemetry.plugins.iter().map(|plugin| &plugin.name).collect();
                format!("{names:?}")
            }
            Kind::Rules => format!("({} below)", self.config.gpus.rules.len()),
            _ => serde_json::to_string(&value).unwrap_or_default(),
        }
    }
}

pub fn load(inputs: &Inputs) -> Result<Loaded, ConfigError> {
    let mut file_layer = None;
    let mut name_is_from_file = false;
    let mut filled_file = None;
    let stamp = inputs.file_stamp();
    if let Some(path) = inputs.config_file() {
        let text = file::read(&path)?;
        let values = file::parse(&path, &text)?;
        if !text.trim().is_empty() {
            filled_file = Some(path.clone());
        }
        name_is_from_file = values.contains_key("name");
        file_layer = Some(Layer { source: path.display().to_string(), values });
    }
    for (flag, path, _) in &inputs.flags {
        if Key::at(path).is_none() {
            return Err(unknown_key(path, flag));
        }
    }
    let layers = merge(inputs, file_layer);
    for key in Key::all() {
        check_section(&layers, key)?;
        check_value(&layers, key)?;
    }
    check_rules(&layers)?;

    let mut config: Config = layers.extract().map_err(|error| explain(&layers, error))?;
    config.file = filled_file;
    config.name_is_from_file = name_is_from_file;
    for plugin in &mut config.telemetry.plugins {
        plugin.name = plugin.name.trim().to_lowercase();
    }
    validate::check(&config).map_err(|(path, problem)| bad_value(&layers, path, &problem))?;
    resolve_zone(&mut config, inputs).map_err(|problem| bad_value(&layers, "lend.timezone", &problem))?;

    let mut warnings = unknown_variables(inputs);
    warnings.extend(validate::warnings(&config));
    Ok(Loaded { config, warnings, stamp, layers })
}

/// serde would take a list in place of a table, and fill the keys by position.
fn check_section(layers: &Figment, key: &Key) -> Result<(), ConfigError> {
    let Some((section, _)) = key.path.split_once('.') else { return Ok(()) };
    if let Ok(Value::Array(..)) = layers.find_value(section) {
        return Err(bad_value(layers, section, "found a list"));
    }
    Ok(())
}

pub fn check_value(layers: &Figment, key: &Key) -> Result<(), ConfigError> {
    let Ok(value) = layers.find_value(&key.path) else { return Ok(()) };
    values::check(key, &value).map_err(|problem| bad_value(layers, &key.path, &problem))
}

fn check_rules(layers: &Figment) -> Result<(), ConfigError> {
    let Ok(Value::Array(_, rules)) = layers.find_value("gpus.rules") else { return Ok(()) };
    for (index, rule) in rules.iter().enumerate() {
        values::check_rule(rule).map_err(|problem| bad_rule(layers, index, &problem))?;
    }
    Ok(())
}

fn resolve_zone(config: &mut Config, inputs: &Inputs) -> Result<(), String> {
    let has_a_schedule = config.has_a_schedule();
    let lend = &mut config.lend;
    if let Some(name) = &lend.timezone {
        lend.resolved_zone = host::find_zone(name).ok_or_else(|| format!("there is no time zone {name:?}"))?;
    } else if let Some(zone) = host::zone(inputs.variable("TZ")) {
        lend.resolved_zone = zone;
    } else if has_a_schedule {
        return Err("a schedule needs a time zone, and this host's, in TZ or /etc/localtime, is unknown".into());
    }
    Ok(())
}

/// The values from one source.
pub struct Layer {
    pub source: String,
    pub values: Dict,
}

impl Layer {
    fn one(source: &str, path: &str, value: Value) -> Self {
        Self { source: source.to_owned(), values: figment::util::nest(path, value).into_dict().unwrap_or_default() }
    }
}

impl Provider for Layer {
    fn metadata(&self) -> Metadata {
        Metadata::named(self.source.clone())
    }

    fn data(&self) -> figment::Result<Map<Profile, Dict>> {
        Ok(Profile::Default.collect(self.values.clone()))
    }
}

/// Leaves out the variables and flags that name no key.
pub fn merge(inputs: &Inputs, file: Option<Layer>) -> Figment {
    let mut layers = vec![defaults(inputs)];
    if let Some(file) = file {
        layers.push(file);
    }
    for name in inputs.variables.keys() {
        if let Some(key) = key_of_variable(name)
            && let Some(text) = inputs.variable(name)
        {
            layers.push(Layer::one(name, &key.path, values::from_text(key, text)));
        }
    }
    for (flag, path, text) in &inputs.flags {
        if let Some(key) = Key::at(path) {
            layers.push(Layer::one(flag, &key.path, values::from_text(key, text)));
        }
    }
    layers.into_iter().fold(Figment::new(), Figment::merge)
}

fn defaults(inputs: &Inputs) -> Layer {
    let mut settings = keys::defaults();
    settings["name"] = inputs.host_name.as_str().into();
    settings["state_dir"] = inputs.default_state_dir().into();
    let values = serde_json::from_value(settings).expect("the defaults are a table");
    Layer { source: "default".into(), values }
}

/// `MERIS_LOG__LEVEL` gives `log.level`, whether or not there is such a key.
fn path_of_variable(name: &str) -> Option<String> {
    Some(name.to_lowercase().strip_prefix("meris_")?.replace("__", "."))
}

fn key_of_variable(name: &str) -> Option<&'static Key> {
    Key::at(&path_of_variable(name)?)
}

/// These only warn, since Kubernetes injects MERIS_AGENT_PORT and the like.
fn unknown_variables(inputs: &Inputs) -> Vec<String> {
    let mut warnings = Vec::new();
    for name in inputs.variables.keys() {
        let Some(path) = path_of_variable(name) else { continue };
        if name != "MERIS_CONFIG" && Key::at(&path).is_none() {
            let nearest = Key::nearest(&path).variable();
            warnings.push(format!("{} is no setting and is ignored; the nearest is {nearest}", printable(name)));
        }
    }
    warnings
}
