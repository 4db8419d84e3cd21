//! Decides which Events the agent's troubles call for.

use std::collections::BTreeMap;
use std::time::Duration;

/// The API server forgets an Event after an hour, so a trouble that lasts is recorded again.
const REPEAT_AFTER: Duration = Duration::from_secs(45 * 60);

#[derive(Debug, PartialEq)]
pub struct News {
    pub reason: String,
    pub message: String,
    pub has_ended: bool,
}

/// The troubles whose start has an Event, and whose end has none yet, by reason.
#[derive(Default)]
pub struct Recorded(BTreeMap<String, Start>);

struct Start {
    message: String,
    recorded_at: Duration,
}

impl Recorded {
    /// `troubles` are those that the agent has now: a message for each reason.
    pub fn due(&self, now: Duration, troubles: &BTreeMap<String, String>) -> Vec<News> {
        let mut due = Vec::new();
        for (reason, start) in &self.0 {
            if !troubles.contains_key(reason) {
                due.push(News { reason: reason.clone(), message: start.message.clone(), has_ended: true });
            }
        }
        for (reason, message) in troubles {
            if self.0.get(reason).is_none_or(|start| now >= start.recorded_at + REPEAT_AFTER) {
                due.push(News { reason: reason.clone(), message: message.clone(), has_ended: false });
            }
        }
        due
    }

    pub fn add(&mut self, now: Duration, news: News) {
        if news.has_ended {
            self.0.remove(&news.reason);
        } else {
            self.0.insert(news.reason, Start { message: news.message, recorded_at: now });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Records what is due, and gives each reason with whether it has ended.
    fn record(recorded: &mut Recorded, minute: u64, reasons: &[&str]) -> Vec<(String, bool)> {
        let now = Duration::from_secs(minute * 60);
        let troubles = reasons.iter().map(|reason| (reason.to_string(), format!("at minute {minute}"))).collect();
        let mut events = Vec::new();
        for news in recorded.due(now, &troubles) {
            events.push((news.reason.clone(), news.has_ended));
            recorded.add(now, news);
        }
        events
    }

    #[test]
    fn a_trouble_is_recorded_when_it_starts_and_when_it_ends() {
        let mut recorded = Recorded::default();

        assert_eq!(record(&mut recorded, 0, &[]), []);
        assert_eq!(record(&mut recorded, 1, &["Unpaired"]), [("Unpaired".to_owned(), false)]);
        assert_eq!(record(&mut recorded, 2, &["Unpaired"]), []);
        assert_eq!(record(&mut recorded, 3, &[]), [("Unpaired".to_owned(), true)]);
        assert_eq!(record(&mut recorded, 4, &[]), []);
    }

    #[test]
    fn a_trouble_that_lasts_is_recorded_again_before_its_event_expires() {
        let mut recorded = Recorded::default();
        record(&mut recorded, 0, &["GpuFault"]);

        assert_eq!(record(&mut recorded, 50, &["GpuFault"]), [("GpuFault".to_owned(), false)]);
        assert_eq!(record(&mut recorded, 51, &["GpuFault"]), []);
    }
}
