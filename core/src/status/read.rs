//! From another process's JSON to a [`Status`] that is safe to print.

use serde_json::Value;

use super::Status;
use crate::text::{printable, printable_up_to};

const MAX_ITEMS: usize = 4096;
const MAX_KEY_CHARS: usize = 128;
const MAX_TEXT_CHARS: usize = 2000;
/// No real figure is this large, and a larger one would print as hundreds of digits.
const MAX_NUMBER: f64 = 1e20;

#[derive(Debug, thiserror::Error)]
#[error("the answer is not a status: {0}")]
pub struct NotAStatus(String);

impl Status {
    /// The one way to read a status. Its text is cleaned before it has a type, so a new field is clean too.
    pub fn from_json(json: &[u8]) -> Result<Self, NotAStatus> {
        let mut tree: Value = serde_json::from_slice(json).map_err(NotAStatus::because)?;
        // Every field has a default, so any object would pass.
        if !tree["ready"].is_boolean() {
            return Err(NotAStatus("it doesn't say whether it is ready".into()));
        }
        clean(&mut tree);
        serde_json::from_value(tree).map_err(NotAStatus::because)
    }
}

impl NotAStatus {
    fn because(error: serde_json::Error) -> Self {
        Self(printable(&error.to_string()))
    }
}

fn clean(json: &mut Value) {
    match json {
        Value::String(text) => *text = printable_up_to(text, MAX_TEXT_CHARS),
        Value::Number(number) => {
            if number.as_f64().is_none_or(|number| number.abs() >= MAX_NUMBER) {
                *json = Value::Null;
            }
        }
        Value::Array(items) => {
            items.truncate(MAX_ITEMS);
            items.iter_mut().for_each(clean);
        }
        Value::Object(fields) => {
            for (key, mut field) in std::mem::take(fields).into_iter().take(MAX_ITEMS) {
                clean(&mut field);
                // A null says no more than a missing field, and only the latter suits every type.
                if !field.is_null() {
                    fields.insert(printable_up_to(&key, MAX_KEY_CHARS), field);
                }
            }
        }
        Value::Null | Value::Bool(_) => {}
    }
}
