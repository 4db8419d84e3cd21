//! The words with which a field of `Config` declares its key, as in `time("1s", "10m").default("5s").reloads()`.
//!
//! A declaration travels in the field's JSON Schema, from which `keys` collects them all.

use schemars::Schema;
use schemars::transform::Transform;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub const KEYWORD: &str = "x-declaration";

#[derive(Serialize, Deserialize)]
pub struct Declaration {
    pub kind: Kind,
    /// Completes "set it to …".
    pub takes: String,
    pub default: Option<Value>,
    /// It takes `"off"`, and also `false`, which is what YAML makes of a bare `off`.
    pub can_be_off: bool,
    pub reloads: bool,
    /// `[[gpus.rules]]` can set it.
    pub is_per_gpu: bool,
}

/// How a value is read from what a person typed.
#[derive(PartialEq, Serialize, Deserialize)]
pub enum Kind {
    Text,
    Path,
    /// One of these words, in any letter case.
    Choice(Vec<String>),
    Duration {
        min: String,
        max: String,
    },
    Flag,
    Number {
        min: f64,
        max: f64,
    },
    List,
    /// A list in which letter case means nothing.
    Words,
    /// Words that are the names of programs.
    Programs,
    /// A list that is never shown.
    Secrets,
    /// A program and its arguments, which are passed on exactly.
    Command,
    /// Tables that only the file can set. Only their names are shown.
    Plugins,
    /// Tables that only the file can set, and that hold other keys.
    Rules,
}

fn of_kind(kind: Kind, takes: &str) -> Declaration {
    Declaration { kind, takes: takes.to_owned(), default: None, can_be_off: false, reloads: false, is_per_gpu: false }
}

pub fn text(takes: &str) -> Declaration {
    of_kind(Kind::Text, takes)
}

pub fn path(of_what: &str) -> Declaration {
    of_kind(Kind::Path, &format!("the path of {of_what}"))
}

pub fn flag(default: bool) -> Declaration {
    of_kind(Kind::Flag, "true or false").default(default)
}

pub fn number(what: &str, min: f64, max: f64) -> Declaration {
    of_kind(Kind::Number { min, max }, &format!("{what} from {min} to {max}"))
}

pub fn time(min: &str, max: &str) -> Declaration {
    of_kind(Kind::Duration { min: min.into(), max: max.into() }, &format!("a time from {min:?} to {max:?}"))
}

pub fn choice(words: &[&str]) -> Declaration {
    let quoted: Vec<String> = words.iter().map(|word| format!("{word:?}")).collect();
    let (last, others) = quoted.split_last().expect("an enum has values");
    let kind = Kind::Choice(words.iter().map(|word| word.to_string()).collect());
    let declaration = of_kind(kind, &format!("{} or {last}", others.join(", ")));
    Declaration { can_be_off: words.contains(&"off"), ..declaration }
}

/// Empty by default.
pub fn list(kind: Kind, takes: &str) -> Declaration {
    of_kind(kind, takes).default(json!([]))
}

impl Declaration {
    pub fn default(self, value: impl Into<Value>) -> Self {
        Self { default: Some(value.into()), ..self }
    }

    pub fn or_off(self) -> Self {
        Self { can_be_off: true, takes: format!("{}, or \"off\"", self.takes), ..self }
    }

    /// Another spelling of a choice, which messages don't offer.
    pub fn alias(mut self, word: &str) -> Self {
        if let Kind::Choice(words) = &mut self.kind {
            words.push(word.to_owned());
        }
        self
    }

    pub fn reloads(self) -> Self {
        Self { reloads: true, ..self }
    }

    /// Such a key reloads too, as the rules do.
    pub fn per_gpu(self) -> Self {
        Self { is_per_gpu: true, reloads: true, ..self }
    }
}

impl Transform for Declaration {
    fn transform(&mut self, schema: &mut Schema) {
        schema.insert(KEYWORD.to_owned(), json!(self));
    }
}
