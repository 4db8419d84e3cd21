//! Every key, as the fields of [`Config`] declare them.

use std::sync::LazyLock;

use schemars::generate::SchemaSettings;
use serde::Deserialize;
use serde_json::Value;

use super::Config;
use super::declare::{self, Declaration};

/// No key is nearly this long, and comparing takes time in proportion to the length.
const MAX_COMPARED_CHARS: usize = 64;

static KEYS: LazyLock<Vec<Key>> = LazyLock::new(|| {
    let mut keys = Vec::new();
    collect(&schema(), "", &mut keys);
    keys
});

pub struct Key {
    /// Such as `busy.window`.
    pub path: String,
    pub declared: Declaration,
}

/// The schema of [`Config`], in which each key carries its [`Declaration`].
pub fn schema() -> Value {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<Config>().to_value()
}

fn collect(table: &Value, prefix: &str, keys: &mut Vec<Key>) {
    let fields = table["properties"].as_object().expect("a field of Config is a table, or is declared as a key");
    for (name, field) in fields {
        let path = format!("{prefix}{name}");
        match field.get(declare::KEYWORD) {
            Some(declared) => {
                let declared = Declaration::deserialize(declared).expect("it was written from one");
                keys.push(Key { path, declared });
            }
            None => collect(field, &format!("{path}."), keys),
        }
    }
}

/// Each key that has a default, in its table.
pub fn defaults() -> Value {
    let mut settings = Value::Null;
    for key in Key::all() {
        if let Some(default) = &key.declared.default {
            key.set(&mut settings, default.clone());
        }
    }
    settings
}

impl Key {
    /// In alphabetical order.
    pub fn all() -> &'static [Self] {
        &KEYS
    }

    pub fn at(path: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| key.path == path)
    }

    /// The key at `path`, or the one that holds it.
    pub fn holding(path: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| key.path == path || path.starts_with(&format!("{}.", key.path)))
    }

    /// The real key that a mistyped or misplaced one most resembles.
    pub fn nearest(path: &str) -> &'static Self {
        let path: String = path.chars().take(MAX_COMPARED_CHARS).flat_map(char::to_lowercase).collect();
        let mut nearest = &KEYS[0];
        let mut best_likeness = 0.0;
        for key in KEYS.iter() {
            let whole = strsim::normalized_damerau_levenshtein(&path, &key.path);
            let last_part = strsim::normalized_damerau_levenshtein(last_part(&path), last_part(&key.path));
            if whole + last_part >= best_likeness {
                nearest = key;
                best_likeness = whole + last_part;
            }
        }
        nearest
    }

    pub fn variable(&self) -> String {
        format!("MERIS_{}", self.path.to_uppercase().replace('.', "__"))
    }

    /// This key's value in a [`Config`] that was turned into JSON. It is `null` if it isn't set.
    pub fn get<'a>(&self, settings: &'a Value) -> &'a Value {
        self.path.split('.').fold(settings, |table, name| &table[name])
    }

    pub fn set(&self, settings: &mut Value, value: Value) {
        let place = self.path.split('.').fold(settings, |table, name| &mut table[name]);
        *place = value;
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or_default()
}
