//! The files of `/proc`, or of `telemetry.proc_root`. A process can end at any moment, so one that can't be read isn't there.

use std::fs::{self, File};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use meris_core::processes::{self, Stat};

use crate::os::ffi;

/// A command line can be megabytes long, and only its start matters.
const MAX_FILE_BYTES: usize = 4096;
/// The kernel gives the host's PID namespace this fixed number.
const HOST_PID_NAMESPACE: &str = "pid:[4026531836]";

pub struct ProcFolder {
    root: PathBuf,
    /// Its pids are those that system calls take. That isn't so for a host's `/proc` that is mounted in a container.
    pub has_our_pids: bool,
}

impl ProcFolder {
    pub fn at(root: PathBuf) -> Self {
        let our_pid = std::process::id();
        let shows_us = fs::read_link(root.join("self")).is_ok_and(|pid| pid == Path::new(&our_pid.to_string()));
        Self { root, has_our_pids: shows_us && ffi::cpu_time(our_pid).is_some() }
    }

    pub fn why_hidden(&self) -> Option<String> {
        let root = self.root.display();
        if self.stat(1).is_none() {
            return Some(format!(
                "{root} doesn't show other users' processes; take ProtectProc= out of the unit, or hidepid= out of \
                 the mount's options"
            ));
        }
        let namespace = fs::read_link(self.root.join("self/ns/pid")).ok()?;
        if self.has_our_pids && namespace != Path::new(HOST_PID_NAMESPACE) {
            return Some(format!("{root} shows only this container's processes; give it the host's PID namespace"));
        }
        None
    }

    pub fn pids(&self) -> Vec<u32> {
        let entries = fs::read_dir(&self.root).into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect()
    }

    pub fn newest_pid(&self) -> Option<u32> {
        processes::newest_pid(&String::from_utf8_lossy(&read(&self.root.join("loadavg"))))
    }

    pub fn cpu_time(&self, pid: u32) -> Option<Duration> {
        if self.has_our_pids { ffi::cpu_time(pid) } else { None }
    }

    pub fn stat(&self, pid: u32) -> Option<Stat> {
        Stat::parse(&self.text(pid, "stat"))
    }

    pub fn cmdline(&self, pid: u32) -> Vec<u8> {
        read(&self.root.join(format!("{pid}/cmdline")))
    }

    pub fn uid(&self, pid: u32) -> Option<u32> {
        processes::uid_in_status(&self.text(pid, "status"))
    }

    pub fn place(&self, pid: u32) -> Option<String> {
        processes::place_in_cgroup(&self.text(pid, "cgroup"))
    }

    fn text(&self, pid: u32, file: &str) -> String {
        String::from_utf8_lossy(&read(&self.root.join(format!("{pid}/{file}")))).into_owned()
    }
}

/// The file's start, which `/proc` gives in one read. Empty if it can't be read.
fn read(path: &Path) -> Vec<u8> {
    let mut bytes = [0; MAX_FILE_BYTES];
    let length = File::open(path).and_then(|mut file| file.read(&mut bytes)).unwrap_or(0);
    bytes[..length].to_vec()
}
