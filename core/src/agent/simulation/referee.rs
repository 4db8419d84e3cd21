//! The rules, checked on what a server could see.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use crate::agent::command::SessionId;
use crate::testing::at;

pub const GPUS: u8 = 3;
const SMALLEST_GPU_MIB: u64 = 8 << 10;

/// Each GPU is twice as large as the one before, so a `hello`'s size tells which GPUs it names.
pub fn gpu_bytes(bus: u8) -> u64 {
    (SMALLEST_GPU_MIB << 20) << (bus - 1)
}

#[derive(Debug, PartialEq)]
pub enum Broken {
    HelloNotFirst,
    StatusBeforeWelcome,
    TokenInTwoConnections,
    BackoffOutOfBounds,
    FatalCloseRetried,
    HelloNamesWithheldGpu,
    WithheldGpuStaysOffered,
    GpuWithAJobStaysFree,
    CodeSentBeforeStored,
    TokenLost,
    ReplyBeforeEffect,
    NoRecovery,
}

pub type Ruling = Result<(), Broken>;

pub fn require(condition: bool, rule: Broken) -> Ruling {
    if condition { Ok(()) } else { Err(rule) }
}

#[derive(Default)]
pub struct Connection {
    token: Option<String>,
    pub gpus: Vec<u8>,
    welcomed: bool,
    pub last_status: Option<Duration>,
    pub was_reported_free: bool,
    /// When it was first seen to offer a GPU that is withheld.
    offending_since: Option<Duration>,
}

#[derive(Default)]
pub struct Referee {
    pub connections: BTreeMap<SessionId, Connection>,
    /// Tokens that were closed with 4001 to 4003.
    dead: BTreeSet<String>,
    last_dialled: BTreeMap<SessionId, Duration>,
    /// When each session's last try failed, while it has been backing off since.
    pub failed_at: BTreeMap<SessionId, Duration>,
    /// By GPU, when a reading first showed the agent the job that is on it.
    pub job_shown_at: BTreeMap<u8, Duration>,
    /// How often each kind of thing has happened.
    pub seen: BTreeMap<&'static str, usize>,
}

impl Referee {
    pub fn count(&mut self, what: &'static str) {
        *self.seen.entry(what).or_default() += 1;
    }

    /// A new run tries each stopped token once more.
    pub fn agent_restarted(&mut self) {
        *self = Self { seen: std::mem::take(&mut self.seen), ..Self::default() };
    }

    pub fn dialled(&mut self, now: Duration, id: SessionId) -> Ruling {
        let earlier = self.last_dialled.insert(id, now);
        require(earlier.is_none_or(|time| now >= time + at(1.0)), Broken::BackoffOutOfBounds)?;
        let Some(failed_at) = self.failed_at.remove(&id) else { return Ok(()) };
        self.count("backoff");
        require((at(1.0)..=at(30.0)).contains(&(now - failed_at)), Broken::BackoffOutOfBounds)
    }

    pub fn welcome(&mut self, id: SessionId) {
        if let Some(connection) = self.connections.get_mut(&id).filter(|connection| !connection.welcomed) {
            connection.welcomed = true;
            self.count("welcome");
        }
    }

    pub fn stop_token_of(&mut self, id: SessionId) {
        if let Some(token) = self.connections.get(&id).and_then(|connection| connection.token.clone()) {
            self.dead.insert(token);
            self.count("fatal close");
        }
    }

    pub fn received(&mut self, now: Duration, id: SessionId, text: &str, withheld: &BTreeMap<u8, &str>) -> Ruling {
        let message: Value = serde_json::from_str(text).unwrap();
        if message["type"] == "hello" {
            return self.hello(id, &message, withheld);
        }
        let connection = self.connections.get_mut(&id).unwrap();
        require(connection.token.is_some(), Broken::HelloNotFirst)?;
        if message["type"] == "status" {
            require(connection.welcomed, Broken::StatusBeforeWelcome)?;
            connection.last_status = Some(now);
            connection.was_reported_free = message["busy"] == false;
            if connection.gpus.iter().any(|bus| self.job_shown_at.contains_key(bus)) {
                self.count("status with a job");
            }
        }
        Ok(())
    }

    fn hello(&mut self, id: SessionId, hello: &Value, withheld: &BTreeMap<u8, &str>) -> Ruling {
        let token = hello["token"].as_str().unwrap().to_owned();
        let size = hello["gpu"]["vramMb"].as_u64().unwrap() << 20;
        let gpus: Vec<_> = (1..=GPUS).filter(|bus| size & gpu_bytes(*bus) != 0).collect();
        let is_in_use = self.connections.values().any(|other| other.token.as_ref() == Some(&token));
        require(!self.dead.contains(&token), Broken::FatalCloseRetried)?;
        require(!is_in_use, Broken::TokenInTwoConnections)?;
        if let Some(why) = gpus.iter().find_map(|bus| withheld.get(bus)) {
            println!("the hello names a GPU that is withheld for: {why}");
            return Err(Broken::HelloNamesWithheldGpu);
        }

        let connection = self.connections.get_mut(&id).unwrap();
        require(connection.token.is_none(), Broken::HelloNotFirst)?;
        connection.token = Some(token);
        connection.gpus = gpus;
        Ok(())
    }

    /// `withheld` gives each GPU that must not be offered, and why.
    pub fn check_offers(&mut self, now: Duration, withheld: &BTreeMap<u8, &'static str>) -> Ruling {
        for connection in self.connections.values_mut() {
            let Some(why) = connection.gpus.iter().find_map(|bus| withheld.get(bus)) else {
                connection.offending_since = None;
                continue;
            };
            match connection.offending_since {
                Some(since) => require(now <= since + at(2.0), Broken::WithheldGpuStaysOffered)?,
                None => {
                    connection.offending_since = Some(now);
                    *self.seen.entry(why).or_default() += 1;
                }
            }
        }
        Ok(())
    }
}
