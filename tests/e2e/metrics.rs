//! What Prometheus scrapes.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::process::run_with_input;
use crate::support::rig::{NO_SERVER, Rig};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_says, in_repository};

/// Their values depend on the moment of the scrape.
const UNSTEADY: [&str; 5] = [
    "meris_status_sent_total",
    "meris_probe_duration_seconds",
    "meris_session_connected_seconds_total",
    "meris_gpu_time_seconds_total",
    "meris_gpu_energy_joules_total",
];

/// A scrape in which every family has a series, and whose names would break a careless encoder.
fn full_scrape() -> String {
    let sandbox = Sandbox::start();
    let mut rig = Rig::new(&sandbox.url);
    let gpu = "card util=90 throttle=0x24 corrected=7 uncorrected=1 extras=1";
    rig.set("lend.when_faulty", true);
    rig.set("name", r#"rig "α" \n {x="1"} #"#).gpus(&[gpu]);
    rig.plugin("ex\"tra", json!({"name": "Simulated \"}\\\nmeris_forged 1\u{1b}[2J", "uuid": "GPU-\\\"é"}), "");
    rig.pair(&sandbox);
    let agent = rig.start_until(&["connected"]);
    let worker = sandbox.devices()[0]["worker_id"].as_str().unwrap().to_owned();
    sandbox.push(&worker, "config", r#"{"allocation": 25, "paused": true}"#);
    sandbox.push(&worker, "job", "");
    rig.gpus(&[&format!("{gpu} xids=79,48,79")]);
    agent.wait_for_metric("meris_jobs_declined_total", &[], 1.0);
    agent.wait_for_metric("meris_gpu_xid_errors_total", &["79"], 2.0);
    // The settings hold the rig's folder, which differs from run to run.
    agent.get("/metrics").1.replace(agent.status()["config_hash"].as_str().unwrap(), "HASH")
}

#[test]
fn a_scrape_matches_the_golden_file() {
    let scrape = full_scrape().replace(env!("CARGO_PKG_VERSION"), "VERSION");
    assert_says(&scrape, &["\nprocess_resident_memory_bytes "]);
    let steady = |line: &str| match line.rsplit_once(' ') {
        Some((series, _)) if UNSTEADY.iter().any(|name| series.starts_with(name)) => format!("{series} VALUE\n"),
        _ => format!("{line}\n"),
    };
    let ours: String = scrape.lines().filter(|line| !line.contains("process_")).map(steady).collect();
    let (golden, seen) =
        (in_repository("tests/fixtures/metrics.txt"), concat!(env!("CARGO_TARGET_TMPDIR"), "/metrics.txt"));
    fs::write(seen, &ours).unwrap();
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(&golden, &ours).unwrap();
    }
    assert!(ours == fs::read_to_string(&golden).unwrap(), "compare {} with {seen}", golden.display());
}

#[test]
#[ignore = "needs promtool"]
fn promtool_finds_nothing_wrong_with_a_live_scrape() {
    let mut promtool = run_with_input(Command::new("promtool").args(["check", "metrics"]), &full_scrape());
    assert_eq!(promtool.exits(0).stderr(), "");
}

#[test]
fn an_unknown_or_impossible_reading_has_no_series_and_unknown_load_is_busy() {
    let rig = Rig::new(NO_SERVER);
    rig.gpus(&["card mig=1 temp=511 power=denied"]);
    let agent = rig.start_until(&["unpaired"]);
    for name in ["utilization_ratio", "temperature_celsius", "power_watts", "ecc_errors_total"] {
        assert_eq!(agent.metric(&format!("meris_gpu_{name}"), &[]), None, "{name}");
    }
    assert_eq!(["meris_gpu_up", "meris_gpu_busy"].map(|name| agent.metric(name, &[])), [Some(1.0); 2]);
}
