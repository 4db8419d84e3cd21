//! Plugins that misbehave.

use serde_json::json;

use crate::support::agent::column;
use crate::support::rig::{NO_SERVER, Rig};
use crate::support::sandbox::Sandbox;
use crate::support::{assert_says, for_each_at_once};

/// What a plugin does in place of a reading, and what the agent must say of that.
const FAULTS: [(&str, &[&str]); 8] = [
    ("sleep 600", &["hung", "2s"]),
    ("cat /dev/zero", &["over the limit of 256 KiB"]),
    ("yes", &["not one JSON object"]),
    ("yes warning >&2", &["hung", "warning"]),
    ("echo 'no such device' >&2; exit 3", &["exited with code 3", "no such device"]),
    (r"printf '\377\033[2Jrubbish\n'", &["not one JSON object", "rubbish"]),
    (r#"echo '{"v":1,"card":"0","reading":{"compute_percent":"high"}}'"#, &["reading.compute_percent"]),
    (r#"echo '{"v":2,"card":"0","reading":{}}'"#, &["speaks version 1"]),
];

fn add_plugin(rig: &mut Rig, before_each_reading: &str) {
    rig.set("telemetry.timeout", "2s").plugin("extra", json!({"pci": "0000:09:00.0"}), before_each_reading);
}

#[test]
fn gpus_says_what_was_wrong_with_a_plugins_answer() {
    for_each_at_once(FAULTS, |(fault, phrases)| {
        let mut rig = Rig::new(NO_SERVER);
        add_plugin(&mut rig, fault);
        let text = rig.run(&["gpus"]).exits(0).says(phrases).says(&["idle"]).stdout();
        assert!(!text.contains('\x1b'), "{text:?}");
    });
}

#[test]
fn a_plugin_that_goes_wrong_harms_only_its_own_gpu_and_recovers() {
    for_each_at_once(FAULTS, |(fault, phrases)| {
        let sandbox = Sandbox::start();
        let mut rig = Rig::per_card(&sandbox.url, &[""]);
        let switch = rig.path("broken");
        add_plugin(&mut rig, &format!("if [ -e {} ]; then {fault}; fi", switch.display()));
        rig.offer_codes(&sandbox, 2);
        let agent = rig.start_until(&["connected"; 2]);

        std::fs::write(&switch, "").unwrap();
        let status = agent.wait_for_status("the fault", |status| status["gpus"][1]["up"] == false);
        assert_says(&status["gpus"][1]["problems"]["extra"], phrases);
        assert_eq!((&status["gpus"][0]["up"], &status["backends"][0]["restarts"]), (&json!(true), &json!(0)));

        std::fs::remove_file(switch).unwrap();
        agent.wait_for_status("its return", |status| column(&status["gpus"], "up") == [true; 2]);
        assert_eq!(column(&sandbox.devices(), "connections"), [1; 2]);
    });
}

#[test]
fn a_plugin_inherits_no_codes() {
    let mut rig = Rig::new(NO_SERVER);
    rig.variables.insert("MERIS_PAIRING__CODES", "AAAA-0001".into());
    add_plugin(&mut rig, r#"echo "codes: ${MERIS_PAIRING__CODES-none}" >&2; exit"#);
    rig.run(&["gpus"]).exits(0).says(&["codes: none"]);
}
