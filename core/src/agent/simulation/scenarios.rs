//! The real agent in a calm world, with one thing happening at a time.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::owner::power_read;
use super::referee::GPUS;
use super::world::{BACKEND, World};
use crate::agent::command::SessionId;
use crate::agent::event::{Event, TokenSheet};
use crate::config::{Config, Mode, Selector};
use crate::protocol::Token;
use crate::state::{Change, Device, Owner, Pauses};
use crate::status::{GpuReport, GpuState};
use crate::testing::{at, device, gpu};

pub(super) const EVERY_GPU: [u8; 3] = [1, 2, 3];

pub(super) fn unpaired(mode: Mode) -> World {
    let mut world = World::new(1, mode, None);
    world.is_calm = true;
    world
}

pub(super) fn online(mode: Mode) -> World {
    let mut world = unpaired(mode);
    world.bring_new_codes().unwrap();
    assert_eq!(world.offered_after(10.0), EVERY_GPU);
    world.log.clear();
    world
}

impl World {
    /// The GPUs that are on a connection then, by their buses.
    pub(super) fn offered_after(&mut self, seconds: f64) -> Vec<u8> {
        for _ in 0..(seconds * 10.0).round() as u32 {
            self.wait(at(0.1)).unwrap();
            self.answer_every_socket().unwrap();
        }
        let mut offered: Vec<_> = self.referee.connections.values().flat_map(|it| it.gpus.clone()).collect();
        offered.sort_unstable();
        offered
    }

    pub(super) fn gpu(&self, bus: u8) -> GpuReport {
        self.view().gpus.into_iter().find(|gpu| gpu.id == format!("GPU-{bus}")).unwrap()
    }

    pub(super) fn session_states(&mut self) -> Vec<String> {
        self.offered_after(5.0);
        self.view().sessions.iter().map(|session| format!("{} {}", session.name, session.state.name())).collect()
    }

    pub(super) fn reload(&mut self, edit: impl FnOnce(&mut Config)) {
        edit(&mut self.config);
        self.tell(Event::ConfigRead(Ok(Box::new(self.config.clone())))).unwrap();
    }

    fn set_temperature(&mut self, bus: u8, celsius: f64) {
        self.backends.script(BACKEND, bus).reading.temperature_celsius = Some(celsius);
    }

    pub(super) fn kubelet_says(&mut self, line: Value) {
        self.watcher_line = Some(line.to_string().into_bytes());
        self.tell(Event::KubernetesLine(line.to_string().into_bytes())).unwrap();
    }

    fn list_token(&mut self, token: Result<&str, &str>) {
        let entry = token.map(|text| Token::parse(text).unwrap()).map_err(str::to_owned);
        let by_name = BTreeMap::from([(self.config.name.to_lowercase(), entry)]);
        self.tell(Event::TokensRead(Ok(TokenSheet { by_name, ..TokenSheet::default() }))).unwrap();
    }

    pub(super) fn store_device(&mut self, device: Device) {
        self.write(Change::Paired(Device { server: self.config.server.to_string(), ..device }, None));
    }

    fn first_connection(&self) -> SessionId {
        *self.sockets.keys().next().unwrap()
    }

    pub(super) fn codes_sent(&self) -> usize {
        self.referee.seen.get("code").copied().unwrap_or_default()
    }
}

#[test]
fn a_hot_gpu_returns_only_once_it_is_5_degrees_cooler_and_return_after_has_passed() {
    let mut world = online(Mode::PerHost);
    world.set_temperature(2, 80.0);
    assert_eq!(world.offered_after(2.0), [1, 3]);
    world.set_temperature(2, 75.5);
    assert_eq!(world.offered_after(20.0), [1, 3]);
    world.backends.script(BACKEND, 2).reading.temperature_celsius = None;
    assert_eq!(world.offered_after(20.0), [1, 3], "an unknown temperature changes nothing");

    world.set_temperature(2, 75.0);
    assert_eq!(world.offered_after(1.5), [1, 3]);
    assert!(world.gpu(2).withheld[0].until.is_some());
    assert_eq!(world.offered_after(2.0), EVERY_GPU);
    assert!(world.view().sessions[0].reconnects.0.is_empty(), "a GPU that leaves or returns is no reconnect");
    assert!(world.log.iter().any(|line| line.starts_with("withheld: heat: 80 °C")), "{:?}", world.log);
    assert_eq!(world.log.iter().filter(|line| *line == "free").count(), 1);
}

#[test]
fn a_cooling_gpu_is_lent_by_a_higher_limit_and_not_by_a_lower_one() {
    let mut world = online(Mode::PerCard);
    world.set_temperature(2, 85.0);
    world.offered_after(2.0);
    world.set_temperature(2, 78.0);
    world.offered_after(2.0);

    world.reload(|config| config.lend.max_temperature = Some(79.0));
    assert_eq!(world.offered_after(10.0), [1, 3]);
    world.reload(|config| config.lend.max_temperature = Some(81.0));
    assert_eq!(world.offered_after(10.0), EVERY_GPU);
}

#[test]
fn a_gpu_whose_health_comes_late_is_offered_only_once_it_is_known_or_overdue() {
    let mut world = online(Mode::PerCard);
    for bus in EVERY_GPU {
        let reading = &mut world.backends.script(BACKEND, bus).reading;
        reading.health_pending = true;
        reading.temperature_celsius = None;
    }
    assert_eq!(world.offered_after(2.0), EVERY_GPU, "only the first answer is waited for");

    world.restart();
    assert_eq!(world.offered_after(3.0), [0; 0]);
    assert!(world.view().warnings.is_empty());

    for (bus, celsius) in [(1, 50.0), (2, 95.0)] {
        world.backends.script(BACKEND, bus).reading.health_pending = false;
        world.set_temperature(bus, celsius);
    }
    assert_eq!(world.offered_after(2.0), [1]);
    assert_eq!(world.offered_after(3.0), [1, 3]);
}

#[test]
fn a_gpu_with_no_sensor_is_lent_with_a_warning() {
    let mut world = online(Mode::PerCard);
    world.backends.script(BACKEND, 1).reading.temperature_celsius = None;
    assert_eq!(world.offered_after(3.0), EVERY_GPU);
    assert!(world.view().warnings[0].starts_with("GPU-1 has no temperature sensor"));
}

#[test]
fn a_withheld_host_is_ready_and_pairs_all_the_same() {
    let mut world = unpaired(Mode::PerHost);
    world.wishes.on_battery = true;
    world.restart();
    world.bring_new_codes().unwrap();
    assert_eq!(world.offered_after(10.0), [0; 0]);

    let view = world.view();
    assert!(view.ready && world.disk.load().devices.len() == 1);
    assert_eq!(view.sessions[0].detail, "battery: the machine runs on its battery");
}

#[test]
fn pauses_that_cannot_be_read_withhold_every_gpu_and_end_at_once() {
    let mut world = online(Mode::PerCard);
    world.tell(Event::PausesRead(Pauses { list: Vec::new(), unreadable: Some("damaged".into()) })).unwrap();
    assert_eq!(world.offered_after(0.1), [0; 0]);
    assert_eq!(world.view().warnings, ["damaged"]);
    world.tell(Event::PausesRead(Pauses::default())).unwrap();
    assert_eq!(world.offered_after(0.2), EVERY_GPU);
}

#[test]
fn a_serious_xid_outlasts_a_restart_until_resume_and_a_programs_own_withholds_nothing() {
    let mut world = online(Mode::PerCard);
    world.backends.script(BACKEND, 1).reading.xids = vec![31];
    world.backends.script(BACKEND, 2).reading.xids = vec![79];
    assert_eq!(world.offered_after(3.0), [1, 3]);
    world.restart();
    assert_eq!(world.offered_after(60.0), [1, 3]);
    assert!(world.gpu(2).withheld[0].detail.starts_with("XID 79;"));

    world.resume(Some(2)).unwrap();
    assert_eq!(world.offered_after(5.0), EVERY_GPU);
}

#[test]
fn an_xid_of_an_earlier_boot_is_over() {
    let mut world = online(Mode::PerCard);
    world.backends.script(BACKEND, 2).reading.xids = vec![79];
    world.offered_after(3.0);
    world.disk.state.as_mut().unwrap().faults.xids[0].boot_id = "an earlier boot".into();
    world.wishes.had_xid.clear();
    world.restart();
    assert_eq!(world.offered_after(5.0), EVERY_GPU);
}

#[test]
fn the_kubelets_ids_withhold_their_gpu_or_else_all_of_the_vendors() {
    let cases: [(&str, &str, &[u8]); 10] = [
        ("nvidia.com/gpu", "GPU-2", &[1, 3]),
        ("nvidia.com/gpu", "nvidia5", &[1, 2]),
        ("nvidia.com/a100", "GPU-2", &[1, 3]),
        ("gpu.nvidia.com", "gpu-5-mig-1g10gb-19-0", &[1, 2]),
        ("nvidia.com/mig-1g.10gb", "MIG-0a1b", &[]),
        ("nvidia.com/gpu", "0", &[]),
        ("amd.com/cpx_nps4", "amdgpu_xcp_9", &EVERY_GPU),
        ("example.com/renamed", "0000:02:00.0", &[1, 3]),
        ("nvidia.com/hostdev", "0000:09:00.0", &EVERY_GPU),
        ("intel.com/sriov", "0000:09:00.0", &EVERY_GPU),
    ];
    for (resource, id, expected) in cases {
        let mut world = online(Mode::PerCard);
        let mut last = gpu(GPUS);
        last.memory_total_bytes = Some(super::referee::gpu_bytes(GPUS));
        last.device_files = vec!["/dev/nvidia5".into()];
        world.backends.plug(BACKEND, last);
        world.offered_after(20.0);

        world.kubelet_says(json!({"v": 1, "devices": [{"resource": resource, "id": id, "pod": "lab/train"}]}));

        assert_eq!(world.offered_after(0.1), expected, "{resource} {id}");
    }
}

#[test]
fn a_silent_kubelets_last_list_holds_for_60_seconds_and_a_cordon_at_once() {
    let mut world = online(Mode::PerCard);
    world.kubelet_says(json!({"v": 1, "devices": [{"resource": "nvidia.com/gpu", "id": "GPU-1", "pod": "a/b"}]}));
    world.kubelet_says(json!({"v": 1, "error": "it is restarting"}));
    assert_eq!(world.offered_after(59.0), [2, 3]);
    assert_eq!(world.gpu(1).pods, [crate::status::Pod { namespace: "a".into(), name: "b".into() }]);
    assert_eq!(world.offered_after(2.5), [0; 0]);
    assert_eq!(world.view().kubelet_up, Some(false));
    assert!(world.gpu(2).withheld[0].detail.ends_with("it is restarting"));

    world.kubelet_says(json!({"v": 1, "devices": []}));
    assert_eq!(world.offered_after(3.5), EVERY_GPU);
    world.kubelet_says(json!({"v": 1, "devices": [], "node": "the node is cordoned"}));
    assert_eq!(world.offered_after(0.1), [0; 0]);
}

#[test]
fn a_frozen_watcher_withholds_within_5_seconds_and_its_last_list_is_not_trusted_again() {
    let mut world = online(Mode::PerCard);
    world.watcher_is_frozen = true;
    assert_eq!(world.offered_after(5.0), [0; 0]);
    assert_eq!(world.view().kubelet_up, Some(false));

    world.watcher_is_frozen = false;
    world.kubelet_says(json!({"v": 1, "error": "it is restarting"}));
    assert_eq!(world.offered_after(10.0), [0; 0]);

    world.kubelet_says(json!({"v": 1, "devices": []}));
    assert_eq!(world.offered_after(3.5), EVERY_GPU);
}

#[test]
fn an_answer_that_cannot_be_read_withholds_at_once() {
    for line in [json!({"v": 1, "unreadable": "it is over the limit"}), json!({"v": 2, "devices": []})] {
        let mut world = online(Mode::PerCard);

        world.kubelet_says(line);

        assert_eq!(world.offered_after(0.1), [0; 0]);
        assert_eq!(world.view().kubelet_up, Some(false));
    }
}

#[test]
fn every_second_is_counted_in_one_state() {
    let mut world = online(Mode::PerCard);
    let before = world.gpu(1).seconds_by_state;
    world.wishes.paused_until.insert(1, world.wall() + at(20.0));
    world.tell(Event::PausesRead(world.wishes.pauses())).unwrap();
    world.offered_after(50.0);

    let after = world.gpu(1).seconds_by_state;
    let gained = |state: GpuState| after[&state.into()] - before[&state.into()];
    assert!((20.0..=21.0).contains(&gained(GpuState::Withheld)), "{after:?}");
    assert!((28.5..=30.0).contains(&gained(GpuState::Offered)), "{after:?}");
    assert!((GpuState::ALL.iter().copied().map(gained).sum::<f64>() - 50.0).abs() < 0.01);
}

#[test]
fn one_busy_gpu_makes_its_hosts_other_gpus_busy_too() {
    let mut world = online(Mode::PerHost);
    world.backends.script(BACKEND, 2).reading.memory_used_bytes = Some(4 << 30);
    world.offered_after(6.0);
    assert_eq!((world.gpu(1).state, world.gpu(1).busy), (GpuState::Busy.into(), Some(false)));
    assert_eq!(world.log, ["busy: 4.0 GiB of memory in use"]);
}

#[test]
fn a_reload_ends_only_the_sessions_whose_offer_changes_and_names_what_needs_a_restart() {
    let mut world = online(Mode::PerCard);
    let welcomes = world.referee.seen["welcome"];
    world.reload(|config| {
        config.gpus.exclude = vec![Selector::new("GPU-3")];
        config.lend.check = vec!["another".into()];
        config.allow_insecure = true;
    });
    assert_eq!(world.offered_after(10.0), [1, 2]);
    assert_eq!(world.referee.seen["welcome"], welcomes);
    assert_eq!(world.view().warnings, ["a change to allow_insecure needs a restart to take effect"]);
}

#[test]
fn a_reloaded_busy_limit_applies_at_once() {
    let mut world = online(Mode::PerCard);
    world.backends.script(BACKEND, 1).reading.compute_percent = Some(50.0);
    world.offered_after(10.0);
    for (limit, busy) in [(60.0, false), (50.0, true)] {
        world.reload(|config| config.busy.util_percent = limit);
        assert_eq!(world.gpu(1).busy, Some(busy));
    }
}

#[test]
fn a_rule_that_a_reload_turns_off_lets_go_at_once() {
    let mut world = online(Mode::PerCard);
    world.tell(power_read(true)).unwrap();
    assert_eq!(world.offered_after(5.0), [0; 0]);
    world.reload(|config| config.lend.on_battery = true);
    assert_eq!(world.offered_after(0.2), EVERY_GPU);
}

#[test]
fn a_listed_token_is_taken_before_a_code_and_replaces_only_a_rejected_one() {
    let mut world = unpaired(Mode::PerHost);
    world.bring_new_codes().unwrap();
    world.list_token(Ok("first"));
    assert_eq!(world.offered_after(5.0), EVERY_GPU);

    world.list_token(Ok("second"));
    world.offered_after(5.0);
    assert_eq!(world.disk.load().devices[0].token, Token::parse("first").unwrap());

    world.closed(world.first_connection(), 4001).unwrap();
    assert_eq!(world.offered_after(5.0), EVERY_GPU);
    assert_eq!(world.disk.load().devices[0].token, Token::parse("second").unwrap());
    assert_eq!(world.codes_sent(), 0);
}

#[test]
fn no_code_is_spent_where_the_tokens_sheet_is_unclear_or_unreadable() {
    let mut world = unpaired(Mode::PerHost);
    world.bring_new_codes().unwrap();
    world.list_token(Err("two tokens for one name"));
    world.offered_after(10.0);
    assert!(world.view().warnings.concat().contains("two tokens"));
    world.tell(Event::TokensRead(Err("permission denied".into()))).unwrap();
    world.offered_after(10.0);
    assert_eq!(world.codes_sent(), 0);
}

#[test]
fn resuming_logs_no_passing_trouble() {
    let mut world = online(Mode::PerHost);
    world.release(None).unwrap();
    world.offered_after(5.0);
    world.log.clear();

    world.resume(None).unwrap();

    assert_eq!(world.offered_after(5.0), EVERY_GPU);
    // These GPUs do differ, so that advice is due.
    world.log.retain(|line| !line.starts_with("the GPUs differ"));
    assert_eq!(world.log, ["read through nvml", "read through nvml", "read through nvml", "connected"]);
}

#[test]
fn no_code_is_spent_without_a_gpu() {
    let mut world = unpaired(Mode::PerHost);
    for bus in 1..=GPUS {
        world.backends.unplug(BACKEND, bus);
    }
    world.bring_new_codes().unwrap();
    assert!(world.session_states()[0].ends_with(" no_gpu"));
    assert_eq!(world.codes_sent(), 0);
}

#[test]
fn a_gpu_keeps_its_name_and_a_new_one_takes_the_lowest_free_number() {
    let mut world = unpaired(Mode::PerCard);
    world.config.name = "rig".into();
    for (bus, name) in [(3, "rig-gpu0"), (9, "rig-gpu2")] {
        world.store_device(Device { name: name.into(), ..device(Owner::Gpu(format!("GPU-{bus}")), name) });
    }
    world.restart();
    assert_eq!(
        world.session_states(),
        ["rig-gpu0 connected", "rig-gpu1 unpaired", "rig-gpu2 no_gpu", "rig-gpu3 unpaired"]
    );
}

#[test]
fn tokens_of_another_mode_or_server_are_kept_and_not_used() {
    let mut world = unpaired(Mode::PerCard);
    world.store_device(device(Owner::Host, "a"));
    world.write(Change::Paired(Device { server: "https://other.test".into(), ..device(world.owner(1), "b") }, None));
    assert!(world.session_states().iter().all(|session| session.ends_with(" unpaired")));
    assert_eq!(world.view().unused_tokens.len(), 2);
}

#[test]
fn what_a_machine_has_tells_a_clone_and_not_what_it_lends() {
    let made_for = |uuid: &str| {
        let mut world = unpaired(Mode::PerHost);
        world.config.gpus.include = vec![Selector::new("GPU-2")];
        world.store_device(Device { gpu_uuids: vec![uuid.into()], ..device(Owner::Host, "a") });
        world.restart();
        world
    };
    assert_eq!(made_for("GPU-1").session_states(), ["paired-host connected"]);

    let mut clone = made_for("GPU-elsewhere");
    assert!(clone.session_states()[0].ends_with(" foreign"));
    clone.write(Change::Adopted { server: clone.config.server.to_string() });
    assert_eq!(clone.session_states(), ["paired-host connected"]);
}

#[test]
fn a_new_gpu_at_an_address_retires_the_old_ones_session_and_keeps_its_token() {
    let mut world = online(Mode::PerCard);
    let mut new = gpu(GPUS);
    new.uuid = Some("GPU-new".into());
    world.backends.plug(BACKEND, new);
    world.restart();
    world.offered_after(5.0);

    let view = world.view();
    assert!(!world.gpu(GPUS).monitored);
    assert_eq!(view.unused_tokens[0].gpu.as_deref(), Some("GPU-3"));
    assert!(view.sessions.iter().all(|session| session.gpus != ["GPU-3"]));
}
