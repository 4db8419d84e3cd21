//! Text that starts with a byte-order mark. A library for encodings would bring 200 KiB of code and tables.

#[derive(Debug, PartialEq)]
pub struct Marked {
    pub encoding: &'static str,
    /// Without the mark, and with U+FFFD in place of what is damaged.
    pub text: String,
    pub is_damaged: bool,
}

/// `None` if there is no mark.
pub fn decode(bytes: &[u8]) -> Option<Marked> {
    match bytes {
        [0xef, 0xbb, 0xbf, rest @ ..] => {
            let text = String::from_utf8_lossy(rest).into_owned();
            Some(Marked { encoding: "UTF-8", text, is_damaged: str::from_utf8(rest).is_err() })
        }
        [0xff, 0xfe, rest @ ..] => Some(utf16("UTF-16LE", rest, u16::from_le_bytes)),
        [0xfe, 0xff, rest @ ..] => Some(utf16("UTF-16BE", rest, u16::from_be_bytes)),
        _ => None,
    }
}

fn utf16(encoding: &'static str, bytes: &[u8], unit_of: fn([u8; 2]) -> u16) -> Marked {
    let (pairs, odd_byte) = bytes.as_chunks();
    let mut marked = Marked { encoding, text: String::new(), is_damaged: false };
    let characters = char::decode_utf16(pairs.iter().copied().map(unit_of)).map(Result::ok);
    for character in characters.chain(odd_byte.iter().map(|_| None)) {
        marked.is_damaged |= character.is_none();
        marked.text.push(character.unwrap_or(char::REPLACEMENT_CHARACTER));
    }
    marked
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8]) -> (String, bool) {
        let marked = decode(bytes).unwrap();
        (marked.text, marked.is_damaged)
    }

    #[test]
    fn each_mark_gives_the_same_text() {
        let text = "\u{feff}B\u{fc}ro \u{1f3ae}";
        let little_endian = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        let big_endian = text.encode_utf16().flat_map(u16::to_be_bytes).collect();
        for bytes in [text.as_bytes().to_vec(), little_endian, big_endian] {
            assert_eq!(read(&bytes), ("B\u{fc}ro \u{1f3ae}".into(), false));
        }
        assert_eq!(decode(b"no mark"), None);
    }

    #[test]
    fn damage_is_told_and_the_rest_is_kept() {
        let bad_byte = b"\xef\xbb\xbfa\xfc";
        let half_a_unit = b"\xff\xfea\0b";
        let half_a_surrogate_pair = b"\xfe\xff\0a\xd8\x3c";
        for bytes in [&bad_byte[..], half_a_unit, half_a_surrogate_pair] {
            assert_eq!(read(bytes), ("a\u{fffd}".into(), true));
        }
    }
}
