//! HTTP clients that misbehave.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;

use rustix::process::{Pid, Resource, Rlimit, prlimit};

use crate::support::rig::{NO_SERVER, Rig};
use crate::support::sandbox::Sandbox;
use crate::support::{PATIENCE, client};

#[test]
fn more_stuck_clients_than_the_cap_lock_out_neither_a_health_check_nor_the_session() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let agent = rig.start_until(&["connected"]);
    let mut stuck = [(); 300].map(|()| TcpStream::connect(agent.address).unwrap());
    stuck.last().unwrap().write_all(b"GET /metrics HTTP/1.1\r\nHo").unwrap();

    assert_eq!(agent.get("/readyz").0, 200);
    assert!(agent.metric("process_open_fds", &[]).unwrap() < 100.0);
    sandbox.push("rig", "job", "");
    sandbox.wait_for_device("rig", |device| device["jobs_declined"] == 1 && device["connections"] == 1);
    stuck[0].set_read_timeout(Some(PATIENCE)).unwrap();
    assert_eq!(stuck[0].read(&mut [0]).unwrap(), 0, "the oldest is dropped");
}

#[test]
fn idle_clients_leave_the_agent_its_descriptors_however_low_the_limit() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let agent = rig.start_until(&["connected"]);
    let limit = agent.metric("process_open_fds", &[]).unwrap() as u64 + 20;
    let pid = Pid::from_raw(agent.process.pid() as i32);
    prlimit(pid, Resource::Nofile, Rlimit { current: Some(limit), maximum: Some(limit) }).unwrap();

    let _idle = [(); 100].map(|()| TcpStream::connect(agent.address).unwrap());

    assert!(agent.metric("process_open_fds", &[]).unwrap() < limit as f64 - 10.0);
    rig.run(&["pause"]).exits(0);
    rig.run(&["unpause"]).exits(0);
    agent.wait_for_states(&["connected"]);
}

#[test]
fn only_reads_of_the_four_routes_are_answered() {
    let rig = Rig::new(NO_SERVER);
    let agent = rig.start();
    let routes = [("GET /metrics?x=1", 200), ("HEAD /healthz", 200), ("POST /status", 405), ("GET /state.json", 404)];
    for (route, status) in routes {
        assert_eq!(client::ask(agent.address, route, "").0, status, "{route}");
    }
    match client::try_ask(agent.address, &format!("GET /{}", "x".repeat(1 << 20)), "") {
        Ok((status, _)) => assert_eq!(status, 431),
        Err(error) => assert!(matches!(error.kind(), ErrorKind::ConnectionReset | ErrorKind::BrokenPipe), "{error}"),
    }
    assert_eq!(agent.get("/healthz").0, 200);
}

#[test]
fn a_port_that_is_taken_is_named_with_its_key() {
    let (first, mut second) = (Rig::new(NO_SERVER), Rig::new(NO_SERVER));
    let agent = first.start();
    second
        .set("metrics.listen", agent.address)
        .run(&["run"])
        .exits(1)
        .says(&["metrics.listen", &agent.address.to_string()]);
}
