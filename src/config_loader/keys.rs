//! Every key, with its default and what it takes. `config/schema.json` is generated from this table.

/// No key is nearly this long, and comparing takes time in proportion to the length.
const MAX_COMPARED_CHARS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Text,
    /// One of these words, in any letter case.
    Choice(&'static [&'static str]),
    /// Text in any letter case, or `off`.
    TextOrOff,
    Duration,
    Flag,
    Number {
        min: f64,
        max: f64,
    },
    List,
    /// A list in which letter case means nothing.
    Words,
    /// A list that is never shown.
    Secrets,
    /// A program and its arguments, which are passed on exactly.
    Command,
    /// Tables that only the file can set. Only their names are shown.
    Plugins,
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

const SELECTORS: &str = "a list of GPU ids or PCI addresses, as `meris-agent gpus` shows them";

pub const KEYS: &[Key] = &[
    key("server", Kind::Text, Some("https://app.meris.network"), "a URL such as \"https://host\""),
    key("allow_insecure", Kind::Flag, Some("false"), "true or false"),
    key("ca_file", Kind::Text, None, "the path of a PEM file"),
    key("name", Kind::Text, None, "text of 1 to 253 printable characters"),
    key("mode", Kind::Choice(&["per-host", "per-card"]), Some("per-host"), "\"per-host\" or \"per-card\""),
    key("state_dir", Kind::Text, None, "the path of a folder"),
    key("on_fatal", Kind::Choice(&["exit", "hold"]), Some("exit"), "\"exit\" or \"hold\""),
    key("pairing.codes", Kind::Secrets, Some(""), "a list such as [\"XXXX-XXXX\"]"),
    key("pairing.codes_file", Kind::Text, None, "the path of a file"),
    key("pairing.tokens_file", Kind::Text, None, "the path of a file that `meris-agent enroll` or `export` wrote"),
    key("gpus.include", Kind::List, Some(""), SELECTORS),
    key("gpus.exclude", Kind::List, Some(""), SELECTORS),
    key(
        "telemetry.backends",
        Kind::Words,
        Some("nvml,rocm-smi,nvidia-smi,sysfs"),
        "a list of \"nvml\", \"rocm-smi\", \"nvidia-smi\", \"sysfs\" or plugins' names",
    ),
    key("telemetry.timeout", Kind::Duration, Some("3s"), "a time from \"100ms\" to \"60s\""),
    key("telemetry.sysfs_root", Kind::Text, Some("/sys"), "the path of a folder"),
    key("telemetry.nvml_library", Kind::Text, None, "the path of libnvidia-ml.so.1"),
    key("telemetry.rocm_library", Kind::Text, None, "the path of librocm_smi64.so"),
    key("telemetry.nvidia_smi", Kind::Text, None, "the path of nvidia-smi"),
    key(
        "telemetry.plugins",
        Kind::Plugins,
        Some(""),
        "[[telemetry.plugins]] tables in the file, with name and command",
    ),
    key("busy.util_percent", Kind::Number { min: 1.0, max: 100.0 }, Some("40"), "a number from 1 to 100"),
    key("busy.window", Kind::Duration, Some("5s"), "a time from \"1s\" to \"10m\""),
    key("busy.leave_after", Kind::Duration, Some("30s"), "a time from \"0s\" to \"24h\""),
    key(
        "busy.memory_used",
        Kind::TextOrOff,
        Some("3GiB"),
        "a size such as \"3GiB\", a share such as \"25%\", or \"off\"",
    ),
    key("lend.schedule", Kind::Text, None, "days and hours such as \"Mon-Fri 19:00-07:00; Sat-Sun\""),
    key("lend.timezone", Kind::Text, None, "the name of a time zone, such as \"Europe/Paris\""),
    key(
        "lend.max_temperature",
        Kind::Number { min: 1.0, max: 150.0 },
        None,
        "degrees Celsius from 1 to 150, such as 80",
    ),
    key("lend.on_battery", Kind::Flag, Some("false"), "true or false"),
    key("lend.when_faulty", Kind::Flag, Some("false"), "true or false"),
    key(
        "lend.check",
        Kind::Command,
        Some(""),
        "a program and its arguments, such as [\"/usr/local/bin/check\", \"-q\"]",
    ),
    key("lend.check_every", Kind::Duration, Some("60s"), "a time from \"1s\" to \"24h\""),
    key("lend.return_after", Kind::Duration, Some("30s"), "a time from \"0s\" to \"24h\""),
    key("kubernetes.socket", Kind::Text, None, "the path of a Unix socket for the agent to create"),
    key(
        "metrics.listen",
        Kind::TextOrOff,
        Some("127.0.0.1:9477"),
        "an address such as \"127.0.0.1:9477\" or \"[::]:9477\", or \"off\"",
    ),
    key(
        "log.level",
        Kind::Choice(&["off", "error", "warn", "warning", "info", "debug", "trace"]),
        Some("info"),
        "\"off\", \"error\", \"warn\", \"info\", \"debug\" or \"trace\"",
    ),
    key("log.format", Kind::Choice(&["text", "json"]), Some("text"), "\"text\" or \"json\""),
];

impl Key {
    pub fn at(path: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| key.path == path)
    }

    /// The key at `path`, or the one that holds it.
    pub fn holding(path: &str) -> Option<&'static Self> {
        KEYS.iter().find(|key| key.path == path || path.starts_with(&format!("{}.", key.path)))
    }

    /// The real key that a mistyped or misplaced one most resembles.
    pub fn nearest(path: &str) -> &'static Self {
        let path: String = path.chars().take(MAX_COMPARED_CHARS).flat_map(char::to_lowercase).collect();
        let mut nearest = &KEYS[0];
        let mut best_likeness = 0.0;
        for key in KEYS {
            let whole = strsim::normalized_damerau_levenshtein(&path, key.path);
            let last_part = strsim::normalized_damerau_levenshtein(last_part(&path), last_part(key.path));
            if whole + last_part >= best_likeness {
                nearest = key;
                best_likeness = whole + last_part;
            }
        }
        nearest
    }

    pub fn variable(&self) -> String {
        format!("MERIS_{}", self.path.to_uppercase().replace('.', "__"))
    }

    /// YAML reads a bare `off` as `false`, so these keys take that too.
    pub fn can_be_off(&self) -> bool {
        match self.kind {
            Kind::TextOrOff => true,
            Kind::Choice(words) => words.contains(&"off"),
            _ => false,
        }
    }
}

fn last_part(path: &str) -> &str {
    path.rsplit('.').next().unwrap_or_default()
}
