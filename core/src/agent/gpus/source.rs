//! What one backend has said so far.

use std::collections::BTreeMap;
use std::time::Duration;

use telemetry_types::lines::Op;
use telemetry_types::{Backend, Description, ProbeError};

use crate::text::quoted;

/// How many GPUs' errors one message quotes.
const MAX_QUOTED_ERRORS: usize = 4;

/// Names one child process of a backend. No name is used twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ChildId {
    /// Its backend's place in `telemetry.backends`.
    pub backend: usize,
    pub number: u64,
}

#[derive(Default)]
pub struct Source {
    pub name: String,
    /// Why it isn't being run.
    pub dormant: Option<&'static str>,
    /// Its GPUs rest, so it has no child for now. What it has said of them still holds.
    pub resting: bool,
    /// How its latest `list` went, once there has been one.
    pub listed: Option<Result<(), ProbeError>>,
    /// By the backend's own key for each GPU.
    pub listings: BTreeMap<String, Listing>,
    pub errors: u64,
    pub restarts: u64,
    /// How long its latest request for readings took.
    pub read_time: Option<Duration>,
    /// The UUIDs that it had described when it was stopped. They hold until it has listed again.
    pub(super) uuids_when_stopped: Vec<String>,
}

impl Source {
    pub fn vendor(&self) -> Option<&'static str> {
        Backend::named(&self.name)?.vendor()
    }

    /// Text that it has written, for a message. A plugin's is quoted, as it may name anybody and anything.
    pub fn words(&self, text: &str) -> String {
        if Backend::named(&self.name).is_some() { text.to_owned() } else { quoted(text) }
    }

    pub(super) fn is_loading(&self) -> bool {
        self.dormant.is_none() && !self.resting && self.listed.is_none()
    }

    pub fn summary(&self) -> String {
        if let Some(reason) = self.dormant {
            return format!("not started: {reason}");
        }
        match &self.listed {
            None => "still loading".into(),
            Some(Err(error)) => error.message.clone(),
            Some(Ok(())) => self.list_summary(),
        }
    }

    fn list_summary(&self) -> String {
        let count = match self.listings.len() {
            0 => "it lists no GPU".into(),
            1 => "it lists 1 GPU".into(),
            gpus => format!("it lists {gpus} GPUs"),
        };
        match self.why_unidentified() {
            Some(reasons) => format!("{count}, and can't identify {}: {reasons}", self.unidentified().count()),
            None => count,
        }
    }

    /// Those of the GPUs that fail to be described, hang, or haven't had their turn.
    pub(super) fn undescribed_keys(&self) -> impl Iterator<Item = &str> {
        self.listings.iter().filter(|(_, listing)| listing.description.is_none()).map(|(key, _)| key.as_str())
    }

    /// The key and the error of each GPU that it lists and can't describe. Such a GPU has no id.
    pub fn unidentified(&self) -> impl Iterator<Item = (&str, &str)> {
        let undescribed = self.listings.iter().filter(|(_, listing)| listing.description.is_none());
        undescribed.filter_map(|(key, listing)| Some((key.as_str(), listing.problem()?)))
    }

    /// The first few of those errors, if there are any.
    pub(super) fn why_unidentified(&self) -> Option<String> {
        let mut reasons: Vec<_> = self.unidentified().map(|(_, reason)| reason).take(MAX_QUOTED_ERRORS).collect();
        reasons.dedup();
        if reasons.is_empty() { None } else { Some(reasons.join(" | ")) }
    }

    pub(super) fn uuids(&self) -> impl Iterator<Item = &String> {
        let described = self.listings.values().filter_map(|listing| listing.uuid.as_ref());
        described.chain(&self.uuids_when_stopped)
    }

    pub(super) fn stop(&mut self) {
        self.uuids_when_stopped = self.uuids().cloned().collect();
        self.listings.clear();
        self.listed = None;
        self.read_time = None;
    }
}

/// One GPU, as one backend sees it.
#[derive(Default)]
pub struct Listing {
    /// `None` until the backend has described it.
    pub description: Option<Description>,
    pub id: Option<String>,
    /// The description's, unless that is a placeholder or another GPU has it too.
    pub(super) uuid: Option<String>,
    /// The request that fails, and its latest error.
    pub(super) failure: Option<(Op, String)>,
}

impl Listing {
    pub fn is_readable(&self) -> bool {
        self.description.as_ref().is_some_and(|gpu| gpu.unreadable.is_none())
    }

    /// Why this backend gives no readings for the GPU.
    pub fn problem(&self) -> Option<&str> {
        if let Some((_, message)) = &self.failure {
            return Some(message);
        }
        self.description.as_ref()?.unreadable.as_deref()
    }

    pub(super) fn fails_to_read(&self) -> bool {
        matches!(self.failure, Some((Op::Read, _)))
    }
}
