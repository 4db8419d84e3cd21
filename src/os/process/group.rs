//! A child process and the process group that it leads: starting, killing and reaping them.
//!
//! The agent adopts its children's orphans, and must reap them all, whatever their group. That takes `waitpid(-1)`,
//! which also collects the children whose exit status somebody wants. So those statuses are kept here.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{
    Pid, Signal, WaitId, WaitIdOptions, WaitOptions, WaitStatus, getpid, kill_process, kill_process_group,
    set_child_subreaper, wait, waitid,
};

/// Linux's `__WNOTHREAD`. Another thread's children are that thread's to wait for.
const THIS_THREAD_ONLY: WaitOptions = WaitOptions::from_bits_retain(0x2000_0000);

thread_local! {
    /// The leader of each [`ProcessGroup`], and its status once it has been reaped.
    static LEADERS: RefCell<HashMap<Pid, Option<WaitStatus>>> = RefCell::default();
}

/// Makes us the parent of whatever our children leave behind, so that we can tell when that has gone too.
pub fn adopt_orphans() {
    // Where the kernel refuses, the orphans go to init as usual.
    let _ = set_child_subreaper(Some(getpid()));
}

/// Collects every child and orphan that has ended. Call it on SIGCHLD.
pub fn reap_all() {
    while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG | THIS_THREAD_ONLY) {
        LEADERS.with_borrow_mut(|leaders| {
            if let Some(kept) = leaders.get_mut(&pid) {
                kept.get_or_insert(status);
            }
        });
    }
}

/// Dropping it kills the process and all that it has started.
pub struct ProcessGroup {
    leader: Pid,
}

impl ProcessGroup {
    /// Consumes `command`, which closes our copies of the child's ends of its pipes.
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        let leader = Pid::from_child(&command.process_group(0).spawn()?);
        LEADERS.with_borrow_mut(|leaders| leaders.insert(leader, None));
        Ok(Self { leader })
    }

    pub fn pid(&self) -> u32 {
        self.leader.as_raw_pid().unsigned_abs()
    }

    /// The leader's status, if [`reap_all`] has found it ended.
    pub fn status(&self) -> Option<WaitStatus> {
        LEADERS.with_borrow(|leaders| leaders.get(&self.leader).copied().flatten())
    }

    pub fn is_gone(&self) -> bool {
        self.status().is_some() && !self.has_members()
    }

    pub fn kill(&self) {
        // Once all of a group has been reaped, its number may be another program's.
        if self.is_gone() {
            return;
        }
        let _ = kill_process_group(self.leader, Signal::KILL);
        if self.status().is_none() {
            // It may have left the group that it was started in.
            let _ = kill_process(self.leader, Signal::KILL);
        }
    }

    fn has_members(&self) -> bool {
        let only_look = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        waitid(WaitId::Pgid(Some(self.leader)), only_look).is_ok()
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.kill();
        LEADERS.with_borrow_mut(|leaders| leaders.remove(&self.leader));
    }
}

/// Words that follow the program's name in a message.
pub fn describe_ending(status: WaitStatus) -> String {
    match status.terminating_signal() {
        Some(signal) => format!("crashed with signal {signal}"),
        None => format!("exited with code {}", status.exit_status().unwrap_or_default()),
    }
}
