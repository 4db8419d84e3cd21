//! What `doctor` has found so far.

use std::collections::BTreeMap;
use std::fmt::Display;

use serde::Serialize;
use strum::IntoStaticStr;

use crate::cli::output;

/// A cause that many GPUs or sessions share names only this many of them.
const MAX_NAMED: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Finding {
    Ok,
    Failed,
    Warning,
    Skipped,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    outcome: Finding,
    detail: String,
}

#[derive(Default, Serialize)]
pub struct Checks(Vec<Check>);

/// GPUs or sessions, by what is wrong with them.
#[derive(Default)]
pub struct Causes(BTreeMap<(Finding, String), Vec<String>>);

impl Causes {
    pub fn add(&mut self, finding: Finding, cause: &str, subject: &str) {
        self.0.entry((finding, cause.to_owned())).or_default().push(subject.to_owned());
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Checks {
    /// The detail of a failure or a warning gives the cause and the remedy.
    pub fn add(&mut self, name: &'static str, outcome: Finding, detail: impl Display) {
        self.0.push(Check { name, outcome, detail: detail.to_string() });
    }

    /// One row for each cause.
    pub fn add_causes(&mut self, name: &'static str, causes: Causes) {
        for ((finding, cause), subjects) in causes.0 {
            let mut named = subjects[..subjects.len().min(MAX_NAMED)].join(", ");
            if subjects.len() > MAX_NAMED {
                named += &format!(" and {} more", subjects.len() - MAX_NAMED);
            }
            self.add(name, finding, format_args!("{named}: {cause}"));
        }
    }

    pub fn has_said(&self, cause: &str) -> bool {
        self.0.iter().any(|check| check.outcome != Finding::Ok && check.detail.contains(cause))
    }

    pub fn has_failed(&self, name: &str) -> bool {
        self.0.iter().any(|check| check.name == name && check.outcome == Finding::Failed)
    }

    pub fn has_made(&self, name: &str) -> bool {
        self.0.iter().any(|check| check.name == name)
    }

    pub fn none_failed(&self) -> bool {
        self.0.iter().all(|check| check.outcome != Finding::Failed)
    }

    pub fn table(&self) -> String {
        let row = |check: &Check| [check.name, check.outcome.into(), &check.detail].map(str::to_owned);
        output::table(["CHECK", "OUTCOME", "DETAIL"], self.0.iter().map(row))
    }
}
