//! Withholds the GPUs that a pause covers.

use std::collections::BTreeSet;

use super::rule::{Answer, Objection, Situation, Subject};
use crate::state::{Pause, Pauses};

const MAX_PAUSES_NAMED: usize = 3;

#[derive(Default)]
pub struct PauseRule {
    pub pauses: Pauses,
}

impl PauseRule {
    pub fn answer(&self, situation: &Situation, subject: Subject) -> Answer {
        if let Some(problem) = &self.pauses.unreadable {
            return Answer::withhold(problem);
        }
        let is_in_force = |pause: &&Pause| !pause.has_ended(situation.now.wall, situation.boot_id);
        let covering: Vec<_> = self
            .pauses
            .list
            .iter()
            .filter(is_in_force)
            .filter(|pause| pause.covers(subject.id, &subject.gpu.description))
            .collect();
        if covering.is_empty() {
            return Answer::Lend;
        }

        let mut details: Vec<_> =
            covering.iter().take(MAX_PAUSES_NAMED).map(|pause| pause.describe_without_names()).collect();
        if covering.len() > MAX_PAUSES_NAMED {
            details.push(format!("and {} more", covering.len() - MAX_PAUSES_NAMED));
        }
        let all_have_an_end = covering.iter().all(|pause| pause.until.is_some());
        let last_end = covering.iter().filter_map(|pause| pause.until).max();
        let objection = Objection {
            detail: details.join("; "),
            since: covering.iter().map(|pause| pause.since).min(),
            until: if all_have_an_end { last_end } else { None },
        };
        let makers: BTreeSet<String> = covering.iter().take(MAX_PAUSES_NAMED).filter_map(|it| it.who()).collect();
        let makers = Vec::from_iter(makers).join(", ");
        Answer::TakenBack { objection, by: if makers.is_empty() { None } else { Some(makers) } }
    }
}
