//! Decides whether the node may lend.

use k8s_openapi::api::core::v1::Node;

const LEND_ANNOTATION: &str = "meris-agent/lend";

#[derive(Clone, Debug, PartialEq)]
pub enum NodeState {
    MayLend,
    /// Holds the reason.
    MayNotLend(String),
    /// It has never been read. Holds the error.
    Unreadable(String),
}

impl NodeState {
    /// `node` is `None` if the API server has no such node.
    pub fn of(node: Option<&Node>) -> Self {
        let Some(node) = node else {
            return Self::MayNotLend("the node is not in the cluster".to_owned());
        };
        if node.spec.as_ref().and_then(|spec| spec.unschedulable) == Some(true) {
            return Self::MayNotLend("the node is cordoned".to_owned());
        }
        let annotation = node.metadata.annotations.as_ref().and_then(|annotations| annotations.get(LEND_ANNOTATION));
        match annotation {
            Some(value) => Self::of_annotation(value),
            None => Self::MayLend,
        }
    }

    fn of_annotation(value: &str) -> Self {
        match value.trim().to_lowercase().as_str() {
            "true" | "yes" | "on" | "1" => Self::MayLend,
            "false" | "no" | "off" | "0" => Self::MayNotLend(format!("the node is annotated {LEND_ANNOTATION}=false")),
            // Whoever mistypes this annotation most likely wants the GPUs back.
            _ => {
                Self::MayNotLend(format!("the node's annotation {LEND_ANNOTATION} is invalid; set it to true or false"))
            }
        }
    }

    /// A node that was read before keeps its state, so that an outage of the control plane doesn't stop the fleet.
    pub fn after_failure(previous: Option<&Self>, error: String) -> Self {
        match previous {
            None | Some(Self::Unreadable(_)) => Self::Unreadable(error),
            Some(known) => known.clone(),
        }
    }

    /// Why the node lends nothing.
    pub fn reason(&self) -> Option<&str> {
        match self {
            Self::MayLend => None,
            Self::MayNotLend(reason) | Self::Unreadable(reason) => Some(reason),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn state_of(node: Value) -> NodeState {
        NodeState::of(Some(&serde_json::from_value(node).unwrap()))
    }

    fn annotated(value: &str) -> NodeState {
        state_of(json!({"metadata": {"annotations": {"meris-agent/lend": value}}}))
    }

    #[test]
    fn an_ordinary_node_lends() {
        let node = json!({"metadata": {"annotations": {"other": "false"}}, "spec": {"unschedulable": false}});

        assert_eq!(state_of(node).reason(), None);
        assert_eq!(annotated("True").reason(), None);
    }

    #[test]
    fn a_cordon_holds_whatever_the_annotation_says() {
        let node = json!({"metadata": {"annotations": {"meris-agent/lend": "true"}}, "spec": {"unschedulable": true}});

        assert_eq!(state_of(node).reason(), Some("the node is cordoned"));
    }

    #[test]
    fn the_annotation_stops_lending_as_people_type_it() {
        for value in ["false", "False", " FALSE\n", "no", "off", "0"] {
            assert_eq!(annotated(value).reason(), Some("the node is annotated meris-agent/lend=false"), "{value}");
        }
        for value in ["flase", "", "\"false\""] {
            assert!(annotated(value).reason().unwrap().contains("set it to true or false"), "{value}");
        }
    }

    #[test]
    fn a_deleted_node_lends_nothing() {
        assert_eq!(NodeState::of(None).reason(), Some("the node is not in the cluster"));
    }

    #[test]
    fn a_node_that_was_never_read_lends_nothing_and_gives_the_latest_error() {
        let first = NodeState::after_failure(None, "timeout".to_owned());
        let second = NodeState::after_failure(Some(&first), "forbidden".to_owned());

        assert_eq!(first.reason(), Some("timeout"));
        assert_eq!(second.reason(), Some("forbidden"));
    }

    #[test]
    fn an_outage_changes_nothing_for_a_node_that_was_read() {
        for known in [NodeState::MayLend, annotated("false")] {
            assert_eq!(NodeState::after_failure(Some(&known), "timeout".to_owned()), known);
        }
    }
}
