//! Withholds the GPUs that the kubelet has given to pods, by the lines of the watcher, the chart's second container.

mod device;
mod resource;

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Deserialize;

use self::device::{Device, Match};
use super::rule::{Answer, Objection, Situation, Subject};
use crate::agent::gpus::Gpu;
use crate::status::Pod;
use crate::text::printable;

const VERSION: u32 = 1;
/// A kubelet that is away gives no GPU to anyone, so its last list is trusted for this long.
const ANSWER_LIFE: Duration = Duration::from_secs(60);
/// A kubelet that nobody watches does give GPUs away. The watcher writes more than once a second.
const MAX_SILENCE: Duration = Duration::from_secs(3);
const SILENT: &str = "the watcher is silent, so the pods' GPUs are unknown; see the log of the pod's second container";

/// It has one of `devices`, `error` and `unreadable`.
#[derive(Default, Deserialize)]
struct Line {
    v: u32,
    devices: Option<Vec<Device>>,
    /// Why the kubelet is taken to be away.
    error: Option<String>,
    /// Why an answer that came can't be used.
    unreadable: Option<String>,
    /// Why the node as a whole lends nothing.
    node: Option<String>,
    claim: Option<Claim>,
}

/// How the watcher's last try to take a name from the pool ended.
#[derive(Clone, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Claim {
    Held(String),
    Exhausted,
    /// Holds the error.
    Failed(String),
}

impl Line {
    fn parse(bytes: &[u8]) -> Self {
        let line = serde_json::from_slice::<Self>(bytes).ok().filter(|line| line.v == VERSION);
        line.unwrap_or_else(|| Self {
            unreadable: Some("the watcher sent a line that this version can't read".into()),
            ..Self::default()
        })
    }
}

#[derive(Default)]
pub struct KubernetesRule {
    /// The devices that pods have, of any kind, by the last answer.
    allocated: Vec<Device>,
    /// `None` if there has been no answer, or if devices may have been given out unseen since.
    answered_at: Option<Duration>,
    has_ever_answered: bool,
    /// Why there has been no answer since.
    error: Option<String>,
    node: Option<String>,
    heard_at: Option<Duration>,
    pub claim: Option<Claim>,
    /// The node goes by a name from the pool and holds none now, so another node may be using its tokens.
    pub awaits_name: bool,
}

impl KubernetesRule {
    pub fn take_line(&mut self, now: Duration, bytes: &[u8]) {
        let line = Line::parse(bytes);
        if self.watcher_is_silent(now) || line.unreadable.is_some() {
            self.answered_at = None;
        }
        self.heard_at = Some(now);
        self.has_ever_answered |= line.error.is_none();
        self.claim = line.claim;
        self.node = line.node.as_deref().map(printable);
        self.error = line.error.or(line.unreadable).as_deref().map(printable);
        if let Some(devices) = line.devices {
            self.allocated = devices;
            self.answered_at = Some(now);
        }
    }

    fn watcher_is_silent(&self, now: Duration) -> bool {
        self.heard_at.is_none_or(|time| now > time + MAX_SILENCE)
    }

    /// Whether it is known which devices the pods have.
    pub fn kubelet_is_up(&self, now: Duration) -> bool {
        !self.watcher_is_silent(now) && self.answered_at.is_some_and(|time| now <= time + ANSWER_LIFE)
    }

    /// A pod whose id doesn't say which GPU it has is on none.
    pub fn pods_on(&self, id: &str, gpu: &Gpu) -> Vec<Pod> {
        let mut pods = BTreeSet::new();
        for device in self.allocated.iter().filter(|device| device.names(id, gpu)) {
            let (namespace, name) = device.pod.split_once('/').unwrap_or_default();
            pods.insert(Pod { namespace: printable(namespace), name: printable(name) });
        }
        pods.into_iter().collect()
    }

    pub fn answer(&self, situation: &Situation, subject: Subject) -> Answer {
        let now = situation.now.uptime;
        if situation.config.kubernetes.socket.is_none() {
            return Answer::Off;
        }
        if !self.has_ever_answered && now <= ANSWER_LIFE {
            return Answer::NotYetKnown("waiting for the kubelet's first answer");
        }
        if self.watcher_is_silent(now) {
            return Answer::withhold(SILENT);
        }
        if !self.kubelet_is_up(now) {
            let why = self.error.as_deref().unwrap_or("see the log of the pod's second container");
            return Answer::withhold(format!("the pods' GPUs are unknown: {why}"));
        }
        if let Some(why) = &self.node {
            return Answer::withhold(why);
        }
        let gpu_resources = &situation.config.kubernetes.gpu_resources;
        for device in &self.allocated {
            let pod = || printable(&format!("pod {}", device.pod));
            let detail = match device.matches(subject.id, subject.gpu, &situation.inventory.gpus, gpu_resources) {
                Match::ThisGpu => format!("given to {}", pod()),
                Match::Perhaps => format!("{} has {}, which may be any of these GPUs", pod(), printable(&device.id)),
                Match::No => continue,
            };
            return Answer::TakenBack { objection: Objection { detail, since: None, until: None }, by: Some(pod()) };
        }
        if self.awaits_name {
            return Answer::NotYetKnown("waiting for a name from the pool of tokens");
        }
        Answer::Lend
    }
}
