//! Text from outside, made safe to show.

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
}
