//! Withholds every GPU outside `lend.schedule`.

use super::rule::{Answer, Objection, Situation};

#[derive(Default)]
pub struct ScheduleRule {
    /// The answer is the same for every GPU, so it is kept for the second in which it was worked out.
    latest: Option<(i64, Answer)>,
}

impl ScheduleRule {
    pub fn answer(&mut self, situation: &Situation) -> Answer {
        let second = situation.now.wall.as_second();
        match &self.latest {
            Some((worked_out_in, answer)) if *worked_out_in == second => answer.clone(),
            _ => {
                let answer = work_out(situation);
                self.latest = Some((second, answer.clone()));
                answer
            }
        }
    }

    pub fn settings_changed(&mut self) {
        self.latest = None;
    }
}

fn work_out(situation: &Situation) -> Answer {
    let lend = &situation.config.lend;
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
