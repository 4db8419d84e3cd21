use super::keys::KEYS;
use super::*;
use crate::settings::*;
use std::path::PathBuf;

fn load_with(
    file: impl AsRef<[u8]>,
    variables: &[(&str, &str)],
    flags: &[(&str, &str)],
) -> Result<Loaded, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("agent.toml");
    std::fs::write(&path, file).unwrap();
    load(&Inputs {
        file: Some(path),
        variables: variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        flags: flags.iter().map(|(key, value)| ("--set", key.to_string(), value.to_string())).collect(),
        host_name: "host".into(),
        is_root: true,
    })
}

fn config(file: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Config {
    load_with(file, variables, &[]).unwrap().config
}

fn refusal(file: &str, variables: &[(&str, &str)]) -> String {
    load_with(file, variables, &[]).err().expect("a refusal").to_string()
}

#[test]
fn flags_beat_variables_which_beat_the_file_and_each_value_knows_its_source() {
    let file = "name = 'file'\nmode = 'per-card'\nlog.level = 'warn'";
    let loaded =
        load_with(file, &[("MERIS_NAME", "007"), ("MERIS_LOG__LEVEL", "error")], &[("log.level", "debug")]).unwrap();
    let shown =
        |key: &str| loaded.effective().find(|row| row[0] == key).map(|[_, value, source]| (value, source)).unwrap();

    assert_eq!(shown("name"), ("\"007\"".into(), "MERIS_NAME".into()));
    assert_eq!(shown("log.level"), ("\"debug\"".into(), "--set".into()));
    assert_eq!(shown("on_fatal"), ("\"exit\"".into(), "default".into()));
    assert!(shown("mode").1.ends_with("agent.toml"));
}

#[test]
fn an_unknown_key_is_named_with_the_nearest_real_one() {
    let cases = [
        ("[busy]\nutil_precent = 1", "busy.util_precent", "busy.util_percent"),
        ("listen = ''", "listen", "metrics.listen"),
        ("[metric]\nlisten = ''", "metric.listen", "metrics.listen"),
        ("[log]\nmode = ''", "log.mode", "mode"),
        ("Name = ''", "Name", "name"),
    ];
    for (file, typed, real) in cases {
        let refusal = refusal(file, &[]);
        assert!(refusal.contains(&format!("`{typed}` in /")) && refusal.ends_with(&format!("`{real}`")), "{refusal}");
    }
}

#[test]
fn an_unknown_variable_only_warns() {
    let loaded = load_with("", &[("MERIS_METRICS_LISTEN", "x"), ("PATH", "/bin")], &[]).unwrap();
    assert_eq!(
        loaded.warnings,
        ["MERIS_METRICS_LISTEN is no setting and is ignored; the nearest is MERIS_METRICS__LISTEN"]
    );
}

#[test]
fn a_bad_value_names_its_key_its_source_and_the_fix() {
    let cases = [
        ("MERIS_MODE", "both", "`mode`"),
        ("MERIS_BUSY__UTIL_PERCENT", "lots", "`busy.util_percent`"),
        ("MERIS_BUSY__UTIL_PERCENT", "0.4", "`busy.util_percent`"),
        ("MERIS_BUSY__UTIL_PERCENT", "NaN", "`busy.util_percent`"),
        ("MERIS_BUSY__WINDOW", "5", "`busy.window`"),
        ("MERIS_BUSY__LEAVE_AFTER", "9999999years", "`busy.leave_after`"),
        ("MERIS_GPUS__INCLUDE", "0", "`gpus.include`"),
        ("MERIS_TELEMETRY__BACKENDS", "nvlm", "`telemetry.backends`"),
        ("MERIS_METRICS__LISTEN", "9477", "`metrics.listen`"),
        ("MERIS_SERVER", "http://meris.test", "`server`"),
        ("MERIS_SERVER", "meris.test", "`server`"),
        ("MERIS_SERVER", "https://meris.test:99999", "`server`"),
        ("MERIS_NAME", "a\x1bb", "`name`"),
    ];
    for (variable, value, key) in cases {
        let refusal = refusal("", &[(variable, value)]);
        assert!(refusal.contains(&format!("{key} from {variable}: ")) && refusal.contains("; set it to "), "{refusal}");
    }
}

#[test]
fn codes_and_plugins_variables_show_in_no_error_and_no_listing() {
    for file in ["\npairing.codes = [K7QD-3MXA]", "pairing.codes = 'K7QD-3MXA'", "pairing.codes = ['K7QD 3MXA']"] {
        assert!(!refusal(file, &[]).contains("K7QD"), "{file}");
    }
    assert!(refusal("\npairing.codes = [K7QD-3MXA]", &[]).contains("line 2"));
    let file = "pairing.codes = ['K7QD-3MXA']\n[[telemetry.plugins]]\nname = 'p'\ncommand = ['p']\nenv.KEY = 'K7QD'";
    assert!(!load_with(file, &[], &[]).unwrap().effective().flatten().any(|cell| cell.contains("K7QD")));
}

#[test]
fn a_file_as_windows_saves_it_is_the_same_as_a_clean_one() {
    let clean = config("mode = 'per-card'\npairing.codes = ['AAAA-BBBB']\n", &[]);
    let typed = "\u{feff}mode = ' Per-Card'\r\n\r\npairing.codes = [' aaaa-bbbb ', '']\r\n";
    let utf16: Vec<u8> = typed.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [typed.as_bytes(), &utf16] {
        assert_eq!(format!("{:?}", config(bytes, &[])), format!("{clean:?}"));
    }
}

#[test]
fn a_quoted_number_or_flag_is_taken_and_a_hidden_character_is_named() {
    let quoted = config("allow_insecure = 'true'\nbusy.util_percent = '55'", &[]);
    assert_eq!((quoted.allow_insecure, quoted.busy.util_percent), (true, 55.0));
    let cases = [("# a\rname = 'b'", "lone CR"), ("name =\u{a0}'b'", "U+00A0"), ("name = \u{201c}b\u{201d}", "U+201C")];
    for (file, cause) in cases {
        assert!(refusal(file, &[]).contains(cause), "{}", refusal(file, &[]));
    }
}

#[test]
fn variables_as_people_type_them_are_understood() {
    for list in
        ["AAAA-BBBB,CCCC-DDDD", " aaaa-bbbb; cccc-dddd,\r\n", "\"AAAA-BBBB,CCCC-DDDD\"", "['AAAA-BBBB', 'CCCC-DDDD']"]
    {
        let codes = config("", &[("MERIS_PAIRING__CODES", list)]).pairing.codes;
        assert_eq!(codes, ["AAAA-BBBB".parse().unwrap(), "CCCC-DDDD".parse().unwrap()], "{list}");
    }
    let typed =
        config("name = 'rig'", &[("MERIS_NAME", ""), ("MERIS_ALLOW_INSECURE", "True\r"), ("meris_on_fatal", "HOLD")]);
    assert_eq!((typed.name.as_str(), typed.allow_insecure, typed.on_fatal), ("rig", true, OnFatal::Hold));
}

#[test]
fn one_server_has_one_spelling() {
    for typed in ["https://meris.test", "HTTPS://Meris.Test:443/"] {
        assert_eq!(config("", &[("MERIS_SERVER", typed)]).server.to_string(), "https://meris.test");
    }
    let local = config("server = 'http://[::1]:8080/base/'", &[]).server;
    assert_eq!((local.host(), local.websocket_url("/ws").as_str()), ("::1", "ws://[::1]:8080/base/ws"));
}

#[test]
fn systemds_state_directory_is_the_default() {
    assert_eq!(config("", &[("STATE_DIRECTORY", "/a:/b")]).state_dir, PathBuf::from("/a"));
    assert_eq!(config("", &[("HOME", "/root")]).state_dir, PathBuf::from("/var/lib/meris-agent"));
}

#[test]
fn a_huge_or_deeply_nested_file_is_refused() {
    assert!(refusal(&"#".repeat((1 << 20) + 1), &[]).contains("over the limit of 1024 KiB"));
    assert!(refusal(&format!("name = {}", "[".repeat(100_000)), &[]).contains("is not TOML"));
}

#[test]
fn the_examples_load_and_the_manual_names_every_key() {
    assert_eq!(config(include_str!("../../config/per-host.toml"), &[]).mode, Mode::PerHost);
    assert_eq!(config(include_str!("../../config/per-card.toml"), &[]).mode, Mode::PerCard);
    for key in KEYS {
        assert!(include_str!("../../docs/configuration.md").contains(&format!("| `{}` |", key.path)), "{}", key.path);
    }
}
