//! Made-up statuses for the views' tests, and the comparison with the pictures in `tests/fixtures/views`.

use std::fs;
use std::path::Path;

use ratatui::text::Span;
use serde_json::{Value, json};

use meris_core::status::Status;

const GIB: u64 = 1 << 30;

/// After a deliberate change, `UPDATE_SNAPSHOTS=1 cargo test ui::` writes the pictures again.
#[track_caller]
pub fn assert_snapshot(name: &str, width: usize, text: &str) {
    for line in text.lines() {
        assert!(Span::raw(line).width() <= width, "wider than {width} columns: {line}");
    }
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/fixtures/views/{name}-{width}.txt"));
    let text = format!("{text}\n");
    if std::env::var_os("UPDATE_SNAPSHOTS").is_some() {
        fs::write(&path, &text).unwrap();
    }
    assert!(fs::read_to_string(&path).is_ok_and(|kept| kept == text), "{} should now be:\n{text}", path.display());
}

pub fn read(status: &Value) -> Status {
    Status::from_json(status.to_string().as_bytes()).unwrap()
}

/// `base`, with `changes` in place of its fields of those names.
pub fn with(mut base: Value, changes: Value) -> Value {
    base.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    base
}

/// An idle GPU that has been on offer for three hours.
pub fn gpu(index: u64) -> Value {
    json!({
        "index": index,
        "id": format!("GPU-51a1a7ed-0000-4000-8000-{index:012x}"),
        "pci": format!("0000:0{index}:00.0"),
        "name": "NVIDIA GeForce RTX 4090",
        "driver": "570.1",
        "backend": "nvml",
        "memory_total_bytes": 24 * GIB,
        "up": true,
        "lent": true,
        "monitored": true,
        "busy": false,
        "session": format!("rig-gpu{index}"),
        "state": "offered",
        "state_since": "2031-05-06T09:00:00Z",
        "withheld": [],
        "seconds_by_state": {"offered": 36_000 + 4500 * index, "busy": 600},
        "reading": {
            "compute_percent": 2, "memory_used_bytes": GIB * 2 / 5, "temperature_celsius": 38,
            "power_watts": 22.4, "power_limit_watts": 450, "fan_percent": 30, "core_clock_mhz": 210,
        },
    })
}

pub fn session(index: u64) -> Value {
    let gpus = json!([gpu(index)["id"]]);
    json!({
        "name": format!("rig-gpu{index}"), "state": "connected", "detail": "", "gpus": gpus, "offered_gpus": gpus,
        "paused": false, "allocation_percent": 100, "statuses_sent": 8640, "reconnects": {"network": index},
    })
}

/// A ready host at noon, with a session for each GPU.
pub fn host(gpus: Vec<Value>) -> Value {
    json!({
        "ready": true, "reasons": [], "version": "0.2.0", "pid": 812, "mode": "per-card",
        "server": "https://meris.example", "time": "2031-05-06T12:00:00Z", "uptime_seconds": 183_600,
        "seconds_offered": {"today": 72_000.0, "last_7_days": 1_250_000.0},
        "sessions": Vec::from_iter((0..gpus.len() as u64).map(session)),
        "gpus": gpus,
        "backends": [{"name": "nvml", "detail": "4 GPUs"}],
    })
}

pub fn busy_gpu(index: u64) -> Value {
    let reading = json!({
        "compute_percent": 92, "encoder_percent": 0, "decoder_percent": 0, "memory_percent": 61,
        "memory_used_bytes": 201 * GIB / 10, "memory_reserved_bytes": 350 << 20,
        "temperature_celsius": 71, "memory_temperature_celsius": 80, "fan_percent": 64,
        "power_watts": 410.2, "power_limit_watts": 450, "energy_joules": 45_000_000,
        "core_clock_mhz": 2520, "memory_clock_mhz": 10_501, "throttled": ["power_cap"],
        "pcie_generation": 4, "pcie_width": 8, "pcie_max_width": 16, "pcie_replays": 2,
        "pcie_rx_bytes": 900 * GIB, "pcie_tx_bytes": 12 * GIB, "nvlink_rx_bytes": 0, "nvlink_tx_bytes": 0,
        "ecc_corrected": 3, "ecc_uncorrected": 0, "remapped_rows_corrected": 2, "remapped_rows_uncorrected": 0,
        "needs_reset": "", "processes": [{"pid": 930}, {"pid": 4711, "memory_bytes": 20 * GIB}],
    });
    let busy = json!({
        "state": "busy", "state_since": "2031-05-06T11:55:35Z", "reading": reading,
        "busy": true, "busy_reason": "20.1 GiB of memory in use", "busy_since": "2031-05-06T11:55:30Z",
    });
    with(gpu(index), busy)
}

/// One GPU each that is offered, busy, about to be free and paused, and a display chip.
pub fn rig() -> Status {
    let cooling = json!({
        "state": "busy", "busy": true, "busy_reason": "it was in use less than busy.leave_after ago",
        "busy_since": "2031-05-06T11:00:00Z", "busy_until": "2031-05-06T12:00:12Z",
    });
    let pause = json!({"reason": "paused", "detail": "gaming", "since": "2031-05-06T11:50:00Z", "until": "2031-05-06T13:50:00Z"});
    let paused = json!({"state": "withheld", "state_since": "2031-05-06T11:50:00Z", "lent": false, "withheld": [pause],
        "not_lent_reason": "it is withheld: paused (gaming)",
    });
    let display = json!({
        "index": 4, "id": "pci-0000:09:00.0", "name": "ASPEED Graphics Family", "monitored": false, "lent": false,
        "up": false, "state": "offline", "not_lent_reason": "it only drives a display", "passed_over": "display",
    });
    let mut status = host(vec![gpu(0), busy_gpu(1), with(gpu(2), cooling), with(gpu(3), paused)]);
    status["gpus"].as_array_mut().unwrap().push(display);
    status["sessions"][0]["allocation_percent"] = json!(50);
    status["sessions"][3] = with(session(3), json!({"state": "withheld", "gpus": [], "offered_gpus": []}));
    let mut status = read(&status);
    status.gpus[1].process_names.insert(4711, "python".into());
    status
}

/// No token, one GPU that doesn't answer, and a warning.
pub fn troubled_rig() -> Status {
    let detail = "it has no token; get a code from the dashboard, then run `meris-agent pair CODE` on this machine";
    let down =
        json!({"up": false, "reading": null, "problems": {"nvml": "it has fallen off the bus; reboot the node"}});
    let offline =
        |index| with(gpu(index), json!({"state": "offline", "seconds_by_state": {"offered": 0, "offline": 183_600}}));
    let mut status = host(vec![offline(0), with(offline(1), down)]);
    status["ready"] = json!(false);
    status["reasons"] = json!([format!("rig-gpu0 is unpaired: {detail}")]);
    status["warnings"] = json!(["metrics.listen has changed, and needs a restart"]);
    status["sessions"][0] = with(session(0), json!({"state": "unpaired", "detail": detail, "statuses_sent": 0}));
    status["sessions"][1] = with(session(1), json!({"state": "no_gpu", "detail": "its GPU can't be read"}));
    read(&status)
}

pub fn paused_rig() -> Status {
    let mut status = host(vec![with(gpu(0), json!({"state": "paused"}))]);
    status["sessions"][0]["paused"] = json!(true);
    read(&status)
}

pub fn half_busy_rig() -> Status {
    read(&host(vec![gpu(0), busy_gpu(1)]))
}
