//! A pairing code.

use std::fmt;
use std::str::FromStr;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};

const MAX_BYTES: usize = 64;
const HASH_BYTES: usize = 8;

/// Trimmed and in capitals. Until it is spent it is worth a token, so it is never shown.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Code(Box<str>);

/// The start of a code's SHA-256, by which the state file remembers that the code is spent.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct CodeHash(String);

impl Code {
    /// Takes only `XXXX-XXXX`, which is how a code is told from the other cells of a sheet.
    pub fn shaped(text: &str) -> Option<Self> {
        let code: Self = text.parse().ok()?;
        let (first, second) = code.0.split_once('-')?;
        let is_half = |half: &str| half.len() == 4 && half.bytes().all(|byte| byte.is_ascii_alphanumeric());
        if is_half(first) && is_half(second) { Some(code) } else { None }
    }

    /// Replaces this code in `text`, in either case. Error pages quote the request, and the code in it is still good.
    pub fn hide_in(&self, text: &mut String) {
        let capitals = text.to_ascii_uppercase();
        // From the end, so that a replacement doesn't move the matches that are left.
        for (start, code) in capitals.rmatch_indices(&*self.0) {
            text.replace_range(start..start + code.len(), "[code]");
        }
    }

    pub fn hash(&self) -> CodeHash {
        let sha256 = digest(&SHA256, self.0.as_bytes());
        let hex = sha256.as_ref()[..HASH_BYTES].iter().map(|byte| format!("{byte:02x}")).collect();
        CodeHash(hex)
    }
}

impl FromStr for Code {
    type Err = &'static str;

    /// Takes more shapes than [`Code::shaped`], as the protocol fixes none and the server may change it.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // Word processors and chat programs turn the hyphen into a dash.
        let code = text.trim().replace(|c| matches!(c, '\u{2010}'..='\u{2015}' | '\u{2212}'), "-").to_ascii_uppercase();
        if code.starts_with("MW_") {
            return Err("that is a token and not a code; import it with `meris-agent pair --token-file`");
        }
        let is_plain = code.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
        if !is_plain || !(1..=MAX_BYTES).contains(&code.len()) {
            return Err("a code is letters, digits and a hyphen, as in XXXX-XXXX");
        }
        Ok(Self(code.into()))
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
