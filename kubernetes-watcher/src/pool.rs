//! Decides which name of the pool a node has, or may take. Each name that is taken has a Lease, which its Node owns.

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};

use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, OwnerReference};
use serde::Serialize;

/// The names `prefix-1` to `prefix-size`.
pub struct Pool {
    pub prefix: String,
    pub size: u16,
}

/// How the last try to take a name ended.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Claim {
    Held(String),
    Exhausted,
    /// Holds the error.
    Failed(String),
}

impl Pool {
    fn names(&self) -> impl Iterator<Item = String> {
        (1..=self.size).map(|number| format!("{}-{number}", self.prefix))
    }

    pub fn name_held_by(&self, node: &OwnerReference, leases: &[ObjectMeta]) -> Option<String> {
        let held = names_of(leases.iter().filter(|lease| is_held_by(node, lease)));
        self.names().find(|name| held.contains(name))
    }

    /// In the order in which to try them.
    pub fn free_names(&self, node: &OwnerReference, leases: &[ObjectMeta], last_name: Option<&str>) -> Vec<String> {
        let taken = names_of(leases.iter());
        let mut free: Vec<_> = self.names().filter(|name| !taken.contains(name)).collect();
        // Each node has an order of its own, so that nodes that start together don't all ask for the same name.
        free.sort_by_cached_key(|name| {
            let mut hasher = DefaultHasher::new();
            (&node.uid, name).hash(&mut hasher);
            hasher.finish()
        });
        if let Some(position) = free.iter().position(|name| Some(name.as_str()) == last_name) {
            free.swap(0, position);
        }
        free
    }
}

fn names_of<'a>(leases: impl Iterator<Item = &'a ObjectMeta>) -> HashSet<&'a String> {
    leases.filter_map(|lease| lease.name.as_ref()).collect()
}

/// By uid: the Lease of an earlier Node of the same name is about to be collected.
pub fn is_held_by(node: &OwnerReference, lease: &ObjectMeta) -> bool {
    let is_owned = lease.owner_references.iter().flatten().any(|owner| owner.uid == node.uid);
    is_owned && lease.deletion_timestamp.is_none()
}

/// It never expires. The garbage collector deletes it with its Node.
pub fn lease(name: &str, node: &OwnerReference) -> Lease {
    Lease {
        metadata: ObjectMeta {
            name: Some(name.to_owned()),
            owner_references: Some(vec![node.clone()]),
            ..ObjectMeta::default()
        },
        // `kubectl get leases` shows this.
        spec: Some(LeaseSpec { holder_identity: Some(node.name.clone()), ..LeaseSpec::default() }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pool(size: u16) -> Pool {
        Pool { prefix: "pool".to_owned(), size }
    }

    fn node(uid: &str) -> OwnerReference {
        OwnerReference { name: "node".to_owned(), uid: uid.to_owned(), ..OwnerReference::default() }
    }

    fn leases(owners: &[(&str, &str)]) -> Vec<ObjectMeta> {
        owners.iter().map(|(name, uid)| lease(name, &node(uid)).metadata).collect()
    }

    #[test]
    fn a_node_holds_only_a_lease_of_this_pool_that_it_owns() {
        let leases = leases(&[("other-1", "a"), ("pool-4", "a"), ("pool-1", "b")]);

        assert_eq!(pool(3).name_held_by(&node("a"), &leases), None);
        assert_eq!(pool(3).name_held_by(&node("b"), &leases).unwrap(), "pool-1");
    }

    #[test]
    fn the_free_names_are_those_with_no_lease() {
        let leases = leases(&[("pool-1", "a"), ("pool-3", "b")]);

        assert_eq!(pool(3).free_names(&node("c"), &leases, Some("pool-1")), ["pool-2"]);
        assert!(pool(1).free_names(&node("c"), &leases, None).is_empty());
    }

    #[test]
    fn a_node_asks_first_for_the_name_that_it_had() {
        assert_eq!(pool(40).free_names(&node("a"), &[], Some("pool-17"))[0], "pool-17");
    }

    #[test]
    fn nodes_that_start_together_ask_for_different_names() {
        let first_choice = |number: u32| pool(1000).free_names(&node(&number.to_string()), &[], None).remove(0);

        assert!((0..20).map(first_choice).collect::<HashSet<_>>().len() > 15);
    }
}
