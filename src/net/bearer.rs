//! The token that opens the metrics port, on both of its ends.

use hyper::header::HeaderValue;
use ring::digest::{SHA256, digest};

pub const MAX_FILE_BYTES: u64 = 8 << 10;

/// It has no `Debug` or `Display`, so that it reaches no log.
#[derive(Clone)]
pub struct BearerToken(String);

impl BearerToken {
    /// From a file's text. The error doesn't repeat it.
    pub fn parse(text: &str) -> anyhow::Result<Self> {
        let token = text.trim();
        anyhow::ensure!(!token.is_empty(), "it is empty");
        anyhow::ensure!(!token.contains(['\n', '\r']), "it has more than one line");
        let fits_a_header = token.chars().all(|character| character.is_ascii_graphic() || character == ' ');
        anyhow::ensure!(fits_a_header, "it has a character that is not printable ASCII");
        Ok(Self(token.into()))
    }

    /// The value of `Authorization`.
    pub fn header(&self) -> String {
        format!("Bearer {}", self.0)
    }

    pub fn is_in(&self, authorization: &HeaderValue) -> bool {
        let Some((scheme, token)) = authorization.to_str().ok().and_then(|value| value.split_once(' ')) else {
            return false;
        };
        // Hashes are compared, so that the time taken tells nothing of how much of a guess was right.
        let hash = |token: &str| digest(&SHA256, token.as_bytes());
        scheme.eq_ignore_ascii_case("bearer") && hash(token.trim()).as_ref() == hash(&self.0).as_ref()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_whole_token_under_the_bearer_scheme_fits() {
        let token = BearerToken::parse(" s3cret\r\n").unwrap();
        let fits = |header| token.is_in(&HeaderValue::from_static(header));
        assert_eq!(["Bearer s3cret", "bearer  s3cret"].map(fits), [true; 2]);
        assert_eq!(["", "Bearer", "Bearer ", "Bearer s3", "Bearer s3crets", "Basic s3cret"].map(fits), [false; 6]);
    }

    #[test]
    fn a_file_that_is_no_token_is_refused_and_not_quoted() {
        for (text, cause) in [(" \n", "empty"), ("s3cret\nother", "more than one line"), ("s3creté", "ASCII")] {
            let error = BearerToken::parse(text).err().unwrap().to_string();
            assert!(error.contains(cause) && !error.contains("s3cret"), "{error}");
        }
    }
}
