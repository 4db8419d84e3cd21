//! The real agent and what it asks of the watcher: a name from the pool of tokens, and Events.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::scenarios::{EVERY_GPU, online, unpaired};
use super::world::{BACKEND, World};
use crate::agent::event::{CodeSheet, Event, TokenSheet};
use crate::config::Mode;
use crate::protocol::Token;

const NO_GPU: [u8; 0] = [];

/// A node whose sheets have no line for it, only a code for anyone.
fn in_a_pool(mode: Mode) -> World {
    let mut world = unpaired(mode);
    world.config.name = "node".into();
    world.config.kubernetes.token_pool = Some("pool".into());
    world.restart();
    let unnamed = vec!["AAAA-BBBB".parse().unwrap()];
    world.tell(Event::CodesRead(Ok(CodeSheet { unnamed, ..CodeSheet::default() }))).unwrap();
    world
}

impl World {
    fn watcher_claims(&mut self, claim: Value) {
        self.kubelet_says(json!({"v": 1, "devices": [], "claim": claim}));
    }

    /// Each token is its name.
    fn list_tokens(&mut self, names: &[&str]) {
        let by_name: BTreeMap<_, _> =
            names.iter().map(|name| (name.to_string(), Ok(Token::parse(name).unwrap()))).collect();
        self.tell(Event::TokensRead(Ok(TokenSheet { by_name, ..TokenSheet::default() }))).unwrap();
    }

    fn stored_tokens(&self) -> Vec<String> {
        self.disk.load().devices.iter().map(|device| device.token.reveal().to_owned()).collect()
    }

    fn troubles_after(&mut self, seconds: f64) -> Vec<String> {
        self.offered_after(seconds);
        self.watcher_request["troubles"].as_object().unwrap().keys().cloned().collect()
    }
}

fn holding_pool_1() -> World {
    let mut world = in_a_pool(Mode::PerHost);
    world.offered_after(5.0);
    world.watcher_claims(json!({"held": "pool-1"}));
    world.list_tokens(&["pool-1"]);
    assert_eq!(world.offered_after(5.0), EVERY_GPU);
    world
}

#[test]
fn a_node_with_no_line_asks_for_a_name_takes_its_tokens_and_spends_no_code() {
    let mut world = in_a_pool(Mode::PerCard);
    world.offered_after(5.0);
    assert_eq!(world.watcher_request["wants_name"], true);

    world.watcher_claims(json!({"held": "pool-7"}));
    world.offered_after(1.0);
    assert!(world.view().warnings.concat().contains("has no token for pool-7"));
    world.list_tokens(&["pool-7-gpu0", "pool-7-gpu1", "pool-7-gpu2"]);

    assert_eq!(world.session_states(), ["pool-7-gpu0 connected", "pool-7-gpu1 connected", "pool-7-gpu2 connected"]);
    assert_eq!(world.watcher_request["last_name"], "pool-7");
    assert_eq!((world.codes_sent(), world.view().warnings), (0, Vec::new()));
}

#[test]
fn a_node_with_a_token_or_a_code_of_its_own_takes_no_name() {
    let mut with_token = in_a_pool(Mode::PerHost);
    with_token.list_tokens(&["node"]);
    let mut with_code = in_a_pool(Mode::PerHost);
    with_code.bring_new_codes().unwrap();

    for mut world in [with_token, with_code] {
        assert_eq!(world.offered_after(15.0), EVERY_GPU);
        assert_eq!(world.watcher_request["wants_name"], false);
    }
}

#[test]
fn a_stored_token_of_the_pool_is_used_only_while_the_node_holds_its_name() {
    let mut world = holding_pool_1();

    world.watcher_claims(json!({"failed": "the Lease pool-1 is no longer this node's"}));
    assert_eq!(world.offered_after(0.1), NO_GPU);
    world.restart();
    assert_eq!(world.offered_after(10.0), NO_GPU);
    assert_eq!(world.watcher_request["last_name"], "pool-1");

    world.watcher_claims(json!({"held": "pool-1"}));
    assert_eq!(world.offered_after(2.0), EVERY_GPU);
}

#[test]
fn a_node_that_gets_another_name_drops_the_old_names_token() {
    let mut world = holding_pool_1();

    world.watcher_claims(json!({"held": "pool-2"}));
    assert_eq!(world.offered_after(2.0), NO_GPU);
    world.list_tokens(&["pool-2"]);

    assert_eq!(world.session_states(), ["pool-2 connected"]);
    assert_eq!(world.stored_tokens(), ["pool-2"]);
}

#[test]
fn a_pool_that_has_run_out_is_said_until_the_node_gets_a_line_of_its_own() {
    let mut world = in_a_pool(Mode::PerHost);
    world.watcher_claims(json!("exhausted"));

    assert_eq!(world.troubles_after(15.0), ["TokenPoolExhausted", "Unpaired"]);
    assert_eq!(world.view().token_pool_exhausted, Some(true));
    assert!(world.view().warnings.concat().contains("has run out"));

    world.list_tokens(&["node"]);

    assert!(world.troubles_after(15.0).is_empty());
    assert_eq!(world.view().token_pool_exhausted, Some(false));
    assert_eq!(world.session_states(), ["node connected"]);
}

#[test]
fn a_pod_is_an_arrival_and_a_cordon_is_none() {
    let mut world = online(Mode::PerCard);
    let arrivals = |world: &World| Vec::from_iter(world.view().gpus.iter().map(|gpu| gpu.arrivals));

    world.kubelet_says(json!({"v": 1, "devices": [{"resource": "nvidia.com/gpu", "id": "GPU-1", "pod": "a/b"}]}));
    world.offered_after(1.0);
    world.kubelet_says(json!({"v": 1, "devices": [], "node": "the node is cordoned"}));
    world.offered_after(1.0);

    assert_eq!(arrivals(&world), [1, 0, 0]);
}

#[test]
fn what_needs_an_operator_is_a_trouble_and_routine_lending_is_none() {
    let mut world = online(Mode::PerCard);
    world.kubelet_says(json!({"v": 1, "devices": [{"resource": "nvidia.com/gpu", "id": "GPU-1", "pod": "a/b"}]}));
    assert!(world.troubles_after(15.0).is_empty());

    world.backends.script(BACKEND, 2).reading.needs_reset = Some("it asks for a reset".into());
    assert_eq!(world.troubles_after(15.0), ["GpuFault"]);

    world.heal(2);
    world.closed(*world.sockets.keys().next().unwrap(), 4002).unwrap();
    assert_eq!(world.troubles_after(20.0), ["Stopped"]);
}
