use std::collections::BTreeMap;
use std::path::PathBuf;

use tempfile::TempDir;

use super::*;
use meris_core::config::*;

fn inputs(folder: &TempDir, file: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Inputs {
    let path = folder.path().join("agent.toml");
    std::fs::write(&path, file).unwrap();
    Inputs {
        file: Some(path),
        variables: variables.iter().map(|(name, value)| (name.to_string(), value.to_string())).collect(),
        flags: Vec::new(),
        host_name: "host".into(),
        is_root: true,
    }
}

fn load_with(
    file: impl AsRef<[u8]>,
    variables: &[(&str, &str)],
    flags: &[(&str, &str)],
) -> Result<Loaded, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    let mut inputs = inputs(&folder, file, variables);
    inputs.flags = flags.iter().map(|(key, value)| ("--set", key.to_string(), value.to_string())).collect();
    load(&inputs)
}

fn config(file: impl AsRef<[u8]>, variables: &[(&str, &str)]) -> Config {
    Config { file: None, ..load_with(file, variables, &[]).unwrap().config }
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
fn a_key_in_quotes_is_named_as_such() {
    assert!(refusal("'busy.window' = '3s'", &[]).contains("is in quotes"));
}

#[test]
fn a_list_in_place_of_a_table_is_refused() {
    for file in ["gpus = [[], []]", "[[lend]]\nschedule = 'Sat'"] {
        assert!(refusal(file, &[]).ends_with("found a list; set it to a table of keys"), "{file}");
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
        ("MERIS_BUSY__MEMORY_USED", "3000", "`busy.memory_used`"),
        ("MERIS_LEND__SCHEDULE", "Mon-Fri 7-9", "`lend.schedule`"),
        ("MERIS_LEND__TIMEZONE", "Paris", "`lend.timezone`"),
        ("MERIS_LEND__TIMEZONE", "../../etc/passwd", "`lend.timezone`"),
        ("MERIS_LEND__MAX_TEMPERATURE", "176", "`lend.max_temperature`"),
        ("MERIS_LEND__ON_BATTERY", "maybe", "`lend.on_battery`"),
        ("MERIS_LEND__CHECK", "[unclosed", "`lend.check`"),
        ("MERIS_LEND__CHECK_EVERY", "0s", "`lend.check_every`"),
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
fn a_name_that_no_gpu_can_have_is_refused_unless_a_plugin_could_give_it() {
    let plugin = "\n[[telemetry.plugins]]\nname = 'p'\ncommand = ['p']";
    for name in ["H100", "rig-gpu1", "device=1", "0-1", "GPU-9a1b", "CARD1", "/sys/class/drm/card1", "/dev/card1"] {
        for file in [format!("gpus.exclude = ['{name}']"), format!("[[gpus.rules]]\nmatch = ['{name}']")] {
            assert!(refusal(&file, &[]).contains("is no GPU's id"), "{file}");
            assert!(load_with(file + plugin, &[], &[]).is_ok(), "{name}");
        }
    }
    for name in ["4:0.0", "nvidia1", "/dev/nvidia1", "dri/renderD128", "0000:03:00.0/radeon-vii", "sysfs:card0"] {
        assert!(load_with(format!("gpus.exclude = ['{name}']"), &[], &[]).is_ok(), "{name}");
    }
}

/// A refused reload is a warning on the metrics port.
#[test]
fn a_refusal_names_no_program() {
    for value in ["'fold'", "['/opt/fold']", "[['fold']]"] {
        for start in ["busy.programs", "[[gpus.rules]]\nmodel = 'H100'\nbusy.ignore_programs"] {
            let refusal = refusal(&format!("{start} = {value}"), &[]);
            assert!(refusal.contains("programs") && !refusal.contains("fold"), "{refusal}");
        }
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
    assert_eq!(
        config(include_str!("../../config/per-host.toml"), &[]),
        config("", &[]),
        "it claims to hold the defaults"
    );
    assert_eq!(config(include_str!("../../config/per-card.toml"), &[]).mode, Mode::PerCard);
    for key in Key::all() {
        assert!(include_str!("../../docs/configuration.md").contains(&format!("| `{}` |", key.path)), "{}", key.path);
    }
}

#[test]
fn the_lending_rules_have_their_defaults() {
    let config = config("", &[]);
    assert_eq!(config.busy.memory_used, MemoryLimit::Auto);
    assert_eq!(config.lend.schedule, None);
    assert!(!config.lend.on_battery && !config.lend.when_faulty && config.lend.check.is_empty());
    assert_eq!([config.lend.check_every.as_secs(), config.lend.return_after.as_secs()], [60, 30]);
}

#[test]
fn off_may_be_false_as_yaml_makes_it() {
    let off = config("busy.memory_used = false\nmetrics.listen = false\nlog.level = false", &[]);
    assert_eq!(off, config("busy.memory_used = 'Off'\nmetrics.listen = ' OFF'\nlog.level = 'off'", &[]));
    assert_eq!(off.metrics.listen, None);
    assert!(refusal("metrics.listen = true", &[]).contains("`metrics.listen`"));
}

#[test]
fn the_schedules_zone_is_the_key_or_else_the_hosts() {
    let zone = |file: &str, tz| config(file, &[("TZ", tz)]).lend.zone().iana_name().unwrap().to_owned();
    assert_eq!(zone("lend.schedule = 'Sat'", ":Asia/Kathmandu"), "Asia/Kathmandu");
    assert_eq!(zone("lend.schedule = 'Sat'\nlend.timezone = 'europe/paris'", "Asia/Kathmandu"), "Europe/Paris");
    assert_eq!(zone("", "Nowhere/Town"), "UTC");
    assert!(refusal("lend.schedule = 'Sat'", &[("TZ", "Nowhere/Town")]).contains("`lend.timezone`"));
}

#[test]
fn the_hosts_zone_may_be_a_posix_rule_or_a_file_with_no_name() {
    let summer = "2026-07-01T00:00Z".parse().unwrap();
    let hours = |file: &str, tz: &str| config(file, &[("TZ", tz)]).lend.zone().to_offset(summer).seconds() / 3600;
    assert_eq!(hours("lend.schedule = 'Sat'", "CET-1CEST,M3.5.0,M10.5.0/3"), 2);
    assert_eq!(hours("gpus.rules = [{model = 'a', lend.schedule = 'Sat'}]", "JST-9"), 9);

    // A zone file of version 1 with no transitions and one type, which is 9 h east.
    let counts = [0u32, 0, 0, 0, 1, 4].map(u32::to_be_bytes).concat();
    let copied = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&copied, [b"TZif", &[0; 16][..], &counts, &32400u32.to_be_bytes(), b"\0\0JST\0"].concat()).unwrap();
    assert_eq!(hours("lend.schedule = 'Sat'", &format!(":{}", copied.path().display())), 9);
}

#[test]
fn a_file_counts_as_empty_only_if_it_has_not_even_a_comment() {
    let file = |text: &str| load_with(text, &[], &[]).unwrap().config.file;
    assert_eq!((file(""), file("\u{feff} \r\n")), (None, None));
    assert!(file("# all defaults").is_some());
}

#[test]
fn a_checks_arguments_are_passed_on_exactly() {
    assert_eq!(config("lend.check = ['sh', ' A,b ', '']", &[]).lend.check, ["sh", " A,b ", ""]);
    assert_eq!(config("", &[("MERIS_LEND__CHECK", "/bin/check, -Q")]).lend.check, ["/bin/check", "-Q"]);
    assert_eq!(config("", &[("MERIS_LEND__CHECK", r#"["sh", "a, b; c"]"#)]).lend.check, ["sh", "a, b; c"]);
}

#[test]
fn typographic_quotes_are_refused_for_every_key_from_every_source() {
    for key in Key::all() {
        for quoted in ["“x”", "‘x’", "„x“", "« x »", "“x", "x”"] {
            let in_file = format!("{} = '{quoted}'", key.path);
            let in_a_list = format!("{} = ['y', '{quoted}']", key.path);
            let refusals = [
                refusal(&in_file, &[]),
                refusal(&in_a_list, &[]),
                refusal("", &[(&key.variable(), quoted)]),
                load_with("", &[], &[(&key.path, quoted)]).err().expect("a refusal").to_string(),
            ];
            for refusal in refusals {
                assert!(refusal.contains(&key.path) && refusal.contains("typographic quotes"), "{refusal}");
            }
        }
    }
    let plugin = "[[telemetry.plugins]]\nname = 'p'\ncommand = ['p']\nenv.KEY = '“x”'";
    assert!(refusal(plugin, &[]).contains("typographic quotes"));
    for name in ["Ana’s PC", "James’", "the “big one”"] {
        assert_eq!(config("", &[("MERIS_NAME", name)]).name, name);
    }
}

/// A valid value that is not the key's default.
fn another_value(key: &Key) -> &'static str {
    match (key.path.as_str(), &key.declared.kind) {
        ("server", _) => "'https://meris.test'",
        ("busy.memory_used" | "metrics.listen" | "log.level" | "history.keep", _) => "'off'",
        ("mode", _) => "'per-card'",
        ("on_fatal", _) => "'hold'",
        ("log.format", _) => "'json'",
        ("lend.schedule", _) => "'Sat'",
        ("lend.timezone", _) => "'Asia/Tokyo'",
        ("gpus.include" | "gpus.exclude", _) => "['0000:01:00.0']",
        (_, Kind::Plugins) => "[{name = 'p', command = ['p']}]",
        (_, Kind::Rules) => "[{match = ['0000:01:00.0'], model = 'H100', lend.schedule = 'Sat', busy.jobs = false}]",
        (_, Kind::List | Kind::Words | Kind::Programs | Kind::Secrets | Kind::Command) => "['sysfs']",
        (_, Kind::Flag) if key.declared.default == Some(true.into()) => "false",
        (_, Kind::Flag) => "true",
        (_, Kind::Number { .. }) => "77",
        (_, Kind::Duration { .. }) => "'7s'",
        _ => "'other'",
    }
}

/// The defaults but for `key`. The port's certificate and key come as a pair, so they are always there.
fn config_with_another(key: Option<&Key>) -> Config {
    let mut lines = BTreeMap::from([("metrics.tls_cert", "'a'"), ("metrics.tls_key", "'b'")]);
    if let Some(key) = key {
        lines.insert(&key.path, another_value(key));
    }
    let file: String = lines.iter().map(|(path, value)| format!("{path} = {value}\n")).collect();
    config(file, &[])
}

#[test]
fn a_reload_either_takes_each_key_or_asks_for_a_restart() {
    let running = config_with_another(None);
    for key in Key::all() {
        let new = config_with_another(Some(key));
        assert_ne!(new, running, "{}", key.path);
        let changed: Vec<_> = running.changes_in(&new).iter().map(|change| &change.key.path).collect();
        assert_eq!(changed, [&key.path]);
        assert_eq!(&running.reloaded(&new), if key.declared.reloads { &new } else { &running });
    }
    for key in Key::all() {
        let is_a_rule_of_lending = ["gpus.", "busy.", "lend."].iter().any(|table| key.path.starts_with(table));
        assert!(key.declared.reloads || !is_a_rule_of_lending, "{}", key.path);
    }
}

#[test]
fn the_hash_follows_every_key_but_the_codes() {
    let hash = config_with_another(None).hash();
    for key in Key::all() {
        assert_eq!(config_with_another(Some(key)).hash() == hash, key.path == "pairing.codes", "{}", key.path);
    }
}

#[test]
fn the_hash_is_the_same_for_another_layout_host_or_secret() {
    let one = "busy.window = '1m'\nbusy.memory_used = '1GiB'\nlend.schedule = 'sa-su'\nlog.level = 'Warning'
        gpus.rules = [{model = 'H100', lend = {return_after = '60s', max_temperature = '70'}}]
        telemetry.plugins = [{name = 'p', command = ['p'], env.KEY = 'one'}]";
    let other = "mode = 'per-host'\nlog.level = 'warn'\n[lend]\nschedule = 'Sat,Sun'\n[busy]\nmemory_used = '1024MiB'
        [[gpus.rules]]\nmodel = 'h100'\n'lend.max_temperature' = 70\nlend.return_after = '1m'
        [[telemetry.plugins]]\nname = 'p'\ncommand = ['p']\nenv.KEY = 'other'";
    let variables = [("MERIS_BUSY__WINDOW", "60000ms"), ("MERIS_NAME", "node-2")];
    assert_eq!(config(one, &[]).hash(), config(other, &variables).hash());
}

#[test]
fn a_rule_takes_each_of_its_keys_as_the_host_does() {
    for key in Key::all().iter().filter(|key| key.declared.is_per_gpu) {
        let line = format!("{} = {}", key.path, another_value(key));
        let host = config(&line, &[]);
        let with_rule = config(format!("[[gpus.rules]]\nmodel = 'H100'\n{line}"), &[]);
        let gpu = with_rule.for_gpu("NVIDIA H100", |_| false);
        assert_eq!((&*gpu.busy, &*gpu.lend), (&host.busy, &host.lend), "{line}");
    }
}

#[test]
fn a_rule_that_is_unclear_is_refused_by_its_number_with_the_cause() {
    let cases = [
        ("lend.max_temperature = 70", "give it `match`, `model` or both"),
        ("match = []\nbusy.jobs = false", "give it `match`, `model` or both"),
        ("model = ' '", "`model` is empty"),
        ("match = '0000:01:00.0'", "`match` is not a list"),
        ("model = 3090", "put it in quotes"),
        ("match = ['0']", "index"),
        ("modle = 'H100'", "unknown key `modle`"),
        ("model = 'H100'\nschedule = 'Sat'", "the nearest is `lend.schedule`"),
        ("model = 'H100'\nlend.on_battery = true", "`lend.on_battery` holds for the whole host"),
        ("model = 'H100'\nlend.schedule = '7-9'", "`lend.schedule`: \"7-9\" could mean"),
        ("model = 'H100'\nbusy.window = '1h'", "`busy.window`: \"1h\" is out of range"),
        ("model = 'H100'\nbusy.util_percent = 0", "`busy.util_percent`: 0 is out of range"),
        ("model = 'H100'\nbusy.programs = ['/usr/bin/obs']", "is a path"),
        ("model = 'H100'\nbusy.jobs = true\n'busy.jobs' = false", "unknown key `busy`"),
    ];
    for (rule, cause) in cases {
        let refusal =
            refusal(&format!("[[gpus.rules]]\nmodel = 'A100'\nbusy.jobs = 'no'\n[[gpus.rules]]\n{rule}"), &[]);
        assert!(refusal.contains("rule 2 of `gpus.rules` from /") && refusal.contains(cause), "{refusal}");
    }
    assert!(refusal(&"[[gpus.rules]]\nmodel = 'a'\n".repeat(257), &[]).contains("over 256 items"));
}

#[test]
fn half_of_the_ports_tls_is_refused() {
    assert!(refusal("metrics.tls_cert = '/a'", &[]).contains("`metrics.tls_key`"));
    assert!(refusal("metrics.tls_key = '/a'", &[]).contains("`metrics.tls_cert`"));
}

/// The state folder and the address, as text. The default folder is `/default`.
fn located(file: &str, variables: &[(&str, &str)]) -> Result<String, ConfigError> {
    let folder = tempfile::tempdir().unwrap();
    let mut inputs = inputs(&folder, file, variables);
    inputs.variables.insert("STATE_DIRECTORY".into(), "/default".into());
    let Location { state_dir, listen, .. } = locate(&inputs)?;
    Ok(format!("{} {listen:?}", state_dir.display()))
}

#[test]
fn the_agent_is_found_though_its_file_is_broken() {
    let cases = [
        ("state_dir = '/a'\nbusy.windw = 1\nmetrics.listen = '[::1]:1'", "/a Some([::1]:1)"),
        ("mode = 'both'\nmetrics.listen = 'nowhere'", "/default None"),
        ("# state_dir = '/old'\nname = rig", "/default Some(127.0.0.1:9477)"),
        ("state_dir = '/a' # here\r\n[metrics\r\nlisten = '[::1]:1'", "/a None"),
    ];
    for (file, expected) in cases {
        assert_eq!(located(file, &[]).unwrap(), expected, "{file}");
    }
}

#[test]
fn a_state_folder_in_doubt_is_never_guessed() {
    let files = [
        "state_dir = /a",
        "state_dir = 7",
        "state_dir = '“/a”'",
        "state-dir = '/a'",
        "[log]\nstate_dir = '/a'",
        "state_dir = '/a'\nstate_dir = '/b'",
    ];
    for file in files {
        assert!(located(file, &[]).is_err(), "{file}");
        assert!(located(file, &[("MERIS_STATE_DIR", "/given")]).unwrap().starts_with("/given "), "{file}");
    }
}

#[test]
fn with_an_unreadable_file_the_default_folder_counts_if_an_agent_has_used_it() {
    let folder = tempfile::tempdir().unwrap();
    let mut inputs = inputs(&folder, "", &[("STATE_DIRECTORY", folder.path().to_str().unwrap())]);
    inputs.file = Some(folder.path().join("missing.toml"));
    assert!(locate(&inputs).is_err());
    std::fs::write(folder.path().join("run.lock"), "").unwrap();
    assert_eq!(locate(&inputs).unwrap(), Location { state_dir: folder.path().into(), listen: None, doubt: None });
}
