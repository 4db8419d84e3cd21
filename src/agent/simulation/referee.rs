//! The rules, checked only on what a server could see.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::protocol::Token;
use crate::state::Owner;
use crate::testing::at;

#[derive(Debug, PartialEq)]
pub enum Broken {
    HelloNotFirst,
    StatusBeforeWelcome,
    TokenInTwoConnections,
    BackoffOutOfBounds,
    FatalCloseRetried,
    NoRecovery,
}

pub type Verdict = Result<(), Broken>;

pub fn require(condition: bool, rule: Broken) -> Verdict {
    if condition { Ok(()) } else { Err(rule) }
}

#[derive(Default)]
pub struct Connection {
    pub token: Option<Token>,
    pub welcomed: bool,
    pub last_status: Option<Duration>,
}

#[derive(Default)]
pub struct Referee {
    pub connections: BTreeMap<Owner, Connection>,
    /// Tokens that were closed with 4001 to 4003.
    pub dead: BTreeSet<Token>,
    /// When each session's last try ended, while it has had the same token since.
    waiting_since: BTreeMap<Owner, Duration>,
    pub welcomes: usize,
    pub backoffs: usize,
}

impl Referee {
    pub fn dialled(&mut self, now: Duration, owner: &Owner) -> Verdict {
        let Some(since) = self.waiting_since.remove(owner) else { return Ok(()) };
        self.backoffs += 1;
        require((at(1.0)..=at(30.0)).contains(&(now - since)), Broken::BackoffOutOfBounds)
    }

    pub fn try_ended(&mut self, now: Duration, owner: &Owner) {
        self.waiting_since.insert(owner.clone(), now);
    }

    pub fn token_changed(&mut self, owner: &Owner) {
        self.waiting_since.remove(owner);
    }

    pub fn hello(&mut self, owner: &Owner, token: &Token) -> Verdict {
        require(!self.dead.contains(token), Broken::FatalCloseRetried)?;
        require(
            self.connections.values().all(|other| other.token.as_ref() != Some(token)),
            Broken::TokenInTwoConnections,
        )?;
        require(self.connection(owner).token.replace(token.clone()).is_none(), Broken::HelloNotFirst)
    }

    pub fn welcome(&mut self, owner: &Owner) {
        self.welcomes += usize::from(!std::mem::replace(&mut self.connection(owner).welcomed, true));
    }

    pub fn message(&mut self, owner: &Owner) -> Verdict {
        require(self.connection(owner).token.is_some(), Broken::HelloNotFirst)
    }

    pub fn status(&mut self, now: Duration, owner: &Owner) -> Verdict {
        self.message(owner)?;
        self.connection(owner).last_status = Some(now);
        require(self.connection(owner).welcomed, Broken::StatusBeforeWelcome)
    }

    pub fn condemn(&mut self, owner: &Owner) {
        let token = self.connection(owner).token.clone();
        self.dead.extend(token);
    }

    fn connection(&mut self, owner: &Owner) -> &mut Connection {
        self.connections.get_mut(owner).expect("nothing is sent without a connection")
    }
}
