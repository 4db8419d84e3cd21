//! Generates `config/schema.json`, with which editors, the Helm chart and the Ansible role check settings.
//!
//! It accepts all that the agent does, and refuses unknown keys and wrong types. Only `check` judges every value.

use serde_json::{Map, Value, json};

use super::keys::{KEYS, Key, Kind};
use super::values::{FALSE_WORDS, TRUE_WORDS};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/schema.json");

fn schema() -> Value {
    let mut root = table(json!({}));
    root["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    root["title"] = json!("meris-agent configuration");
    for key in KEYS {
        let mut property = property(key);
        property["description"] = json!(format!("Set it to {}.", key.takes));
        let properties = &mut root["properties"];
        let Some((section, name)) = key.path.split_once('.') else {
            properties[key.path] = property;
            continue;
        };
        if properties[section].is_null() {
            properties[section] = table(json!({}));
        }
        properties[section]["properties"][name] = property;
    }
    root
}

fn table(properties: Value) -> Value {
    json!({"type": "object", "additionalProperties": false, "properties": properties})
}

fn property(key: &Key) -> Value {
    let list = json!({"type": "array", "items": {"type": "string"}});
    let mut property = match key.kind {
        Kind::Text | Kind::TextOrOff => json!({"type": "string"}),
        Kind::Choice(words) => json!({"type": "string", "pattern": any_of(words)}),
        Kind::Duration => json!({"type": "string", "pattern": "[0-9]"}),
        Kind::Flag => json!({"type": ["boolean", "string"], "pattern": any_of(&[TRUE_WORDS, FALSE_WORDS].concat())}),
        Kind::Number { min, max } => {
            json!({"type": ["number", "string"], "minimum": min, "maximum": max, "pattern": "^[^!-~]*[-+.0-9eE]+[^!-~]*$"})
        }
        Kind::List | Kind::Words | Kind::Secrets | Kind::Command => list,
        Kind::Plugins => {
            let env = json!({"type": "object", "additionalProperties": {"type": "string"}});
            let mut plugin = table(json!({"name": {"type": "string"}, "command": list, "env": env}));
            plugin["required"] = json!(["name", "command"]);
            json!({"type": "array", "items": plugin})
        }
    };
    if key.can_be_off() {
        property["type"] = json!(["string", "boolean"]);
        property["not"] = json!({"const": true});
    }
    property
}

/// Any of `words`, in any letter case and with any padding. Go, Python and JavaScript share no flag for either.
fn any_of(words: &[&str]) -> String {
    let either_case = |c: char| {
        if c.is_ascii_lowercase() { format!("[{c}{}]", c.to_ascii_uppercase()) } else { c.to_string() }
    };
    let words: Vec<String> = words.iter().map(|word| word.chars().map(either_case).collect()).collect();
    format!("^[^!-~]*({})[^!-~]*$", words.join("|"))
}

#[test]
fn the_schema_file_is_up_to_date() {
    let schema = schema();
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(PATH, format!("{schema:#}\n")).unwrap();
    }
    let saved: Map<String, Value> = serde_json::from_str(&std::fs::read_to_string(PATH).unwrap()).unwrap();
    assert!(
        Value::Object(saved) == schema,
        "config/schema.json is stale; run `UPDATE_SCHEMA=1 cargo test --bin meris-agent config_loader::schema`"
    );
}
