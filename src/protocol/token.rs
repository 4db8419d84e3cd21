//! A device's secret.

use std::fmt;

use serde::{Deserialize, Serialize};

const MAX_BYTES: usize = 1024;

/// It has no `Display`, and its `Debug` hides it, so it can't slip into a log.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Token(String);

impl Token {
    /// The protocol fixes no shape, so any one word of sane length will do.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let one_word = (1..=MAX_BYTES).contains(&text.len()) && text.chars().all(|c| c.is_ascii_graphic());
        one_word.then(|| Self(text.to_owned()))
    }

    /// Only for writing a sheet of tokens.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// A server's words, fit to show even where they quote this token.
    pub fn hidden_in(&self, text: &str) -> String {
        crate::text::printable(&text.replace(&self.0, "[token]"))
    }
}

impl fmt::Debug for Token {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[token]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_of_any_shape_shows_nowhere() {
        let token = Token::parse(" s3cret\r\n").unwrap();
        assert_eq!(format!("{token:?}"), "[token]");
        assert_eq!(token.hidden_in("unknown device s3cret"), "unknown device [token]");
    }

    #[test]
    fn a_token_is_one_word() {
        for text in ["", " ", "two words", "two\nlines", &"x".repeat(1025)] {
            assert_eq!(Token::parse(text), None);
        }
    }
}
