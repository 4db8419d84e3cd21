//! Which code `run` sends next, and when.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crate::protocol::backoff::Backoff;
use crate::protocol::pairing_reply::Outcome;
use crate::protocol::{Code, CodeHash};
use crate::state::{Owner, Pairing, State};

const CODE_LIFE: Duration = Duration::from_secs(15 * 60);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(1);

/// A session that wants a token.
#[derive(Clone, Debug, PartialEq)]
pub struct Need {
    pub owner: Owner,
    pub name: String,
    pub accepts: Accepts,
}

/// From the least demanding to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Accepts {
    AnyCode,
    /// Only one meant for this host, and not among this many of `State::spare_codes`.
    OwnCodeAfter(usize),
}

struct Candidate {
    code: Code,
    own: bool,
    expires: Duration,
}

pub struct Pool {
    /// This host's own in their order, then the unnamed ones shuffled, so that hosts seldom race for one.
    candidates: Vec<Candidate>,
    refused: HashSet<Code>,
    not_before: Duration,
    backoff: Backoff,
    random: fastrand::Rng,
}

impl Pool {
    pub fn new(seed: u64) -> Self {
        Self {
            candidates: Vec::new(),
            refused: HashSet::new(),
            not_before: Duration::ZERO,
            backoff: Backoff::new(seed),
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Replaces the codes at hand. One that was there before keeps its age.
    pub fn stock(&mut self, now: Duration, own: Vec<Code>, mut unnamed: Vec<Code>) {
        let earlier: HashMap<_, _> = self.candidates.drain(..).map(|old| (old.code, old.expires)).collect();
        self.random.shuffle(&mut unnamed);
        for (codes, own) in [(own, true), (unnamed, false)] {
            for code in codes {
                let expires = earlier.get(&code).copied().unwrap_or(now + CODE_LIFE);
                self.candidates.push(Candidate { code, own, expires });
            }
        }
    }

    pub fn own_hashes(&self) -> Vec<CodeHash> {
        self.candidates.iter().take_while(|candidate| candidate.own).map(|candidate| candidate.code.hash()).collect()
    }

    /// No code goes before this.
    pub fn not_before(&self) -> Duration {
        self.not_before
    }

    /// A code whose answer was lost comes first: it may have been spent, and trying it again is how we find out.
    pub fn next(&self, now: Duration, server: &str, needs: &[Need], state: &State) -> Option<Pairing> {
        if let Some(pending) = state.pending.iter().find(|pending| pending.server == server) {
            return Some(pending.clone());
        }
        let need = needs.iter().min_by_key(|need| need.accepts)?;
        let ruled_out: HashSet<_> = match need.accepts {
            Accepts::AnyCode => HashSet::new(),
            Accepts::OwnCodeAfter(spares) => state.spare_codes.iter().take(spares).collect(),
        };
        for candidate in &self.candidates {
            if !candidate.own && need.accepts != Accepts::AnyCode {
                break;
            }
            if now > candidate.expires || self.refused.contains(&candidate.code) {
                continue;
            }
            let hash = candidate.code.hash();
            if !state.spent_codes.contains(&hash) && !ruled_out.contains(&hash) {
                let Need { owner, name, .. } = need.clone();
                return Some(Pairing { server: server.to_owned(), owner, name, code: candidate.code.clone() });
            }
        }
        None
    }

    pub fn has_expired(&self, now: Duration, code: &Code) -> bool {
        self.candidates.iter().any(|candidate| candidate.code == *code && now > candidate.expires)
    }

    pub fn learn(&mut self, now: Duration, code: &Code, outcome: &Outcome) {
        match outcome {
            Outcome::Paired { .. } => self.backoff.reset(),
            Outcome::Refused(_) => {
                self.backoff.reset();
                self.refused.insert(code.clone());
                self.not_before = now + PAUSE_AFTER_REFUSAL;
            }
            Outcome::Failed { retry_after, .. } => {
                self.not_before = now + self.backoff.next_delay().max(retry_after.unwrap_or_default());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::protocol::Token;
    use crate::state::Change;
    use crate::testing::{SERVER, at, device};

    fn code(number: u32) -> Code {
        format!("CODE-{number:04}").parse().unwrap()
    }

    fn pool(seed: u64, own: &[u32], unnamed: &[u32]) -> Pool {
        let mut pool = Pool::new(seed);
        pool.stock(at(0.0), own.iter().copied().map(code).collect(), unnamed.iter().copied().map(code).collect());
        pool
    }

    fn next(pool: &Pool, seconds: f64, accepts: Accepts, state: &State) -> Option<Code> {
        let needs = [Need { owner: Owner::Host, name: "rig".into(), accepts }];
        pool.next(at(seconds), SERVER, &needs, state).map(|pairing| pairing.code)
    }

    #[test]
    fn own_codes_go_first_and_neither_a_refused_nor_a_spent_one_goes_twice() {
        let (mut pool, mut state) = (pool(1, &[1, 2], &[3]), State::default());
        assert_eq!(next(&pool, 0.0, Accepts::AnyCode, &state), Some(code(1)));

        pool.learn(at(0.0), &code(1), &Outcome::Refused(String::new()));
        assert_eq!(pool.not_before(), at(1.0));
        assert_eq!(next(&pool, 1.0, Accepts::AnyCode, &state), Some(code(2)));

        state.spent_codes.insert(code(2).hash());
        assert_eq!(next(&pool, 1.0, Accepts::AnyCode, &state), Some(code(3)));
    }

    #[test]
    fn hosts_try_unnamed_codes_in_different_orders() {
        let first = |seed| next(&pool(seed, &[], &Vec::from_iter(0..100)), 0.0, Accepts::AnyCode, &State::default());
        assert!((0..20).map(first).collect::<HashSet<_>>().len() > 10);
    }

    #[test]
    fn a_code_is_given_up_15_minutes_after_it_was_first_seen_even_if_the_file_is_saved_again() {
        let (mut pool, state) = (pool(1, &[1], &[]), State::default());
        pool.stock(at(800.0), vec![code(1), code(2)], Vec::new());
        assert_eq!(next(&pool, 900.0, Accepts::AnyCode, &state), Some(code(1)));
        assert_eq!(next(&pool, 901.0, Accepts::AnyCode, &state), Some(code(2)));
    }

    #[test]
    fn only_a_new_code_meant_for_this_host_undoes_a_removal_also_after_a_restart() {
        let mut state = State::default();
        let reject =
            |pool: &Pool| Change::Rejected { token: Token::parse("a").unwrap(), codes_at_hand: pool.own_hashes() };
        state.apply(&Change::Paired(device(Owner::Host, "a"), None));
        state.apply(&reject(&pool(1, &[1], &[2])));
        let accepts = |state: &State| Accepts::OwnCodeAfter(state.devices[0].rejected.unwrap());
        assert_eq!(next(&pool(1, &[1], &[2, 3]), 0.0, accepts(&state), &state), None);

        let restarted = pool(1, &[1, 4], &[]);
        state.apply(&reject(&restarted));
        assert_eq!(next(&restarted, 0.0, accepts(&state), &state), Some(code(4)));
    }

    #[test]
    fn a_code_whose_answer_was_lost_is_tried_again_first() {
        let mut state = State::default();
        state.apply(&Change::Sending(Pairing {
            server: SERVER.into(),
            owner: Owner::Host,
            name: "rig".into(),
            code: code(9),
        }));
        assert_eq!(next(&pool(1, &[1], &[]), 0.0, Accepts::AnyCode, &state), Some(code(9)));
    }

    #[test]
    fn retry_after_outranks_a_shorter_backoff() {
        let mut pool = pool(1, &[1], &[]);
        pool.learn(
            at(0.0),
            &code(1),
            &Outcome::Failed { cause: String::new(), retry_after: Some(at(6.0)), may_be_spent: false },
        );
        assert_eq!(pool.not_before(), at(6.0));
    }
}
