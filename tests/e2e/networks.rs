//! Resolvers and routes that misbehave.

use std::io::ErrorKind;
use std::net::{SocketAddr, TcpStream, UdpSocket};
use std::thread;
use std::time::Duration;

use crate::diagnosis::assert_diagnosed;
use crate::support::PATIENCE;
use crate::support::namespace::{execute, isolated, set_hosts};
use crate::support::rig::Rig;
use crate::support::sandbox::Sandbox;

fn rig_that_needs_dns(sandbox: &Sandbox) -> Rig {
    let mut rig = Rig::new(&format!("http://meris.test:{}", sandbox.address.port()));
    rig.set("allow_insecure", true);
    rig
}

fn paired_rig_that_has_lost_dns(sandbox: &Sandbox) -> Rig {
    let rig = rig_that_needs_dns(sandbox);
    set_hosts("127.0.0.1 meris.test\n");
    rig.pair(sandbox);
    set_hosts("");
    rig
}

/// Every name is 127.0.0.1.
fn serve_dns() {
    let (socket, mut query) = (UdpSocket::bind("127.0.0.1:53").unwrap(), [0; 512]);
    thread::spawn(move || {
        while let Ok((length, client)) = socket.recv_from(&mut query) {
            let (id, question) = (&query[..2], &query[12..length]);
            let wants_ipv4 = question.ends_with(&[0, 1, 0, 1]);
            let header = [0x81, 0x80, 0, 1, 0, wants_ipv4.into(), 0, 0, 0, 0];
            let record: &[u8] = if wants_ipv4 { &[0xc0, 12, 0, 1, 0, 1, 0, 0, 0, 0, 0, 4, 127, 0, 0, 1] } else { &[] };
            socket.send_to(&[id, &header, question, record].concat(), client).unwrap();
        }
    });
}

#[test]
#[ignore = "needs root and namespaces"]
fn a_name_that_does_not_resolve_is_diagnosed() {
    isolated(|| assert_diagnosed(&paired_rig_that_has_lost_dns(&Sandbox::start()), "dns", &["meris.test", "resolver"]));
}

#[test]
#[ignore = "needs root and namespaces"]
fn pairs_and_connects_once_a_late_dns_has_started() {
    isolated(|| {
        let sandbox = Sandbox::start();
        let rig = rig_that_needs_dns(&sandbox);
        rig.offer_codes(&sandbox, 1);
        let agent = rig.start();
        agent.wait_for_warning("DNS doesn't resolve meris.test");
        serve_dns();
        assert_eq!(agent.wait_for_states(&["connected"])["warnings"], serde_json::json!([]));
    });
}

#[test]
#[ignore = "needs root and namespaces"]
fn sigterm_does_not_wait_for_a_stuck_lookup() {
    isolated(|| {
        let sandbox = Sandbox::start();
        let (pairing, connecting) = (rig_that_needs_dns(&sandbox), paired_rig_that_has_lost_dns(&sandbox));
        pairing.offer_codes(&sandbox, 1);
        for rig in [pairing, connecting] {
            // The resolver waits longer for it than the test does for the exit.
            let silent_dns = UdpSocket::bind("127.0.0.1:53").unwrap();
            silent_dns.set_read_timeout(Some(PATIENCE)).unwrap();
            let agent = rig.start();
            silent_dns.recv(&mut [0; 512]).unwrap();
            assert_eq!(agent.get("/healthz").0, 200);
            agent.stop();
        }
    });
}

#[test]
#[ignore = "needs root and namespaces"]
fn a_dead_ipv6_address_gives_way_to_a_live_ipv4_one() {
    isolated(|| {
        execute("ip link add name near up type veth peer name far");
        execute("ip link set far up");
        execute("ip address add 2001:db8::1/64 dev near nodad");
        execute("ip neighbour add 2001:db8::2 lladdr 02:00:00:00:00:02 dev near");
        set_hosts("2001:db8::2 meris.test\n127.0.0.1 meris.test\n");
        let sandbox = Sandbox::start();
        let dead = SocketAddr::new("2001:db8::2".parse().unwrap(), sandbox.address.port());
        let silence = TcpStream::connect_timeout(&dead, Duration::from_millis(200)).unwrap_err();
        assert_eq!(silence.kind(), ErrorKind::TimedOut);

        let mut rig = rig_that_needs_dns(&sandbox);
        // Without it, only the first of the name's lines may be read.
        rig.variables.insert("RESOLV_MULTI", "on".into());
        rig.pair(&sandbox);
        let agent = rig.start_until(&["connected"]);
        assert_eq!(agent.metric("meris_reconnects_total", &["timeout"]), Some(0.0));
        rig.run(&["doctor"]).exits(0).says(&["2001:db8::2, 127.0.0.1"]);
    });
}

#[test]
#[ignore = "needs root and namespaces"]
fn metrics_are_served_on_ipv6_and_on_both_families_at_once() {
    isolated(|| {
        let sandbox = Sandbox::start();
        let mut rig = Rig::paired(&sandbox);
        for (listen, clients) in [("[::1]:0", &["::1"][..]), ("[::]:0", &["::1", "127.0.0.1"])] {
            let mut agent = rig.set("metrics.listen", listen).start();
            for client in clients {
                agent.address.set_ip(client.parse().unwrap());
                agent.wait_for_metric("meris_session_up", &[], 1.0);
            }
            rig.run(&["status"]).exits(0);
        }
    });
}
