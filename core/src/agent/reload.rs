//! Takes in the configuration as it has been read again, and says how the file differs from what is in force.

use serde_json::Value;

use super::command::{Command, LogLine};
use super::event::ConfigRead;
use super::outbox::{Outbox, Topic};
use crate::config::{Config, KeyChange, Kind, LogLevel};
use crate::status::{ConfigAction, PendingConfig, Tally};
use crate::text::printable;

const LENDING_TABLES: [&str; 3] = ["gpus.", "busy.", "lend."];

#[derive(Default)]
pub struct Reloads {
    pub results: Tally,
    pub last_was_refused: bool,
    /// `None` while the file is in force.
    pub pending: Option<PendingConfig>,
}

impl Reloads {
    /// The settings to run on from now, unless the new ones are refused.
    pub fn take(&mut self, old: &Config, read: ConfigRead, out: &mut Outbox) -> Option<Config> {
        let read = usable(old, read);
        self.last_was_refused = read.is_err();
        // Cleared first, so that the same mistake is logged at each try.
        out.warn(Topic::Reload, None);
        let read = match read {
            Ok(config) => config,
            Err(error) => {
                self.results.count("refused");
                self.pending = Some(PendingConfig { action: ConfigAction::Mend.into(), keys: Vec::new() });
                out.warn(Topic::PendingConfig, None);
                out.warn(Topic::Reload, Some(format!("the reload was refused, and the old settings stay: {error}")));
                return None;
            }
        };

        let new = old.reloaded(&read);
        self.results.count("applied");
        out.push(Command::SetLogLevel(new.log.level));
        out.log(LogLine::new(LogLevel::Info, "reload", "reloaded the configuration"));
        for change in old.changes_in(&new) {
            log_change(&change, out);
        }
        self.note_differences(&new, &read, out);
        Some(new)
    }

    /// The file has changed, and nobody has asked for a reload. With `reload_on_change` it is one all the same.
    pub fn file_changed(&mut self, old: &Config, read: ConfigRead, out: &mut Outbox) -> Option<Config> {
        if old.reload_on_change {
            return self.take(old, read, out);
        }
        match usable(old, read) {
            Ok(read) => self.note_differences(old, &read, out),
            Err(error) => {
                self.pending = Some(PendingConfig { action: ConfigAction::Mend.into(), keys: Vec::new() });
                // A refused reload has said so already.
                if !self.last_was_refused {
                    let warning = format!("the config file has changed, and a reload would be refused: {error}");
                    out.warn(Topic::PendingConfig, Some(warning));
                }
            }
        }
        None
    }

    fn note_differences(&mut self, in_force: &Config, read: &Config, out: &mut Outbox) {
        let changes = in_force.changes_in(read);
        let keys: Vec<String> = changes.iter().map(|change| change.key.path.clone()).collect();
        let listed = keys.join(", ");
        if changes.is_empty() {
            self.pending = None;
            out.warn(Topic::PendingConfig, None);
        } else if changes.iter().all(|change| change.key.declared.reloads) {
            self.pending = Some(PendingConfig { action: ConfigAction::Reload.into(), keys });
            let advice = "use `systemctl reload meris-agent`, or SIGHUP";
            out.warn(
                Topic::PendingConfig,
                Some(format!("a change to {listed} needs a reload to take effect; {advice}")),
            );
        } else {
            self.pending = Some(PendingConfig { action: ConfigAction::Restart.into(), keys });
            out.warn(Topic::PendingConfig, Some(format!("a change to {listed} needs a restart to take effect")));
        }
    }
}

/// An editor or a full disk can leave a file empty, and taking that would drop every rule.
fn usable(old: &Config, read: ConfigRead) -> Result<Config, String> {
    let new = *read?;
    match &old.file {
        Some(path) if new.file != old.file && !old.changes_in(&new).is_empty() => Err(format!(
            "{} is now empty, gone, or passed over for another file; put it back, or restart the agent if that is meant",
            path.display()
        )),
        _ => Ok(new),
    }
}

fn log_change(KeyChange { key, old, new }: &KeyChange, out: &mut Outbox) {
    if !LENDING_TABLES.iter().any(|table| key.path.starts_with(table)) {
        return;
    }
    let shown = |value: &Value| match (&key.declared.kind, value) {
        (_, Value::Null) => "(not set)".to_owned(),
        // An argument may be a secret, and logs travel.
        (Kind::Command, Value::Array(words)) if words.len() > 1 => printable(&format!("[{}, …]", words[0])),
        _ => printable(&value.to_string()),
    };
    let message = format!("{} changed from {} to {}", key.path, shown(old), shown(new));
    out.log(LogLine::new(LogLevel::Info, "setting_changed", &message));
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Mode;
    use crate::testing::test_config;

    struct Running {
        config: Config,
        reloads: Reloads,
        out: Outbox,
    }

    impl Running {
        /// With a limit of 93 °C from its file.
        fn start() -> Self {
            let mut config = test_config();
            config.file = Some("/etc/agent.toml".into());
            config.lend.max_temperature = Some(93.0);
            Self { config, reloads: Reloads::default(), out: Outbox::default() }
        }

        fn edited(&self, edit: impl FnOnce(&mut Config)) -> ConfigRead {
            let mut config = self.config.clone();
            edit(&mut config);
            Ok(Box::new(config))
        }

        fn reload(&mut self, read: ConfigRead) {
            self.config = self.reloads.take(&self.config, read, &mut self.out).unwrap_or(self.config.clone());
        }

        fn file_changed(&mut self, read: ConfigRead) {
            self.config = self.reloads.file_changed(&self.config, read, &mut self.out).unwrap_or(self.config.clone());
        }

        fn pending(&self) -> Option<(ConfigAction, String)> {
            self.reloads.pending.as_ref().map(|pending| (pending.action.known().unwrap(), pending.keys.join(" ")))
        }

        fn logged(&mut self) -> Vec<String> {
            let message = |command| if let Command::Log(line) = command { Some(line.message) } else { None };
            self.out.take_commands().into_iter().filter_map(message).collect()
        }
    }

    #[test]
    fn a_changed_file_is_pointed_out_until_it_is_in_force_or_changed_back() {
        let mut agent = Running::start();
        let cooler = agent.edited(|config| config.lend.max_temperature = Some(65.0));

        agent.file_changed(cooler.clone());
        assert_eq!(agent.pending(), Some((ConfigAction::Reload, "lend.max_temperature".into())));
        assert!(agent.out.warnings()[0].contains("needs a reload"));
        assert_eq!(agent.config.lend.max_temperature, Some(93.0));

        agent.file_changed(Err("a typo".into()));
        assert_eq!(agent.pending(), Some((ConfigAction::Mend, String::new())));
        assert!(agent.out.warnings()[0].ends_with("a typo") && !agent.reloads.last_was_refused);

        agent.file_changed(agent.edited(|_| {}));
        assert_eq!((agent.pending(), agent.out.warnings()), (None, vec![]));

        agent.file_changed(cooler.clone());
        agent.reload(cooler);
        assert_eq!((agent.pending(), agent.out.warnings()), (None, vec![]));
    }

    #[test]
    fn a_key_that_needs_a_restart_is_still_pointed_out_after_a_reload() {
        let mut agent = Running::start();
        let both = agent.edited(|config| {
            config.mode = Mode::PerCard;
            config.busy.jobs = false;
        });
        agent.file_changed(both.clone());
        assert_eq!(agent.pending(), Some((ConfigAction::Restart, "busy.jobs mode".into())));
        agent.reload(both);
        assert_eq!(agent.pending(), Some((ConfigAction::Restart, "mode".into())));
        assert_eq!(agent.out.warnings(), ["a change to mode needs a restart to take effect"]);
    }

    #[test]
    fn with_reload_on_change_a_change_is_a_reload() {
        let mut agent = Running::start();
        agent.config.reload_on_change = true;
        agent.file_changed(agent.edited(|config| config.lend.max_temperature = None));
        assert_eq!((agent.config.lend.max_temperature, agent.pending()), (None, None));
        agent.file_changed(Err("a typo".into()));
        assert!(agent.reloads.last_was_refused);
    }

    #[test]
    fn a_file_that_is_empty_gone_or_passed_over_drops_no_rule() {
        for file in [None, Some("/etc/other.toml".into())] {
            let mut agent = Running::start();
            agent.reload(Ok(Box::new(Config { file, ..test_config() })));
            assert_eq!(agent.config.lend.max_temperature, Some(93.0));
            assert!(agent.reloads.last_was_refused && agent.out.warnings()[0].contains("/etc/agent.toml is now empty"));
        }
    }

    #[test]
    fn a_file_that_appears_is_taken_and_guarded_from_then_on() {
        let mut agent = Running::start();
        let with_a_file = agent.edited(|_| {});
        agent.config = test_config();
        agent.reload(with_a_file);
        agent.reload(Ok(Box::new(test_config())));
        assert_eq!(agent.config.lend.max_temperature, Some(93.0));
    }

    #[test]
    fn each_change_of_a_lending_key_is_logged_and_no_secret_is() {
        let mut agent = Running::start();
        agent.reload(agent.edited(|config| {
            config.lend.max_temperature = Some(65.0);
            config.lend.check = vec!["curl".into(), "--user=a:secret".into()];
            config.pairing.codes = vec!["AAAA-BBBB".parse().unwrap()];
        }));
        let expected = [
            "reloaded the configuration",
            "lend.check changed from [] to [\"curl\", …]",
            "lend.max_temperature changed from 93.0 to 65.0",
        ];
        assert_eq!(agent.logged(), expected);
    }
}
