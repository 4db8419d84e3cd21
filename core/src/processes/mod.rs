//! The host's processes as plain data: what the agent asks about them, and what it is told.
//!
//! A command line may hold a secret, so none gets further than [`Program::of`].

mod files;
mod launchers;
mod program;

use std::collections::{BTreeMap, BTreeSet};

pub use self::files::{Stat, newest_pid, place_in_cgroup, uid_in_status};
pub use self::program::Program;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Question {
    /// Whether to search for the wrappers that run games.
    pub games: bool,
    /// The names to search for, in lower case.
    pub programs: BTreeSet<String>,
    /// The pids that have a context on a GPU.
    pub holders: BTreeSet<u32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Found {
    pub question: Question,
    /// By pid, the holders that can be seen, and what the search found.
    pub processes: BTreeMap<u32, Process>,
    /// Why some of the host's processes can't be seen.
    pub hidden: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Process {
    pub program: Program,
    pub user: Option<String>,
    /// Its container or Slurm job.
    pub place: Option<String>,
    /// Its parent, that one's parent, and so on. Left empty while the search finds nothing.
    pub ancestors: Vec<u32>,
}

impl Question {
    pub fn searches(&self) -> bool {
        self.games || !self.programs.is_empty()
    }

    pub fn searches_for(&self, program: &Program) -> bool {
        (self.games && program.runs_a_game) || program.is_among(&self.programs)
    }

    /// Whether an answer to this is one to `other` too.
    pub fn covers(&self, other: &Self) -> bool {
        (self.games || !other.games)
            && other.programs.is_subset(&self.programs)
            && other.holders.is_subset(&self.holders)
    }

    pub fn add(&mut self, other: Self) {
        self.games |= other.games;
        self.programs.extend(other.programs);
        self.holders.extend(other.holders);
    }
}

impl Process {
    /// `python3 (alice)`
    pub fn name_and_user(&self) -> String {
        self.name_with([&self.user])
    }

    /// `python3 (alice, Slurm job 4711)`
    pub fn describe(&self) -> String {
        self.name_with([&self.user, &self.place])
    }

    fn name_with<const N: usize>(&self, notes: [&Option<String>; N]) -> String {
        let notes: Vec<&str> = notes.into_iter().filter_map(Option::as_deref).collect();
        let name = &self.program.name;
        if notes.is_empty() { name.clone() } else { format!("{name} ({})", notes.join(", ")) }
    }
}
