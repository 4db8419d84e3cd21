//! Asks about the host's processes once a second, and at once when a new one appears on a GPU.

use std::time::Duration;

use crate::agent::command::Command;
use crate::agent::outbox::{Outbox, Topic};
use crate::processes::{Found, Question};

/// For this long, a list of processes that fails to come changes nothing.
pub const LIST_LIFE: Duration = Duration::from_secs(30);

#[derive(Default)]
pub struct Lookups {
    /// The latest answer. Empty before the first, and once it is too old.
    pub found: Found,
    last_question: Question,
    /// Counted in whole seconds, as the agent wakes on those.
    last_asked_in: Option<u64>,
    unanswered_since: Option<Duration>,
}

impl Lookups {
    pub fn ask_if_due(&mut self, now: Duration, question: Question, out: &mut Outbox) {
        if question == Question::default() {
            *self = Self::default();
        } else if self.last_asked_in != Some(now.as_secs()) || !self.last_question.covers(&question) {
            self.last_asked_in = Some(now.as_secs());
            self.unanswered_since.get_or_insert(now);
            self.last_question = question.clone();
            out.push(Command::LookUpProcesses(question));
        }

        let is_stuck = self.unanswered_since.is_some_and(|since| now >= since + LIST_LIFE);
        if is_stuck {
            self.found = Found::default();
        }
        out.warn(Topic::Lookups, self.warning(is_stuck));
    }

    pub fn answered(&mut self, found: Found) {
        self.found = found;
        self.unanswered_since = None;
    }

    fn warning(&self, is_stuck: bool) -> Option<String> {
        if is_stuck {
            let warning = "no process could be looked up for 30 s, so games and named programs aren't seen; look for \
                           processes that are stuck in state D";
            return Some(warning.into());
        }
        let why = self.found.hidden.as_ref().filter(|_| !self.found.question.programs.is_empty())?;
        Some(format!("busy.programs can miss a program, as {why}"))
    }
}
