//! A device's secret.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::text::{CUT_MARK, printable};

const MAX_BYTES: usize = 1024;

/// It has no `Display`, and its `Debug` hides it, so it can't slip into a log.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Token(String);

impl Token {
    /// The protocol fixes no shape, so any one word of sane length will do.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let is_one_word = (1..=MAX_BYTES).contains(&text.len()) && text.chars().all(|c| c.is_ascii_graphic());
        if is_one_word { Some(Self(text.to_owned())) } else { None }
    }

    /// Only for writing a sheet of tokens.
    pub fn reveal(&self) -> &str {
        &self.0
    }

    /// A server's text, made printable, with this token hidden wherever it is quoted.
    pub fn hidden_in(&self, text: &str) -> String {
        let hidden = text.replace(&self.0, "[token]");
        match self.before_cut_token(&hidden) {
            Some(start) => printable(&format!("{start}[token]{CUT_MARK}")),
            None => printable(&hidden),
        }
    }

    /// If `text` was cut inside this token, the part that comes before the token.
    fn before_cut_token<'a>(&self, text: &'a str) -> Option<&'a str> {
        let kept = text.strip_suffix(CUT_MARK)?;
        let mut starts_of_token = (1..self.0.len()).rev().filter_map(|length| self.0.get(..length));
        starts_of_token.find_map(|start| kept.strip_suffix(start))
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
