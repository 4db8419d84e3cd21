//! Takes in the configuration as it has been read again.

use super::command::{Command, LogLine};
use super::outbox::{Outbox, Topic};
use crate::config::{Config, LogLevel};
use crate::status::Tally;

#[derive(Default)]
pub struct Reloads {
    pub results: Tally,
    pub last_was_refused: bool,
}

impl Reloads {
    /// The settings to run on from now, unless the new ones are refused.
    pub fn take(&mut self, old: &Config, read: Result<Box<Config>, String>, out: &mut Outbox) -> Option<Config> {
        self.last_was_refused = read.is_err();
        let read = match read {
            Ok(config) => *config,
            Err(error) => {
                self.results.count("refused");
                // Cleared first, so that the same mistake is logged at each try.
                out.warn(Topic::Reload, None);
                out.warn(Topic::Reload, Some(format!("the reload was refused, and the old settings stay: {error}")));
                return None;
            }
        };

        let (new, ignored_keys) = old.reloaded(read);
        self.results.count("applied");
        out.push(Command::SetLogLevel(new.log.level));
        out.log(LogLine::new(LogLevel::Info, "reload", "reloaded the configuration"));
        out.warn(Topic::Reload, None);
        out.warn(Topic::NeedsRestart, needs_restart(&ignored_keys));
        Some(new)
    }
}

fn needs_restart(keys: &[&str]) -> Option<String> {
    if keys.is_empty() {
        return None;
    }
    Some(format!("a change to {} needs a restart to take effect", keys.join(", ")))
}
