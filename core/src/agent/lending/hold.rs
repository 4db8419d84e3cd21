//! One reason that keeps one GPU from being lent, from its start to the end of `return_after`.

use std::time::Duration;

use jiff::Timestamp;

use super::rule::{Answer, Reason};
use crate::agent::event::Now;

#[derive(Clone, Debug, PartialEq)]
pub struct Hold {
    pub detail: String,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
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
                Some(Self { detail: detail.into(), since, until: None, stage: Stage::AwaitingFirstAnswer })
            }
            Answer::Withhold(objection) => Some(Self {
                detail: objection.detail,
                since: objection.since.map_or(since, |start| start.min(since)),
                until: objection.until,
                stage: Stage::CausePresent,
            }),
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
