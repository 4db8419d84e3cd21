//! Text from outside, made safe to show.

/// Ends a text that was cut.
pub const CUT_MARK: char = '…';

const MAX_CHARS: usize = 300;
/// How the service's tokens start.
pub const TOKEN_PREFIX: &str = "mw_";
/// `bmw_01` is a name, but `mw_` within a word and before a long run of letters and digits is a token.
const SHORTEST_SECRET_IN_A_WORD: usize = 16;

/// One short line with no control character and nothing shaped like a token.
pub fn printable(text: &str) -> String {
    printable_up_to(text, MAX_CHARS)
}

/// Like [`printable`], with another limit.
pub fn printable_up_to(text: &str, max_chars: usize) -> String {
    let text = text.trim();
    // Tokens are looked for a little past the limit, so that one which the limit cuts is still known.
    let start: String = text.chars().take(max_chars.saturating_add(SHORTEST_SECRET_IN_A_WORD)).collect();
    let hidden = without_tokens(&on_one_line(&start));
    let mut line: String = hidden.chars().take(max_chars).collect();
    if start.len() < text.len() || line.len() < hidden.len() {
        line.push(CUT_MARK);
    }
    line
}

/// Marks somebody else's words in a message. A bug report leaves out what is in quotes.
pub fn quoted(text: &str) -> String {
    format!("\"{}\"", text.trim().replace('"', "'"))
}

/// Puts a space in place of each character that could break the line, steer a terminal or reverse the text.
pub fn on_one_line(text: &str) -> String {
    let is_line_or_direction_mark = |c| matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.replace(|c: char| c.is_control() || is_line_or_direction_mark(c), " ")
}

/// Hides each token, up to the next space or quote.
fn without_tokens(text: &str) -> String {
    let mut hidden = String::new();
    let mut rest = text;
    while let Some((before, after_prefix)) = rest.split_once(TOKEN_PREFIX) {
        hidden.push_str(before);
        let secret = after_prefix.split(|c: char| !c.is_ascii_alphanumeric()).next().unwrap_or_default();
        if ends_in_a_word(&hidden) && secret.len() < SHORTEST_SECRET_IN_A_WORD {
            hidden.push_str(TOKEN_PREFIX);
            rest = after_prefix;
        } else {
            hidden.push_str("[token]");
            rest = after_prefix.trim_start_matches(|c: char| c.is_ascii_graphic() && c != '"');
        }
    }
    hidden + rest
}

/// An escape such as `%20` or `\n` ends in a letter or a digit too, and is no word.
fn ends_in_a_word(text: &str) -> bool {
    match text.as_bytes() {
        [.., b'%', _, _] | [.., b'\\', b'n' | b'r' | b't'] | [.., b'\\', b'u', _, _, _, _] => false,
        _ => text.ends_with(char::is_alphanumeric),
    }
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
        assert!(printable(&format!("{} mw_secretsecretsecretsecret", "x".repeat(290))).ends_with("x [token]…"));
        assert!(printable(&format!("{}mw_secretsecretsecretsecret", "x".repeat(290))).ends_with("x[token]…"));
        assert_eq!(printable(r"Bearer%20mw_a-b bad\nmw_c"), r"Bearer%20[token] bad\n[token]");
    }

    #[test]
    fn a_name_that_holds_the_prefix_is_shown_whole() {
        for name in ["bmw_01", "bmw_render-07.plant.example-gpu0", "/srv/vmw_gfx/bmw_a"] {
            assert_eq!(printable(name), name);
        }
        assert_eq!(printable("bmw_01,mw_a"), "bmw_01,[token]");
    }
}
