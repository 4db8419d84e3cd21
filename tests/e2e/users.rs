//! What the service's group may do, and which agent a command finds under sudo.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::support::agent::{Agent, column};
use crate::support::namespace::{execute, isolated};
use crate::support::process::{self, Process};
use crate::support::rig::{NO_SERVER, Rig};
use crate::support::sandbox::Sandbox;
use crate::support::wait_until;

const SERVICE: u32 = 64_001;
const ALICE: u32 = 64_002;
const BOB: u32 = 64_003;

fn rig_open_to_all(sandbox: &Sandbox) -> Rig {
    let mut rig = Rig::new(&sandbox.url);
    // The build folder may be closed to other users.
    rig.program = rig.copy_program();
    rig
}

fn make_folder(path: &Path, owner: u32) {
    fs::create_dir(path).unwrap();
    fs::set_permissions(path, Permissions::from_mode(0o750)).unwrap();
    chown(path, Some(owner), Some(owner)).unwrap();
}

#[test]
#[ignore = "needs root"]
fn the_group_may_look_and_pause_and_touches_no_token_and_no_other_members_pause() {
    let sandbox = Sandbox::start();
    let rig = rig_open_to_all(&sandbox);
    make_folder(&rig.path("state"), SERVICE);
    rig.pair(&sandbox);
    let agent = Agent::start(&rig, rig.command(&["run"]).uid(SERVICE).gid(SERVICE));
    agent.wait_for_states(&["connected"]);
    let member = |uid, arguments: &[&str]| process::run(rig.command(arguments).uid(uid).gid(SERVICE));

    let code = sandbox.code();
    for command in
        [&["pair", "--force", &code][..], &["unpair"], &["release"], &["resume"], &["export", "--output", "-"]]
    {
        assert_eq!(member(ALICE, command).exits(1).says(&["use sudo"]).stdout(), "");
    }
    member(ALICE, &["status"]).exits(0);

    member(ALICE, &["pause", "--gpu", "0"]).exits(0);
    process::run(rig.command(&["pause"]).env("SUDO_UID", BOB.to_string())).exits(0);
    let mut unpause = member(BOB, &["unpause", "--json"]);
    assert_eq!(column(&unpause.exits(0).json()["remaining"], "uid"), [ALICE]);
    agent.wait_for_states(&["withheld"]);
    rig.run(&["unpause"]).exits(0).says(&["ended 1 pause"]);
    agent.wait_for_states(&["connected"]);
}

#[test]
#[ignore = "needs root and namespaces"]
fn sudo_reaches_its_callers_agent_and_no_other_users_and_breaks_nothing() {
    isolated(|| {
        execute("mount -t tmpfs -o mode=755 tmpfs /var/lib");
        let sandbox = Sandbox::start();
        let rig = rig_open_to_all(&sandbox);
        let settings = fs::read_to_string(rig.path("agent.toml")).unwrap();
        let without_folder: Vec<_> = settings.lines().filter(|line| !line.starts_with("state_dir")).collect();
        fs::write(rig.path("agent.toml"), without_folder.join("\n")).unwrap();
        make_folder(&rig.path("home"), ALICE);
        let as_alice = |arguments: &[&str]| -> Command {
            let mut command = rig.command(arguments);
            command.env("HOME", rig.path("home")).uid(ALICE).gid(ALICE);
            command
        };
        let sudo = |uid: u32, arguments: &[&str]| process::run(rig.command(arguments).env("SUDO_UID", uid.to_string()));
        let is_connected = || column(&sandbox.devices(), "connected") == [true];

        // With no agent to find, this makes the system's folder.
        sudo(ALICE, &["pause", "--for", "1s"]).exits(0);
        let _agent = Process::start(&mut as_alice(&["run"]));
        wait_until("the agent", || process::run(&mut as_alice(&["status", "--json"])).json()["pid"].is_number());

        let code = sandbox.code();
        sudo(BOB, &["pair", &code]).exits(1).says(&["home/.local/state/meris-agent", "/var/lib/meris-agent"]);
        sudo(ALICE, &["pair", &code]).exits(0);
        wait_until("the session", is_connected);
        sudo(ALICE, &["pause"]).exits(0);
        wait_until("the close", || !is_connected());
        process::run(&mut as_alice(&["unpause"])).exits(0).says(&["ended 1 pause"]);
        wait_until("the session", is_connected);
    });
}

#[test]
#[ignore = "needs root and namespaces"]
fn with_a_unit_installed_and_no_agent_status_says_to_start_the_unit() {
    isolated(|| {
        let mut rig = Rig::new(NO_SERVER);
        execute("mount -t tmpfs tmpfs /var/lib");
        execute("mount -t tmpfs tmpfs /etc");
        rig.variables.insert("HOME", rig.path("home").display().to_string());
        let cases = [
            ("/etc/systemd/system".into(), "/var/lib/meris-agent".into(), "sudo systemctl start"),
            (
                rig.path("home/.config/systemd/user"),
                rig.path("home/.local/state/meris-agent"),
                "systemctl --user start",
            ),
        ];
        rig.run(&["status"]).exits(1).says(&["meris-agent run"]);
        for (units, state_dir, advice) in cases {
            fs::create_dir_all(&units).unwrap();
            fs::write(units.join("meris-agent.service"), "").unwrap();
            rig.set("state_dir", state_dir).run(&["status"]).exits(1).says(&[advice]);
        }
    });
}
