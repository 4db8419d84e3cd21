//! Withholds the GPUs that the kubelet has given to pods, by the lines of the chart's second container.

mod device;

use std::time::Duration;

use serde::Deserialize;

use self::device::{Device, Match};
use super::rule::{Answer, Situation, Subject};
use crate::text::printable;

const VERSION: u32 = 1;
/// A restarting kubelet lists nothing for a while, so its last list is trusted for this long.
const ANSWER_LIFE: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
struct Line {
    v: u32,
    /// Absent where the kubelet gave no usable answer.
    devices: Option<Vec<Device>>,
    error: Option<String>,
    /// Why the node as a whole lends nothing.
    node: Option<String>,
}

#[derive(Default)]
pub struct KubernetesRule {
    /// The devices that pods have, of any kind, by the last answer.
    allocated: Vec<Device>,
    answered_at: Option<Duration>,
    /// Why there has been no answer since.
    error: Option<String>,
    node: Option<String>,
}

impl KubernetesRule {
    pub fn take_line(&mut self, now: Duration, bytes: &[u8]) {
        let line = serde_json::from_slice::<Line>(bytes).ok().filter(|line| line.v == VERSION);
        let Some(line) = line else {
            self.error = Some("its container sent a line that this version can't read".into());
            return;
        };
        self.node = line.node.as_deref().map(printable);
        self.error = line.error.as_deref().map(printable);
        if let Some(devices) = line.devices {
            self.allocated = devices;
            self.answered_at = Some(now);
        }
    }

    pub fn kubelet_is_up(&self, now: Duration) -> bool {
        self.answered_at.is_some_and(|time| now <= time + ANSWER_LIFE)
    }

    pub fn answer(&self, situation: &Situation, gpu: Subject) -> Answer {
        let now = situation.now.uptime;
        if situation.config.kubernetes.socket.is_none() {
            return Answer::Off;
        }
        if self.answered_at.is_none() && now <= ANSWER_LIFE {
            return Answer::NotYetKnown("waiting for the kubelet's first answer");
        }
        if !self.kubelet_is_up(now) {
            let why = self.error.as_deref().unwrap_or("see the log of the pod's second container");
            return Answer::withhold(format!("no answer from the kubelet for 60 s: {why}"));
        }
        if let Some(why) = &self.node {
            return Answer::withhold(why);
        }
        for device in &self.allocated {
            match device.matches(gpu, situation.inventory) {
                Match::ThisGpu => return Answer::withhold(printable(&format!("given to pod {}", device.pod))),
                Match::AnyGpuOfTheVendor => {
                    let detail = format!("pod {} has {}, which may be any of these GPUs", device.pod, device.id);
                    return Answer::withhold(printable(&detail));
                }
                Match::No => {}
            }
        }
        Answer::Lend
    }
}
