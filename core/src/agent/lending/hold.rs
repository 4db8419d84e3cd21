//! One reason that keeps one GPU from being lent, from its start to the end of `return_after`.

use std::time::Duration;

use jiff::Timestamp;

use super::rule::{Answer, Objection};
use crate::agent::event::Now;
use crate::status::Reason;

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub detail: String,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    /// Its owner wants the GPU.
    pub is_taken_back: bool,
    /// The program or user behind that.
    pub who: Option<String>,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Stage {
    AwaitingFirstAnswer,
    CausePresent,
    CauseGone { since: Duration },
}

impl Hold {
    /// What becomes of the hold, if there was one, on the rule's latest answer.
    pub fn next(old: Option<Self>, reason: Reason, answer: Answer, now: Now, return_after: Duration) -> Option<Self> {
        let since = old.as_ref().map_or(now.wall, |old| old.since);
        match answer {
            Answer::Off => None,
            Answer::Lend if reason.ends_at_once() => None,
            Answer::Lend => old?.wait_to_return(now, return_after),
            Answer::NotYetKnown(detail) => {
                let objection = Objection { detail: detail.into(), since: None, until: None };
                Some(Self { stage: Stage::AwaitingFirstAnswer, ..Self::of(objection, since) })
            }
            Answer::Withhold(objection) => Some(Self::of(objection, since)),
            Answer::TakenBack { objection, by } => {
                Some(Self { is_taken_back: true, who: by, ..Self::of(objection, since) })
            }
        }
    }

    fn of(objection: Objection, since: Timestamp) -> Self {
        Self {
            detail: objection.detail,
            since: objection.since.map_or(since, |start| start.min(since)),
            until: objection.until,
            is_taken_back: false,
            who: None,
            stage: Stage::CausePresent,
        }
    }

    /// With `who`, so only for the log and the history.
    pub fn describe(&self) -> String {
        match &self.who {
            Some(who) if !self.detail.contains(who) => format!("{who}: {}", self.detail),
            _ => self.detail.clone(),
        }
    }

    fn wait_to_return(mut self, now: Now, return_after: Duration) -> Option<Self> {
        let gone_since = match self.stage {
            Stage::AwaitingFirstAnswer => return None,
            Stage::CauseGone { since } => since,
            Stage::CausePresent => {
                self.detail = format!("over, and waiting for lend.return_after (was: {})", self.detail);
                now.uptime
            }
        };
        let end = gone_since + return_after;
        self.stage = Stage::CauseGone { since: gone_since };
        self.until = Some(now.wall_at(end));
        if now.uptime < end { Some(self) } else { None }
    }

    pub fn has_a_known_cause(&self) -> bool {
        self.stage != Stage::AwaitingFirstAnswer
    }
}
