//! Text from outside: read within a limit, and made safe to show.

use std::fs::{File, OpenOptions};
use std::io::{self, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::OFlags;

const MAX_CHARS: usize = 300;
const TOKEN_PREFIX: &str = "mw_";

/// One short line with no control character and nothing shaped like a token.
pub fn printable(text: &str) -> String {
    let reorders = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let mut characters = text.trim().chars().map(|c| if c.is_control() || reorders(c) { ' ' } else { c });
    let start: String = characters.by_ref().take(MAX_CHARS).collect();
    let mut pieces = start.split(TOKEN_PREFIX);
    let mut line = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        line.push_str("[token]");
        line.push_str(piece.trim_start_matches(|c: char| c.is_ascii_graphic() && c != '"'));
    }
    if characters.next().is_some() {
        line.push('…');
    }
    line
}

/// Reads at most `limit` bytes, and refuses a longer input.
pub fn read_limited(input: impl Read, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if input.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::new(
            io::ErrorKind::FileTooLarge,
            format!("it is over the limit of {} KiB", limit >> 10),
        ));
    }
    Ok(bytes)
}

/// Reads text that a person saved: UTF-8, or what its byte-order mark says.
pub fn read_text(input: impl Read, limit: u64) -> io::Result<String> {
    Ok(encoding_rs::UTF_8.decode(&read_limited(input, limit)?).0.into_owned())
}

/// Refuses anything but a plain file. Opening a pipe in the usual way would wait for a writer.
pub fn open_plain_file(path: &Path, options: &mut OpenOptions, flags: OFlags) -> io::Result<File> {
    let file = options.custom_flags((flags | OFlags::NONBLOCK).bits() as i32).open(path)?;
    if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a plain file")) }
}

pub fn read_text_file(path: &Path, limit: u64) -> io::Result<String> {
    read_text(File::open(path)?, limit)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_breaks_and_terminal_escapes_become_spaces() {
        assert_eq!(printable("a\r\nb\x1b[2J\u{9b}c\u{202e}d"), "a  b [2J c d");
    }

    #[test]
    fn tokens_are_hidden_even_where_the_text_is_cut() {
        assert_eq!(printable(r#"{"token":"mw_a-b_c","x":1} mw_d e"#), r#"{"token":"[token]","x":1} [token] e"#);
        assert!(printable(&format!("{}mw_secretsecret", "x".repeat(290))).ends_with("x[token]…"));
    }

    #[test]
    fn an_endless_input_is_refused_at_the_limit() {
        assert_eq!(read_limited(io::repeat(0), 2048).unwrap_err().to_string(), "it is over the limit of 2 KiB");
        assert_eq!(read_limited(&[0; 2048][..], 2048).unwrap().len(), 2048);
    }

    #[test]
    fn byte_order_marks_are_honoured() {
        assert_eq!(read_text(&b"\xef\xbb\xbfok"[..], 99).unwrap(), "ok");
        assert_eq!(read_text(&b"\xff\xfeo\0k\0"[..], 99).unwrap(), "ok");
    }
}
