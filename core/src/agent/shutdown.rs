//! When the agent stops, and what it waits for first.

use std::time::Duration;

use super::Agent;
use super::command::{Command, LogLine};
use super::event::Now;
use crate::config::{LogLevel, OnFatal};
use crate::protocol::close::Fatal;

const SHUTDOWN_DEADLINE: Duration = Duration::from_millis(1500);
/// While a token is at stake: the 20 s that a pairing reply may take, and time to save it.
const SHUTDOWN_DEADLINE_FOR_A_TOKEN: Duration = Duration::from_secs(25);
/// A sheet may hold a code for a removed device, so an exit waits for the sheets, though not on a dead mount for ever.
const SHEET_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy)]
pub(super) struct Shutdown {
    deadline: Duration,
    deadline_for_a_token: Duration,
    cause: Option<Fatal>,
}

impl Shutdown {
    pub(super) fn allow_time_to_save(&mut self, now: Now) {
        self.deadline = now.uptime + SHUTDOWN_DEADLINE;
    }
}

impl Agent {
    pub(super) fn begin_shutdown(&mut self, now: Now, cause: Option<Fatal>) {
        self.shutdown.get_or_insert(Shutdown {
            deadline: now.uptime + SHUTDOWN_DEADLINE,
            deadline_for_a_token: now.uptime + SHUTDOWN_DEADLINE_FOR_A_TOKEN,
            cause,
        });
        self.pairer.stop();
        self.recording.stop(now);
        // The state may have been deleted since the last look, and this is the last chance to put it back.
        self.storage.save_again();
    }

    pub(super) fn exit_deadline(&self, shutdown: Shutdown) -> Duration {
        let token_is_at_stake =
            self.pairer.awaits_the_servers_reply() || self.storage.unsaved_tokens().next().is_some();
        if token_is_at_stake { shutdown.deadline_for_a_token } else { shutdown.deadline }
    }

    pub(super) fn exit_if_finished(&mut self, now: Now) {
        let Some(shutdown) = self.shutdown else {
            if let Some(fatal) = self.reason_to_give_up(now) {
                self.begin_shutdown(now, Some(fatal));
                self.review(now);
            }
            return;
        };
        let has_work = !self.pairer.is_idle() || !self.requests.is_empty() || !self.storage.is_saved();
        let is_closing = self.sessions.has_connections() || self.recording.has_work_left();
        if (has_work || is_closing) && now.uptime < self.exit_deadline(shutdown) {
            return;
        }
        for name in self.storage.unsaved_tokens() {
            let message = format!(
                "the token of {name:?} could not be saved and is lost; remove that device in the dashboard, and pair again"
            );
            self.out.log(LogLine::new(LogLevel::Error, "token lost", message));
        }
        self.out.push(Command::Exit(shutdown.cause));
    }

    /// The server has stopped every session, and nothing at hand could start one again.
    fn reason_to_give_up(&mut self, now: Now) -> Option<Fatal> {
        let fatal = self.sessions.all_stopped()?;
        let awaits_sheets = !self.pairer.sheets_have_been_read() && now.uptime < SHEET_PATIENCE;
        if self.config.on_fatal == OnFatal::Hold || awaits_sheets || !self.requests.is_empty() {
            return None;
        }
        let (pairer, sessions, context) = self.pairer(now);
        let may_yet_pair = pairer.may_yet_pair(&context, |token| sessions.stop_of(token).is_some());
        if may_yet_pair { None } else { Some(fatal) }
    }
}
