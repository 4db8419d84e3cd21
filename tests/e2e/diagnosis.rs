//! For each way of being offline, `doctor` and `status` give the cause and the remedy.

use std::thread;

use serde_json::Value;

use crate::support::agent::{Agent, column};
use crate::support::certificate::{ALWAYS, Certificate};
use crate::support::rig::{NO_SERVER, NVML, Rig, gpu_id};
use crate::support::sandbox::Sandbox;
use crate::support::scripted::{CODE, Server};
use crate::support::{assert_says, wait_until};

const LOOPBACK: &str = "127.0.0.1";

/// `check` is the first that `doctor` fails, and it says `phrases`, in JSON and in text.
#[track_caller]
fn assert_doctor_finds(rig: &Rig, check: &str, phrases: &[&str]) {
    let report = rig.run(&["doctor", "--json"]).exits(1).json();
    let failed = report["checks"].as_array().unwrap().iter().find(|check| check["outcome"] == "failed").unwrap();
    assert_eq!((&report["ok"], &failed["name"]), (&Value::from(false), &check.into()), "{report:#}");
    assert_says(&failed["detail"], phrases);
    rig.run(&["doctor"]).exits(1).says(phrases);
}

#[track_caller]
fn assert_status_explains(rig: &Rig, agent: &Agent, phrases: &[&str]) {
    wait_until(&format!("/readyz to say {phrases:?}"), || {
        let (status, reasons) = agent.get("/readyz");
        status == 503 && phrases.iter().all(|phrase| reasons.contains(phrase))
    });
    assert_says(&rig.run(&["status", "--json"]).exits(1).json()["reasons"], phrases);
    rig.run(&["status"]).exits(1).says(&["not ready"]).says(phrases);
}

/// `doctor` finds it with no agent running, and a running agent's `status` says the same.
#[track_caller]
pub fn assert_diagnosed(rig: &Rig, check: &str, phrases: &[&str]) {
    assert_doctor_finds(rig, check, phrases);
    assert_status_explains(rig, &rig.start(), phrases);
}

fn assert_certificate_diagnosed(certificate: &Certificate, is_trusted: bool, phrases: &[&str]) {
    let sandbox = Sandbox::with_tls(certificate, CODE);
    let mut rig = Rig::with_token(&sandbox.url, "mw_any");
    if is_trusted {
        rig.set("ca_file", certificate.root());
    }
    assert_diagnosed(&rig, "tls", phrases);
    rig.run(&["pair", "--force", CODE]).exits(1).says(phrases);
}

#[test]
fn a_healthy_rig_passes_and_its_session_is_left_alone() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    let _agent = rig.start_until(&["connected"]);
    let report = rig.run(&["doctor", "--json"]).exits(0).json();
    assert_eq!(
        column(&report["checks"], "name"),
        ["config", "codes", "state", "gpus", "token", "dns", "connect", "tls", "upgrade", "agent"]
    );
    rig.run(&["status"]).exits(0).says(&["ready:", "connected", "Simulated GPU"]);
    assert_eq!(column(&sandbox.devices(), "connections"), [1]);
}

#[test]
fn doctor_closes_the_socket_without_a_hello() {
    let server = Server::start();
    let rig = Rig::with_token(&server.url, "mw_any");
    let mut doctor = rig.spawn(&["doctor"]);
    assert_eq!(server.session().receive(), Err(1000));
    doctor.exits(0);
}

#[test]
fn no_agent() {
    Rig::new(NO_SERVER).run(&["status"]).exits(1).says(&["no agent runs", "meris-agent run"]);
}

#[test]
fn no_driver() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    rig.gpus(&["init 9"]);
    assert_diagnosed(&rig, "gpus", &["driver is not loaded", "modprobe nvidia"]);
    std::fs::remove_file(rig.path(NVML)).unwrap();
    assert_diagnosed(&rig, "gpus", &["cannot load NVML", "install the driver"]);
}

#[test]
fn devices_hidden_from_the_agent_but_not_from_the_shell() {
    let sandbox = Sandbox::start();
    let (rig, confined) = (Rig::paired(&sandbox), Rig::new(NO_SERVER));
    confined.gpus(&["init 4"]);
    let agent = Agent::start(&rig, rig.command(&["run"]).env("MERIS_TELEMETRY__NVML_LIBRARY", confined.path(NVML)));
    assert_status_explains(&rig, &agent, &["no permission", "/dev/nvidiactl"]);
    assert_doctor_finds(&rig, "agent", &["sees GPUs that the agent doesn't", "DeviceAllow="]);
}

#[test]
fn no_token() {
    let sandbox = Sandbox::start();
    assert_diagnosed(&Rig::new(&sandbox.url), "token", &["no token", "meris-agent pair CODE"]);
}

#[test]
fn nothing_listens() {
    assert_diagnosed(&Rig::with_token(NO_SERVER, "mw_any"), "connect", &["cannot connect to 127.0.0.1", "firewall"]);
}

#[test]
fn an_untrusted_issuer() {
    assert_certificate_diagnosed(&Certificate::issued(LOOPBACK, ALWAYS), false, &["isn't trusted", "ca_file"]);
}

#[test]
fn a_self_signed_certificate() {
    assert_certificate_diagnosed(&Certificate::self_signed(LOOPBACK, false), false, &["self-signed", "ca_file"]);
    assert_certificate_diagnosed(&Certificate::self_signed(LOOPBACK, true), true, &["self-signed", "CA:TRUE"]);
}

#[test]
fn a_certificate_that_has_expired_or_is_not_valid_yet() {
    assert_certificate_diagnosed(&Certificate::issued(LOOPBACK, 2000..2001), true, &["expired", "clock"]);
    assert_certificate_diagnosed(&Certificate::issued(LOOPBACK, 2999..3000), true, &["not valid yet", "clock"]);
}

#[test]
fn a_certificate_for_another_name() {
    assert_certificate_diagnosed(&Certificate::issued("portal.test", ALWAYS), true, &["another name", "`server`"]);
}

#[test]
fn a_reverse_proxy_that_answers_the_upgrade_itself() {
    let server = Server::start();
    let rig = Rig::with_token(&server.url, "mw_any");
    thread::spawn(move || server.requests().for_each(|request| request.reply("200 OK", "<html>Welcome</html>")));
    assert_diagnosed(&rig, "upgrade", &["HTTP 200", "Upgrade and Connection headers"]);
}

#[test]
fn a_removed_device() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    sandbox.remove("rig");
    rig.run(&["run"]).exits(41);
    assert_diagnosed(rig.set("on_fatal", "hold"), "token", &["4001", "meris-agent pair CODE"]);
}

#[test]
fn released_gpus() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    rig.run(&["release"]).exits(0);
    let agent = rig.start();
    assert_status_explains(&rig, &agent, &["meris-agent resume"]);
    let doctor = rig.run(&["doctor"]).exits(0).stdout();
    assert_eq!(doctor.matches("meris-agent resume").count(), 1, "a release on purpose is one warning:\n{doctor}");
}

#[test]
fn three_of_four_gpus_down_is_a_failure_with_one_cause() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    rig.gpus(&["card"; 4]);
    let agent = rig.start_until(&["connected"]);
    wait_until("the GPUs to be stored", || rig.state()["cards"].as_array().unwrap().len() == 4);
    agent.stop();

    rig.gpus(&["card"]);
    let doctor = rig.run(&["doctor"]).exits(1).says(&[&gpu_id(2), &gpu_id(4)]).stdout();
    assert_eq!(doctor.matches("failed").count(), 1, "{doctor}");
}

#[test]
fn a_gpu_whose_load_query_fails_is_named_beside_healthy_ones() {
    let sandbox = Sandbox::start();
    let rig = Rig::paired(&sandbox);
    rig.gpus(&["card", "card util=unknown"]);
    assert_doctor_finds(&rig, "gpus", &[&gpu_id(2), "its load can't be read", "the query failed"]);
}

#[test]
fn a_dry_run_needs_no_token_and_doctor_contacts_nobody_for_it() {
    let mut rig = Rig::new(NO_SERVER);
    let report = rig.set("lend.dry_run", true).run(&["doctor", "--json"]).exits(0).json();
    let skipped = report["checks"].as_array().unwrap().iter().filter(|check| check["outcome"] == "skipped");
    assert_eq!(Vec::from_iter(skipped.map(|check| &check["name"])), ["token", "dns", "connect", "tls", "upgrade"]);
}

#[test]
fn a_report_names_no_secret_program_or_user_whatever_runs_or_is_broken() {
    let sandbox = Sandbox::start();
    let mut rig = Rig::paired(&sandbox);
    let code = sandbox.code();
    let sheet = rig.path("home/lovelace/tokens.csv");
    rig.variables.insert("HTTPS_PROXY", "http://babbage:hunter2@127.0.0.1:0".into());
    rig.set("pairing.codes", [&code])
        .set("pairing.tokens_file", sheet)
        .set("busy.programs", ["fold-proteins"])
        .set("lend.check", ["/opt/lab/ask-calendar", "--password=swordfish"]);
    rig.plugin("extra", serde_json::json!({"uuid": "GPU-extra"}), "true");
    let agent = rig.start();
    rig.run(&["pause", "--reason", "grace's render"]).exits(0);
    agent.wait_for_states(&["withheld"]);

    let token = rig.token();
    let private = [
        &token,
        &code,
        "babbage",
        "hunter2",
        "lovelace",
        "fold-proteins",
        "ask-calendar",
        "swordfish",
        "grace",
        "plugin.sh",
    ];
    let report = |rig: &Rig| {
        let report = rig.run(&["doctor", "--report"]).exits(0).json();
        let text = report.to_string();
        assert!(!private.iter().any(|word| text.contains(word)), "{report:#}");
        assert_says(&report["history"], &[&gpu_id(1), "withheld"]);
        report
    };
    let while_running = report(&rig);
    assert_eq!((&while_running["agent_runs"], &while_running["settings"]["mode"]), (&true.into(), &"per-host".into()));
    assert_says(&while_running["status"], &["paused"]);

    agent.stop();
    assert_says(&report(&rig)["status"], &["Simulated GPU"]);
    rig.set("busy.programs", "fold-proteins").set("busy.ignore_programs", [["grace"]]);
    assert_says(&report(&rig)["checks"], &["failed", "busy."]);
}

#[test]
fn a_report_leaves_out_what_a_plugin_prints_and_doctor_shows_it() {
    let complaints = [
        r#"echo 'File "x.py": lovelace' >&2; exit 3"#,
        "echo lovelace",
        r#"echo '{"v":1,"card":"0","error":{"kind":"lost","message":"lovelace"}}'; continue"#,
    ];
    for complaint in complaints {
        let mut rig = Rig::new(NO_SERVER);
        rig.set("lend.dry_run", true).plugin("extra", serde_json::json!({"uuid": "GPU-extra"}), complaint);
        rig.run(&["doctor", "--json"]).exits(1).says(&["lovelace"]);
        let report = rig.run(&["doctor", "--report"]).exits(0).stdout();
        assert!(report.contains("GPU-extra") && !report.contains("lovelace"), "{report}");
    }
}
