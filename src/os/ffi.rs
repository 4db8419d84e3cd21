//! The calls to the C library that Rust has no safe form of.
#![allow(unsafe_code)]

use std::ffi::{CStr, OsStr};
use std::mem::MaybeUninit;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::time::Duration;

/// Room for the strings of one entry in the user database.
const ACCOUNT_BYTES: usize = 16 << 10;
/// The kernel's `PID_MAX_LIMIT`.
const PID_LIMIT: libc::pid_t = 1 << 22;
/// The kernel's `CPUCLOCK_SCHED`.
const CLOCK_OF_SCHEDULED_TIME: libc::clockid_t = 2;

#[cfg(target_env = "gnu")]
mod glibc {
    use std::ffi::c_int;

    pub const M_MMAP_THRESHOLD: c_int = -3;
    pub const M_ARENA_MAX: c_int = -8;

    // SAFETY: these are glibc's signatures, and neither function takes a pointer or has a precondition.
    unsafe extern "C" {
        pub safe fn mallopt(parameter: c_int, value: c_int) -> c_int;
        pub safe fn malloc_trim(pad: usize) -> c_int;
    }
}

/// Makes all threads use one heap. By default each gets its own, which keeps its pages after the thread has ended.
pub fn share_one_heap() {
    #[cfg(target_env = "gnu")]
    glibc::mallopt(glibc::M_ARENA_MAX, 1);
}

/// Makes every large block a mapping of its own, which grows without a copy and goes back to the system when freed.
/// By default glibc stops doing so once it has seen one such block freed.
pub fn map_large_blocks() {
    #[cfg(target_env = "gnu")]
    glibc::mallopt(glibc::M_MMAP_THRESHOLD, 128 << 10);
}

/// Hands back the pages that loading roots, a large sheet or a large message has left free.
pub fn return_free_memory() {
    #[cfg(target_env = "gnu")]
    glibc::malloc_trim(0);
}

pub struct Account {
    pub name: String,
    pub home: PathBuf,
}

/// Asks the system's user database. That may be on the network, so this can block.
pub fn account(uid: u32) -> Option<Account> {
    let mut entry = MaybeUninit::<libc::passwd>::uninit();
    let mut strings = vec![0; ACCOUNT_BYTES];
    let mut found = std::ptr::null_mut();
    // SAFETY: each pointer is to memory of ours that outlives the call, and the length is the buffer's.
    unsafe { libc::getpwuid_r(uid, entry.as_mut_ptr(), strings.as_mut_ptr(), strings.len(), &mut found) };
    // SAFETY: `found` is null, or points to `entry`, which the call has filled in.
    let entry = unsafe { found.as_ref() }?;
    if entry.pw_name.is_null() || entry.pw_dir.is_null() {
        return None;
    }
    // SAFETY: both point to strings that end in NUL, in `strings`, which is still alive.
    let (name, home) = unsafe { (CStr::from_ptr(entry.pw_name), CStr::from_ptr(entry.pw_dir)) };
    Some(Account { name: name.to_string_lossy().into_owned(), home: OsStr::from_bytes(home.to_bytes()).into() })
}

/// The CPU time that a process has used. `None` if there is no such process, as for the id of a further thread.
pub fn cpu_time(pid: u32) -> Option<Duration> {
    // To the kernel, 0 means the caller.
    let pid = libc::pid_t::try_from(pid).ok().filter(|pid| (1..PID_LIMIT).contains(pid))?;
    // This is Linux's number for that process's clock. `clock_getcpuclockid` gives the same, for one more system call.
    let clock = (!pid << 3) | CLOCK_OF_SCHEDULED_TIME;
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: it only writes to `time`.
    let is_known = unsafe { libc::clock_gettime(clock, &mut time) } == 0;
    if is_known { Some(Duration::new(time.tv_sec as u64, time.tv_nsec as u32)) } else { None }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn root_has_an_account_and_an_unused_uid_has_none() {
        assert_eq!(account(0).unwrap().name, "root");
        assert!(account(3_999_999_999).is_none());
    }

    #[test]
    fn only_a_process_has_a_cpu_time() {
        assert!(cpu_time(std::process::id()).is_some());
        assert_eq!([0, 1 << 23, u32::MAX].map(cpu_time), [None; 3]);
    }
}
