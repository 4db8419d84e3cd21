//! Which agent a command means. It is the one on the command's own state folder, unless none runs there and one that
//! could be meant runs elsewhere.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::process::geteuid;

use super::output;
use crate::config_loader::{Inputs, Location, SYSTEM_STATE_DIR};
use crate::daemon::announcement::{Announcement, Announcer, Setup};
use crate::os::ffi::account;
use crate::state_folder::Folder;
use meris_core::text::printable;

/// Each may take a moment to answer, and a message can't name many.
const MAX_ASKED: usize = 3;

/// What `--state-dir` does beside an agent that runs on another folder.
#[derive(Clone, Copy, PartialEq)]
pub enum GivenFolder {
    /// It is used, with a warning. One may well prepare a second folder's tokens.
    IsObeyed,
    /// The command fails. Taking a GPU back must not seem to work while that agent lends it.
    IsDoubted,
}

pub fn setup(inputs: &Inputs, state_dir: &Path) -> Setup {
    Setup::new(inputs.config_file().as_deref(), state_dir, inputs.is_usual_state_dir(state_dir))
}

/// Moves `location` to the agent that is surely meant, or else notes why the command can't be sure.
pub fn find(inputs: &Inputs, mut location: Location, given: GivenFolder) -> Location {
    if agent_runs_on(&location.state_dir).unwrap_or(false) {
        return location;
    }
    let is_given = inputs.gives_state_dir();
    let is_left_to_us = inputs.is_usual_state_dir(&location.state_dir) && !is_given;
    let announcements = agents_elsewhere(inputs, &location.state_dir);
    let others = ask(&announcements);
    let has_usual_folders = announcements.iter().all(|other| other.setup.has_usual_folder);

    match &others[..] {
        [] if is_left_to_us => location.doubt = doubt_under_sudo(&location.state_dir),
        [] => {}
        [Announcer { uid, state_dir: Some(folder), .. }]
            if is_left_to_us && has_usual_folders && is_ours(*uid, folder) =>
        {
            location.state_dir.clone_from(folder);
        }
        _ if is_given && given == GivenFolder::IsObeyed => output::warn(describe(&others, &location.state_dir)),
        _ => location.doubt = Some(describe(&others, &location.state_dir) + "; say which you mean with --state-dir"),
    }
    location
}

/// For a command that takes GPUs back. It reaches one agent, and a second may go on lending them.
pub fn warn_of_other_agents(inputs: &Inputs, location: &Location) {
    if inputs.gives_state_dir() || location.doubt.is_some() {
        return;
    }
    for other in ask(&agents_elsewhere(inputs, &location.state_dir)) {
        let other = describe_one(&other);
        output::warn(format_args!("{other} too, and may go on lending; repeat this with its folder as --state-dir"));
    }
}

/// The agents on other folders that the command may mean.
fn agents_elsewhere(inputs: &Inputs, state_dir: &Path) -> Vec<Announcement> {
    let own = setup(inputs, state_dir);
    let stands_apart = inputs.gives_state_dir() || (inputs.gives_config_file() && !own.has_usual_folder);
    let mut announcements = Announcement::all();
    announcements.retain(|other| !other.setup.uses(state_dir) && may_be_meant(&other.setup, &own, stands_apart));
    announcements
}

fn ask(announcements: &[Announcement]) -> Vec<Announcer> {
    announcements.iter().filter_map(|other| other.ask().ok()).take(MAX_ASKED).collect()
}

/// An agent with both another config file and a folder of its own choosing is somebody's separate setup, such as a
/// rehearsal. So is a command that `stands_apart`.
fn may_be_meant(agent: &Setup, command: &Setup, stands_apart: bool) -> bool {
    agent.shares_the_config_file_of(command) || (agent.has_usual_folder && !stands_apart)
}

/// Any user can announce an agent, and a code or a token must not go to a stranger's.
fn is_ours(uid: u32, state_dir: &Path) -> bool {
    is_root_or_us(uid) || (state_dir == Path::new(SYSTEM_STATE_DIR) && owns(uid, state_dir))
}

fn is_root_or_us(uid: u32) -> bool {
    uid == 0 || uid == caller_uid()
}

fn owns(uid: u32, folder: &Path) -> bool {
    folder.metadata().is_ok_and(|folder| folder.uid() == uid)
}

fn describe(others: &[Announcer], own_folder: &Path) -> String {
    let others: Vec<_> = others.iter().map(describe_one).collect();
    format!("{}, and none on {}", others.join(", "), own_folder.display())
}

fn describe_one(agent: &Announcer) -> String {
    let folder = agent.state_dir.as_ref().map(|folder| printable(&folder.to_string_lossy()));
    format!("an agent (pid {}) runs on {}", agent.pid, folder.as_deref().unwrap_or("another state folder"))
}

/// The user's own agent is stopped, and sudo would make a second state folder beside the one that it uses.
fn doubt_under_sudo(own_folder: &Path) -> Option<String> {
    if caller_uid() == geteuid().as_raw() || own_folder.exists() {
        return None;
    }
    let users_folder = account(caller_uid())?.home.join(".local/state/meris-agent");
    if !users_folder.exists() {
        return None;
    }
    Some(format!(
        "your agent keeps its state in {}, and sudo would use {}; leave out sudo, or say which you mean with --state-dir",
        users_folder.display(),
        own_folder.display()
    ))
}

/// The user who runs this command, or who has called sudo for it.
pub fn caller_uid() -> u32 {
    let sudo_uid = std::env::var("SUDO_UID").ok().and_then(|uid| uid.parse().ok());
    sudo_uid.filter(|_| geteuid().is_root()).unwrap_or(geteuid().as_raw())
}

/// An error where this user can't tell.
pub fn agent_runs_on(state_dir: &Path) -> anyhow::Result<bool> {
    let is_locked = Folder::at(state_dir).is_locked_by_an_agent();
    // The announcement also shows an agent whose folder is closed to us, or has just been deleted. A stranger's
    // doesn't count, or it could keep every command waiting.
    let runs_here = |agent: &Announcement| {
        agent.setup.uses(state_dir) && agent.uid().is_ok_and(|uid| is_root_or_us(uid) || owns(uid, state_dir))
    };
    if matches!(is_locked, Ok(true)) || Announcement::all().iter().any(runs_here) {
        return Ok(true);
    }
    Ok(is_locked?)
}

/// How to start the agent that would use this folder.
pub fn how_to_start(state_dir: &Path) -> &'static str {
    let has_unit = |folders: &[PathBuf]| folders.iter().any(|folder| folder.join("meris-agent.service").exists());
    if state_dir == Path::new(SYSTEM_STATE_DIR) {
        if has_unit(&["/etc", "/usr/lib", "/lib"].map(|base| Path::new(base).join("systemd/system"))) {
            return "start it with `sudo systemctl start meris-agent`; its log is in `journalctl -u meris-agent`";
        }
    } else if let Some(home) = std::env::home_dir()
        && state_dir.starts_with(&home)
        && has_unit(&[home.join(".config/systemd/user")])
    {
        return "start it with `systemctl --user start meris-agent`; its log is in `journalctl --user -u meris-agent`";
    }
    "start it with `meris-agent run`"
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agent_is_passed_over_only_where_it_or_the_command_is_a_separate_setup() {
        let setup = |file: &str, is_usual| Setup::new(Some(Path::new(file)), Path::new("/state"), is_usual);
        let command = setup("/etc/a.toml", true);
        assert!(may_be_meant(&setup("/etc//a.toml", false), &command, true), "its state_dir was edited");
        assert!(may_be_meant(&setup("/home/b.toml", true), &command, false), "a user's agent, under sudo");
        assert!(!may_be_meant(&setup("/home/b.toml", false), &command, false), "a rehearsal's agent");
        assert!(!may_be_meant(&setup("/home/b.toml", true), &command, true), "a rehearsal's command");
    }
}
