//! Why a GPU is busy, and how to say so.

use std::time::Duration;

use crate::processes::Process;

const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// The first that fits.
#[derive(Clone, Copy, Debug, PartialEq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    /// A process computes on it, and holds this many bytes.
    Job(Option<u64>),
    Game,
    /// One of `busy.programs` runs.
    Program,
    /// This many bytes are in use.
    Memory(u64),
    /// The mean load, in percent, is at the threshold or above.
    Load(f64),
    /// It was in use less than `busy.leave_after` ago, and will be free at this time.
    RecentUse {
        until: Duration,
    },
    /// We don't offer a GPU that we can't see.
    LoadUnknown,
}

impl Cause {
    pub fn name(self) -> &'static str {
        self.into()
    }

    /// For anyone, as it names no program or user.
    pub fn describe(self) -> String {
        match self {
            Self::Job(Some(bytes)) => format!("a job holds {}", size(bytes)),
            Self::Job(None) => "a job runs".into(),
            Self::Game => "a game runs".into(),
            Self::Program => "one of busy.programs runs".into(),
            Self::Memory(bytes) => format!("{} of memory in use", size(bytes)),
            Self::Load(percent) => format!("{percent:.0}% load"),
            Self::RecentUse { .. } => "it was in use less than busy.leave_after ago".into(),
            Self::LoadUnknown => "its load is unknown, and a GPU that can't be seen isn't offered".into(),
        }
    }

    /// For what stays on this machine: the log, the history and the local socket.
    pub fn describe_with(self, who: Option<&Process>) -> String {
        let Some(who) = who.map(Process::describe) else { return self.describe() };
        match self {
            Self::Job(Some(bytes)) => format!("{who} holds {}", size(bytes)),
            Self::Game => format!("the game {who} runs"),
            Self::Job(None) | Self::Program => format!("{who} runs"),
            Self::Memory(_) => format!("{}, most of it by {who}", self.describe()),
            Self::RecentUse { .. } => format!("{who} used it less than busy.leave_after ago"),
            Self::Load(_) | Self::LoadUnknown => self.describe(),
        }
    }
}

fn size(bytes: u64) -> String {
    if bytes < GIB { format!("{} MiB", bytes / MIB) } else { format!("{:.1} GiB", bytes as f64 / GIB as f64) }
}
