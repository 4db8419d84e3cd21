//! Defaults, then the file, then variables, then flags, each value remembering where it came from.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use figment::error::Kind as Fault;
use figment::providers::{Format, Toml};
use figment::value::{Dict, Map, Value};
use figment::{Figment, Metadata, Profile, Provider};

use super::keys::{KEYS, Key, Kind};
use super::rules;
use crate::files::read_text_file;
use crate::settings::Config;
use crate::text::printable;

const MAX_FILE_BYTES: u64 = 1 << 20;
const SYSTEM_FILE: &str = "/etc/meris-agent/agent.toml";
const SYSTEM_STATE_DIR: &str = "/var/lib/meris-agent";

#[derive(Debug, thiserror::Error)]
#[error("bad configuration: {0}")]
pub struct ConfigError(pub String);

/// Everything outside the file that the settings depend on.
#[derive(Default)]
pub struct Inputs {
    pub file: Option<PathBuf>,
    pub variables: BTreeMap<String, String>,
    /// The flag as typed, the key that it sets, and the value.
    pub flags: Vec<(&'static str, String, String)>,
    pub host_name: String,
    pub is_root: bool,
}

impl Inputs {
    fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(|value| value.trim()).filter(|value| !value.is_empty())
    }

    fn xdg_folder(&self, variable: &str, under_home: &str) -> Option<PathBuf> {
        let in_home = || Some(Path::new(self.variable("HOME")?).join(under_home));
        Some(self.variable(variable).map(PathBuf::from).or_else(in_home)?.join("meris-agent"))
    }

    fn config_file(&self) -> Option<PathBuf> {
        let own = self.xdg_folder("XDG_CONFIG_HOME", ".config").map(|folder| folder.join("agent.toml"));
        // A system file that we may not look at is an error to report: skipping it would fall back to other settings.
        let system = Some(PathBuf::from(SYSTEM_FILE)).filter(|file| file.try_exists().unwrap_or(true));
        let named = self.file.clone().or_else(|| self.variable("MERIS_CONFIG").map(PathBuf::from));
        named.or(own.filter(|file| file.exists())).or(system)
    }

    fn default_state_dir(&self) -> String {
        if let Some(first) = self.variable("STATE_DIRECTORY").and_then(|folders| folders.split(':').next()) {
            return first.to_owned();
        }
        let system_wide =
            self.is_root || Path::new(SYSTEM_STATE_DIR).is_symlink() || Path::new(SYSTEM_STATE_DIR).exists();
        let own = self.xdg_folder("XDG_STATE_HOME", ".local/state").filter(|_| !system_wide);
        own.map_or(SYSTEM_STATE_DIR.to_owned(), |folder| folder.display().to_string())
    }
}

pub struct Loaded {
    pub config: Config,
    pub warnings: Vec<String>,
    layers: Figment,
}

impl Loaded {
    /// Each key, its value with secrets hidden, and its source.
    pub fn effective(&self) -> impl Iterator<Item = [String; 3]> {
        KEYS.iter().map(|key| {
            let value = match (key.kind, self.layers.find_value(key.path)) {
                (_, Err(_)) => "(not set)".to_owned(),
                (Kind::Secrets, _) => format!("({} hidden)", self.config.pairing.codes.len()),
                (Kind::Tables, _) => {
                    format!("{:?}", Vec::from_iter(self.config.telemetry.plugins.iter().map(|p| &p.name)))
                }
                (_, Ok(value)) => serde_json::to_string(&value).unwrap_or_default(),
            };
            [key.path.to_owned(), value, source_of(&self.layers, key.path)]
        })
    }
}

struct Layer {
    source: String,
    values: Dict,
}

impl Layer {
    fn one(source: String, path: &str, value: Value) -> Self {
        Self { source, values: figment::util::nest(path, value).into_dict().unwrap_or_default() }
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

pub fn load(inputs: &Inputs) -> Result<Loaded, ConfigError> {
    let mut warnings = Vec::new();
    let mut layers = defaults(inputs);
    layers.extend(inputs.config_file().as_deref().map(file).transpose()?);
    layers.extend(variables(inputs, &mut warnings));
    for (flag, path, text) in &inputs.flags {
        let key = KEYS.iter().find(|key| key.path == path).ok_or_else(|| unknown_key(path, flag))?;
        layers.push(Layer::one((*flag).to_owned(), key.path, key.read(text)));
    }
    let layers = layers.into_iter().fold(Figment::new(), Figment::merge);
    let mut config: Config = layers.extract().map_err(|error| explain(&layers, error))?;
    config.telemetry.plugins.iter_mut().for_each(|plugin| plugin.name = plugin.name.trim().to_lowercase());
    rules::check(&config).map_err(|(path, problem)| bad_value(&layers, path, &problem))?;
    warnings.extend(rules::warnings(&config));
    Ok(Loaded { config, warnings, layers })
}

fn defaults(inputs: &Inputs) -> Vec<Layer> {
    let fixed = KEYS.iter().filter_map(|key| Some((key.path, key.read(key.default?))));
    let found = [("name", inputs.host_name.as_str().into()), ("state_dir", inputs.default_state_dir().into())];
    fixed.chain(found).map(|(path, value)| Layer::one("default".into(), path, value)).collect()
}

fn file(path: &Path) -> Result<Layer, ConfigError> {
    let source = path.display().to_string();
    let text = read_text_file(path, MAX_FILE_BYTES)
        .map_err(|error| ConfigError(format!("cannot read {source}: {error}; check the path, or use sudo")))?;
    let mut values: Dict = Toml::from_str(&text).map_err(|error| {
        let place = error.span().map_or(0, |span| span.start);
        not_toml(&source, text.split_at(text.floor_char_boundary(place)), error.message())
    })?;
    for key in KEYS {
        let value = match key.path.split_once('.') {
            None => values.get_mut(key.path),
            Some((table, leaf)) => match values.get_mut(table) {
                Some(Value::Dict(_, table)) => table.get_mut(leaf),
                _ => None,
            },
        };
        value.into_iter().for_each(|value| key.tidy(value));
    }
    Ok(Layer { source, values })
}

/// The parser's own report quotes the line, which may hold a code, and doesn't name what an editor hides.
fn not_toml(source: &str, (before, after): (&str, &str), message: &str) -> ConfigError {
    let problem = match after.chars().next() {
        Some('\r') if !after.starts_with("\r\n") => {
            "it ends in a lone CR; save the file with LF or CRLF line ends".into()
        }
        Some(odd) if !odd.is_ascii() => {
            format!("it has U+{:04X} outside quotes; retype the line with plain spaces and quotes", u32::from(odd))
        }
        _ => format!("{}; write `key = value`, with text in quotes", printable(message)),
    };
    ConfigError(format!("{source}, line {}, is not TOML: {problem}", before.matches('\n').count() + 1))
}

fn variables(inputs: &Inputs, warnings: &mut Vec<String>) -> Vec<Layer> {
    let mut layers = Vec::new();
    for name in inputs.variables.keys().filter(|name| *name != "MERIS_CONFIG") {
        let capitals = name.to_uppercase();
        let Some(path) = capitals.strip_prefix("MERIS_") else { continue };
        let key = Key::nearest(&path.replace("__", "."));
        if key.variable() != capitals {
            // Only a warning: Kubernetes injects MERIS_AGENT_PORT and the like.
            warnings.push(format!(
                "{} is no setting and is ignored; the nearest is {}",
                printable(name),
                key.variable()
            ));
        } else if let Some(text) = inputs.variable(name) {
            layers.push(Layer::one(name.clone(), key.path, key.read(text)));
        }
    }
    layers
}

fn source_of(layers: &Figment, path: &str) -> String {
    layers.find_metadata(path).map_or("default".into(), |metadata| metadata.name.to_string())
}

fn explain(layers: &Figment, error: figment::Error) -> ConfigError {
    let mut path = error.path.join(".");
    let problem = match (&error.kind, Key::holding(&path)) {
        (Fault::UnknownField(..), None) => {
            let source = source_of(layers, &path);
            if let Some((first, _)) = layers.find_value(&path).ok().and_then(|table| table.into_dict()?.pop_first()) {
                path = format!("{path}.{first}");
            }
            return unknown_key(&path, &source);
        }
        (Fault::InvalidType(..), Some(key)) if matches!(key.kind, Kind::Secrets | Kind::Tables) => "wrong type".into(),
        (Fault::InvalidType(found, _), _) => format!("found {found}"),
        (Fault::UnknownVariant(found, _), _) => format!("found {found:?}"),
        (fault, _) => fault.to_string(),
    };
    bad_value(layers, &path, &problem)
}

fn unknown_key(path: &str, source: &str) -> ConfigError {
    ConfigError(format!("unknown key `{}` in {source}; the nearest is `{}`", printable(path), Key::nearest(path).path))
}

fn bad_value(layers: &Figment, path: &str, problem: &str) -> ConfigError {
    let (path, takes) = Key::holding(path).map_or((path, "a table of keys"), |key| (key.path, key.takes));
    ConfigError(format!("`{path}` from {}: {}; set it to {takes}", source_of(layers, path), printable(problem)))
}
