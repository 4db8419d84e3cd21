//! Holds a lock for as long as the calling process lives, whatever program that process becomes.
//!
//! The caller can't hold it itself: its next program may close the descriptor, or pass it to children that outlive it.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use meris_core::processes::Stat;
use rustix::fs::OFlags;

use super::launch::OWN_BINARY;
use crate::os::files::{is_at, open_plain_file};

/// The first argument of the process that starts the holder and exits.
pub const DETACH_COMMAND: &str = "__detach";
/// The first argument of the holder. Its stdin is the watched process's `stat` file, and its stdout the lock.
pub const HOLD_COMMAND: &str = "__hold";
const POLL: Duration = Duration::from_millis(200);

/// `path` is where the lock's file is.
pub fn start(lock: File, path: &Path) -> io::Result<()> {
    // The holder must not become our child, as a program that waits for all its children would never end.
    rustix::process::set_child_subreaper(None)?;
    // An open `stat` file stays this process's, even when its pid is used again.
    let own_stat = File::open("/proc/self/stat")?;
    let mut starter = own_binary(DETACH_COMMAND, &std::path::absolute(path)?);
    // Its own process group keeps Ctrl-C from it, which the command may well survive.
    starter.stdin(own_stat).stdout(lock).stderr(Stdio::null()).env_clear().current_dir("/").process_group(0);
    match starter.spawn()?.wait() {
        Ok(status) if !status.success() => Err(io::Error::other("it failed")),
        // Waiting fails where our parent has left SIGCHLD ignored.
        _ => Ok(()),
    }
}

pub fn detach(path: &Path) -> io::Result<()> {
    own_binary(HOLD_COMMAND, path).spawn()?;
    Ok(())
}

pub fn hold(path: PathBuf) -> io::Result<()> {
    // Leaving the terminal's session keeps its hang-up away too.
    let _ = rustix::process::setsid();
    let _ = rustix::thread::set_name(c"meris-pause");
    let stat = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let lock = File::from(io::stdout().as_fd().try_clone_to_owned()?);
    // Without this thread the lock is still held, so a limit on threads must not end the holder.
    let _ = std::thread::Builder::new().spawn(move || follow(lock, &path));
    while is_alive(&stat) {
        std::thread::sleep(POLL);
    }
    Ok(())
}

/// An agent that puts a deleted pause back holds its new lock. This waits in line, to hold it once that agent stops.
fn follow(mut lock: File, path: &Path) {
    loop {
        std::thread::sleep(POLL);
        // The pause's own file comes last, so by then the agent has the lock, and isn't kept from it.
        let is_put_back = !is_at(&lock, path) && path.with_extension("json").exists();
        if is_put_back
            && let Ok(new_lock) = open_plain_file(path, OpenOptions::new().read(true), OFlags::NOFOLLOW)
            && new_lock.lock().is_ok()
        {
            lock = new_lock;
        }
    }
}

fn own_binary(argument: &str, path: &Path) -> Command {
    let mut command = Command::new(OWN_BINARY);
    command.arg0("meris-agent").arg(argument).arg(path);
    command
}

fn is_alive(stat: &File) -> bool {
    let mut line = [0; 512];
    let Ok(length) = stat.read_at(&mut line, 0) else { return false };
    let Some(stat) = Stat::parse(&String::from_utf8_lossy(&line[..length])) else { return false };
    // A program whose first thread has ended shows as a zombie, while its other threads run on.
    !stat.has_ended || stat.threads > 1
}
