//! Says what is wrong with the settings: the key, where it was set, the cause, and what the key takes.

use figment::Figment;
use figment::error::Kind as Fault;

use meris_core::config::{Key, Kind};
use meris_core::text::{printable, printable_up_to};

/// Room for a cause, the value that it quotes, and what to do.
const MAX_PROBLEM_CHARS: usize = 400;

#[derive(Debug, thiserror::Error)]
#[error("bad configuration: {0}")]
pub struct ConfigError(pub String);

/// The file, variable or flag that set `path`.
pub fn source_of(layers: &Figment, path: &str) -> String {
    layers.find_metadata(path).map_or("default".into(), |metadata| metadata.name.to_string())
}

pub fn explain(layers: &Figment, error: figment::Error) -> ConfigError {
    let path = error.path.join(".");
    let key = Key::holding(&path);
    if key.is_none() && matches!(error.kind, Fault::UnknownField(..)) {
        return unknown_key(&first_key_in(layers, &path), &source_of(layers, &path));
    }
    let is_secret = key.is_some_and(|key| matches!(key.declared.kind, Kind::Secrets | Kind::Plugins));
    let problem = match &error.kind {
        Fault::InvalidType(..) if is_secret => "wrong type".into(),
        Fault::InvalidType(found, _) => format!("found {found}"),
        Fault::UnknownVariant(found, _) => format!("found {found:?}"),
        fault => fault.to_string(),
    };
    if let [_, _, index, ..] = &error.path[..]
        && let Ok(index) = index.parse()
        && key.is_some_and(|key| key.declared.kind == Kind::Rules)
    {
        return bad_rule(layers, index, &problem);
    }
    bad_value(layers, &path, &problem)
}

/// For a mistyped table, one of its keys says best which table was meant.
fn first_key_in(layers: &Figment, path: &str) -> String {
    let table = layers.find_value(path).ok().and_then(|value| value.into_dict()).unwrap_or_default();
    match table.keys().next() {
        Some(first) => format!("{path}.{first}"),
        None => path.to_owned(),
    }
}

pub fn unknown_key(path: &str, source: &str) -> ConfigError {
    ConfigError(format!("unknown key `{}` in {source}; the nearest is `{}`", printable(path), Key::nearest(path).path))
}

pub fn bad_value(layers: &Figment, path: &str, problem: &str) -> ConfigError {
    let key = Key::holding(path);
    let path = key.map_or(path, |key| &key.path);
    let takes = key.map_or("a table of keys", |key| &key.declared.takes);
    ConfigError(format!("`{path}` from {}: {}; set it to {takes}", source_of(layers, path), printable(problem)))
}

/// `index` counts from 0. The problem says what to do.
pub fn bad_rule(layers: &Figment, index: usize, problem: &str) -> ConfigError {
    let source = source_of(layers, "gpus.rules");
    let problem = printable_up_to(problem, MAX_PROBLEM_CHARS);
    ConfigError(format!("rule {} of `gpus.rules` from {source}: {problem}", index + 1))
}
