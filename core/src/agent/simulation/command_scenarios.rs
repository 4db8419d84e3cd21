//! Commands in a calm world, with a running agent and without one.

use super::scenarios::{EVERY_GPU, online, unpaired};
use super::world::{BACKEND, World};
use crate::agent::Role;
use crate::agent::event::Event;
use crate::agent::probing::fake_backends::Fault;
use crate::agent::requests::{Answer, Refusal, Reply, Request};
use crate::config::Mode;
use crate::state::{Change, Device, Owner, Pairing};
use crate::testing::{at, device};

impl World {
    fn reply_within(&mut self, seconds: f64) -> Reply {
        self.offered_after(seconds);
        self.commands.last_reply.clone().expect("no reply yet")
    }

    fn become_a_command(&mut self) {
        self.role = Role::Command;
        self.restart();
    }

    fn wait_until_a_code_is_sent(&mut self) {
        while self.codes_sent() == 0 {
            self.wait(at(0.05)).unwrap();
        }
    }
}

#[test]
fn a_command_that_runs_the_agent_spends_only_its_own_code_and_opens_no_session() {
    let mut world = unpaired(Mode::PerCard);
    world.become_a_command();
    world.bring_new_codes().unwrap();
    let code = world.new_code();
    world.pair_by_command(&world.owner(2), code).unwrap();

    assert!(matches!(world.reply_within(10.0), Ok(Answer::Paired { is_new: true, .. })));
    assert_eq!((world.codes_sent(), world.sockets.len()), (1, 0));
    assert_eq!(world.disk.load().devices[0].owner, world.owner(2));
}

#[test]
fn a_command_opens_no_driver_to_release_a_gpu_that_the_state_knows() {
    let mut world = online(Mode::PerCard);
    world.become_a_command();
    world.release(Some(2)).unwrap();
    assert!(world.reply_within(2.0).is_ok());
    assert!(world.disk.load().released.covers("GPU-2"));
    assert!(world.view().backends.iter().all(|backend| backend.pids.is_empty()));
}

#[test]
fn on_a_full_disk_a_running_agent_releases_at_once_and_saves_later_and_a_command_alone_fails() {
    let mut world = online(Mode::PerCard);
    world.disk.is_full = true;
    world.release(Some(2)).unwrap();
    assert!(world.reply_within(2.0).is_ok());
    assert!(world.commands.warnings[0].1.contains("in memory"));
    assert_eq!(world.offered_after(3.0), [1, 3]);
    assert!(world.view().warnings.concat().contains("the disk is full"));

    world.disk.is_full = false;
    world.offered_after(3.0);
    assert!(world.disk.load().released.covers("GPU-2") && world.view().warnings.is_empty());

    world.disk.is_full = true;
    world.become_a_command();
    world.release(Some(1)).unwrap();
    assert_eq!(world.reply_within(2.0), Err(Refusal::Failed("the disk is full".into())));
}

#[test]
fn only_adopt_adopts_and_it_does_so_on_a_released_host_too() {
    let mut world = unpaired(Mode::PerHost);
    world.store_device(Device { gpu_uuids: vec!["GPU-elsewhere".into()], ..device(Owner::Host, "a") });
    world.resume(None).unwrap();
    assert_eq!(world.offered_after(5.0), [0; 0]);

    world.release(None).unwrap();
    world.offered_after(2.0);
    world.ask(Request::Resume { gpu: None, adopt: true }).unwrap();
    assert!(matches!(world.reply_within(5.0), Ok(Answer::Resumed { adopted: Some(_), .. })));
    assert_eq!(world.offered_after(2.0), EVERY_GPU);
}

#[test]
fn a_stop_waits_for_a_reply_that_is_due_and_sends_no_further_code() {
    let mut world = unpaired(Mode::PerCard);
    world.pairing_takes = at(19.0);
    world.bring_new_codes().unwrap();
    world.wait_until_a_code_is_sent();

    world.tell(Event::Stop).unwrap();
    world.wait(at(18.0)).unwrap();
    assert!(!world.has_exited);
    world.wait(at(2.0)).unwrap();

    assert!(world.has_exited);
    assert_eq!((world.disk.load().devices.len(), world.codes_sent()), (1, 1));
}

#[test]
fn a_request_that_comes_during_the_stop_changes_nothing_and_may_be_repeated() {
    let mut world = online(Mode::PerHost);
    world.tell(Event::Stop).unwrap();
    world.release(None).unwrap();
    assert_eq!(world.reply_within(2.0), Err(Refusal::Stopping));
    assert!(!world.disk.load().released.all);
}

#[test]
fn one_pairing_follows_the_other_without_a_wait() {
    let mut world = unpaired(Mode::PerCard);
    world.disk_takes = at(0.0);
    world.bring_new_codes().unwrap();
    world.wait_until_a_code_is_sent();
    // Each takes 0.1 s to connect and 0.2 s to be answered.
    world.wait(at(0.85)).unwrap();
    assert_eq!(world.disk.load().devices.len(), 3);
}

#[test]
fn the_warning_of_an_orphan_goes_once_its_session_is_paired() {
    let mut world = unpaired(Mode::PerHost);
    let server = world.config.server.to_string();
    let code = "AAAA-0001".parse().unwrap();
    world.write(Change::Sending(Pairing { server, owner: Owner::Host, name: "rig".into(), code }));
    world.refuses_codes = true;
    world.offered_after(5.0);
    assert!(world.view().warnings.concat().contains("may be orphaned"));

    world.import_a_token(&Owner::Host).unwrap();
    assert_eq!(world.offered_after(5.0), EVERY_GPU);
    assert!(!world.view().warnings.concat().contains("may be orphaned"));
}

#[test]
fn an_unknown_gpu_is_a_typo_only_if_every_driver_has_answered() {
    let mut world = online(Mode::PerCard);
    world.ask(Request::Identify(vec!["1".into(), "gpu-2".into(), "0000:03:00.0".into()])).unwrap();
    assert_eq!(world.reply_within(0.0), Ok(Answer::Identified(vec!["GPU-2".into(), "GPU-3".into()])));
    world.ask(Request::Identify(vec!["7".into()])).unwrap();
    assert!(matches!(world.reply_within(0.0), Err(Refusal::Usage(_))));

    let mut world = unpaired(Mode::PerCard);
    world.backends.script(BACKEND, 3).fault = Some(Fault::Lost);
    world.ask(Request::Identify(vec!["2".into()])).unwrap();
    assert!(!matches!(world.reply_within(10.0), Err(Refusal::Usage(_))));
}
