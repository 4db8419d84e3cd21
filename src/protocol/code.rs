//! A pairing code.

use std::fmt;
use std::str::FromStr;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

const MAX_BYTES: usize = 64;

/// Trimmed and in capitals. Until it is spent it is worth a token, so it is never shown.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Code(Box<str>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CodeHash(String);

impl Code {
    /// Takes only `XXXX-XXXX`, which is how a code is told from the other cells of a sheet.
    pub fn shaped(text: &str) -> Option<Self> {
        let half = |half: &str| half.len() == 4 && half.bytes().all(|byte| byte.is_ascii_alphanumeric());
        text.parse().ok().filter(|code: &Self| code.0.split_once('-').is_some_and(|(a, b)| half(a) && half(b)))
    }

    /// Error pages quote the request, and the code in it is still good.
    pub fn hide_in(&self, text: &mut String) {
        let places: Vec<_> = text.to_ascii_uppercase().match_indices(&*self.0).map(|(place, _)| place).collect();
        places.into_iter().rev().for_each(|place| text.replace_range(place..place + self.0.len(), "[code]"));
    }

    pub fn hash(&self) -> CodeHash {
        CodeHash(digest(&SHA256, self.0.as_bytes()).as_ref()[..8].iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

impl FromStr for Code {
    type Err = &'static str;

    /// What a person gives as a code may have any shape: the server is its judge.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Word processors and chat programs turn the hyphen into a dash.
        let code = text.trim().replace(|c| matches!(c, '\u{2010}'..='\u{2015}' | '\u{2212}'), "-").to_ascii_uppercase();
        if code.starts_with("MW_") {
            return Err("that is a token and not a code; import it with `meris-agent pair --token-file`");
        }
        let plain =
            (1..=MAX_BYTES).contains(&code.len()) && code.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        plain.then(|| Self(code.into())).ok_or("a code is letters, digits and a hyphen, as in XXXX-XXXX")
    }
}

impl TryFrom<String> for Code {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[code]")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_code_is_the_same_however_it_was_typed() {
        for typed in [" k7qd-3mxa\r\n", "K7QD\u{2013}3MXA", "\u{a0}K7QD-3MXA"] {
            assert_eq!(Code::shaped(typed), Some("K7QD-3MXA".parse().unwrap()));
        }
    }

    #[test]
    fn the_hash_is_the_one_that_state_files_hold() {
        assert_eq!("AAAA-BBBB".parse::<Code>().unwrap().hash().0, "b0f9dc7ca73b8f08");
    }

    #[test]
    fn a_token_is_never_sent_as_a_code() {
        assert!("mw_abc".parse::<Code>().unwrap_err().contains("--token-file"));
    }
}
