//! Reads the TOML file.

use std::path::Path;

use figment::providers::{Format, Toml};
use figment::value::{Dict, Value};

use super::{ConfigError, nesting, values};
use crate::os::files::read_text_file;
use meris_core::config::Key;
use meris_core::text::printable;

const MAX_FILE_BYTES: u64 = 1 << 20;

pub fn read(path: &Path) -> Result<String, ConfigError> {
    read_text_file(path, MAX_FILE_BYTES).map_err(|error| {
        let advice = match error.kind() {
            std::io::ErrorKind::PermissionDenied => "check its permissions, or use sudo",
            std::io::ErrorKind::InvalidData => "save it as UTF-8",
            _ => "check the path",
        };
        ConfigError(format!("cannot read {}: {error}; {advice}", path.display()))
    })
}

/// `path` is only for the error.
pub fn parse(path: &Path, text: &str) -> Result<Dict, ConfigError> {
    let not_toml = |offset: usize, problem: String| {
        let line = text[..offset].matches('\n').count() + 1;
        ConfigError(format!("{}, line {line}, is not TOML: {problem}", path.display()))
    };
    if let Some(offset) = nesting::too_deep_at(text) {
        let problem = format!("it nests over {} levels deep; write `key = value` under a [table]", nesting::MAX_DEPTH);
        return Err(not_toml(offset, problem));
    }
    let mut table: Dict = Toml::from_str(text).map_err(|error| {
        let offset = text.floor_char_boundary(error.span().map_or(0, |span| span.start));
        not_toml(offset, syntax_problem(&text[offset..], error.message()))
    })?;
    if let Some(quoted) = table.keys().find(|name| name.contains('.') && Key::at(name).is_some()) {
        return Err(ConfigError(format!("`{quoted}` in {} is in quotes; write it without them", path.display())));
    }
    for key in Key::all() {
        if let Some(value) = value_at(&mut table, &key.path) {
            values::normalize(key, value);
        }
    }
    Ok(table)
}

fn value_at<'a>(table: &'a mut Dict, path: &str) -> Option<&'a mut Value> {
    let Some((section, name)) = path.split_once('.') else {
        return table.get_mut(path);
    };
    match table.get_mut(section)? {
        Value::Dict(_, section) => section.get_mut(name),
        _ => None,
    }
}

/// The parser's own report quotes the line, which may hold a code, and doesn't name what an editor hides.
fn syntax_problem(rest: &str, message: &str) -> String {
    match rest.chars().next() {
        Some('\r') if !rest.starts_with("\r\n") => {
            "it ends in a lone CR; save the file with LF or CRLF line ends".into()
        }
        Some('`') if rest.starts_with("```") => "it is a Markdown fence, copied with the text; delete it".into(),
        Some(odd) if !odd.is_ascii() => {
            format!("it has U+{:04X} outside quotes; retype the line with plain spaces and quotes", u32::from(odd))
        }
        _ => format!("{}; write `key = value`, with text in quotes", printable(message)),
    }
}
