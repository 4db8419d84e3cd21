//! What the parts of the agent have to say: commands to carry out, and warnings that stand until they are cleared.

use std::collections::BTreeMap;

use super::command::{Command, LogLine};
use crate::config::LogLevel;

/// What a warning is about. Each topic has one warning at most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Topic {
    State,
    Folder,
    History,
    Codes,
    Tokens,
    TokenForName,
    TokenPool,
    Pairing,
    Orphan,
    UnlikeGpus,
    Selectors,
    NoSensor,
    Check,
    Jobs,
    Lookups,
    Pauses,
    Trust,
    Port,
    Reload,
    PendingConfig,
}

#[derive(Default)]
pub struct Outbox {
    commands: Vec<Command>,
    warnings: BTreeMap<Topic, String>,
}

impl Outbox {
    pub fn push(&mut self, command: Command) {
        self.commands.push(command);
    }

    pub fn log(&mut self, line: LogLine) {
        self.push(Command::Log(line));
    }

    /// Sets or clears the warning that `status` shows on this topic. A new one is logged.
    pub fn warn(&mut self, topic: Topic, warning: Option<String>) {
        let Some(warning) = warning else {
            self.warnings.remove(&topic);
            return;
        };
        if self.warnings.get(&topic) != Some(&warning) {
            self.log(LogLine::new(LogLevel::Warn, "warning", &warning));
            self.warnings.insert(topic, warning);
        }
    }

    pub fn warns_of_a_sheet(&self) -> bool {
        [Topic::Codes, Topic::Tokens, Topic::TokenForName].iter().any(|topic| self.warnings.contains_key(topic))
    }

    pub fn warnings(&self) -> Vec<String> {
        self.warnings.values().cloned().collect()
    }

    pub fn take_commands(&mut self) -> Vec<Command> {
        std::mem::take(&mut self.commands)
    }
}
