//! Reads one value by what its key takes.

use figment::providers::{Format, Toml};
use figment::value::{Dict, Value};

use meris_core::config::{Key, Kind, parse_duration};

const APOSTROPHE: char = '\u{2019}';
/// The agent goes through these lists for each GPU and each process.
const MAX_RULES_OR_PROGRAMS: usize = 256;

/// Reads a variable or a flag. The key decides the type, so that the name `007` stays text.
pub fn from_text(key: &Key, text: &str) -> Value {
    let text = unquoted(text);
    let mut value = match key.declared.kind {
        Kind::List | Kind::Words | Kind::Programs | Kind::Secrets | Kind::Plugins | Kind::Rules => {
            let items = text.trim_matches(['[', ']']).split([',', ';', '\n', '\t']);
            Value::from(items.map(unquoted).collect::<Vec<_>>())
        }
        Kind::Command => command(text),
        _ => Value::from(text),
    };
    normalize(key, &mut value);
    value
}

/// Words between commas, or a TOML list where an argument has a comma of its own.
fn command(text: &str) -> Value {
    if !text.starts_with('[') {
        let words = text.split(',').map(unquoted).filter(|word| !word.is_empty());
        return Value::from(words.collect::<Vec<_>>());
    }
    if super::nesting::too_deep_at(text).is_none()
        && let Ok(mut table) = Toml::from_str::<Dict>(&format!("list = {text}"))
        && let Some(list) = table.remove("list")
    {
        return list;
    }
    Value::from(text)
}

/// Docker's env files and Kubernetes' YAML pass on the quotes that a shell would remove.
fn unquoted(text: &str) -> &str {
    let text = text.trim();
    for quote in ['"', '\''] {
        let inside = text.strip_prefix(quote).and_then(|rest| rest.strip_suffix(quote));
        if let Some(inside) = inside
            && !inside.contains(quote)
        {
            return inside;
        }
    }
    text
}

/// Trims text, and turns it into what the key takes. What doesn't fit stays as it is, to be refused later.
pub fn normalize(key: &Key, value: &mut Value) {
    if key.declared.kind == Kind::Command {
        return;
    }
    match value {
        Value::String(_, text) => *value = typed(key, text.trim()),
        Value::Bool(_, false) if key.declared.can_be_off => *value = Value::from("off"),
        Value::Dict(_, rule) if key.declared.kind == Kind::Rules => normalize_rule(rule),
        Value::Array(_, items) => {
            for item in items.iter_mut() {
                normalize(key, item);
            }
            items.retain(|item| item.as_str() != Some(""));
        }
        _ => {}
    }
}

/// Gives a rule's keys their whole paths, as in `"lend.schedule"`, and reads each as the host's own key.
fn normalize_rule(rule: &mut Dict) {
    for (table_name, value) in rule.clone() {
        let Value::Dict(_, table) = value else { continue };
        let paths: Dict = table.into_iter().map(|(name, value)| (format!("{table_name}.{name}"), value)).collect();
        // A key that is set in both forms keeps its table, which is then refused.
        if !paths.keys().any(|path| rule.contains_key(path)) {
            rule.remove(&table_name);
            rule.extend(paths);
        }
    }
    for (name, value) in rule {
        if let Some(key) = key_in_rule(name) {
            normalize(key, value);
        }
    }
}

/// The key as which a rule's entry is read.
fn key_in_rule(name: &str) -> Option<&'static Key> {
    match name {
        "match" => Key::at("gpus.include"),
        "model" => Key::at("name"),
        path => Key::at(path).filter(|key| key.declared.is_per_gpu),
    }
}

fn typed(key: &Key, text: &str) -> Value {
    if key.declared.can_be_off && text.eq_ignore_ascii_case("off") {
        return Value::from("off");
    }
    match key.declared.kind {
        Kind::Flag => flag(text).map_or(Value::from(text), Value::from),
        Kind::Number { .. } => text.parse::<f64>().map_or(Value::from(text), Value::from),
        Kind::Choice(_) | Kind::Duration { .. } | Kind::Words | Kind::Programs => Value::from(text.to_lowercase()),
        _ => Value::from(text),
    }
}

pub const TRUE_WORDS: [&str; 4] = ["true", "yes", "on", "1"];
pub const FALSE_WORDS: [&str; 4] = ["false", "no", "off", "0"];

fn flag(text: &str) -> Option<bool> {
    let word = text.to_lowercase();
    if TRUE_WORDS.contains(&word.as_str()) {
        return Some(true);
    }
    if FALSE_WORDS.contains(&word.as_str()) {
        return Some(false);
    }
    None
}

/// What is wrong with a value, as far as that shows before it has its type.
pub fn check(key: &Key, value: &Value) -> Result<(), String> {
    if has_typographic_quotes(key, value) {
        return Err("it has typographic quotes, as a word processor makes them; retype them as plain ones".into());
    }
    if key.declared.can_be_off && value.as_str() == Some("off") {
        return Ok(());
    }
    match (&key.declared.kind, value) {
        (Kind::Number { min, max }, Value::Num(..)) => {
            let number: f64 = value.deserialize().unwrap_or(f64::NAN);
            if !(*min..=*max).contains(&number) {
                return Err(format!("{number} is out of range"));
            }
            Ok(())
        }
        (Kind::Duration { min, max }, Value::String(_, text)) => {
            if !(parse_duration(min)?..=parse_duration(max)?).contains(&parse_duration(text)?) {
                return Err(format!("{text:?} is out of range"));
            }
            Ok(())
        }
        (Kind::Path, Value::String(_, text)) if text.is_empty() => Err("it is empty".into()),
        (Kind::Programs | Kind::Rules, Value::Array(_, items)) if items.len() > MAX_RULES_OR_PROGRAMS => {
            Err(format!("it has over {MAX_RULES_OR_PROGRAMS} items"))
        }
        (Kind::Programs, Value::Array(_, names)) => names.iter().filter_map(Value::as_str).try_for_each(check_program),
        (Kind::Programs, _) => Err("it is not a list".into()),
        // serde would take a number for the position of a choice.
        (Kind::Choice(_), Value::Num(..) | Value::Dict(..)) => Err("it is not a word".into()),
        _ => Ok(()),
    }
}

/// A process is known by its name alone, so a path would never fit one. The error can reach the metrics port, so it
/// names no program.
fn check_program(name: &str) -> Result<(), String> {
    let is_path = ["/", "./", "~/"].iter().any(|start| name.starts_with(start)) || name.contains('\\');
    if is_path {
        return Err("one of them is a path, and a program is known by its name alone".into());
    }
    Ok(())
}

/// Like [`check`], for each entry of one of `gpus.rules`. The problem says what to do.
pub fn check_rule(rule: &Value) -> Result<(), String> {
    let Some(rule) = rule.as_dict() else {
        return Err("it is not a table; write it under [[gpus.rules]] in the file".into());
    };
    for (name, value) in rule {
        let Some(key) = key_in_rule(name) else { continue };
        check(key, value).map_err(|problem| format!("`{name}`: {problem}; set it to {}", key.declared.takes))?;
    }
    if rule.get("model").is_some_and(|model| model.as_str().is_none()) {
        return Err("`model` is not text; put it in quotes, as in \"3090\"".into());
    }
    if rule.get("match").is_some_and(|selectors| selectors.as_array().is_none()) {
        return Err("`match` is not a list; write it in brackets, as in [\"0000:01:00.0\"]".into());
    }
    Ok(())
}

fn has_typographic_quotes(key: &Key, value: &Value) -> bool {
    match value {
        // No id or address has a quote anywhere in it.
        Value::String(_, text) if key.declared.kind == Kind::List => text.contains(is_typographic_quote),
        Value::String(_, text) => is_in_typographic_quotes(text.trim()),
        Value::Array(_, items) => items.iter().any(|item| has_typographic_quotes(key, item)),
        Value::Dict(_, table) => table.values().any(|item| has_typographic_quotes(key, item)),
        _ => false,
    }
}

/// Half a pair counts too. A name such as `Ana’s “big” rig` or `James’` doesn't.
fn is_in_typographic_quotes(text: &str) -> bool {
    let text = text.trim_matches(['"', '\'']);
    if text.starts_with(is_typographic_quote) {
        return true;
    }
    let is_only_quote = text.matches(is_typographic_quote).count() == 1;
    is_only_quote && text.ends_with(is_typographic_quote) && !text.ends_with(APOSTROPHE)
}

fn is_typographic_quote(character: char) -> bool {
    "‘’‚‛“”„‟«»‹›′″´＂＇「」『』〝〞".contains(character)
}
