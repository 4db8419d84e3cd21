//! Reads a peer's JSON object one field at a time, so that an odd field spoils no other.
//!
//! Nothing is built into a tree. A value that nobody asks for is only skipped, at any size or depth.

use std::fmt;

use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use crate::text::CUT_MARK;

/// The most that is kept of a string. It has room for the longest token after all the text that is ever shown.
const MAX_STRING_BYTES: usize = 4 << 10;

/// Calls `take` with each field's name and value, in order. Returns whether `json` is one valid object.
/// If it isn't, `take` has still seen the fields that come before the damage.
pub fn for_each_field<'a>(json: &'a str, take: impl FnMut(&str, &'a RawValue)) -> bool {
    // Serde would copy a huge string into its error.
    if !json.trim_start().starts_with('{') {
        return false;
    }
    let mut input = serde_json::Deserializer::from_str(json);
    let fields = input.deserialize_map(Fields(take));
    fields.is_ok() && input.end().is_ok()
}

/// A string, cut if it is long. Half of a surrogate pair, which JavaScript can write, becomes U+FFFD.
pub fn string(value: &RawValue) -> Option<String> {
    let LenientString(text) = serde_json::from_str(value.get()).ok()?;
    Some(text)
}

pub fn boolean(value: &RawValue) -> Option<bool> {
    value.get().parse().ok()
}

/// A number from 0 to `max`.
pub fn number_up_to(value: &RawValue, max: f64) -> Option<f64> {
    let number: f64 = value.get().parse().ok()?;
    // `abs` turns -0 into 0.
    if (0.0..=max).contains(&number) { Some(number.abs()) } else { None }
}

struct Fields<F>(F);

impl<'a, F: FnMut(&str, &'a RawValue)> Visitor<'a> for Fields<F> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<M: MapAccess<'a>>(self, mut object: M) -> Result<(), M::Error> {
        let Self(mut take) = self;
        while let Some((LenientString(name), value)) = object.next_entry()? {
            take(&name, value);
        }
        Ok(())
    }
}

struct LenientString(String);

impl<'a> Deserialize<'a> for LenientString {
    fn deserialize<D: Deserializer<'a>>(input: D) -> Result<Self, D::Error> {
        // Asked for bytes, serde_json accepts a string that isn't valid Unicode.
        input.deserialize_bytes(LenientStringVisitor)
    }
}

struct LenientStringVisitor;

impl Visitor<'_> for LenientStringVisitor {
    type Value = LenientString;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_bytes<E: de::Error>(self, bytes: &[u8]) -> Result<LenientString, E> {
        let kept = &bytes[..bytes.len().min(MAX_STRING_BYTES)];
        let mut text = String::from_utf8_lossy(kept).into_owned();
        if kept.len() < bytes.len() {
            text.push(CUT_MARK);
        }
        Ok(LenientString(text))
    }
}
