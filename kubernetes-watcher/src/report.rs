//! What is known, and the JSON line that tells the agent.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::node::NodeState;
use crate::pool::Claim;

/// The agent refuses a longer line.
const MAX_LINE_BYTES: usize = 1 << 20;
const MAX_TEXT_CHARS: usize = 1000;

/// As the kubelet names it. The agent maps it to a GPU.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Device {
    /// A device plugin's resource, or a DRA driver.
    pub resource: String,
    pub id: String,
    /// As `namespace/name`.
    pub pod: String,
    /// The pod has too many ids of this resource to list, and this one stands for them all.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub and_more: bool,
}

impl Device {
    pub fn new(resource: &str, id: &str, pod: &str) -> Self {
        Self { resource: resource.to_owned(), id: id.to_owned(), pod: pod.to_owned(), and_more: false }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Listing {
    Devices(BTreeSet<Device>),
    /// Why the kubelet gave no valid answer. The agent keeps its last list for a while.
    Error(String),
    /// Why an answer that came can't be used. That kubelet is giving out devices, so the agent lends nothing.
    Unreadable(String),
}

/// The latest from each source. `None` until the first attempt to read it has ended.
pub struct Findings {
    pub listing: Option<Listing>,
    pub node: Option<NodeState>,
    /// `None` also while the agent wants no name from the pool.
    pub claim: Option<Claim>,
}

#[derive(Serialize)]
struct Report<'a> {
    v: u8,
    #[serde(flatten)]
    listing: &'a Listing,
    node: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    claim: Option<&'a Claim>,
}

impl Findings {
    pub fn before_first_answers(polls_kubelet: bool, watches_node: bool) -> Self {
        let mut findings = Self { listing: None, node: None, claim: None };
        if !polls_kubelet {
            findings.listing = Some(Listing::Devices(BTreeSet::new()));
        }
        if !watches_node {
            findings.node = Some(NodeState::MayLend);
        }
        findings
    }

    /// `None` until each source has been tried. The agent lends nothing before its first line, and a placeholder
    /// would make it wait for `lend.return_after` at every start.
    pub fn line(&self) -> Option<String> {
        let node = self.node.as_ref()?;
        let line = match self.listing.as_ref()? {
            Listing::Error(error) => self.encode(&Listing::Error(shortened(error)), node),
            listing => self.encode(listing, node),
        };
        if line.len() > MAX_LINE_BYTES {
            let error = "the kubelet's list of devices is over the limit of 1 MiB".to_owned();
            return Some(self.encode(&Listing::Unreadable(error), node));
        }
        Some(line)
    }

    fn encode(&self, listing: &Listing, node: &NodeState) -> String {
        let report = Report { v: 1, listing, node: node.reason().map(shortened), claim: self.claim.as_ref() };
        serde_json::to_string(&report).expect("it holds only text and numbers") + "\n"
    }
}

/// An error may quote a whole reply of a server.
pub fn shortened(text: &str) -> String {
    text.chars().filter(|character| !character.is_control()).take(MAX_TEXT_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn report(listing: Listing, node: NodeState) -> Value {
        let line = Findings { listing: Some(listing), node: Some(node), claim: None }.line().unwrap();
        assert_eq!(line.find('\n'), Some(line.len() - 1));
        serde_json::from_str(&line).unwrap()
    }

    #[test]
    fn a_list_is_one_line_with_each_device() {
        let devices = BTreeSet::from([Device::new("nvidia.com/gpu", "GPU-a\n", "lab/train")]);

        assert_eq!(
            report(Listing::Devices(devices), NodeState::MayLend),
            json!({"v": 1, "devices": [{"resource": "nvidia.com/gpu", "id": "GPU-a\n", "pod": "lab/train"}], "node": null})
        );
    }

    #[test]
    fn an_error_has_no_list_and_still_tells_of_the_node() {
        let node = NodeState::MayNotLend("the node is cordoned".to_owned());

        assert_eq!(
            report(Listing::Error("timeout".to_owned()), node),
            json!({"v": 1, "error": "timeout", "node": "the node is cordoned"})
        );
    }

    #[test]
    fn there_is_no_line_until_each_source_has_been_tried() {
        assert_eq!(Findings::before_first_answers(true, false).line(), None);
        let mut findings = Findings::before_first_answers(false, true);
        assert_eq!(findings.line(), None);

        findings.node = Some(NodeState::MayLend);

        assert_eq!(findings.line().unwrap(), "{\"v\":1,\"devices\":[],\"node\":null}\n");
    }

    #[test]
    fn a_list_that_is_too_long_is_unreadable_and_is_never_cut() {
        let devices = (0..20_000).map(|n| Device::new("nvidia.com/gpu", &format!("GPU-a::{n}"), "lab/train")).collect();

        let report = report(Listing::Devices(devices), NodeState::MayLend);

        assert!(report["unreadable"].as_str().unwrap().contains("1 MiB"));
        assert_eq!(report.get("devices"), None);
    }

    #[test]
    fn long_errors_are_cut() {
        let long = "é".repeat(MAX_LINE_BYTES);

        let report = report(Listing::Error(long.clone()), NodeState::Unreadable(long));

        assert_eq!(report["error"], "é".repeat(MAX_TEXT_CHARS));
        assert_eq!(report["node"], "é".repeat(MAX_TEXT_CHARS));
    }
}
