//! Text from outside, made safe to show.

/// Ends a text that was cut.
pub const CUT_MARK: char = '…';

const MAX_CHARS: usize = 300;
const TOKEN_PREFIX: &str = "mw_";

/// One short line with no control character and nothing shaped like a token.
pub fn printable(text: &str) -> String {
    printable_up_to(text, MAX_CHARS)
}

/// Like [`printable`], with another limit.
pub fn printable_up_to(text: &str, max_chars: usize) -> String {
    let text = text.trim();
    let start: String = text.chars().take(max_chars).collect();
    let mut line = without_tokens(&on_one_line(&start));
    if start.len() < text.len() {
        line.push(CUT_MARK);
    }
    line
}

/// Puts a space in place of each character that could break the line, steer a terminal or reverse the text.
pub fn on_one_line(text: &str) -> String {
    let is_line_or_direction_mark = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c: char| c.is_control() || is_line_or_direction_mark(c), " ")
}

/// Hides each `mw_` and what follows it, up to the next space or quote.
fn without_tokens(text: &str) -> String {
    let mut pieces = text.split(TOKEN_PREFIX);
    let mut hidden = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        hidden.push_str("[token]");
        hidden.push_str(piece.trim_start_matches(|c: char| c.is_ascii_graphic() && c != '"'));
    }
    hidden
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
