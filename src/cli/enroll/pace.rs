//! Decides when to send a code again, and when to give up. All the codes in flight share one `Pace`.

use std::time::Duration;

use meris_core::protocol::backoff::Backoff;

/// With the backoff between them, these take about 15 s.
const MAX_TRIES: u32 = 5;
const CODE_LIFETIME: Duration = Duration::from_secs(15 * 60);

#[derive(Default)]
pub struct Pace {
    /// The end of the last `Retry-After`. It holds back every code.
    pub not_before: Duration,
    /// How many codes the server has taken or refused.
    answers: u64,
}

/// One code's failures.
pub struct Tries {
    backoff: Backoff,
    /// Since the server last answered for any code.
    failures: u32,
    answers_at_last_failure: u64,
    answers_at_start: u64,
}

#[derive(Debug, PartialEq)]
pub enum Next {
    RetryAt(Duration),
    /// The server answers for other codes, so the trouble is with this one.
    GiveUpThisCode,
    GiveUpAll,
}

impl Pace {
    pub fn start(&self, seed: u64) -> Tries {
        let answers = self.answers;
        Tries { backoff: Backoff::new(seed), failures: 0, answers_at_last_failure: answers, answers_at_start: answers }
    }

    pub fn answered(&mut self) {
        self.answers += 1;
    }

    /// `now` counts from the start of the command.
    pub fn failed(&mut self, now: Duration, tries: &mut Tries, retry_after: Option<Duration>) -> Next {
        if let Some(wait) = retry_after.filter(|wait| !wait.is_zero()) {
            if now + wait > CODE_LIFETIME {
                return Next::GiveUpAll;
            }
            self.not_before = self.not_before.max(now + wait);
            return Next::RetryAt(self.not_before);
        }
        if tries.answers_at_last_failure != self.answers {
            tries.answers_at_last_failure = self.answers;
            tries.failures = 0;
            tries.backoff.reset();
        }
        tries.failures += 1;
        if tries.failures < MAX_TRIES {
            return Next::RetryAt(now + tries.backoff.next_delay());
        }
        if tries.answers_at_start == self.answers { Next::GiveUpAll } else { Next::GiveUpThisCode }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use meris_core::testing::at;

    /// Fails until the pace gives up, and says when and how.
    fn fail_to_the_end(pace: &mut Pace, tries: &mut Tries, retry_after: Option<Duration>) -> (Duration, Next) {
        let mut now = Duration::ZERO;
        loop {
            match pace.failed(now, tries, retry_after) {
                Next::RetryAt(time) => now = time,
                end => return (now, end),
            }
        }
    }

    #[test]
    fn a_server_that_answers_nothing_ends_the_run_in_about_15_seconds() {
        for retry_after in [None, Some(Duration::ZERO)] {
            let mut pace = Pace::default();
            let mut tries = pace.start(1);
            let (time, end) = fail_to_the_end(&mut pace, &mut tries, retry_after);
            assert_eq!(end, Next::GiveUpAll);
            assert!((at(12.0)..at(18.0)).contains(&time), "{time:?}");
        }
    }

    #[test]
    fn one_code_that_always_fails_stops_no_other() {
        let mut pace = Pace::default();
        let mut tries = pace.start(1);
        pace.answered();
        assert_eq!(fail_to_the_end(&mut pace, &mut tries, None).1, Next::GiveUpThisCode);
    }

    #[test]
    fn retry_after_is_obeyed_for_as_long_as_a_code_lives() {
        let mut pace = Pace::default();
        let mut tries = pace.start(1);
        assert_eq!(fail_to_the_end(&mut pace, &mut tries, Some(at(60.0))), (at(900.0), Next::GiveUpAll));
        assert_eq!(pace.not_before, at(900.0));
    }
}
