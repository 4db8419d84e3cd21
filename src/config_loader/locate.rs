//! Finds the agent when its settings don't load, so that a typo never keeps the owner from pausing.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use figment::Figment;
use figment::value::{Dict, Value};

use super::error::{bad_value, source_of, unknown_key};
use super::layers::{Layer, check_value, merge};
use super::{ConfigError, Inputs, file};
use meris_core::config::Key;

const STATE_DIR: &str = "state_dir";

#[derive(Clone, Debug, PartialEq)]
pub struct Location {
    pub state_dir: PathBuf,
    /// `None` if it is off, or can't be told.
    pub listen: Option<SocketAddr>,
    /// Why this may not be the folder that the command means. It then changes nothing.
    pub doubt: Option<String>,
}

impl Location {
    pub fn of(config: &meris_core::config::Config) -> Self {
        Self { state_dir: config.state_dir.clone(), listen: config.metrics.listen, doubt: None }
    }
}

/// Fails only where it can't tell the state folder, since a pause in the wrong one would bind no agent.
pub fn locate(inputs: &Inputs) -> Result<Location, ConfigError> {
    let without_file = merge(inputs, None);
    let is_overridden = |path| source_of(&without_file, path) != "default";
    let mut file_layer = None;
    let mut knows_listen = true;
    if let Some(path) = inputs.config_file() {
        let salvaged = salvage(&path, inputs);
        if let Some(doubt) = salvaged.doubt
            && !is_overridden(STATE_DIR)
        {
            return Err(doubt);
        }
        knows_listen = salvaged.knows_listen || is_overridden("metrics.listen");
        file_layer = Some(Layer { source: path.display().to_string(), values: salvaged.values });
    }
    for (flag, path, _) in &inputs.flags {
        if is_mistyped_state_dir(path) {
            return Err(unknown_key(path, flag));
        }
    }
    let layers = merge(inputs, file_layer);
    let listen = if knows_listen { listen(&layers) } else { None };
    Ok(Location { state_dir: state_dir(&layers)?, listen, doubt: None })
}

fn state_dir(layers: &Figment) -> Result<PathBuf, ConfigError> {
    check_value(layers, Key::nearest(STATE_DIR))?;
    match layers.extract_inner::<PathBuf>(STATE_DIR) {
        Ok(folder) if !folder.as_os_str().is_empty() => Ok(folder),
        _ => Err(bad_value(layers, STATE_DIR, "it is not a path")),
    }
}

fn listen(layers: &Figment) -> Option<SocketAddr> {
    layers.extract_inner("metrics.listen").ok()
}

/// What can still be learnt from a broken file.
struct Salvaged {
    values: Dict,
    knows_listen: bool,
    /// Set if the file may name a state folder that `values` lacks.
    doubt: Option<ConfigError>,
}

fn salvage(path: &Path, inputs: &Inputs) -> Salvaged {
    let text = match file::read(path) {
        Ok(text) => text,
        Err(error) => {
            // The default folder is the right one if an agent has used it.
            let is_in_use = Path::new(&inputs.default_state_dir()).join("run.lock").exists();
            let doubt = if is_in_use { None } else { Some(error) };
            return Salvaged { values: Dict::new(), knows_listen: false, doubt };
        }
    };
    match file::parse(path, &text) {
        Ok(values) => {
            let doubt = mistyped_state_dir(&values).map(|key| unknown_key(&key, &path.display().to_string()));
            Salvaged { values, knows_listen: true, doubt }
        }
        Err(error) => {
            let knows_listen = !settings_lines(&text).any(|line| line.contains("listen"));
            match state_dir_line(path, &text) {
                Some(values) => Salvaged { values, knows_listen, doubt: None },
                None => Salvaged { values: Dict::new(), knows_listen, doubt: Some(error) },
            }
        }
    }
}

/// A key such as `statedir`, or a `state_dir` that has slipped under a table.
fn mistyped_state_dir(values: &Dict) -> Option<String> {
    if values.contains_key(STATE_DIR) {
        return None;
    }
    for (name, value) in values {
        if is_mistyped_state_dir(name) {
            return Some(name.clone());
        }
        if let Value::Dict(_, section) = value
            && let Some(inner) = section.keys().find(|inner| resembles_state_dir(inner))
        {
            return Some(format!("{name}.{inner}"));
        }
    }
    None
}

fn is_mistyped_state_dir(name: &str) -> bool {
    name != STATE_DIR && resembles_state_dir(name)
}

fn resembles_state_dir(name: &str) -> bool {
    let name = name.to_lowercase();
    name.starts_with("state") || (name.len() < 16 && strsim::damerau_levenshtein(&name, STATE_DIR) <= 2)
}

fn settings_lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(['\n', '\r']).map(str::trim).filter(|line| !line.starts_with('#'))
}

/// Parses the line that sets `state_dir` by itself. The table is empty if there is no such line, and `None` if it is
/// broken or there are several.
fn state_dir_line(path: &Path, text: &str) -> Option<Dict> {
    let sets_state_dir = |line: &&str| {
        let name = line.split(['=', ':', ' ', '\t']).next().unwrap_or_default();
        name.contains(STATE_DIR) || resembles_state_dir(name)
    };
    let lines: Vec<_> = settings_lines(text).filter(sets_state_dir).collect();
    match lines[..] {
        [] => Some(Dict::new()),
        [line] => file::parse(path, line).ok().filter(|values| values.contains_key(STATE_DIR)),
        _ => None,
    }
}
