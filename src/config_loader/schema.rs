//! Generates `config/schema.json`, with which editors, the Helm chart and the Ansible role check settings.
//!
//! It accepts all that the agent does, and refuses unknown keys and wrong types. Only `check` judges every value.

use serde_json::{Map, Value, json};

use super::values::{FALSE_WORDS, TRUE_WORDS};
use meris_core::config::{DECLARATION_KEYWORD, Declaration, Key, Kind, keys};

const PATH: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/schema.json");

/// The schema that `schemars` derives, widened to the forms in which a person may type each value.
fn schema() -> Value {
    let mut root = keys::schema();
    root["title"] = json!("meris-agent configuration");
    widen_table(&mut root);
    add_keys_to_rules(&mut root);
    root
}

fn widen_table(table: &mut Value) {
    let table = table.as_object_mut().unwrap();
    // A file sets only what differs from the defaults.
    table.remove("required");
    for field in table["properties"].as_object_mut().unwrap().values_mut() {
        match field.as_object_mut().unwrap().remove(DECLARATION_KEYWORD) {
            Some(declared) => widen_key(field, &serde_json::from_value(declared).unwrap()),
            None => widen_table(field),
        }
    }
}

fn widen_key(property: &mut Value, declared: &Declaration) {
    let off: &[&str] = if declared.can_be_off { &["off"] } else { &[] };
    let mut types = vec!["string"];
    match &declared.kind {
        Kind::Text | Kind::Path => {}
        Kind::Choice(words) => {
            property["pattern"] = json!(any_of(&words.iter().map(String::as_str).collect::<Vec<_>>()));
        }
        Kind::Duration { .. } => property["pattern"] = json!(pattern_or("[0-9]", off)),
        Kind::Flag => {
            types.push("boolean");
            property["pattern"] = json!(any_of(&[TRUE_WORDS, FALSE_WORDS].concat()));
        }
        Kind::Number { min, max } => {
            types.push("number");
            property.as_object_mut().unwrap().remove("format");
            property["minimum"] = json!(min);
            property["maximum"] = json!(max);
            property["pattern"] = json!(pattern_or("^[^!-~]*[-+.0-9eE]+[^!-~]*$", off));
        }
        _ => types = vec!["array"],
    }
    if declared.can_be_off {
        types.push("boolean");
        property["not"] = json!({"const": true});
    }
    property["type"] = if let [only] = types[..] { json!(only) } else { json!(types) };
    if let Some(default) = &declared.default {
        property["default"] = default.clone();
    }
    let meaning = property["description"].as_str().expect("a key has a doc comment");
    property["description"] = json!(format!("{meaning} Set it to {}.", declared.takes));
    property["x-reloads"] = json!(declared.reloads);
}

/// A rule takes each of its keys both in its table and by its whole path.
fn add_keys_to_rules(root: &mut Value) {
    let mut rule = root["properties"]["gpus"]["properties"]["rules"]["items"].take();
    rule["additionalProperties"] = json!(false);
    rule["properties"]["match"].as_object_mut().unwrap().remove("default");
    rule["properties"]["model"].as_object_mut().unwrap().remove("default");
    for key in Key::all().iter().filter(|key| key.declared.is_per_gpu) {
        let (table_name, name) = key.path.split_once('.').unwrap();
        let mut property = root["properties"][table_name]["properties"][name].clone();
        property.as_object_mut().unwrap().retain(|keyword, _| !["default", "x-reloads"].contains(&keyword.as_str()));
        let table = &mut rule["properties"][table_name];
        table["type"] = json!("object");
        table["additionalProperties"] = json!(false);
        table["properties"][name] = property.clone();
        rule["properties"][&key.path] = property;
    }
    root["properties"]["gpus"]["properties"]["rules"]["items"] = rule;
}

fn pattern_or(pattern: &str, words: &[&str]) -> String {
    if words.is_empty() { pattern.to_owned() } else { format!("{pattern}|{}", any_of(words)) }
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
