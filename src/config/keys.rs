//! Every key, with its default and what it takes.

use figment::value::Value;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Text,
    /// Text in which letter case means nothing.
    Word,
    Flag,
    Number,
    List,
    Words,
    /// A list that is never shown.
    Secrets,
    /// Only the file can set it, and it is never shown whole.
    Tables,
}

pub struct Key {
    pub path: &'static str,
    pub kind: Kind,
    /// As it would be typed in a variable.
    pub default: Option<&'static str>,
    /// Completes "set it to …".
    pub takes: &'static str,
}

const fn key(path: &'static str, kind: Kind, default: Option<&'static str>, takes: &'static str) -> Key {
    Key { path, kind, default, takes }
}

const SELECTORS: &str = "a list of card ids or PCI addresses, as `meris-agent gpus` shows them";

pub const KEYS: &[Key] = &[
    key("server", Kind::Text, Some("https://app.meris.network"), "a URL such as \"https://host\""),
    key("allow_insecure", Kind::Flag, Some("false"), "true or false"),
    key("ca_file", Kind::Text, None, "the path of a PEM file"),
    key("name", Kind::Text, None, "text of 1 to 253 printable characters"),
    key("mode", Kind::Word, Some("per-host"), "\"per-host\" or \"per-card\""),
    key("state_dir", Kind::Text, None, "the path of a folder"),
    key("on_fatal", Kind::Word, Some("exit"), "\"exit\" or \"hold\""),
    key("pairing.codes", Kind::Secrets, Some(""), "a list such as [\"XXXX-XXXX\"]"),
    key("pairing.codes_file", Kind::Text, None, "the path of a file"),
    key("gpus.include", Kind::List, Some(""), SELECTORS),
    key("gpus.exclude", Kind::List, Some(""), SELECTORS),
    key(
        "telemetry.backends",
        Kind::Words,
        Some("nvml,rocm-smi,nvidia-smi,sysfs"),
        "a list of \"nvml\", \"rocm-smi\", \"nvidia-smi\", \"sysfs\" or plugins' names",
    ),
    key("telemetry.timeout", Kind::Word, Some("3s"), "a time from \"100ms\" to \"60s\""),
    key("telemetry.sysfs_root", Kind::Text, Some("/sys"), "the path of a folder"),
    key("telemetry.nvml_library", Kind::Text, None, "the path of libnvidia-ml.so.1"),
    key("telemetry.rocm_library", Kind::Text, None, "the path of librocm_smi64.so"),
    key("telemetry.nvidia_smi", Kind::Text, None, "the path of nvidia-smi"),
    key("telemetry.plugins", Kind::Tables, Some(""), "[[telemetry.plugins]] tables in the file, with name and command"),
    key("busy.util_percent", Kind::Number, Some("40"), "a number from 1 to 100"),
    key("busy.window", Kind::Word, Some("5s"), "a time from \"1s\" to \"10m\""),
    key("busy.leave_after", Kind::Word, Some("30s"), "a time from \"0s\" to \"24h\""),
    key("metrics.listen", Kind::Text, Some("127.0.0.1:9477"), "an address such as \"127.0.0.1:9477\" or \"[::]:9477\""),
    key("log.level", Kind::Word, Some("info"), "\"off\", \"error\", \"warn\", \"info\", \"debug\" or \"trace\""),
    key("log.format", Kind::Word, Some("text"), "\"text\" or \"json\""),
];

impl Key {
    /// The key at `path`, or the one that holds it.
    pub fn holding(path: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| path.strip_prefix(key.path).is_some_and(|rest| rest.is_empty() || rest.starts_with('.')))
    }

    /// The real key that a mistyped or misplaced one most resembles.
    pub fn nearest(path: &str) -> &'static Self {
        let path = path.to_lowercase();
        let leaf = |path: &str| path.rsplit('.').next().unwrap_or_default().to_owned();
        let likeness = |key: &Self| {
            let likeness = strsim::normalized_damerau_levenshtein;
            likeness(&path, key.path) + likeness(&leaf(&path), &leaf(key.path))
        };
        KEYS.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).expect("there are keys")
    }

    pub fn variable(&self) -> String {
        format!("MERIS_{}", self.path.to_uppercase().replace('.', "__"))
    }

    /// Reads a variable or flag by what this key takes, so that the name `007` stays text.
    pub fn read(&self, text: &str) -> Value {
        let text = unquoted(text);
        let mut value = match self.kind {
            Kind::Text | Kind::Word | Kind::Flag | Kind::Number => Value::from(text),
            Kind::List | Kind::Words | Kind::Secrets | Kind::Tables => {
                Vec::from_iter(text.trim_matches(['[', ']']).split([',', ';', '\n', '\t']).map(unquoted)).into()
            }
        };
        self.tidy(&mut value);
        value
    }

    /// Takes text as what this key takes. Text that doesn't fit stays, to be refused with its source.
    pub fn tidy(&self, value: &mut Value) {
        match value {
            Value::String(_, text) => {
                let word = text.trim().to_lowercase();
                *value = match (self.kind, word.as_str(), word.parse::<f64>()) {
                    (Kind::Flag, "true" | "yes" | "on" | "1", _) => true.into(),
                    (Kind::Flag, "false" | "no" | "off" | "0", _) => false.into(),
                    (Kind::Number, _, Ok(number)) => number.into(),
                    (Kind::Word | Kind::Words, ..) => word.into(),
                    _ => text.trim().into(),
                };
            }
            Value::Array(_, items) => {
                items.iter_mut().for_each(|item| self.tidy(item));
                items.retain(|item| item.as_str() != Some(""));
            }
            _ => {}
        }
    }
}

/// Docker's env files and Kubernetes' YAML pass on the quotes that a shell would remove.
fn unquoted(text: &str) -> &str {
    let text = text.trim();
    let inside = |quote| text.strip_prefix(quote)?.strip_suffix(quote).filter(|inside| !inside.contains(quote));
    inside('"').or_else(|| inside('\'')).unwrap_or(text)
}
