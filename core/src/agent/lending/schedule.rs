//! Withholds a GPU outside `lend.schedule`.

use super::rule::{Answer, Objection, Situation, Subject};

pub fn answer(situation: &Situation, subject: Subject) -> Answer {
    let lend = &subject.settings.lend;
    let Some(schedule) = &lend.schedule else { return Answer::Off };
    if schedule.is_open(situation.now.wall, lend.zone()) {
        return Answer::Lend;
    }
    Answer::Withhold(Objection {
        detail: format!("outside {schedule}"),
        since: None,
        until: schedule.next_change(situation.now.wall, lend.zone()),
    })
}
