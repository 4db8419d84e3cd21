//! Reads one value by what its key takes.

use figment::providers::{Format, Toml};
use figment::value::{Dict, Value};

use super::keys::{Key, Kind};

const APOSTROPHE: char = '\u{2019}';

/// Reads a variable, a flag or a default. The key decides the type, so that the name `007` stays text.
pub fn from_text(key: &Key, text: &str) -> Value {
    let text = unquoted(text);
    let mut value = match key.kind {
        Kind::List | Kind::Words | Kind::Secrets | Kind::Plugins => {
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
    if key.kind == Kind::Command {
        return;
    }
    match value {
        Value::String(_, text) => *value = typed(key.kind, text.trim()),
        Value::Bool(_, false) if key.can_be_off() => *value = Value::from("off"),
        Value::Array(_, items) => {
            for item in items.iter_mut() {
                normalize(key, item);
            }
            items.retain(|item| item.as_str() != Some(""));
        }
        _ => {}
    }
}

fn typed(kind: Kind, text: &str) -> Value {
    match kind {
        Kind::Flag => flag(text).map_or(Value::from(text), Value::from),
        Kind::Number { .. } => text.parse::<f64>().map_or(Value::from(text), Value::from),
        Kind::Choice(_) | Kind::Duration | Kind::Words => Value::from(text.to_lowercase()),
        Kind::TextOrOff if text.eq_ignore_ascii_case("off") => Value::from("off"),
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
    match (key.kind, value) {
        (Kind::Number { min, max }, Value::Num(..)) => {
            let number: f64 = value.deserialize().unwrap_or(f64::NAN);
            if !(min..=max).contains(&number) {
                return Err(format!("{number} is out of range"));
            }
            Ok(())
        }
        // serde would take a number for the position of a choice.
        (Kind::Choice(_), Value::Num(..) | Value::Dict(..)) => Err("it is not a word".into()),
        _ => Ok(()),
    }
}

fn has_typographic_quotes(key: &Key, value: &Value) -> bool {
    match value {
        // No id or address has a quote anywhere in it.
        Value::String(_, text) if key.kind == Kind::List => text.contains(is_typographic_quote),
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
