//! Measures how deep TOML nests, before it is parsed.
//!
//! The parser limits brackets and dotted keys, but not the two together, and a deep enough value overflows the stack.

pub const MAX_DEPTH: usize = 32;

/// The offset at which `text` first nests deeper than `MAX_DEPTH`.
pub fn too_deep_at(text: &str) -> Option<usize> {
    let bytes = text.as_bytes();
    // The depth just inside each bracket that is still open.
    let mut brackets = Vec::new();
    let mut depth = 0;
    let mut place = 0;
    while place < bytes.len() {
        match bytes[place] {
            b'"' | b'\'' | b'#' => {
                place += text_length(&bytes[place..]);
                continue;
            }
            b'.' => depth += 1,
            b'[' | b'{' => {
                depth += 1;
                brackets.push(depth);
            }
            b']' | b'}' => {
                brackets.pop();
            }
            b',' | b'\n' => depth = brackets.last().copied().unwrap_or(0),
            _ => {}
        }
        if depth > MAX_DEPTH {
            return Some(place);
        }
        place += 1;
    }
    None
}

/// The length of the string or comment with which `bytes` starts.
fn text_length(bytes: &[u8]) -> usize {
    let quote = bytes[0];
    if quote == b'#' {
        return bytes.iter().take_while(|byte| **byte != b'\n').count();
    }
    let is_multi_line = bytes.starts_with(&[quote; 3]);
    let delimiter = if is_multi_line { &bytes[..3] } else { &bytes[..1] };
    let mut length = delimiter.len();
    while length < bytes.len() && !bytes[length..].starts_with(delimiter) {
        let is_escape = quote == b'"' && bytes[length] == b'\\';
        length += if is_escape { 2 } else { 1 };
    }
    length += delimiter.len();
    // A multi-line string may end in quotes of its own.
    while is_multi_line && bytes.get(length) == Some(&quote) {
        length += 1;
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dots_and_brackets_add_up() {
        let level = "{a.b.c.d = ";
        assert_eq!(too_deep_at(&format!("x = {}", level.repeat(8))), None);
        assert!(too_deep_at(&format!("x = {}", level.repeat(9))).is_some());
    }

    #[test]
    fn strings_comments_and_long_lists_are_not_depth() {
        let noise = "[{.".repeat(50);
        let list = "{env.a = 1.5}, ".repeat(50);
        let text =
            format!("# it's {noise}\na = \"\\\"{noise}\"\nb = '{noise}\\'\nc = '''\n'{noise}''''\nd = [{list}]\n");
        assert_eq!(too_deep_at(&text), None);
        assert!(too_deep_at(&format!("{text}e = {noise}")) > Some(text.len()));
    }
}
